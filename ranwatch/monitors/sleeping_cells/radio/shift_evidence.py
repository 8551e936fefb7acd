"""Two tests for a shift in a cell's signal: a step in users' own levels, and a drift from the level map.

Both give z = U / √(d·I + (b·I)²). The dispersion d is learnt from the region's cells, so that a feed whose
errors are more alike than assumed needs more evidence. The bias b is what no number of reports averages
out, so that a shift must also be large enough to matter.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import per_cell
from ranwatch.monitors.sleeping_cells.radio.comparisons import UNIT_LOSS_DB, Comparisons, Shift
from ranwatch.monitors.sleeping_cells.users import distinct

_ECHO = np.array([1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.15], np.float32)
"""How much of a step is still a surprise in each window from its start, as the tracks catch up."""
_LAGS = len(_ECHO)
_BY_ONSET = np.array([np.pad(_ECHO[lag::-1], (0, _LAGS - 1 - lag)) for lag in range(_LAGS)])
"""For a step that began so many windows ago, the echo in each window, latest first."""
_BY_ONSET_SQUARED = _BY_ONSET**2
_STEP_BIAS, _LEVEL_BIAS = 0.025, 0.04
_COUNTS_PER_USER = _COUNTS_PER_SPOT = 4
_SMALLEST_DRIFT = 0.8
"""In units. Where users are, and on which floors, moves a cell's mean by a dB or two through the day."""
_MOST_Z_PER_USER = 2.6
"""One user who steps behind a corner can be many sigmas off in several windows."""
_SMALLEST_STEP = 0.5
_FEWEST_USERS = 4
_LEVEL_MEMORY = np.array([[0.8], [0.8**2]], np.float32)
_FEW_VISITS_INFORMATION = 0.3
_SUPPORTING_Z = 2.5


class ShiftTest(Columns):
    """What both tests give, of shape (len(Shift), cells)."""

    z: Floats = column(np.float32, 0, len(Shift))
    dispersion: float = 1.0
    dispersion_samples: float = 100.0

    def _z(self, score: Floats, information: Floats, bias: float, independence: Floats | int = 1) -> Floats:
        z: Floats = score / np.sqrt(self._variance(information, bias, independence))
        return z

    def _variance(self, information: Floats, bias: float, independence: Floats | int = 1) -> Floats:
        variance: Floats = bias**2 * information
        variance += max(self.dispersion, 0.8) / independence
        variance *= information
        variance += 0.01
        return variance

    def _learn_dispersion(self, score: Floats, information: Floats, healthy: Flags) -> None:
        cells = np.flatnonzero(healthy & (information > 1))
        if len(cells):
            squares = np.minimum(score.take(cells) ** 2 / information.take(cells), 9 * self.dispersion)
            self.dispersion_samples = min(self.dispersion_samples + len(cells), max(100 * len(cells), 2000))
            self.dispersion += float((squares - self.dispersion).sum()) / self.dispersion_samples


