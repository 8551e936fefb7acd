"""Medians of short series with gaps, for many cells at once. NumPy's `nanmedian` is far slower at this."""

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.core.compiled import jitable


def median_of_known(values: Floats) -> Floats:
    """Along the first axis, without the NaNs. NaN where nothing is known.

    >>> median_of_known(np.array([[1, np.nan], [np.nan, np.nan], [4, np.nan]])).tolist()
    [2.5, nan]
    """
    ordered = np.sort(values.reshape(len(values), -1), axis=0)
    known, series = (ordered == ordered).sum(axis=0), np.arange(ordered.shape[1])
    medians = ordered[(known - 1) >> 1, series] / 2 + ordered[known >> 1, series] / 2
    return medians.reshape(values.shape[1:])


@jitable
def insert_in_order(ordered: Floats, count: int, value: float) -> None:
    """Adds a value to the first `count`, which rise. It has no branch that a processor could guess wrong.

    >>> ordered = np.array([1.0, 5.0, 0.0])
    >>> insert_in_order(ordered, 2, 3.0)
    >>> ordered.tolist()
    [1.0, 3.0, 5.0]
    """
    for place in range(count):
        held = ordered[place]
        ordered[place], value = min(held, value), max(held, value)
    ordered[count] = value
