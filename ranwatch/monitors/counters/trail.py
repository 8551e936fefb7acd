"""The last few periods of every cell, as evidence for an alert."""

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.columns import Columns, column

LENGTH = 24
_NEXT = np.roll(np.arange(LENGTH), -1)


class Trail(Columns):
    """Cells differ in their period and report at their own moments, so each has its own place to write."""

    values: Floats = column(np.float32, np.nan, LENGTH, 2)
    """The observed and the expected traffic."""
    times_s: NDArray[np.uint32] = column(np.uint32, 0, LENGTH)
    newest: Ints = column(np.int8, 0)

    def add(self, time_ms: int, cells: Ints, observed: Floats, expected: Floats) -> None:
        places = self.newest[cells] = _NEXT.take(self.newest[cells])
        self.values[places, 0, cells] = observed
        self.values[places, 1, cells] = expected
        self.times_s[places, cells] = time_ms // SECOND_MS % 2**32

    def latest(self, cells: Ints) -> tuple[Floats, Floats]:
        """Observed and expected."""
        places = self.newest[cells]
        return self.values[places, 0, cells], self.values[places, 1, cells]

    def previous(self, cells: Ints) -> Floats:
        """What was observed in the period before the latest."""
        return self.values[self.newest[cells] - 1, 0, cells]

    def of(self, cell: int) -> tuple[Ints, Floats]:
        """The times at which both values are known, oldest first, and the values with shape (times, 2)."""
        places = (self.newest[cell] + 1 + np.arange(LENGTH)) % LENGTH
        values = self.values[places, :, cell]
        known = np.isfinite(values).all(axis=1)
        return self.times_s[places[known], cell].astype(np.int64) * SECOND_MS, values[known]