class StepTest(ShiftTest):
    """Looks for the start of a step in each of the last few windows."""

    recent: Floats = column(np.float32, 0, 2, _LAGS, len(Shift))
    """U and I of each window, latest first."""
    starts_ms: list[int] = msgspec.field(default_factory=list)

    users: Floats = column(np.float32, 0)
    """How many users of equal weight have followed the cell lately."""

    def add(self, steps: Comparisons, start_ms: int) -> None:
        score, weight = steps.by_rank()
        fit = steps.fit_of(score, weight, len(self.users))
        squares = per_cell(steps.cells.ravel(), len(self.users), weight.ravel() ** 2)
        users = (fit[1, Shift.LOSS] / UNIT_LOSS_DB**2) ** 2 / (squares + 1e-9)
        self.users = np.maximum(users, np.float32(0.9) * self.users)
        self.recent = np.concatenate([fit[:, None], self.recent[:, :-1]], axis=1)
        self.starts_ms = [start_ms, *self.starts_ms[: _LAGS - 1]]
        self.z = self._best_z(slice(None))

    @property
    def latest_squared_z(self) -> Floats:
        """Of a loss or gain in the latest window alone."""
        score, information = self.recent[:, 0, Shift.LOSS]
        return score**2 / self._variance(information, _STEP_BIAS)

    def take_back(self, fit: Floats, cells: Ints) -> None:
        """Remove a part of what was last added. It is zero but for `cells`."""
        self.recent[:, 0] -= fit
        self.z[:, cells] = self._best_z(cells)

    def learn(self, healthy: Flags) -> None:
        score, information = self.recent[:, :, Shift.LOSS]
        self._learn_dispersion(_BY_ONSET[-1] @ score, _BY_ONSET[-1] ** 2 @ information, healthy)

    def best(self, shift: Ints, cells: Ints, sign: int = 1) -> tuple[Floats, Floats, Ints]:
        """The z, size and start of each cell's likeliest step of its `shift`. Sign -1 seeks its reversal."""
        score, information = self._by_onset(self.recent[:, :, shift, cells])
        z = sign * self._z(score, information, _STEP_BIAS)
        lag, each = z.argmax(axis=0), np.arange(len(cells))
        size = sign * score[lag, each] / np.maximum(information[lag, each], 0.1)
        return z[lag, each], size, np.take(self.starts_ms, lag, mode="clip")

    def _best_z(self, cells: Ints | slice) -> Floats:
        score, information = self._by_onset(self.recent[..., cells])
        score *= score > _SMALLEST_STEP * information
        score *= score
        score /= self._variance(information, _STEP_BIAS)
        squares = score.max(axis=0)
        z: Floats = np.sqrt(np.minimum(squares, _MOST_Z_PER_USER**2 * self.users[cells]))
        return z

    @staticmethod
    def _by_onset(recent: Floats) -> tuple[Floats, Floats]:
        score, information = recent.reshape(2, _LAGS, -1)
        shape = recent.shape[1:]
        return (_BY_ONSET @ score).reshape(shape), (_BY_ONSET_SQUARED @ information).reshape(shape)


class LevelTest(ShiftTest):
    """Page's CUSUM for one unit of each shift: sums are emptied when they favour no shift at all."""

    fit: Floats = column(np.float32, 0, 2, len(Shift))
    visits: Floats = column(np.float32, 0, len(Shift))
    sketches: Hashes = column(np.uint64, 0, 2, len(Shift))
    """Of the users and of the spots behind `fit`."""
    since_ms: Ints = column(np.int64, 0, len(Shift))
    fading: Floats = column(np.float32, 0, 2)
    """U and I of a loss, never emptied, from which the dispersion is learnt."""

    @property
    def rules_out_loss(self) -> Flags:
        """Whether enough visits of the last few minutes have shown the cell at about its usual level."""
        ruled_out: Flags = (self.fading[1] > _FEW_VISITS_INFORMATION) & (self.z[Shift.LOSS] < _SUPPORTING_Z)
        return ruled_out

    def add(self, fit: Floats, visits: Floats, sketches: Hashes, start_ms: int) -> None:
        """Call `settle` next."""
        self.fit += fit
        self.visits += visits
        self.sketches |= sketches[:, None]
        self.since_ms += (self.since_ms == 0) * start_ms
        self._score()

    def settle(self, owed_to_others: Floats, own: Floats, healthy: Flags) -> None:
        """Of the fit that was last added, take back the first part, and learn from the second."""
        self.fit -= owed_to_others
        kept = self.fit[0] > self.fit[1] / 2
        for sums in (self.fit, self.visits, self.sketches, self.since_ms):
            sums *= kept
        self._score()
        self.fading = self.fading * _LEVEL_MEMORY + own[:, Shift.LOSS]
        self._learn_dispersion(self.fading[0], self.fading[1], healthy)

    def _score(self) -> None:
        users, spots = distinct(self.sketches)
        counts = np.minimum(_COUNTS_PER_USER * (users - _FEWEST_USERS), _COUNTS_PER_SPOT * spots)
        independence = np.clip(counts / np.maximum(self.visits, 1), 1e-4, 1)
        self.z = self._z(self.fit[0], self.fit[1], _LEVEL_BIAS, independence)
        self.z *= np.clip(self.fit[0] / np.maximum(_SMALLEST_DRIFT * self.fit[1], 0.1), 0, 1)
