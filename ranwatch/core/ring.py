"""A ring buffer of the latest time steps of many cells, which takes its values in any order."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranwatch.core.arrays import Floats, Ints, has_any
from ranwatch.core.columns import Columns
from ranwatch.core.halves import Halves

_NO_STEP = np.iinfo(np.int64).min
_FEW_CELLS = 200


class Ring(Columns):
    """Values by step and cell. A step is any rising count: a window's number, an hour, a date's ordinal.

    A step takes the slot of the one that is `length` steps older. What is not held reads as NaN.

    >>> ring = Ring.of(length=3, cells=2)
    >>> for step in (5, 4, 7, 4):
    ...     ring.put(step, np.array([0]), np.array([step]))
    >>> ring.get(np.arange(4, 8), np.array([0])).ravel().tolist()
    [nan, 5.0, nan, 7.0]
    """

    values: Floats
    """Shape (slots, ..., cells)."""
    steps: Ints
    """The step that each slot holds."""

    @classmethod
    def of(cls, length: int, *shape: int, cells: int = 1, dtype: DTypeLike = np.float32) -> "Ring":
        """`shape` is that of one cell's value at one step."""
        return cls(np.full((length, *shape, cells), np.nan, dtype), np.full(length, _NO_STEP))

    @property
    def newest(self) -> int | None:
        newest = int(self.steps[self.steps.argmax()])
        return None if newest == _NO_STEP else newest

    def slot(self, step: int) -> Floats | None:
        """The values of all cells at this step, to change in place. None if the step is too old to hold."""
        slot = step % len(self.steps)
        held_step = self.steps.item(slot)
        if held_step > step:
            return None
        if held_step < step:
            self.steps[slot], self.values[slot] = step, np.nan
        values: Floats = self.values[slot]
        return values

    def put(self, step: int, cells: Ints | slice, values: Floats | float) -> None:
        """`values` has shape (..., cells), and replaces what was there."""
        if (held := self.slot(step)) is not None:
            held[..., cells] = values

    def get(self, steps: Ints, cells: Ints) -> Floats:
        """Shape (*steps.shape, ..., cells), as float32 or wider."""
        slots = steps % len(self.steps)
        # Whole slots copy faster than single values, unless few of the cells are wanted.
        if 8 * len(cells) > self.values.shape[-1] or self.values.shape[-1] < _FEW_CELLS:
            found = self.values.take(slots, axis=0).take(cells, axis=-1)
        else:
            found = np.moveaxis(self.values[slots[..., None], ..., cells], slots.ndim, -1)
        found = found.astype(np.promote_types(found.dtype, np.float32), order="C", copy=False)
        if has_any(gone := self.steps[slots] != steps):
            found[gone] = np.nan
        return found

    def as_halves(self, to_write: range = range(0)) -> Halves:
        """For a ring of float16 with one value for each cell. The steps `to_write` get their slots."""
        for step in to_write:
            self.slot(step)
        return self.values.view(np.uint16), self.steps

    def _blanks(self) -> dict[str, NDArray[Any]]:
        return {"values": np.full((*self.values.shape[:-1], 1), np.nan, self.values.dtype)}
