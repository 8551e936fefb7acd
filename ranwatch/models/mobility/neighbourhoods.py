"""Cut a region into neighbourhoods of cells, each with few enough movers for one small CP model."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ranwatch.core.arrays import Ints
from ranwatch.models.mobility.clustering import MAX_SAMPLE
from ranwatch.models.mobility.entries import NONE, strongest
from ranwatch.models.mobility.slices import Slices

MAX_LOAD = 128
"""Users in a neighbourhood's fit. A single cell may exceed it."""
MAX_HOME_CELLS = 16
_MAX_LOAD_OF_GROUP = 32
_MEMORY = 0.7


def home_cells(slices: Slices) -> Ints:
    """(slices, 2): the two cells that each has heard best of late."""
    best = slices.strongest_over_time(_MEMORY ** np.arange(slices.steps)[::-1], 2)[0]
    return np.where(best == NONE, best[:, :1], best)


def partition(homes: Ints, sizes: Ints) -> Ints:
    """A neighbourhood for each group or lone user, numbered from 0. Needs no coordinates.

    Cells are joined along the borders with most users first, since that is where a cut would part companions.
    """
    loads = np.minimum(sizes, _MAX_LOAD_OF_GROUP) * 1.0
    # A crowded cell is cut into the parts that face each of its neighbours.
    width = int(homes.max()) + 1
    crowded = np.bincount(homes[:, 0], loads, width)[homes] > MAX_SAMPLE
    parts = homes.astype(np.int64) * (width + 1) + crowded * (homes[:, ::-1] + 1)
    cells, home = np.unique(parts, return_inverse=True)
    load = np.bincount(home[:, 0], loads, len(cells))
    if load.sum() <= MAX_LOAD and np.count_nonzero(load) <= MAX_HOME_CELLS:
        return np.zeros(len(homes), np.intp)
    borders, border = np.unique(np.sort(home, axis=1) @ [len(cells), 1], return_inverse=True)
    busiest_first = borders[np.argsort(-np.bincount(border, loads), kind="stable")]
    sets = DisjointSet(range(len(cells)))
    totals = [(users, int(users > 0)) for users in load.tolist()]
    for one, other in np.column_stack(np.divmod(busiest_first, len(cells))).tolist():
        (one_load, one_cells), (other_load, other_cells) = totals[sets[one]], totals[sets[other]]
        joint = (one_load + other_load, one_cells + other_cells)
        if joint[0] <= MAX_LOAD and joint[1] <= MAX_HOME_CELLS and sets.merge(one, other):
            totals[sets[one]] = joint
    # Sparse traffic leaves islands, which share a model rather than pay for one each.
    island_of = np.array([sets[cell] for cell in range(len(cells))])
    islands, island = np.unique(island_of[home[:, 0]], return_inverse=True)
    fullness = (np.array(totals)[islands] / [MAX_LOAD, MAX_HOME_CELLS]).max(axis=1)
    small = fullness < 0.5
    shared = np.where(small, len(islands) + np.cumsum(fullness * small) // 0.75, np.arange(len(islands)))
    return np.unique(shared, return_inverse=True)[1][island]


def most_common(keys: Ints, values: Ints, count: int) -> Ints:
    """For keys 0 to `count`, the value that comes with each most often, or NONE. NONE has no vote."""
    valid = (keys != NONE) & (values != NONE)
    width = int(values.max(initial=0)) + 1
    pairs, times = np.unique(keys[valid].astype(np.int64) * width + values[valid], return_counts=True)
    key, value = np.divmod(pairs, width)
    return strongest(key, value, times * 1.0, count, 1)[0][:, 0]
