"""The days that are still being added up. A cell has one, and more while a backlog of its rows comes in.

Rows wait in `RecentRows` until their day ends or a later hour needs their slot. Then they are folded into the
day's statistics, less those of dead cells and cells under maintenance.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.compiled import kernel
from ranwatch.models.patterns.arrays import distinct, take
from ranwatch.models.patterns.daily import DayStatistics
from ranwatch.monitors.days_off import OFFICE_HOURS
from ranwatch.monitors.patterns.local_time import LocalPeriod
from ranwatch.monitors.patterns.recent_rows import RecentRows, periods_per_hour

MOST_OPEN_DAYS = 16
"""For each cell. They span more working days than its history holds."""
TRAFFIC_KPIS = ("users", "dl_volume", "ul_volume")
SIGNS_OF_LIFE = (*TRAFFIC_KPIS, "availability")
"""In a table of rows, these columns follow the KPIs that shape the patterns."""
_LEAST_AVAILABILITY = np.float32(0.9)
_DAY_FROM, _DAY_UNTIL = 8, 21
_OFFICE_FROM, _OFFICE_UNTIL = OFFICE_HOURS.start, OFFICE_HOURS.stop
TALLY = np.dtype(
    [
        ("day", np.int32),
        ("period_ms", np.int32),
        ("delivered_ms", np.int64),
        ("delivered_hours", np.int32),  # one bit for each
        ("idle_night_hours", np.int32),  # one bit for each
        ("office_traffic", np.float32),
        ("office_periods", np.int32),
        ("in_maintenance", bool),
    ]
)


@dataclass(frozen=True)
class EndedDays:
    """One day of some cells, with a row for each cell."""

    day: int
    cells: Ints
    statistics: Floats
    period_ms: Ints
    active_hours: Floats
    """The hours that are in the statistics."""
    idle_night_hours: Floats
    delivered_hours: Floats
    in_maintenance: Flags
    office_traffic: Floats
    """The mean in office hours, from which days off are learnt. NaN if unknown."""


class OpenDays(msgspec.Struct):
    """A pool of entries, each for one day of one cell. Entry 0 is never used, and stands for none."""

    entry_of: Ints
    """Shape (cells, `MOST_OPEN_DAYS`), by the day's ordinal modulo that number."""
    tallies: np.ndarray
    """A `TALLY` for each entry."""
    statistics: DayStatistics
    recent: RecentRows
    free: list[int] = []
    traffic_kpis: list[str] = []
    """The KPIs that tell a dead cell by being zero, once they have been something else."""

    @classmethod
    def blank(cls) -> "OpenDays":
        return cls(
            np.zeros((0, MOST_OPEN_DAYS), np.int32),
            np.zeros(1, TALLY),
            DayStatistics.blank(1),
            RecentRows.blank(1, len(SIGNS_OF_LIFE)),
        )

    def days_until(self, last_day: int) -> list[int]:
        """Those that any cell has open, oldest first."""
        days = self.tallies["day"]
        return distinct(days[(days > 0) & (days <= last_day)])

    def having(self, cells: Ints, day: int) -> Ints:
        """Those of the cells that have this day open."""
        return cells[self.tallies["day"][self.entry_of[:, day % MOST_OPEN_DAYS][cells]] == day]

    def entries(self, cells: Ints, day: int) -> Ints:
        """Returns each cell's entry for the day, and opens those that are lacking."""
        entries = self.entry_of[:, day % MOST_OPEN_DAYS][cells].astype(np.intp)
        lacking = self.tallies["day"][entries] != day
        if count := np.count_nonzero(lacking):
            self._release(entries[lacking & (entries > 0)])
            entries[lacking] = self._reserve(int(count))
            self.entry_of[cells, day % MOST_OPEN_DAYS] = entries
            self.tallies["day"][entries] = day
        return entries

    def add(self, cells: Ints, period: LocalPeriod, table: Floats) -> None:
        """`table` has a column for each cell: its KPIs, then `SIGNS_OF_LIFE`."""
        entries = self.entries(cells, period.day)
        periods = periods_per_hour(period.length_ms)
        if periods > self.recent.periods:
            self._refit_recent(self.recent, periods)
        self.tallies["period_ms"][entries] = period.length_ms
        self._keep(entries, period.hour, period.into_hour_ms * periods // HOUR_MS, period.length_ms, table)

    def note_maintenance(self, cells: Ints, day: int) -> None:
        entries = self.entries(cells, day)
        self.tallies["in_maintenance"][entries] = True

    def lack_nothing(self, cells: Ints, period: LocalPeriod) -> Flags:
        """Which of these cells have delivered every period of that day, which they must have open."""
        entries = self.entry_of[cells, period.day % MOST_OPEN_DAYS]
        tallies, recent = self.tallies.take(entries), self.recent
        _count_deliveries(tallies, recent.hours.take(entries, 1), recent.lengths_ms.take(entries, 2))
        hours_needed = round(period.day_length_ms / max(period.length_ms, HOUR_MS))
        complete = tallies["delivered_ms"] + period.length_ms // 2 > period.day_length_ms
        return np.asarray(complete & (np.bitwise_count(tallies["delivered_hours"]) >= hours_needed))

    def statistics_so_far(self) -> Floats:
        """Of all open days, shape (entries, 4, KPIs)."""
        entries, statistics = np.flatnonzero(self.tallies["day"]), deepcopy(self.statistics)
        self._fold(entries, statistics)
        return statistics.summary(entries)[0]

    def end(self, cells: Ints, day: int) -> EndedDays:
        """Closes this day of these cells, which must all have it open."""
        entries = self.entry_of[cells, day % MOST_OPEN_DAYS].astype(np.intp)
        self.entry_of[cells, day % MOST_OPEN_DAYS] = 0
        tallies = self._fold(entries, self.statistics)
        statistics, hours = self.statistics.summary(entries)
        self._release(entries)
        hours_per_bit = np.maximum(tallies["period_ms"] / HOUR_MS, 1)
        return EndedDays(
            day,
            cells,
            statistics,
            tallies["period_ms"],
            hours * hours_per_bit,
            np.bitwise_count(tallies["idle_night_hours"]) * hours_per_bit,
            np.bitwise_count(tallies["delivered_hours"]) * hours_per_bit,
            tallies["in_maintenance"],
            tallies["office_traffic"]
            / np.where(tallies["office_periods"], tallies["office_periods"], np.nan),
        )

    def select_cells(self, cells: Ints) -> None:
        self.entry_of = take(self.entry_of, cells, 0)

    def select_kpis(self, kpis: Ints) -> None:
        """Index -1 gives a new KPI."""
        known = self.statistics.counted_hours.shape[1]
        self.statistics = self.statistics.select(kpis, axis=-1)
        self.recent.select_columns(np.r_[kpis, known + np.arange(len(SIGNS_OF_LIFE))])
        self._refit_recent(self.recent, self.recent.periods)

    def forget(self, cells: Ints) -> None:
        entries = self.entry_of[cells]
        self._release(entries[entries > 0])
        self.entry_of[cells] = 0

    def shrink(self, periods_ms: Ints) -> None:
        """Gives back the memory that a backlog, cells that have gone or a shorter period left unused.

        `periods_ms` are the cells' present periods, with 0 for unknown.
        """
        if len(self.tallies) > 2 * len(self.entry_of) + 1:
            used = np.union1d([0], self.entry_of)
            self.entry_of = np.searchsorted(used, self.entry_of).astype(np.int32)
            self._select_entries(used)
            self.free = []
        needed = periods_per_hour(int(periods_ms.min(where=periods_ms > 0, initial=HOUR_MS)))
        if needed < self.recent.periods and not self.recent.lengths_ms[:, needed:].any():
            self._refit_recent(self.recent, needed)

    def _keep(self, entries: Ints, hour: int, period: int, length_ms: int, table: Floats) -> None:
        """Puts rows into the ring. Another hour that is in their slot is folded first."""
        recent = self.recent
        if not recent.put(entries, hour, period, length_ms, table):
            slot = recent.slot_of(hour)
            slots, taken = slice(slot, slot + 1), entries[recent.hours[slot][entries] != hour]
            self.tallies[taken] = self._fold(taken, self.statistics, slots)
            recent.clear(taken, slots)
            recent.put(entries, hour, period, length_ms, table)

    def _fold(self, entries: Ints, statistics: DayStatistics, slots: slice = slice(None)) -> np.ndarray:
        """Adds the rows of these slots to the statistics. Returns a copy of the tallies that has them too."""
        tallies, recent = self.tallies.take(entries), self.recent
        hours, lengths_ms = recent.hours[slots].take(entries, 1), recent.lengths_ms[slots].take(entries, 2)
        values = recent.values[slots]
        _count_deliveries(tallies, hours, lengths_ms)
        means = np.empty((*hours.shape, values.shape[-1] - len(SIGNS_OF_LIFE)), np.float32)
        traffic = self._traffic_columns(values, entries)
        _sift(tallies, hours, lengths_ms, values, entries, traffic, np.empty(recent.periods, np.bool_), means)
        statistics.add(entries, means, hours)
        return tallies

    def _traffic_columns(self, values: Floats, entries: Ints) -> Ints:
        """Those of `traffic_kpis`, which is first brought up to date from these entries' values."""
        first = values.shape[-1] - len(SIGNS_OF_LIFE)
        for column, name in enumerate(TRAFFIC_KPIS, first):
            if name not in self.traffic_kpis and has_any(values[:, :, entries, column] > 0):
                self.traffic_kpis.append(name)
        return np.array([first + TRAFFIC_KPIS.index(name) for name in self.traffic_kpis], np.intp)

    def _reserve(self, count: int) -> list[int]:
        if count > len(self.free):
            size = len(self.tallies)
            added = max(count - len(self.free), size // 4)
            self._select_entries(np.concatenate([np.arange(size), np.full(added, -1)]))
            self.free += range(size, len(self.tallies))
        entries = self.free[-count:]
        del self.free[-count:]
        return entries

    def _release(self, entries: Ints) -> None:
        if len(entries):
            self.tallies.put(entries, self.tallies[0])
            self.statistics.clear(entries)
            self.recent.clear(entries)
            self.free += entries.tolist()

    def _select_entries(self, entries: Ints) -> None:
        self.tallies = take(self.tallies, entries, 0)
        self.statistics = self.statistics.select(entries, axis=-2)
        # Entry 0 is blank.
        self._refit_recent(self.recent.copy_of(np.maximum(entries, 0)), self.recent.periods)

    def _refit_recent(self, rows: RecentRows, periods: int) -> None:
        """Moves the rows to a ring of the length that suits the pool's size now."""
        entries, columns = rows.values.shape[2:]
        self.recent = RecentRows.blank(entries, columns, periods)
        for kept in rows.by_period():
            self._keep(*kept)


def _count_deliveries(tallies: NDArray[Any], hours: Ints, lengths_ms: Ints) -> None:
    by_hour_ms = lengths_ms.sum(axis=1)
    tallies["delivered_ms"] += by_hour_ms.sum(axis=0)
    tallies["delivered_hours"] |= np.bitwise_or.reduce((by_hour_ms > 0) << hours)


@kernel
def _sift(
    tallies: NDArray[Any],
    hours: Ints,
    lengths_ms: Ints,
    values: Floats,
    entries: Ints,
    traffic: Ints,
    is_alive: Flags,
    means: Floats,
) -> None:
    """Tallies idle nights and office traffic, and gives each hour's `means` over the rows of a living cell.

    Only `values` has all entries. `traffic` lists its columns that show use, and `is_alive` is scratch space.
    """
    periods, availability = values.shape[1], values.shape[3] - 1
    for slot in range(len(hours)):
        for place in range(len(entries)):
            tally, entry, hour = tallies[place], entries[place], hours[slot, place]
            for period in range(periods):
                has_zero = is_used = False
                # With no traffic KPI to go by, a cell is idle if every KPI is zero.
                for sign in range(len(traffic) or availability):
                    value = values[slot, period, entry, traffic[sign] if len(traffic) else sign]
                    has_zero, is_used = has_zero or value == 0, is_used or value > 0 or value < 0
                is_absent = values[slot, period, entry, availability] < _LEAST_AVAILABILITY
                is_idle = has_zero and not is_used
                is_alive[period] = not (is_absent or is_idle)
                # Quiet cells and those that save energy are idle at night, and their day is still whole.
                if is_idle and not is_absent and not _DAY_FROM <= hour < _DAY_UNTIL:
                    tally["idle_night_hours"] |= 1 << hour
                is_long = lengths_ms[slot, period, place] > (_OFFICE_UNTIL - _OFFICE_FROM) * HOUR_MS
                if len(traffic) and not is_absent and (is_long or _OFFICE_FROM <= hour < _OFFICE_UNTIL):
                    value = values[slot, period, entry, traffic[0]]
                    if value >= 0:
                        tally["office_traffic"] += value
                        tally["office_periods"] += 1
            # Short periods are averaged to hours, so that a feed's period does not shape its patterns.
            for kpi in range(means.shape[2]):
                total, count = 0.0, 0
                for period in range(periods):
                    value = values[slot, period, entry, kpi]
                    if is_alive[period] and value == value:
                        total, count = total + value, count + 1
                means[slot, place, kpi] = total if count == 1 else total / count
