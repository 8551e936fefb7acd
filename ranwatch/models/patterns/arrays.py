"""Arithmetic in which NaN means unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.sorting import run_starts


def take(array: NDArray[Any], index: Ints, axis: int) -> NDArray[Any]:
    """Select along an axis. Index -1 gives a blank: NaN for floats, otherwise zero.

    >>> take(np.array([1.0, 2.0]), np.array([1, -1]), axis=0)
    array([ 2., nan])
    """
    shape = list(array.shape)
    shape[axis] = 1
    blank = np.full(shape, np.nan, array.dtype) if array.dtype.kind == "f" else np.zeros(shape, array.dtype)
    return np.concatenate([array, blank], axis).take(index, axis)


def known_mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Like `np.nanmean`, in float32 and without a warning where nothing is known."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        total = np.where(known, values, 0).sum(axis, dtype=np.float32)
        return np.asarray(total / known.sum(axis, dtype=np.float32))


def known_median(values: Floats) -> Floats:
    """The lower median along the first axis, which must not be empty. NaN where nothing is known."""
    middle = np.maximum((~np.isnan(values)).sum(axis=0, keepdims=True) - 1, 0) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0])


def distinct(values: Ints) -> list[int]:
    """In rising order."""
    ordered = np.sort(values)
    return list(ordered[run_starts(ordered)].tolist())


def or_zero(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0, values)


def distance(first: Floats, second: Floats) -> Floats:
    """Euclidean, along the last axis. What either side does not know adds nothing."""
    difference = or_zero(first - second)
    return np.asarray(np.sqrt(np.einsum("...f,...f->...", difference, difference)))
