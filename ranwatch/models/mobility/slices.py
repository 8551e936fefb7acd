"""The tensor, held sparse: a time × cell slice for each user, in dB above the reporting floor.

A cell that a user did not report is a weak cell, and so zero. Only a step without any report is unknown.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.sorting import run_starts

NONE = -1
"""In place of a group, a neighbourhood or a cell."""
_OLDEST_WEIGHT = 0.3
_MAX_BRIDGED_STEPS = 2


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


def strongest(rows: Ints, columns: Ints, values: Floats, count: int, k: int) -> tuple[Ints, Floats]:
    """The columns and values of the `k` largest entries in each of `count` rows, padded with NONE and 0."""
    order = np.argsort(rows * (2.0 * np.abs(values).max(initial=0).item() + 1) - values, kind="stable")
    place = rank_within(rows[order])
    order, place = order[place < k], place[place < k]
    best_columns, best_values = np.full((count, k), NONE), np.zeros((count, k))
    best_columns[rows[order], place] = columns[order]
    best_values[rows[order], place] = values[order]
    return best_columns, best_values


def strongest_of(matrix: sparse.csr_array, k: int) -> tuple[Ints, Floats]:
    return strongest(row_of_entries(matrix), matrix.indices, matrix.data, matrix.shape[0], k)


def row_of_entries(matrix: sparse.csr_array) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def row_sums(matrix: sparse.csr_array, values: Floats) -> Floats:
    """`values` stands in for the matrix's entries."""
    sums: Floats = np.add.reduceat(np.append(values, np.float32(0)), matrix.indptr[:-1])
    sums[matrix.indptr[:-1] == matrix.indptr[1:]] = 0
    return sums


def summed(matrix: sparse.csr_array, into: Ints, weights: Floats, count: int) -> sparse.csr_array:
    """Add each row, weighted, to row `into` of a new matrix of `count` rows."""
    adder = sparse.csc_array(
        (weights.astype(np.float32), into.astype(np.int32), np.arange(len(into) + 1, dtype=np.int32)),
        shape=(count, len(into)),
    )
    return adder.tocsr() @ matrix


@dataclass(frozen=True)
class Slices:
    """Slices of users, or the mean slices of groups."""

    levels_db: sparse.csr_array
    """(slices × steps, cells), with the oldest step first."""
    known: Flags
    """(slices, steps)"""

    @classmethod
    def from_slots(cls, cells: Ints, levels_db: Floats, known: Flags, cell_count: int) -> "Slices":
        """`cells` and `levels_db` are (users, steps, slots). A slot at level 0 is empty."""
        starts = np.arange(0, cells.size + 1, cells.shape[2], dtype=np.int32)
        entries = (levels_db.astype(np.float32).ravel(), cells.astype(np.int32).ravel(), starts)
        matrix = sparse.csr_array(entries, shape=(known.size, cell_count))
        matrix.eliminate_zeros()
        return cls(matrix, known)

    def __len__(self) -> int:
        return len(self.known)

    @property
    def steps(self) -> int:
        return int(self.known.shape[1])

    @property
    def cell_count(self) -> int:
        return int(self.levels_db.shape[1])

    @cached_property
    def energy(self) -> Floats:
        """(slices, steps): the sum of squares over cells."""
        return row_sums(self.levels_db, self.levels_db.data**2).reshape(self.known.shape)

    def rows(self, slices: Ints) -> Ints:
        return (slices[:, None] * self.steps + np.arange(self.steps)).ravel()

    def take(self, slices: Ints) -> "Slices":
        return Slices(self.levels_db[self.rows(slices)], self.known[slices])

    def totals(self, labels: Ints, count: int) -> tuple[sparse.csr_array, Ints]:
        """The sum of each label's slices, and (count, steps) how many of them are known."""
        labelled = np.repeat(labels != NONE, self.steps)
        into = self.rows(np.maximum(labels, 0))
        reporting = np.bincount(into[labelled & self.known.ravel()], minlength=count * self.steps)
        return summed(self.levels_db, into, labelled * 1.0, count * self.steps), reporting.reshape(count, -1)

    def means(self, labels: Ints, count: int) -> "Slices":
        return Slices.averaging(*self.totals(labels, count))

    @classmethod
    def averaging(cls, totals: sparse.csr_array, reporting: Ints) -> "Slices":
        """Divides `totals` in place."""
        shares = ((reporting > 0) / np.maximum(reporting, 1)).astype(np.float32)
        totals.data *= np.repeat(shares.ravel(), np.diff(totals.indptr))
        return cls(totals, reporting > 0)

    def over_time(self, weights: Floats) -> sparse.csr_array:
        """(slices, cells): the sum over steps, with weights (steps) or (slices, steps)."""
        into = np.repeat(np.arange(len(self)), self.steps)
        return summed(self.levels_db, into, np.broadcast_to(weights, self.known.shape).ravel(), len(self))

    def bridged(self) -> "Slices":
        """With short gaps filled by a straight line, so that users who report out of step can be compared."""
        steps = np.arange(self.steps)
        before = np.maximum.accumulate(np.where(self.known, steps, -np.inf), axis=1)
        after = np.minimum.accumulate(np.where(self.known, steps, np.inf)[:, ::-1], axis=1)[:, ::-1]
        gaps = ~self.known & (after - before - 1 <= _MAX_BRIDGED_STEPS)
        if not gaps.any():
            return self
        rows = np.flatnonzero(gaps)
        back, ahead = (steps - before)[gaps].astype(np.intp), (after - steps)[gaps].astype(np.intp)
        ends = self.levels_db[np.r_[rows - back, rows + ahead]]
        filling = summed(ends, np.tile(rows, 2), np.r_[ahead, back] / np.tile(back + ahead, 2), gaps.size)
        return Slices(self.levels_db + filling, self.known | gaps)

    def dense(self, cells: Ints) -> Floats:
        """(slices, steps, len(cells)), zero at unknown steps."""
        return self.levels_db[:, cells].toarray().reshape(len(self), self.steps, len(cells))
