"""Medians of short series with gaps, for many cells at once. NumPy's `nanmedian` is far slower at this."""

import numpy as np

from ranwatch.core.arrays import Floats, Ints


def median_of_known(values: Floats) -> Floats:
    """Along the first axis, without the NaNs. NaN where nothing is known.

    >>> median_of_known(np.array([[1, np.nan], [np.nan, np.nan], [4, np.nan]])).tolist()
    [2.5, nan]
    """
    medians, _ = median_and_count(values.reshape(len(values), -1))
    return medians.reshape(values.shape[1:])


def median_and_count(values: Floats) -> tuple[Floats, Ints]:
    """The same for shape (times, series), and the number of known values in each series."""
    if not len(values):
        values = np.full((1, values.shape[1]), np.nan, values.dtype)
    ordered = np.sort(values, axis=0)
    known, series = (ordered == ordered).sum(axis=0), np.arange(ordered.shape[1])
    return ordered[(known - 1) >> 1, series] / 2 + ordered[known >> 1, series] / 2, known
