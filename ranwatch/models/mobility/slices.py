"""The tensor, held sparse: a time × cell slice for each user, in dB above the reporting floor.

A cell that a user did not report is a weak cell, and so zero. Only a step without any report is unknown.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.compiled import kernel
from ranwatch.core.sorting import run_starts
from ranwatch.models.mobility.entries import NONE, distinct_pairs, row_sums, strongest

_OLDEST_WEIGHT = 0.3
_MAX_BRIDGED_STEPS = 2


@cache
def recency(steps: int) -> Floats:
    """Weights for each step's energy, so that a user who changes group is followed sooner."""
    return np.linspace(_OLDEST_WEIGHT, 1, steps, dtype=np.float32)


def renumber(labels: Ints) -> tuple[Ints, Ints]:
    """Labels without gaps, and the old label of each new one."""
    old = np.unique(labels[labels != NONE])
    return np.where(labels == NONE, NONE, np.searchsorted(old, labels)), old


def rank_within(sorted_keys: Ints) -> Ints:
    """How many equal keys come before each.

    >>> rank_within(np.array([4, 4, 4, 7, 9, 9])).tolist()
    [0, 1, 2, 0, 0, 1]
    """
    position = np.arange(len(sorted_keys))
    return position - np.maximum.accumulate(position * run_starts(sorted_keys))


class Tracks(NamedTuple):
    """The arrays of `Slices`, for compiled code."""

    starts: Ints
    cells: Ints
    levels_db: Floats
    known: Flags
    energy: Floats


@dataclass(frozen=True)
class Slices:
    """Slices of users, or the mean slices of groups. A slice has a *track* for each cell that it heard."""

    owners: Ints
    """(tracks): the slice that each belongs to. Tracks are sorted by slice, then by cell."""
    cells: Ints
    """(tracks)"""
    levels_db: Floats
    """(tracks, steps), with the oldest step first. Zero at unknown steps."""
    known: Flags
    """(slices, steps)"""
    cell_count: int

    @classmethod
    def from_slots(cls, cells: Ints, levels_db: Floats, known: Flags, cell_count: int) -> "Slices":
        """`cells` and `levels_db` are (users, steps, slots). A slot at level 0 is empty."""
        cells, levels_db = cells.astype(np.intp), np.ascontiguousarray(levels_db, np.float32)
        users, steps, heard, levels = (np.empty(cells.size, kind) for kind in (*[np.intp] * 3, np.float32))
        count = _list_filled(cells, levels_db, users, steps, heard, levels)
        owners, track_cells, track = distinct_pairs(users[:count], heard[:count])
        tracks = np.zeros((len(owners), cells.shape[1]), np.float32)
        tracks.put(track * cells.shape[1] + steps[:count], levels[:count])
        return cls(owners, track_cells, tracks, known, cell_count)

    def __len__(self) -> int:
        return len(self.known)

    @property
    def steps(self) -> int:
        return int(self.known.shape[1])

    @cached_property
    def starts(self) -> Ints:
        """Each slice's first track, and then the number of tracks."""
        return self.owners.searchsorted(np.arange(len(self) + 1))

    @cached_property
    def energy(self) -> Floats:
        """(slices, steps): the sum of squares over cells."""
        return row_sums(self.owners, self.levels_db**2, len(self))

    @property
    def tracks(self) -> Tracks:
        return Tracks(self.starts, self.cells, self.levels_db, self.known, self.energy)

    def take(self, slices: Ints) -> "Slices":
        firsts = self.starts[slices]
        counts = self.starts[slices + 1] - firsts
        owners = np.arange(len(slices)).repeat(counts)
        tracks = np.arange(len(owners)) + (firsts + counts - counts.cumsum())[owners]
        levels_db = self.levels_db.take(tracks, axis=0)
        return Slices(owners, self.cells[tracks], levels_db, self.known[slices], self.cell_count)

    def totals(self, labels: Ints, count: int) -> tuple["Slices", Ints]:
        """The sum of each label's slices, and (count, steps) how many of them are known."""
        owners, cells, track = distinct_pairs(labels[self.owners], self.cells)
        levels_db = row_sums(track, self.levels_db, len(owners))
        reporting = row_sums(labels, self.known.astype(np.float32), count).astype(np.intp)
        return Slices(owners, cells, levels_db, reporting > 0, self.cell_count), reporting

    def means(self, labels: Ints, count: int) -> "Slices":
        totals, reporting = self.totals(labels, count)
        return totals.divided(reporting)

    def divided(self, counts: Ints) -> "Slices":
        """`counts` is (slices, steps)."""
        shares = (1 / np.maximum(counts, 1)).astype(np.float32)
        return replace(self, levels_db=self.levels_db * shares.take(self.owners, axis=0))

    def strongest_over_time(self, weights: Floats, k: int) -> tuple[Ints, Floats]:
        """As `strongest`, for each slice's sum over the steps with these weights."""
        return strongest(self.owners, self.cells, self.levels_db @ weights, len(self), k)

    def bridged(self) -> "Slices":
        """With short gaps filled by a straight line, so that users who report out of step can be compared."""
        steps = np.arange(self.steps)
        before = np.maximum.accumulate(np.where(self.known, steps, -np.inf), axis=1)
        after = np.minimum.accumulate(np.where(self.known, steps, np.inf)[:, ::-1], axis=1)[:, ::-1]
        gaps = ~self.known & (after - before - 1 <= _MAX_BRIDGED_STEPS)
        if not gaps.any():
            return self
        track, step = gaps[self.owners].nonzero()
        first, last = (ends[self.owners[track], step].astype(np.intp) for ends in (before, after))
        levels_db = self.levels_db.copy()
        rise_db = levels_db[track, last] - levels_db[track, first]
        levels_db[track, step] = levels_db[track, first] + rise_db * (step - first) / (last - first)
        return replace(self, levels_db=levels_db, known=self.known | gaps)

    def dense(self, cells: Ints) -> Floats:
        """(slices, steps, len(cells)), zero at unknown steps."""
        # All other cells land in a last place, which is cut off.
        places = np.full(self.cell_count, len(cells), np.int32)
        places[cells] = np.arange(len(cells))
        by_cell = np.zeros((len(cells) + 1, *self.known.shape), np.float32)
        by_cell[places[self.cells], self.owners] = self.levels_db
        return by_cell[:-1].transpose(1, 2, 0)


@kernel
def _list_filled(
    cells: Ints, levels_db: Floats, users: Ints, steps: Ints, heard: Ints, levels: Floats
) -> int:
    """Lists the slots that are not empty in the last four arrays, and returns their number."""
    count = 0
    for user in range(cells.shape[0]):
        for step in range(cells.shape[1]):
            for slot in range(cells.shape[2]):
                users[count], steps[count] = user, step
                heard[count], levels[count] = cells[user, step, slot], levels_db[user, step, slot]
                count += levels[count] != 0
    return count
