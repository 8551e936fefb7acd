"""State with one entry per cell or relation, which can grow, shrink and be forgotten entry by entry."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranwatch.core.arrays import Ints

BLANK = np.iinfo(np.int64).max
"""In `Columns.rearrange`, an entry about which nothing is known yet."""


def column(dtype: DTypeLike, blank: float, *shape: int) -> Any:
    """A field of `Columns`. Its default is one blank entry."""
    return msgspec.field(default_factory=lambda: np.full((*shape, 1), blank, dtype))


class Columns(msgspec.Struct):
    """Arrays that share their last axis, and further `Columns` that share it too.

    >>> class Totals(Columns):
    ...     total: np.ndarray = column(np.float32, 0)
    >>> totals = Totals(np.array([1.0, 2.0]))
    >>> totals.rearrange(np.array([1, BLANK, 0]))
    >>> totals.total.tolist()
    [2.0, 0.0, 1.0]
    >>> totals.reset(np.array([0]))
    >>> totals.total.tolist()
    [0.0, 0.0, 1.0]
    """

    def rearrange(self, entries: Ints) -> None:
        """Entry i becomes what `entries[i]` was."""
        for name, blank in self._blanks().items():
            setattr(self, name, _rearranged(getattr(self, name), blank, entries))
        for part in self._parts():
            part.rearrange(entries)

    def reset(self, entries: Ints) -> None:
        """Forget all about these entries."""
        for name, blank in self._blanks().items():
            getattr(self, name)[..., entries] = blank
        for part in self._parts():
            part.reset(entries)

    def _blanks(self) -> dict[str, NDArray[Any]]:
        """One blank entry of each array, by field."""
        fields = msgspec.structs.asdict(type(self)())
        return {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}

    def _parts(self) -> list["Columns"]:
        return [value for value in msgspec.structs.astuple(self) if isinstance(value, Columns)]


def _rearranged(values: NDArray[Any], blank: NDArray[Any], entries: Ints) -> NDArray[Any]:
    # As plain bytes, or NumPy would copy records field by field.
    plain, length = np.dtype((np.void, values.itemsize)), values.shape[-1]
    old, blank = values.view(plain), blank.astype(values.dtype, copy=False).view(plain)
    if np.array_equal(entries[:length], np.arange(length)) and (entries[length:] >= length).all():
        # It only grows, so whole rows can be copied.
        new = blank.repeat(len(entries), axis=-1)
        new[..., :length] = old
    else:
        new = np.concatenate([old, blank], axis=-1).take(entries, axis=-1, mode="clip")
    return new.view(values.dtype)
