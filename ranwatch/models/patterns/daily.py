"""The four statistics of a day's hourly values, worked out some hours at a time."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.patterns.arrays import or_zero, take

STATISTICS = ("mean", "std", "p5", "p95")
MEAN, P5 = STATISTICS.index("mean"), STATISTICS.index("p5")
# Squares of larger values would overflow float32.
LARGEST = 1e18
# From 12 to 30 values, the rank nearest to the 5th percentile is the second. With fewer it is the first.
_SECOND_RANK_FROM = 12


class DayStatistics(msgspec.Struct):
    """Each row is one day of one cell. Hours may come in any order, and each counts once for each KPI.

    >>> day = DayStatistics.blank(rows=1, kpis=1)
    >>> for hours in np.arange(12, 24), np.arange(14):
    ...     day.add(hours.reshape(-1, 1, 1).astype(np.float32), hours.reshape(-1, 1))
    >>> day.summary()[0].round(1).ravel()
    array([11.5,  6.9,  1. , 22. ], dtype=float32)
    """

    moments: Floats
    """Shape (2, rows, KPIs): the mean, and the sum of the squared deviations from it."""
    extremes: Floats
    """Shape (4, rows, KPIs): the two lowest hours and the two highest, each pair from the outside in."""
    counted_hours: NDArray[np.uint32]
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

    def copy_of(self, rows: Ints) -> "DayStatistics":
        return DayStatistics(*(array.take(rows, -2) for array in msgspec.structs.astuple(self)))

    def store(self, rows: Ints, part: "DayStatistics") -> None:
        """`part` has as many rows, or one for them all."""
        for whole, some in zip(msgspec.structs.astuple(self), msgspec.structs.astuple(part), strict=True):
            whole[..., rows, :] = some

    def add(self, values: Floats, hours: Ints) -> None:
        """`values` has shape (hours, rows, KPIs), with NaN for none. `hours` has shape (hours, rows)."""
        bits = (1 << hours).astype(np.uint32)[..., None]
        if (self.counted_hours & np.bitwise_or.reduce(bits)).any():
            values = np.where(self.counted_hours & bits, np.nan, values)
        unknown = np.isnan(values)
        new_hours = np.bitwise_or.reduce(bits * ~unknown)
        before, added = np.bitwise_count(self.counted_hours), np.bitwise_count(new_hours)
        self.counted_hours |= new_hours

        # Welford's update, for several values at once.
        mean, squares = self.moments
        # A new day starts from one of its values, which keeps the deviations small and the sums exact.
        np.copyto(mean, or_zero(np.fmin.reduce(values)), where=before == 0)
        deviations = values - mean
        deviations[unknown] = 0
        step = deviations.sum(axis=0) / np.maximum(before + added, 1)
        mean += step
        squares += np.einsum("h...,h...->...", deviations, deviations - step)

        # `maximum` passes NaN on and `fmin` drops it, so an unknown value or a first one leaves rank two.
        lowest, low, highest, high = self.extremes
        for value in values:
            np.fmin(low, np.maximum(lowest, value), out=low)
            np.fmin(lowest, value, out=lowest)
            np.fmax(high, np.minimum(highest, value), out=high)
            np.fmax(highest, value, out=highest)

    def summary(self) -> tuple[Floats, Ints]:
        """The statistics, shape (rows, 4, KPIs) with NaN for a KPI without values, and each row's hours."""
        hours = np.bitwise_count(self.counted_hours)
        lowest, low, highest, high = self.extremes
        many = hours >= _SECOND_RANK_FROM
        mean = np.where(hours > 0, self.moments[0], np.nan)
        with np.errstate(invalid="ignore"):
            deviation = np.sqrt(np.maximum(self.moments[1], 0) / hours)
        statistics = [mean, deviation, np.where(many, low, lowest), np.where(many, high, highest)]
        return np.stack(statistics, axis=1), hours.max(axis=1, initial=0).astype(np.intp)
