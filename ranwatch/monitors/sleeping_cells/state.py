"""All that the sleeping-cell monitor remembers."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.monitors.sleeping_cells.carrier_sleep import CarrierSleep
from ranwatch.monitors.sleeping_cells.detector import Detector
from ranwatch.monitors.sleeping_cells.history import ServedUsers
from ranwatch.monitors.sleeping_cells.labelling import Labelling
from ranwatch.monitors.sleeping_cells.night_rest import NightRest
from ranwatch.monitors.sleeping_cells.radio.checks import RadioChecks
from ranwatch.monitors.sleeping_cells.radio.unheard import UnheardCells
from ranwatch.monitors.sleeping_cells.replanning import Replanning
from ranwatch.monitors.sleeping_cells.roster import ServingCells
from ranwatch.monitors.sleeping_cells.tracks import UserTable


class SleepingCellState(msgspec.Struct):
    """Tables by cell follow the numbers of `roster`."""

    roster: ServingCells = msgspec.field(default_factory=ServingCells)
    detector: Detector = msgspec.field(default_factory=Detector)
    users: UserTable = msgspec.field(default_factory=UserTable)
    radio: RadioChecks = msgspec.field(default_factory=RadioChecks)
    unheard: UnheardCells = msgspec.field(default_factory=UnheardCells)
    labelling: Labelling = msgspec.field(default_factory=Labelling)
    history: ServedUsers = msgspec.field(default_factory=ServedUsers)
    night_rest: NightRest = msgspec.field(default_factory=NightRest)
    carrier_sleep: CarrierSleep = msgspec.field(default_factory=CarrierSleep)
    replanning: Replanning = msgspec.field(default_factory=Replanning)
    middle_latitude: float | None = None
    middle_longitude: float | None = None
    """The origin of the maps, fixed by the first located reports."""
    foreign: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    """Cells of other regions."""
    resting: list[int] = []
    """Cells that are silent to save energy."""
    feed_unknown: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    """Cells whose feed was behind in the latest window."""
    reported: list[int] = []
    """Cells that had an outage finding in the latest window."""

    @property
    def origin(self) -> tuple[float, float]:
        return self.middle_latitude or 0, self.middle_longitude or 0

    def make_room(self) -> None:
        for part in (self.detector, self.users, self.radio):
            part.make_room(len(self.roster.ids))
        self.history.users.rearrange(np.arange(len(self.roster.ids)))

    def relearn(self, cells: Flags, now_ms: int) -> None:
        """Take what these cells do now as normal."""
        self.detector.forget(cells, now_ms)
        self.radio.relearn_levels(np.flatnonzero(cells), now_ms)

    def remove(self, cells: Flags, now_ms: int) -> None:
        for cell in np.flatnonzero(cells).tolist():
            self.night_rest.forget(self.roster.name(cell))
        self.roster.remove(cells)
        self.detector.forget(cells, now_ms)
        self.radio.forget(np.flatnonzero(cells), now_ms)
        self.history.users.reset(np.flatnonzero(cells))
