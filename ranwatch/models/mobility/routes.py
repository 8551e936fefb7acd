"""Where groups have been and where they are heading, from their mean slices."""

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.models.mobility.entries import NONE, strongest
from ranwatch.models.mobility.slices import Slices

_HYSTERESIS_DB = 3.0
_TREND = np.array([-1.0, 2.0])
"""Weights of the last two steps that carry a level one step forward."""


def serving_cells(groups: Slices) -> Ints:
    """(groups, steps): the best cell, changed only for one that is clearly better, as in a handover."""
    tracks, steps = groups.levels_db.nonzero()
    moments = groups.owners[tracks] * groups.steps + steps
    best = strongest(moments, groups.cells[tracks], groups.levels_db[tracks, steps], groups.known.size, 2)
    cells, levels_db = (part.reshape(*groups.known.shape, -1) for part in best)
    serving = cells[:, :, 0].copy()
    close = levels_db[:, :, 0] - levels_db[:, :, 1] < _HYSTERESIS_DB
    for step in range(1, groups.steps):
        before = serving[:, step - 1]
        stays = (serving[:, step] == NONE) | (
            close[:, step] & (cells[:, step, 1] == before) & (before != NONE)
        )
        serving[stays, step] = before[stays]
    return serving.astype(cells.dtype, copy=False)


def next_cells(groups: Slices, present: Ints) -> Ints:
    """The other cell that will be strongest if the trends hold, or NONE if none will be heard."""
    weights = np.zeros(groups.steps)
    weights[-len(_TREND) :] = _TREND
    cells, levels_db = groups.strongest_over_time(weights, 2)
    choice = (np.arange(len(groups)), (cells[:, 0] == present).astype(np.intp))
    return np.where(levels_db[choice] > 0, cells[choice], NONE)
