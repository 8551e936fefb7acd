"""The latest rows of each open day, kept as they came.

A correction replaces its row here. And a small region adds up a whole day in one step, which costs little
more than adding up one window.
"""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.compiled import kernel
from ranwatch.models.patterns.arrays import take
from ranwatch.models.patterns.daily import LARGEST

_MOST_VALUES = 1_000_000
"""A region keeps as many hours as fit in this, within the next two limits."""
_FEWEST_HOURS, _MOST_HOURS = 2, 24
_MOST_PERIODS_PER_HOUR = 60


@lru_cache(maxsize=16)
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

    def copy_of(self, entries: Ints) -> "RecentRows":
        return RecentRows(
            self.hours.take(entries, 1), self.lengths_ms.take(entries, 2), self.values.take(entries, 2)
        )

    def clear(self, entries: Ints, slots: slice = slice(None)) -> None:
        self.lengths_ms[slots, :, entries] = 0
        self.values[slots, :, entries] = np.nan

    def slot_of(self, hour: int) -> int:
        return hour % len(self.hours)

    def put(self, entries: Ints, hour: int, period: int, length_ms: int, table: Floats) -> bool:
        """`table` has shape (columns, entries). A value replaces the one before it, and NaN changes nothing.

        Does nothing and returns False if the slot of any entry still has rows of another hour.
        """
        slot, table = self.slot_of(hour), np.array(table, np.float64, order="C")
        return _put(self.hours, self.lengths_ms, self.values, entries, slot, hour, period, length_ms, table)

    def select_columns(self, columns: Ints) -> None:
        self.values = take(self.values, columns, -1)

    def by_period(self) -> Iterator[tuple[Ints, int, int, int, Floats]]:
        """All rows as arguments for `put`, the earliest first."""
        for hour in np.unique(self.hours[self.lengths_ms.any(axis=1)]).tolist():
            slot = self.slot_of(hour)
            for period, lengths_ms in enumerate(self.lengths_ms[slot] * (self.hours[slot] == hour)):
                for length_ms in np.unique(lengths_ms[lengths_ms > 0]).tolist():
                    entries = np.flatnonzero(lengths_ms == length_ms)
                    yield entries, hour, period, length_ms, self.values[slot, period, entries].T


@kernel
def _put(
    hours: Ints,
    lengths_ms: Ints,
    values: Floats,
    entries: Ints,
    slot: int,
    hour: int,
    period: int,
    length_ms: int,
    table: Floats,
) -> bool:
    for row in range(len(entries)):
        if hours[slot, entries[row]] != hour:
            for other in range(lengths_ms.shape[1]):
                if lengths_ms[slot, other, entries[row]]:
                    return False
    for row in range(len(entries)):
        entry = entries[row]
        hours[slot, entry], lengths_ms[slot, period, entry] = hour, length_ms
        for column in range(len(table)):
            value = table[column, row]
            if value == value:
                value = LARGEST if value > LARGEST else value
                values[slot, period, entry, column] = -LARGEST if value < -LARGEST else value
    return True
