"""Looking up relations by a key that packs the numbers of their two cells."""

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.core.sorting import rising_order

_FEW_KEYS = 10_000


def places_among(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Where each wanted key stands once those that the sorted `keys` lack are inserted, and those new keys.

    >>> places_among(np.array([10, 30]), np.array([30, 20, 10, 20]))
    (array([2, 1, 0, 1]), array([20]))
    """
    # Among many keys, searching in order keeps to the processor's cache, which more than pays for the sort.
    order = rising_order(wanted) if len(keys) > _FEW_KEYS else slice(None)
    places = np.empty(len(wanted), np.intp)
    places[order] = keys.searchsorted(wanted[order])
    new = wanted[keys.take(places, mode="clip") != wanted] if len(keys) else wanted
    if len(new):
        new = np.unique(new)
        places += new.searchsorted(wanted)
    return places, new
