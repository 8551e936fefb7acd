"""Districts in which many users have set off at once, as for a match.

Users at rest are trusted most, so when they all start to move, each cell that they leave seems to lose power.
A fault changes the levels of one mast. A crowd changes those of most masts around.
"""

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL

_MOST_SQUARED_Z = 12
_SMOOTHING = 0.3
_UNSTEADY = 2.5
"""A smoothed z², which is 1 for a steady cell."""
_FEWEST_UNSTEADY = 4
_FIRST_SHARE, _LASTING_SHARE = 0.7, 0.3
"""Of a cell's neighbours at other masts, so many must be unsteady for a crowd to begin, and to go on."""
_SETTLING_MS = 300_000


class MovingCrowds(Columns):
    """All by cell."""

    squared_z: Floats = column(np.float32, 0)
    """Of the step in its level in each window, smoothed."""
    until_ms: Ints = column(np.int64, 0)
    """Until then, a small change in its levels may be the work of a crowd."""

    def add(self, squared_z: Floats, neighbours: Ints, site: Ints, now_ms: int) -> None:
        """`neighbours` has shape (cells, relations), with `NO_CELL` in unused places."""
        self.squared_z += _SMOOTHING * (np.minimum(squared_z, _MOST_SQUARED_Z) - self.squared_z)
        unsteady = self.squared_z > _UNSTEADY
        if len(cells := unsteady.nonzero()[0]) <= _FEWEST_UNSTEADY:
            return
        around = neighbours.take(cells, axis=0)
        elsewhere = (around != NO_CELL) & (site.take(around) != site.take(cells)[:, None])
        count = (elsewhere & unsteady.take(around)).sum(axis=1)
        share = np.where(self.until_ms.take(cells) > now_ms, _LASTING_SHARE, _FIRST_SHARE)
        crowded = count >= np.maximum(share * elsewhere.sum(axis=1), _FEWEST_UNSTEADY)
        self.until_ms[cells[crowded]] = self.until_ms[around[crowded]] = now_ms + _SETTLING_MS
