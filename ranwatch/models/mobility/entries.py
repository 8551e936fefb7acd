"""Sparse tables, given as lists of entries that each have a row and a column."""

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.compiled import jitable, kernel

NONE = -1
"""In place of a group, a neighbourhood or a cell."""


def distinct_pairs(rows: Ints, columns: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs in rising order, and each entry's place among them. Row NONE gets place NONE.

    >>> [part.tolist() for part in distinct_pairs(np.array([1, 0, NONE, 1]), np.array([7, 9, 3, 7]))]
    [[0, 1], [9, 7], [1, 0, -1, 1]]
    """
    rows, columns = _as_ints(rows), _as_ints(columns)
    firsts = np.empty(max(rows.max(initial=0), columns.max(initial=0)) + 3, np.intp)
    entries, order, places = np.arange(len(rows)), np.empty_like(rows), np.empty_like(rows)
    kept = entries[: _number_pairs(rows, columns, firsts, entries, order, places)]
    return rows.take(kept), columns.take(kept), places


def row_sums(rows: Ints, values: Floats, count: int) -> Floats:
    """Adds each line of `values` to its row, or to none. `np.add.at` takes ten times as long.

    >>> row_sums(np.array([1, NONE, 1]), np.array([[1.0], [2.0], [4.0]]), 2).tolist()
    [[0.0], [5.0]]
    """
    sums = np.zeros((count, values.shape[1]), np.float32)
    _add_lines(sums, _as_ints(rows), np.ascontiguousarray(values, np.float32))
    return sums


def strongest(rows: Ints, columns: Ints, values: Floats, count: int, k: int) -> tuple[Ints, Floats]:
    """The columns and values of the `k` largest entries in each of `count` rows, padded with NONE and 0.

    >>> strongest(np.array([0, 0, 0]), np.array([7, 8, 9]), np.array([1.0, 3.0, 1.0]), 2, 2)[0].tolist()
    [[8, 7], [-1, -1]]
    """
    best = np.full((count, k), NONE), np.zeros((count, k))
    _keep_strongest(_as_ints(rows), _as_ints(columns), np.ascontiguousarray(values, np.float64), *best)
    return best


def _as_ints(values: Ints) -> Ints:
    return np.ascontiguousarray(values, np.intp)


@kernel
def _number_pairs(rows: Ints, columns: Ints, firsts: Ints, entries: Ints, order: Ints, places: Ints) -> int:
    """Fills in `places`, and returns the number of pairs. `entries` then starts with an entry of each."""
    _sort_by(columns, entries, order, firsts)
    _sort_by(rows, order, entries, firsts)
    count, row, column = 0, NONE, NONE
    for entry in entries:
        if rows[entry] != NONE and (rows[entry] != row or columns[entry] != column):
            row, column = rows[entry], columns[entry]
            entries[count] = entry
            count += 1
        places[entry] = count - 1
    return count


@jitable
def _sort_by(keys: Ints, entries: Ints, result: Ints, firsts: Ints) -> None:
    """A stable counting sort, for keys from NONE up."""
    for place in range(len(firsts)):
        firsts[place] = 0
    for key in keys:
        firsts[key + 2] += 1
    for place in range(1, len(firsts)):
        firsts[place] += firsts[place - 1]
    for entry in entries:
        result[firsts[keys[entry] + 1]] = entry
        firsts[keys[entry] + 1] += 1


@kernel
def _add_lines(sums: Floats, rows: Ints, values: Floats) -> None:
    for line, row in enumerate(rows):
        if row != NONE:
            for place in range(values.shape[1]):
                sums[row, place] += values[line, place]


@kernel
def _keep_strongest(rows: Ints, columns: Ints, values: Floats, best: Ints, best_values: Floats) -> None:
    for entry, row in enumerate(rows):
        place = last = best.shape[1]
        while place and (best[row, place - 1] == NONE or best_values[row, place - 1] < values[entry]):
            place -= 1
            if place + 1 < last:
                best[row, place + 1], best_values[row, place + 1] = best[row, place], best_values[row, place]
        if place < last:
            best[row, place], best_values[row, place] = columns[entry], values[entry]
