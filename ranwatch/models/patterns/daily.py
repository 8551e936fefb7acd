"""The four statistics of a day's hourly values, worked out some hours at a time."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.compiled import kernel
from ranwatch.models.patterns.arrays import or_zero, take

STATISTICS = ("mean", "std", "p5", "p95")
MEAN, P5 = STATISTICS.index("mean"), STATISTICS.index("p5")
# Squares of larger values would overflow float32.
LARGEST = 1e18
# From 12 to 30 values, the rank nearest to the 5th percentile is the second. With fewer it is the first.
_SECOND_RANK_FROM = 12
_MOST_HOURS = 32
_INFINITY = np.float32(np.inf)
HourBits = NDArray[np.uint32]


class DayStatistics(msgspec.Struct):
    """Each row is one day of one cell. Hours may come in any order, and each counts once for each KPI.

    >>> day, rows = DayStatistics.blank(rows=1, kpis=1), np.array([0])
    >>> for hours in np.arange(12, 24), np.arange(14):
    ...     day.add(rows, hours.reshape(-1, 1, 1).astype(np.float32), hours.reshape(-1, 1))
    >>> day.summary(rows)[0].round(1).ravel()
    array([11.5,  6.9,  1. , 22. ], dtype=float32)
    """

    moments: Floats
    """Shape (2, rows, KPIs): the mean, and the sum of the squared deviations from it."""
    extremes: Floats
    """Shape (4, rows, KPIs): the two lowest hours and the two highest, each pair from the outside in."""
    counted_hours: HourBits
    """Shape (rows, KPIs): one bit for each hour that is in the statistics."""

    @classmethod
    def blank(cls, rows: int = 0, kpis: int = 0) -> "DayStatistics":
        return cls(
            np.zeros((2, rows, kpis), np.float32),
            np.full((4, rows, kpis), np.nan, np.float32),
            np.zeros((rows, kpis), np.uint32),
        )

    def select(self, index: Ints, axis: int) -> "DayStatistics":
        """Rows (axis -2) or KPIs (axis -1). Index -1 gives a blank."""
        moments, *others = (take(array, index, axis) for array in msgspec.structs.astuple(self))
        return DayStatistics(or_zero(moments), *others)

    def clear(self, rows: Ints) -> None:
        self.moments[:, rows], self.extremes[:, rows], self.counted_hours[rows] = 0, np.nan, 0

    def add(self, rows: Ints, values: Floats, hours: Ints) -> None:
        """`values` has shape (hours, rows, KPIs), with NaN for none. `hours` has shape (hours, rows)."""
        _add_hours(self.moments, self.extremes, self.counted_hours, rows, values, hours.astype(np.intp, "C"))

    def summary(self, rows: Ints) -> tuple[Floats, Ints]:
        """The statistics, shape (rows, 4, KPIs) with NaN for a KPI without values, and each row's hours."""
        hours = np.bitwise_count(self.counted_hours.take(rows, 0))
        (mean, squares), extremes = self.moments.take(rows, 1), self.extremes.take(rows, 1)
        # Without hours these are unknown, as the extremes are.
        mean[hours == 0] = squares[hours == 0] = np.nan
        statistics = np.empty((len(STATISTICS), *hours.shape), np.float32)
        statistics[:P5] = mean, np.sqrt(np.maximum(squares, 0) / hours)
        statistics[P5:] = np.where(hours >= _SECOND_RANK_FROM, extremes[1::2], extremes[::2])
        return statistics.swapaxes(0, 1), hours.max(axis=1, initial=0).astype(np.intp)


@kernel
def _add_hours(
    moments: Floats, extremes: Floats, counted_hours: HourBits, rows: Ints, values: Floats, hours: Ints
) -> None:
    for place in range(len(rows)):
        row = rows[place]
        for kpi in range(values.shape[2]):
            bits, count = np.int64(counted_hours[row, kpi]), 0
            for hour in range(_MOST_HOURS if bits else 0):
                count += 1 if bits >> hour & 1 else 0
            origin, total, squares = np.float64(moments[0, row, kpi]), 0.0, np.float64(moments[1, row, kpi])
            lowest = extremes[0, row, kpi] if count else _INFINITY
            low = extremes[1, row, kpi] if count > 1 else _INFINITY
            highest = extremes[2, row, kpi] if count else -_INFINITY
            high = extremes[3, row, kpi] if count > 1 else -_INFINITY
            for step in range(len(values)):
                value, bit = values[step, place, kpi], 1 << hours[step, place]
                if value == value and not bits & bit:
                    # A new day starts from its first value, which keeps the deviations small.
                    origin = origin if count else value
                    bits, count = bits | bit, count + 1
                    total, squares = total + (value - origin), squares + (value - origin) * (value - origin)
                    lowest, low = min(lowest, value), min(low, max(lowest, value))
                    highest, high = max(highest, value), max(high, min(highest, value))
            if count:
                counted_hours[row, kpi] = bits
                moments[0, row, kpi] = origin + total / count
                moments[1, row, kpi] = squares - total * total / count
                extremes[0, row, kpi], extremes[1, row, kpi] = lowest, low
                extremes[2, row, kpi], extremes[3, row, kpi] = highest, high
