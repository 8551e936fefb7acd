"""Array types, and what every table with a row per cell needs."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints

Item = TypeVar("Item", bound=np.generic)
Places = NDArray[np.complex64]
"""Metres from the region's origin: north + i east."""

_ROWS_AT_ONCE = 2048
NO_CELL = 0
"""Cells are numbered from 1. Row 0 of every table takes what belongs to no cell, which saves masking."""


def widened(table: NDArray[Item], cells: int, axis: int = -1) -> NDArray[Item]:
    """`table` with zeros added along `axis`, up to `cells` entries."""
    shape = list(table.shape)
    shape[axis] = cells - shape[axis]
    return np.concatenate([table, np.zeros(shape, table.dtype)], axis)


def blocks(rows: int) -> list[slice]:
    """Stretches whose arrays fit the CPU's cache, which makes the work on large windows much faster."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, max(rows, 1), _ROWS_AT_ONCE)]


def per_cell(cell: Ints, cells: int, values: Floats | Flags | None = None) -> Floats:
    """The sum of `values`, or the count, for each cell."""
    if values is None:
        return np.bincount(cell, minlength=cells).astype(np.float32)
    # Twice as fast as `bincount`, which would convert to float64 and back.
    sums = np.zeros(cells, np.float32)
    np.add.at(sums, cell, values.astype(np.float32, copy=False))
    return sums
