"""What is remembered of each cell: its latest days, its usual profile and any departure from it."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.models.patterns.arrays import known_mean, take
from ranwatch.models.patterns.daily import STATISTICS
from ranwatch.monitors.patterns.open_days import EndedDays

WORKING_DAYS, DAYS_OFF = 7, 3
"""Days remembered. Each kind has its own slots, so that a long holiday does not push the working days out."""
IS_WORKING = np.arange(WORKING_DAYS + DAYS_OFF) < WORKING_DAYS
ALL = slice(None)
_LEAST_COVERAGE = 0.75
_PERIOD_TOLERANCE = 0.1
_HOURS_FORGOTTEN_PER_DAY = 0.5


class History(msgspec.Struct):
    """Every array's first axis is the cell. Days are ordinals of local dates, and day 0 means none."""

    profiles: Floats
    """Shape (cells, slots, 4, KPIs)."""
    days: Ints
    """Shape (cells, slots)."""
    anchors: Floats
    """Shape (cells, 4, KPIs): the mean working day when the cell was last given its pattern."""
    patterns: Ints
    usual_hours: Floats
    """The hours in which the cell is alive on a whole day."""
    period_ms: Ints
    last_seen: Ints
    """The day of the cell's latest live row."""
    last_ended: Ints
    """The latest day that the live feed has ended."""
    awaits_judgement: Flags
    """The `last_ended` day was whole, and is judged once most other cells have ended it too."""
    novel_since: Ints
    """The first of the present run of days that are unlike all earlier ones."""
    novel_days: Ints
    away_since: Ints
    """The first of the present run of working days that are far from the anchor."""

    @classmethod
    def blank(cls) -> "History":
        profile = (len(STATISTICS), 0)
        counters = (
            "patterns",
            "period_ms",
            "last_seen",
            "last_ended",
            "novel_since",
            "novel_days",
            "away_since",
        )
        return cls(
            profiles=np.zeros((0, len(IS_WORKING), *profile), np.float16),
            days=np.zeros((0, len(IS_WORKING)), np.int32),
            anchors=np.zeros((0, *profile), np.float16),
            usual_hours=np.zeros(0, np.float32),
            awaits_judgement=np.zeros(0, bool),
            **{name: np.zeros(0, np.int32) for name in counters},
        )

    def select_cells(self, cells: Ints) -> "History":
        return History(*(take(array, cells, 0) for array in msgspec.structs.astuple(self)))

    def forget(self, cells: Ints) -> None:
        for array in msgspec.structs.astuple(self):
            array[cells] = np.nan if array.dtype.kind == "f" else 0

    def select_kpis(self, kpis: Ints) -> "History":
        return msgspec.structs.replace(
            self, profiles=take(self.profiles, kpis, -1), anchors=take(self.anchors, kpis, -1)
        )

    def whole_days(self, ended: EndedDays) -> Flags:
        """Which cells were alive for most of their usual hours. A part of a day would not be typical.

        It also brings `usual_hours` up to date.
        """
        cells = ended.cells
        hours = np.where(ended.active_hours > 0, ended.active_hours + ended.idle_night_hours, 0)
        usual = self.usual_hours[cells]
        # The days before a much longer one were partial, as the first day of a feed often is.
        self.days[cells[(self.patterns[cells] == 0) & (usual < _LEAST_COVERAGE * hours)]] = 0
        is_new = ended.day > self.last_ended[cells]
        forgotten = np.where((hours > 0) & ~ended.in_maintenance & is_new, _HOURS_FORGOTTEN_PER_DAY, 0)
        self.usual_hours[cells] = usual = np.fmax(usual - forgotten, hours)
        return np.asarray((hours > 0) & (hours >= _LEAST_COVERAGE * usual))

    def has_other_period(self, cells: Ints, period_ms: Ints) -> Flags:
        known_ms = self.period_ms[cells]
        return np.asarray((known_ms > 0) & (np.abs(period_ms - known_ms) > _PERIOD_TOLERANCE * known_ms))

    def forget_after(self, cells: Ints, day: int) -> None:
        """These cells' rows have gone back to this day, so their later days were misdated."""
        self.days[cells] *= self.days[cells] < day
        self.last_seen[cells] = self.last_ended[cells] = day - 1
        for array in (self.awaits_judgement, self.novel_since, self.novel_days, self.away_since):
            array[cells] = 0

    def follow_period(self, cells: Ints, period_ms: Ints) -> bool:
        """A cell whose period changes starts afresh, as its counters do. Returns whether any did."""
        changed = cells[self.has_other_period(cells, period_ms)]
        if len(changed):
            for array in (self.days, self.patterns, self.novel_since, self.novel_days, self.away_since):
                array[changed] = 0
        self.period_ms[cells] = period_ms
        return bool(len(changed))

    def remember(self, cells: Ints, profiles: Floats, day: int, working: bool) -> None:
        """Stores the day in place of the oldest. If it is there already, its known values are replaced."""
        slots = slice(0, WORKING_DAYS) if working else slice(WORKING_DAYS, None)
        age_order = days = self.days.take(cells, 0)[:, slots]
        if has_any(novel_since := self.novel_since[cells]):
            # The last day before a run of novel days is kept, so that the run can be compared with it.
            latest_before = np.where(days < novel_since[:, None], days, 0).max(axis=1, keepdims=True)
            age_order = np.where((days > 0) & (days == latest_before), day, days)
        slot = slots.start + np.where(days == day, -1, age_order).argmin(axis=1)
        held = self.days[cells, slot]
        again = held == day
        if has_any(again):
            new = profiles[again]
            profiles[again] = np.where(np.isnan(new), self.profiles[cells[again], slot[again]], new)
        if has_any(too_old := held > day):
            cells, slot, profiles = cells[~too_old], slot[~too_old], profiles[~too_old]
        self.profiles[cells, slot], self.days[cells, slot] = profiles, day

    def move_to_days_off(self, day: int) -> None:
        """This day was taken for a working day, and has turned out to be none."""
        cells, slots = np.nonzero(self.days[:, :WORKING_DAYS] == day)
        self.days[cells, slots] = 0
        self.remember(cells, self.profiles[cells, slots], day, working=False)

    def profiles_on(self, cells: Ints, day: int) -> tuple[Ints, Floats]:
        """Those of the cells that remember this day, and their profiles."""
        rows, slots = np.nonzero(self.days[cells] == day)
        return cells[rows], self.profiles[cells[rows], slots]

    def working_days(self, cells: Ints | slice, since: Ints | int = 1) -> Ints:
        """How many working days each cell remembers from `since` on."""
        return np.asarray((since <= self.days[cells, :WORKING_DAYS].T).sum(axis=0))

    def slid(self, cells: Ints | slice) -> Flags:
        """Which cells' remembered working days are all far from their anchor."""
        since = self.away_since[cells]
        return np.asarray((since > 0) & (self.working_days(cells, since) == WORKING_DAYS))

    def working_profiles(self, cells: Ints, chosen: Flags) -> Floats:
        """Shape (cells, working slots, 4, KPIs), with NaN where `chosen`, shape (cells, slots), is false."""
        profiles = self.profiles[cells, :WORKING_DAYS]
        profiles[~(chosen & (self.days[cells] > 0))[:, :WORKING_DAYS]] = np.nan
        return profiles

    def settled_profiles(self, cells: Ints) -> Floats:
        """The working days, less those of a change that may be under way."""
        since = self.novel_since[cells, None]
        return self.working_profiles(cells, (since == 0) | (self.days[cells] < since))

    def settle(self, cells: Ints) -> None:
        """Take the cells' recent working days as their usual behaviour."""
        self.anchors[cells] = known_mean(self.settled_profiles(cells).astype(np.float32), axis=1)
        self.away_since[cells] = 0
