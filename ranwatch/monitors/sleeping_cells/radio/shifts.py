"""When a cell's signal counts as shifted, and as restored.

well -> noticed     A test reaches the threshold. Its users are asked for a fresh visit.
noticed -> shifted  It still holds a little later, and the shift that fits best is named. A step must also
                    have ended, for levels keep falling while a crowd or a train moves away from a cell.
shifted -> well     The step is reversed, or the levels are back at the map's, which has stood still.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.radio.comparisons import Shift
from ranwatch.monitors.sleeping_cells.radio.shift_evidence import LevelTest, StepTest

NO_SHIFT = -1
_CONFIRMING_MS = 10_000
_STEP_LASTS_MS = 10_000
"""Users report at different moments, so one step shows in two windows."""
_MOST_FURTHER = 0.35
"""Of a step's size, in all of the windows for which it is watched."""
_CLEAR_SIZE = 1.1
"""A smaller step is more like the work of a crowd, so it is watched for longer."""
_STILL_HOLDS = 0.85
"""Of the threshold."""
_TURN_MARGIN = np.array([[0], [4], [4], [0]], np.float32)
"""Of z². Seen from one flank only, a turn fits as well as the plainer loss or gain."""
_LEVEL_ADVANTAGE = np.float32(1.17)
"""The level test has far fewer chances to err than the step test, which starts afresh in every window."""
_DATING_Z = 3.5
"""A step this clear gives the start, for it is more exact than the level test's."""
_REVERSED_Z = 5
_RESTORED_NATS = 15
_SEEN_IN_LEVELS = 0.6
"""The level map shows only part of a shift, since reports leave out the cells that became too weak."""
_LARGEST_SIZE = 2.5


class ShiftVerdicts(Columns):
    """All by cell."""

    steps: StepTest = msgspec.field(default_factory=StepTest)
    levels: LevelTest = msgspec.field(default_factory=LevelTest)
    noticed_ms: Ints = column(np.int64, 0)
    increments: Floats = column(np.float32, 0, 2, len(Shift))
    """U and I of the changes from report to report, since a noticed step should have been over."""
    increment_windows: Ints = column(np.int32, 0)
    shift: Ints = column(np.int8, NO_SHIFT)
    size: Floats = column(np.float32, 0)
    since_ms: Ints = column(np.int64, 0)
    z_scores: Floats = column(np.float32, 0, 3)
    """Combined, of the step and of the level, when the shift was named."""
    restored_nats: Floats = column(np.float32, 0)
    restored_ms: Ints = column(np.int64, 0)
    """When `restored_nats` began to rise."""

    @property
    def shifted(self) -> Flags:
        shifted: Flags = self.shift != NO_SHIFT
        return shifted

    @property
    def turned(self) -> Flags:
        """A gain that is not learnt at once is a turn too."""
        turned: Flags = self.shift > Shift.LOSS.value
        return turned

    @property
    def z_by_shift(self) -> Floats:
        steps, levels = self.steps.z, self.levels.z
        z: Floats = np.maximum(
            np.maximum(steps, levels * _LEVEL_ADVANTAGE), (steps + levels) * np.float32(0.5**0.5)
        )
        return z

    def notice(self, alert_z: float, excused: Flags, now_ms: int) -> Ints:
        """Returns the cells that have just reached the threshold."""
        strongest = self.z_by_shift.max(axis=0) * ~(self.shifted | excused)
        self.noticed_ms *= strongest >= _STILL_HOLDS * alert_z
        if len(new := np.flatnonzero((strongest >= alert_z) & (self.noticed_ms == 0))):
            self.noticed_ms[new], self.increments[..., new], self.increment_windows[new] = now_ms, 0, 0
            self.since_ms[new] = self.start_ms(new)
        return new

    def decide(self, alert_z: float, now_ms: int) -> Ints:
        """Name the shifts that have held. Returns the cells that have gained, which as a rule is no fault."""
        cells = np.flatnonzero((self.noticed_ms > 0) & (self.noticed_ms <= now_ms - _CONFIRMING_MS))
        if not len(cells):
            return cells
        steps, levels = (np.maximum(test.z[:, cells], 0) for test in (self.steps, self.levels))
        shift = (steps**2 + levels**2 - _TURN_MARGIN).argmax(axis=0)
        step_z, step_size, step_ms = self.steps.best(shift, cells)
        further, weight = self.increments[:, shift, cells]
        # A step that was noticed late is judged before the test forgets it.
        is_oldest = step_ms == self.steps.starts_ms[-1]
        windows = np.where((step_size >= _CLEAR_SIZE) | is_oldest, 2, 4)
        ended = (self.increment_windows[cells] >= windows) & (
            further <= _MOST_FURTHER / windows * step_size * weight
        )
        proven = ended | (_LEVEL_ADVANTAGE * self.levels.z[shift, cells] >= _STILL_HOLDS * alert_z)
        cells, shift, step_z, step_size = (values[proven] for values in (cells, shift, step_z, step_size))
        self.since_ms[cells] = self.start_ms(cells)
        score, information = self.levels.fit[:, shift, cells]
        level_z = self.levels.z[shift, cells]
        stepped = (step_z >= level_z) | (step_z >= _REVERSED_Z)
        self.shift[cells], self.noticed_ms[cells] = shift, 0
        self.size[cells] = np.maximum(step_size * stepped, score / np.maximum(information, 1) * (level_z > 3))
        self.z_scores[:, cells] = np.maximum(self.z_by_shift[shift, cells], alert_z), step_z, level_z
        gained: Ints = cells[shift == Shift.GAIN]
        return gained

    def note_increments(self, fit: Floats, start_ms: int) -> None:
        cells = np.flatnonzero((self.noticed_ms > 0) & (self.since_ms <= start_ms - _STEP_LASTS_MS))
        self.increments[..., cells] += fit[..., cells]
        self.increment_windows[cells] += 1

    def start_ms(self, cells: Ints) -> Ints:
        """When the trouble of these noticed or shifted cells began."""
        shift = self.z_by_shift[:, cells].argmax(axis=0)
        step_z, _, step_ms = self.steps.best(shift, cells)
        stepped = step_z >= np.minimum(self.levels.z[shift, cells], _DATING_Z)
        began_ms = np.where(stepped, step_ms, self.levels.since_ms[shift, cells])
        return np.where(self.shifted[cells], self.since_ms[cells], began_ms)

    def weigh_recovery(self, level_fit: Floats, start_ms: int) -> None:
        """Add the evidence of these visits that the shifted cells are as they used to be."""
        cells = np.flatnonzero(self.shifted)
        score, information = level_fit[:, self.shift[cells], cells]
        size = _SEEN_IN_LEVELS * np.clip(self.size[cells], 1, _LARGEST_SIZE)
        nats = (size**2 / 2 * information - size * score) / max(self.levels.dispersion, 1)
        self.restored_ms[cells[self.restored_nats[cells] == 0]] = start_ms
        self.restored_nats[cells] = np.maximum(self.restored_nats[cells] + nats, 0)

    def restored(self) -> tuple[Ints, Ints]:
        """The shifted cells that are well again, and since when."""
        cells = np.flatnonzero(self.shifted)
        if not len(cells):
            return cells, cells
        z, size, step_ms = self.steps.best(self.shift[cells], cells, sign=-1)
        reversed_ = (z >= _REVERSED_Z) & (size >= np.minimum(self.size[cells], _LARGEST_SIZE) / 2)
        well = reversed_ | (self.restored_nats[cells] >= _RESTORED_NATS)
        return cells[well], np.where(reversed_, step_ms, self.restored_ms[cells])[well]
