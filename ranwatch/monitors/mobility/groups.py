"""The description of each group, which holds no user ids."""

from itertools import groupby
from typing import Literal

import msgspec
import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.models.mobility import routes
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.slices import Slices, renumber
from ranwatch.monitors.mobility.tensor import SlidingTensor

Level = Literal["low", "medium", "high"]
_MEDIUM_CELLS_PER_MINUTE, _HIGH_CELLS_PER_MINUTE = 2, 5


class Group(msgspec.Struct, frozen=True):
    """Users who move together."""

    id: str
    size: int
    level: Level
    """How fast it moves, by the new cells that it enters in a minute."""
    path: list[str]
    """Its serving cells over the window, the present one last."""
    next_cell: str | None


def describe(tensor: SlidingTensor, slices: Slices, ids: Ints, sample_share: float) -> dict[int, Group]:
    labels, id_of_label = renumber(ids)
    if not len(id_of_label):
        return {}
    means = slices.means(labels, len(id_of_label))
    serving = routes.serving_cells(means)
    cell_ids = [*tensor.heard_cells.names, None]
    minutes = np.maximum((serving != NONE).sum(axis=1) - 1, 1) * tensor.step_ms / 60_000
    sizes = np.rint(np.bincount(labels[labels != NONE]) / sample_share).astype(int)
    columns = (id_of_label, sizes, serving, routes.next_cells(means, serving[:, -1]), minutes)
    groups = {}
    for group_id, size, cells, next_cell, span in zip(*(one.tolist() for one in columns), strict=True):
        path = [cell_ids[cell] for cell, _ in groupby(cells) if cell != NONE]
        level = _level((len(set(path)) - 1) / span)
        groups[group_id] = Group(f"G{group_id}", size, level, path, cell_ids[next_cell])
    return groups


def _level(cells_per_minute: float) -> Level:
    if cells_per_minute < _MEDIUM_CELLS_PER_MINUTE:
        return "low"
    return "medium" if cells_per_minute < _HIGH_CELLS_PER_MINUTE else "high"
