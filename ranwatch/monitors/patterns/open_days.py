"""The days that are still being added up. A cell has one, and more while a backlog of its rows comes in.

Rows wait in `RecentRows` until their day ends or a later hour needs their slot. Then they are folded into the
day's statistics, less those of dead cells and cells under maintenance.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.models.patterns.arrays import known_mean, take
from ranwatch.models.patterns.daily import LARGEST, DayStatistics
from ranwatch.monitors.days_off import OFFICE_HOURS
from ranwatch.monitors.patterns.local_time import LocalPeriod
from ranwatch.monitors.patterns.recent_rows import RecentRows, periods_per_hour

MOST_OPEN_DAYS = 16
"""For each cell. They span more working days than its history holds."""
TRAFFIC_KPIS = ("users", "dl_volume", "ul_volume")
SIGNS_OF_LIFE = (*TRAFFIC_KPIS, "availability")
"""In a table of rows, these columns follow the KPIs that shape the patterns."""
_LEAST_AVAILABILITY = 0.9
_DAYTIME = range(8, 21)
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

    def days(self, cells: Ints) -> Ints:
        """Shape (cells, `MOST_OPEN_DAYS`), with 0 for none."""
        return self.tallies["day"][self.entry_of[cells]]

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
        """`table` has a row for each cell: its KPIs, then `SIGNS_OF_LIFE`."""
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
        tallies, recent = self.tallies[entries], self.recent
        _count_deliveries(tallies, recent.hours.take(entries, 1), recent.lengths_ms.take(entries, 2))
        hours_needed = round(period.day_length_ms / max(period.length_ms, HOUR_MS))
        complete = tallies["delivered_ms"] + period.length_ms // 2 > period.day_length_ms
        return np.asarray(complete & (np.bitwise_count(tallies["delivered_hours"]) >= hours_needed))

    def statistics_so_far(self) -> Floats:
        """Of all open days, shape (entries, 4, KPIs)."""
        return self._folded(np.flatnonzero(self.tallies["day"]))[1].summary()[0]

    def end(self, cells: Ints, day: int) -> EndedDays:
        """Closes this day of these cells, which must all have it open."""
        entries = self.entry_of[cells, day % MOST_OPEN_DAYS]
        self.entry_of[cells, day % MOST_OPEN_DAYS] = 0
        tallies, folded = self._folded(entries)
        self._release(entries)
        statistics, hours = folded.summary()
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

    def _keep(self, entries: Ints, hour: int, period: int, length_ms: Ints | int, table: Floats) -> None:
        """Puts rows into the ring. Another hour that is in their slot is folded first."""
        recent, slot = self.recent, hour % len(self.recent.hours)
        taken = recent.hours[slot][entries] != hour
        if np.count_nonzero(taken):
            slots, full = slice(slot, slot + 1), entries[taken]
            if len(full := full[recent.lengths_ms[slot].take(full, 1).any(axis=0)]):
                self.tallies[full], folded = self._folded(full, slots)
                self.statistics.store(full, folded)
                recent.clear(full, slots)
            recent.hours[slot][entries] = hour
        recent.put(entries, slot, period, length_ms, table)

    def _folded(self, entries: Ints, slots: slice = slice(None)) -> tuple[np.ndarray, DayStatistics]:
        """Copies of these entries' tallies and statistics, with the rows of these slots added."""
        tallies, statistics = self.tallies[entries], self.statistics.copy_of(entries)
        rows = self.recent.copy_of(entries, slots)
        hours, values = rows.hours, rows.values.clip(-LARGEST, LARGEST, out=rows.values)
        kpis, traffic = values[..., : -len(SIGNS_OF_LIFE)], self._traffic(values)
        absent = values[..., -1] < _LEAST_AVAILABILITY
        # With no traffic KPI to go by, a cell is idle if every KPI is zero.
        idle = np.fmax.reduce(np.abs(traffic), axis=0) == 0 if len(traffic) else _all_zero(values[..., :-1])

        _count_deliveries(tallies, hours, rows.lengths_ms)
        # Quiet cells and those that save energy are idle at night, and their day is still whole.
        tallies["idle_night_hours"] |= _bits(hours, (idle & ~absent).any(axis=1) & ~_among(hours, _DAYTIME))
        if len(traffic):
            in_office = _among(hours, OFFICE_HOURS)[:, None] | (rows.lengths_ms > len(OFFICE_HOURS) * HOUR_MS)
            counted = in_office & ~absent & (traffic[0] >= 0)
            tallies["office_traffic"] += np.where(counted, traffic[0], 0).sum(axis=(0, 1))
            tallies["office_periods"] += counted.sum(axis=(0, 1))

        kpis[idle | absent] = np.nan
        # Short periods are averaged to hours, so that a feed's period does not shape its patterns.
        statistics.add(known_mean(kpis, axis=1) if rows.periods > 1 else kpis[:, 0].copy(), hours)
        return tallies, statistics

    def _traffic(self, values: Floats) -> list[Floats]:
        """The columns of `traffic_kpis`, which is brought up to date first."""
        columns = {name: values[..., place] for place, name in enumerate(TRAFFIC_KPIS, -len(SIGNS_OF_LIFE))}
        self.traffic_kpis += [
            name for name in TRAFFIC_KPIS if name not in self.traffic_kpis and (columns[name] > 0).any()
        ]
        return [columns[name] for name in self.traffic_kpis]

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
            self.tallies[entries] = 0
            self.statistics.store(entries, DayStatistics.blank(1, self.statistics.counted_hours.shape[1]))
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
    tallies["delivered_ms"] += lengths_ms.sum(axis=(0, 1))
    tallies["delivered_hours"] |= _bits(hours, lengths_ms.max(axis=1) > 0)


def _bits(hours: Ints, chosen: Flags) -> Ints:
    """For each entry, a bit for each chosen hour."""
    return np.asarray(np.bitwise_or.reduce(chosen << hours))


def _among(hours: Ints, span: range) -> Flags:
    return (hours >= span.start) & (hours < span.stop)


def _all_zero(values: Floats) -> Flags:
    return np.asarray(np.fmax.reduce(np.abs(values), axis=-1) == 0)
