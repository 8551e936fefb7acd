"""What the patterns monitor saves. Arrays follow the order of `ids` and `kpis`."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.columns import BLANK
from ranwatch.models.patterns.arrays import take
from ranwatch.models.patterns.features import LogScale
from ranwatch.monitors.base import Json
from ranwatch.monitors.days_off import DaysOff
from ranwatch.monitors.patterns.catalogue import Catalogue
from ranwatch.monitors.patterns.history import History
from ranwatch.monitors.patterns.open_days import OpenDays
from ranwatch.monitors.roster import RosterState


class Change(msgspec.Struct):
    """A change whose alert is open."""

    cell: str
    day: int
    since_ms: int
    before: Floats
    """The cell's profile until then."""
    summary: str
    evidence: Json
    for_the_better: bool = False

    @property
    def subject(self) -> str:
        # With the day in it, a cell's second change is an alert of its own.
        return f"{self.cell}@{self.day}"


class PatternState(RosterState):
    """All that is known of one region."""

    kpis: list[str] = msgspec.field(default_factory=list)
    """New ones go last, so those that the catalogue knows come first."""
    kpi_last_seen: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))
    kpis_left_out: bool = False
    unit_period_ms: int = 0
    """Volumes and counts are scaled to this period, the first that the feed had."""

    day: int = 0
    """The ordinal of the latest local date that most cells have ended."""
    open_days: OpenDays = msgspec.field(default_factory=OpenDays.blank)
    regional_bars: dict[int, float] = msgspec.field(default_factory=dict)
    """For the latest days: the move that the whole region made, which a cell's own must exceed."""
    has_new_history: bool = False
    days_off: DaysOff = msgspec.field(default_factory=DaysOff)

    scale: LogScale = msgspec.field(default_factory=LogScale.blank)
    history: History = msgspec.field(default_factory=History.blank)
    changes: list[Change] = msgspec.field(default_factory=list)

    catalogue: Catalogue | None = None
    fitted_patterns: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    """The labels that the cells got when the catalogue was made. Empty if it must be made again."""
    fitted_day: int = 0
    """When the catalogue was made. Later trainings have kept it."""
    descriptions: dict[int, str] = msgspec.field(default_factory=dict)
    importances: list[float] = msgspec.field(default_factory=list)
    trainings: int = 0
    trained_day: int = 0
    stale_since: int = 0
    """The day on which the catalogue was found to be out of date, or 0."""
    misfits: list[float] = msgspec.field(default_factory=list)
    """For each working day since the training, how far the cells were from the map."""

    def rearrange(self, entries: Ints) -> None:
        super().rearrange(entries)
        rows = np.where(entries == BLANK, -1, entries)
        self.open_days.select_cells(rows)
        self.history = self.history.select_cells(rows)

    def reset(self, entries: Ints) -> None:
        super().reset(entries)
        self.open_days.forget(entries)
        self.history.forget(entries)
        self.changes = [change for change in self.changes if change.cell in self.ids]

    def _blanks(self) -> dict[str, NDArray[Any]]:
        return RosterState()._blanks()

    def set_kpis(self, kpis: Sequence[str]) -> None:
        position = {name: index for index, name in enumerate(self.kpis)}
        index = np.array([position.get(name, -1) for name in kpis], np.intp)
        self.kpis = list(kpis)
        self.kpi_last_seen = take(self.kpi_last_seen, index, 0)
        self.open_days.select_kpis(index)
        self.scale = self.scale.select(index)
        self.history = self.history.select_kpis(index)
        for change in self.changes:
            change.before = take(change.before, index, -1)
