"""The latest rows of each open day, kept as they came.

A correction replaces its row here. And a small region adds up a whole day in one step, which costs little
more than adding up one window.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.models.patterns.arrays import take

_MOST_VALUES = 1_000_000
"""A region keeps as many hours as fit in this, within the next two limits."""
_FEWEST_HOURS, _MOST_HOURS = 2, 24
_MOST_PERIODS_PER_HOUR = 60


def periods_per_hour(period_ms: int) -> int:
    """Of periods shorter than a minute, the last in each minute is kept."""
    return min(max(round(HOUR_MS / period_ms), 1), _MOST_PERIODS_PER_HOUR)


class RecentRows(msgspec.Struct):
    """A ring of hours for each entry of `OpenDays`. An hour's slot is the hour modulo the number of slots."""

    hours: Ints
    """Shape (slots, entries): the hour of the day that each slot holds."""
    lengths_ms: Ints
    """Shape (slots, periods of an hour, entries): each row's length, or 0 where there is no row."""
    values: Floats
    """Shape (slots, periods of an hour, entries, columns), NaN where there is none."""

    @classmethod
    def blank(cls, entries: int, columns: int, periods: int = 1) -> "RecentRows":
        slots = min(max(_MOST_VALUES // (periods * entries * columns), _FEWEST_HOURS), _MOST_HOURS)
        return cls(
            np.arange(slots, dtype=np.int32)[:, None].repeat(entries, axis=1),
            np.zeros((slots, periods, entries), np.int32),
            np.full((slots, periods, entries, columns), np.nan, np.float32),
        )

    @property
    def periods(self) -> int:
        return int(self.values.shape[1])

    def copy_of(self, entries: Ints, slots: slice = slice(None)) -> "RecentRows":
        return RecentRows(
            self.hours[slots].take(entries, 1),
            self.lengths_ms[slots].take(entries, 2),
            self.values[slots].take(entries, 2),
        )

    def clear(self, entries: Ints, slots: slice = slice(None)) -> None:
        self.lengths_ms[slots, :, entries] = 0
        self.values[slots, :, entries] = np.nan

    def put(self, entries: Ints, slot: int, period: int, length_ms: Ints | int, table: Floats) -> None:
        """A value replaces the one before it, and NaN changes nothing."""
        lengths_ms, values = self.lengths_ms[slot, period], self.values[slot, period]
        if np.count_nonzero(lengths_ms[entries]):
            table = np.where(np.isnan(table), values[entries], table)
        lengths_ms[entries] = length_ms
        with np.errstate(over="ignore"):
            values[entries] = table

    def select_columns(self, columns: Ints) -> None:
        self.values = take(self.values, columns, -1)

    def by_period(self) -> Iterator[tuple[Ints, int, int, Ints, Floats]]:
        """The entries, hour, period, lengths and values of all rows, the earliest first."""
        for hour in np.unique(self.hours[self.lengths_ms.any(axis=1)]).tolist():
            slot = hour % len(self.hours)
            for period, lengths_ms in enumerate(self.lengths_ms[slot]):
                if len(entries := np.flatnonzero((lengths_ms > 0) & (self.hours[slot] == hour))):
                    yield entries, hour, period, lengths_ms[entries], self.values[slot, period, entries]
