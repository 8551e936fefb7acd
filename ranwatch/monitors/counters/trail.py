"""The last few periods of every cell, as evidence for an alert."""

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.compiled import jitable
from ranwatch.core.table import Field, Record, Table

LENGTH = 24


class Trail(Table):
    """Cells differ in their period and report at their own moments, so each has its own place to write."""

    observed = Field[Floats](np.float32, np.nan, LENGTH)
    expected = Field[Floats](np.float32, np.nan, LENGTH)
    times_s = Field[NDArray[np.uint32]](np.uint32, 0, LENGTH)
    newest = Field[Ints](np.int32, 0)

    def latest(self, cells: Ints) -> tuple[Floats, Floats]:
        """Observed and expected."""
        places = self.newest[cells]
        return self.observed[cells, places], self.expected[cells, places]

    def known(self, cell: int) -> tuple[Ints, Floats]:
        """The times at which both values are known, oldest first, and the values with shape (2, times)."""
        places = (self.newest[cell] + 1 + np.arange(LENGTH)) % LENGTH
        values = np.array([self.observed[cell, places], self.expected[cell, places]])
        known = np.isfinite(values).all(axis=0)
        return self.times_s[cell, places[known]].astype(np.int64) * SECOND_MS, values[:, known]


@jitable
def add_to_trail(trail: Record, time_ms: int, observed: float, expected: float) -> float:
    """Returns what was observed in the period before."""
    before = trail.observed[trail.newest]
    place = trail.newest = (trail.newest + 1) % LENGTH
    trail.observed[place], trail.expected[place] = observed, expected
    trail.times_s[place] = time_ms // SECOND_MS
    return before
