"""The tensor, held sparse: a time × cell slice for each user, in dB above the reporting floor.

A cell that a user did not report is a weak cell, and so zero. Only a step without any report is unknown.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.sorting import rising_order, run_starts

NONE = -1
"""In place of a group, a neighbourhood or a cell."""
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


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, which are from zero up, and each one's place among them. `np.unique` is slower.

    >>> [part.tolist() for part in numbered(np.array([7, 4, 7]))]
    [[4, 7], [1, 0, 1]]
    """
    order, places = rising_order(keys), np.empty(len(keys), np.intp)
    is_first = run_starts(ordered := keys[order])
    places[order] = is_first.cumsum() - 1
    return ordered[is_first], places


def rank_within(sorted_keys: Ints) -> Ints:
    """How many equal keys come before each.

    >>> rank_within(np.array([4, 4, 4, 7, 9, 9])).tolist()
    [0, 1, 2, 0, 0, 1]
    """
    position = np.arange(len(sorted_keys))
    return position - np.maximum.accumulate(position * run_starts(sorted_keys))


def strongest(rows: Ints, columns: Ints, values: Floats, count: int, k: int) -> tuple[Ints, Floats]:
    """The columns and values of the `k` largest entries in each of `count` rows, padded with NONE and 0."""
    order = np.argsort(rows * (2.0 * np.abs(values).max(initial=0).item() + 1) - values, kind="stable")
    place = rank_within(rows[order])
    order, place = order[place < k], place[place < k]
    best_columns, best_values = np.full((count, k), NONE), np.zeros((count, k))
    best_columns[rows[order], place] = columns[order]
    best_values[rows[order], place] = values[order]
    return best_columns, best_values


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
        filled = np.flatnonzero(levels_db != 0)
        user = filled // (cells.shape[1] * cells.shape[2])
        step = filled // cells.shape[2] - user * cells.shape[1]
        keys, track = numbered(user * cell_count + cells.ravel()[filled])
        tracks = np.zeros((len(keys), cells.shape[1]), np.float32)
        tracks[track, step] = levels_db.ravel()[filled]
        return cls(keys // cell_count, keys % cell_count, tracks, known, cell_count)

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
        return self.summed(self.levels_db**2)

    def summed(self, values: Floats) -> Floats:
        """(tracks, steps) to (slices, steps)."""
        return _sums_between(self.starts, values)

    def take(self, slices: Ints) -> "Slices":
        firsts = self.starts[slices]
        counts = self.starts[slices + 1] - firsts
        owners = np.arange(len(slices)).repeat(counts)
        tracks = np.arange(len(owners)) + (firsts + counts - counts.cumsum())[owners]
        levels_db = self.levels_db.take(tracks, axis=0)
        return Slices(owners, self.cells[tracks], levels_db, self.known[slices], self.cell_count)

    def totals(self, labels: Ints, count: int) -> tuple["Slices", Ints]:
        """The sum of each label's slices, and (count, steps) how many of them are known."""
        keys = labels[self.owners].astype(np.int64) * self.cell_count + self.cells
        tracks = np.flatnonzero(keys >= 0)
        tracks = tracks[rising_order(keys[tracks])]
        firsts = np.flatnonzero(run_starts(keys[tracks]))
        levels_db = _sums_between(np.append(firsts, len(tracks)), self.levels_db.take(tracks, axis=0))
        places = (labels[:, None] * self.steps + np.arange(self.steps))[
            self.known & (labels != NONE)[:, None]
        ]
        reporting = np.bincount(places, minlength=count * self.steps).reshape(count, -1)
        owners, cells = np.divmod(keys[tracks[firsts]], self.cell_count)
        return Slices(owners, cells, levels_db, reporting > 0, self.cell_count), reporting

    def means(self, labels: Ints, count: int) -> "Slices":
        totals, reporting = self.totals(labels, count)
        return totals.divided(reporting)

    def divided(self, counts: Ints) -> "Slices":
        """`counts` is (slices, steps)."""
        return replace(self, levels_db=self.levels_db * shares(counts).take(self.owners, axis=0))

    def levels_beside(self, others: "Slices", partners: Ints) -> Floats:
        """For each track of `others`, what its slice's partner among these heard of that cell."""
        keys = np.append(self.owners * self.cell_count + self.cells, len(self) * self.cell_count)
        wanted = partners[others.owners].astype(np.int64) * self.cell_count + others.cells
        tracks = keys.searchsorted(wanted)
        levels_db = self.levels_db.take(tracks, axis=0, mode="clip")
        levels_db[keys[tracks] != wanted] = 0
        return levels_db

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


def shares(counts: Ints) -> Floats:
    """One over each count, or zero."""
    return ((counts > 0) / np.maximum(counts, 1)).astype(np.float32)


def _sums_between(starts: Ints, rows: Floats) -> Floats:
    """The sum of the rows from each start to the next. `np.add.reduceat` would not give 0 for none."""
    entries = np.ones(len(rows), np.float32), np.arange(len(rows)), starts
    sums: Floats = sparse.csr_array(entries, shape=(len(starts) - 1, len(rows))) @ rows
    return sums
