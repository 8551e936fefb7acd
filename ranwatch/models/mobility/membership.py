"""The model proposes groups; the measured slices have the last word.

A model of modest rank cannot tell every lone mover from the groups around it, and knows nothing of the next
neighbourhood. Distances here are between slices scaled to length 1 over the steps that both know: 0 for the
same way at the same time, √2 for nothing in common. Labels count from 0, with NONE for no group.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ranwatch.models.mobility.slices import (
    NONE,
    Floats,
    Indices,
    Slices,
    rank_within,
    row_of_entries,
    row_sums,
    strongest,
)

MIN_STEPS = 3
"""Fewer say nothing about movement."""
MAX_SPREAD = 0.65
"""Of a group: the median distance of a member from the others."""
REACH_SPREADS, REACH_LIMITS = 2.2, (0.5, 0.75)
"""How far from the others a member may be."""
MERGE_SPREADS, MERGE_LIMITS = 1.5, (0.2, 0.47)
"""How close two groups must be, when one may lag a step behind the other, to be one."""
_MERGE_ROUNDS = 4
_UNRELATED = 2**0.5


def renumber(labels: Indices) -> tuple[Indices, Indices]:
    """Labels without gaps, and the old label of each new one."""
    old = np.unique(labels[labels != NONE])
    return np.where(labels == NONE, NONE, np.searchsorted(old, labels)), old


def confirm(slices: Slices, labels: Indices, proposed: Indices, min_size: int) -> Indices:
    """Give each user the nearer of its present and its proposed group, if that is within reach."""
    count = int(labels.max(initial=NONE)) + 1
    if not count:
        return labels
    totals, reporting = slices.totals(labels, count)
    distances = _distances_from_others(slices, labels, totals, reporting)
    spreads = _medians(distances, labels, count)
    reach = np.clip(REACH_SPREADS * spreads, *REACH_LIMITS) * (spreads <= MAX_SPREAD)
    confirmed = np.where((labels != NONE) & (distances < reach[labels]), labels, NONE)
    if len(asking := np.flatnonzero((proposed != labels) & (proposed != NONE))):
        offers = proposed[asking]
        offered = _paired_distances(slices.take(asking), Slices.averaging(totals, reporting).take(offers))
        better = (offered < reach[offers]) & ((offered < distances[asking]) | (confirmed[asking] == NONE))
        confirmed[asking[better]] = offers[better]
    sizes = np.bincount(confirmed + 1)
    return np.where(sizes[confirmed + 1] >= min_size, confirmed, NONE)


def merge(slices: Slices, labels: Indices) -> Indices:
    """Join groups that go the same way within a step of each other: the parts of a convoy."""
    labels, old = renumber(labels)
    count = len(old)
    if count < 2:
        return labels
    totals, reporting = slices.totals(labels, count)
    spreads = _medians(_distances_from_others(slices, labels, totals, reporting), labels, count)
    limits = np.clip(MERGE_SPREADS * spreads, *MERGE_LIMITS)
    groups = Slices.averaging(totals, reporting)
    for _ in range(_MERGE_ROUNDS):
        first, second, distances = _close_pairs(groups, groups, MERGE_LIMITS[1], lag=1)
        first, second, distances = np.r_[first, second], np.r_[second, first], np.r_[distances, distances]
        # A group with a short past may match several, so it picks one and none picks it.
        past = groups.known.sum(axis=1)
        close = distances < np.maximum(limits[first], limits[second])
        close &= (first != second) & (past[first] <= past[second])
        if not close.any():
            break
        partner = strongest(first[close], second[close], -distances[close], count, 1)[0][:, 0]
        partner = np.where(partner == NONE, np.arange(count), partner)
        links = sparse.csr_array((np.ones(count), partner, np.arange(count + 1)), shape=(count, count))
        count, joined = connected_components(links, directed=False)
        labels = np.where(labels == NONE, NONE, joined[labels])
        limits = np.bincount(joined, limits) / np.bincount(joined)
        groups = slices.means(labels, count)
    return labels


def nearest_within_reach(users: Slices, groups: Slices) -> Indices:
    """For each user the nearest group of all, or NONE."""
    user, group, distances = _close_pairs(users, groups, REACH_LIMITS[1], lag=0)
    return strongest(user, group, -distances, len(users), 1)[0][:, 0]


def _distance(products: Floats, first_energy: Floats, second_energy: Floats) -> Floats:
    cosines = products / np.maximum(np.sqrt(first_energy * second_energy), 1e-9)
    distances: Floats = np.sqrt(2 - 2 * cosines.clip(0, 1))
    return distances


def _paired_distances(first: Slices, second: Slices) -> Floats:
    shared = first.known & second.known
    terms = (_step_products(first, second.levels_db), first.energy, second.energy)
    return _distance(*(np.einsum("ut,ut->u", term, shared) for term in terms))


def _step_products(slices: Slices, others: sparse.csr_array) -> Floats:
    both = slices.levels_db.multiply(others)
    return row_sums(both, both.data).reshape(slices.known.shape)


def _distances_from_others(
    slices: Slices, labels: Indices, totals: sparse.csr_array, reporting: Indices
) -> Floats:
    """From each user to the mean of its group without it, lest a user vouch for itself."""
    own = np.maximum(labels, 0)
    with_total = _step_products(slices, totals[slices.rows(own)])
    total_energy = row_sums(totals, totals.data**2).reshape(reporting.shape)[own]
    others = reporting[own] - 1
    share = (slices.known & (others > 0)) / np.maximum(others, 1)
    distances = _distance(
        ((with_total - slices.energy) * share).sum(axis=1),
        (slices.energy * (share > 0)).sum(axis=1),
        (np.maximum(total_energy - 2 * with_total + slices.energy, 0) * share**2).sum(axis=1),
    )
    return np.where(labels == NONE, _UNRELATED, distances)


def _medians(values: Floats, labels: Indices, count: int) -> Floats:
    order = np.lexsort([values, labels])
    ordered = labels[order]
    middle = (ordered != NONE) & (rank_within(ordered) == np.bincount(labels + 1)[ordered + 1] // 2)
    medians = np.full(count, _UNRELATED)
    medians[ordered[middle]] = values[order[middle]]
    return medians


def _close_pairs(first: Slices, second: Slices, limit: float, lag: int) -> tuple[Indices, Indices, Floats]:
    """Pairs nearer than `limit`, with `first` up to `lag` steps ahead. Only pairs that share a cell cost time."""
    found = []
    columns = _flattened(second, 0, lag).T.tocsr()
    for ahead in range(lag + 1):
        products = _flattened(first, ahead, lag) @ columns
        one, other = row_of_entries(products), products.indices
        early, late = slice(first.steps - ahead), slice(ahead, None)
        shared = first.known[one, early] & second.known[other, late]
        distances = _distance(
            products.data,
            np.einsum("pt,pt->p", first.energy[one, early], shared),
            np.einsum("pt,pt->p", second.energy[other, late], shared),
        )
        close = np.flatnonzero(distances < limit)
        close = close[shared[close].sum(axis=1) >= MIN_STEPS - ahead]
        found.append((one[close], other[close], distances[close]))
    ones, others, all_distances = map(np.concatenate, zip(*found, strict=True))
    return ones, others, all_distances


def _flattened(slices: Slices, delay: int, room: int) -> sparse.csr_array:
    """A row for each slice, `delay` steps later in a window that is `room` steps longer."""
    levels = slices.levels_db
    columns = levels.indices + (row_of_entries(levels) % slices.steps + delay) * slices.cell_count
    shape = (len(slices), (slices.steps + room) * slices.cell_count)
    return sparse.csr_array((levels.data, columns, levels.indptr[:: slices.steps].copy()), shape=shape)
