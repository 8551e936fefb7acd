"""Looking up relations by a key that packs the numbers of their two cells."""

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.core.compiled import kernel
from ranwatch.core.sorting import run_starts

KEY_SHIFT = 32
"""A key is one cell's number shifted by this, plus the other's."""
_NONE = np.zeros(0, np.int64)


def places_among(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Where each wanted key stands once those that the sorted `keys` lack are inserted, and those new keys.

    >>> places_among(np.array([10, 30]), np.array([30, 20, 10, 20]))
    (array([2, 1, 0, 1]), array([20]))
    """
    places = np.empty(len(wanted), np.intp)
    if _find(keys, wanted, _room_for(keys), places):
        return places, _NONE
    new = np.sort(wanted[places < 0])
    new = new[run_starts(new)]
    keys = np.insert(keys, keys.searchsorted(new), new)
    _find(keys, wanted, _room_for(keys), places)
    return places, new


def _room_for(keys: Ints) -> Ints:
    cell_count = (keys.item(-1) >> KEY_SHIFT) + 1 if len(keys) else 0
    return np.zeros(cell_count + 1, np.intp)


@kernel
def _find(keys: Ints, wanted: Ints, firsts: Ints, places: Ints) -> bool:
    """Whether all wanted keys are there. The others get place -1.

    `firsts` comes as zeros and gets each cell's first place, so that a search covers only that cell's keys.
    """
    for key in keys:
        firsts[(key >> KEY_SHIFT) + 1] += 1
    for cell in range(1, len(firsts)):
        firsts[cell] += firsts[cell - 1]
    has_all = True
    for row, key in enumerate(wanted):
        cell, place, count = key >> KEY_SHIFT, 0, 0
        if cell + 1 < len(firsts):
            place, count = firsts[cell], firsts[cell + 1] - firsts[cell]
        while count > 1:
            half = count >> 1
            place, count = place + half * (keys[place + half] <= key), count - half
        is_there = count > 0 and keys[place] == key
        places[row], has_all = place if is_there else -1, has_all and is_there
    return has_all
