"""Checks the groups that the model proposes against the users' measured slices.

A model of modest rank cannot tell every lone mover from the groups around it, and knows nothing of the next
neighbourhood. Distances here are between slices scaled to length 1 over the steps that both know: 0 for the
same way at the same time, √2 for nothing in common. Either may lag a step behind the other, as the tail of
a convoy does. Labels count from 0, with NONE for no group.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.mobility.slices import (
    NONE,
    Slices,
    rank_within,
    recency,
    renumber,
    shares,
    strongest,
)

MIN_STEPS = 3
"""A user needs this many known steps before its movement is judged."""
MAX_SPREAD = 0.57
"""The limit on a group's spread, which is the median distance of a member from the others."""
REACH_SPREADS, REACH_LIMITS = 2.0, (0.45, 0.68)
"""How far from the others a member may be."""
LEEWAY = 1.15
MERGE_SPREADS, MERGE_LIMITS = 3.0, (0.3, 0.45)
"""How close two groups must be to be one."""
_REACH_WITHOUT_LAG = 0.85
_MERGE_ROUNDS = 4
UNRELATED = 2**0.5
"""The distance between slices that have nothing in common."""


def confirm(slices: Slices, labels: Ints, proposed: Ints, settled: Flags, min_size: int) -> Ints:
    """Give each user the nearer of its present and its proposed group, if that is within reach.

    Users who are `settled` in a group get some leeway, so that a loose group does not come and go.
    """
    count = int(labels.max(initial=NONE)) + 1
    if not count:
        return labels
    totals, reporting = slices.totals(labels, count)
    distances = _distances_from_others(slices, labels, totals, reporting)
    lenient = distances / np.where(settled, LEEWAY, 1)
    reach = np.clip(REACH_SPREADS * _medians(distances, labels, count), *REACH_LIMITS)
    reach *= _medians(lenient, labels, count) <= MAX_SPREAD
    confirmed = np.where((labels != NONE) & (lenient < reach[labels]), labels, NONE)
    if len(asking := np.flatnonzero((proposed != labels) & (proposed != NONE))):
        offers = proposed[asking]
        users, groups = slices.take(asking), totals.divided(reporting)
        levels_db = groups.levels_beside(users, offers)
        offered = _paired_distances(users, levels_db, groups.energy[offers], groups.known[offers])
        better = (offered < reach[offers]) & ((offered < distances[asking]) | (confirmed[asking] == NONE))
        confirmed[asking[better]] = offers[better]
    sizes = np.bincount(confirmed + 1)
    return np.where(sizes[confirmed + 1] >= min_size, confirmed, NONE)


def merge(slices: Slices, labels: Ints) -> Ints:
    """Join groups that go the same way within a step of each other: the parts of a convoy."""
    labels, old = renumber(labels)
    count = len(old)
    if count < 2:
        return labels
    totals, reporting = slices.totals(labels, count)
    spreads = _medians(_distances_from_others(slices, labels, totals, reporting), labels, count)
    limits = np.clip(MERGE_SPREADS * spreads, *MERGE_LIMITS)
    groups = totals.divided(reporting)
    for _ in range(_MERGE_ROUNDS):
        first, second, distances = _close_pairs(groups, groups, MERGE_LIMITS[1], lag=1)
        first, second, distances = np.r_[first, second], np.r_[second, first], np.r_[distances, distances]
        # A group with a short past may match several, so it picks one and none picks it.
        past = groups.known.sum(axis=1)
        # Sharing a road for a moment is common, so a short past must match more closely.
        close = distances < np.maximum(limits[first], limits[second]) * np.sqrt(past[first] / slices.steps)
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


def nearest_within_reach(users: Slices, groups: Slices) -> Ints:
    """For each user the nearest group of all, or NONE."""
    user, group, distances = _close_pairs(users, groups, _REACH_WITHOUT_LAG, lag=0)
    return strongest(user, group, -distances, len(users), 1)[0][:, 0]


def _distance(products: Floats, first_energy: Floats, second_energy: Floats) -> Floats:
    cosines = products / np.maximum(np.sqrt(first_energy * second_energy), 1e-9)
    return np.sqrt(2 - 2 * cosines.clip(0, 1))


def _paired_distances(slices: Slices, levels_db: Floats, energy: Floats, known: Flags) -> Floats:
    """From each slice to a partner, which is given by its levels beside the slice's tracks, its energy and
    its known steps. A lag counts only for pairs that are not close anyway."""
    steps, distances = np.arange(slices.steps), []
    for lag in (0, -1, 1):
        source = (steps + lag) % slices.steps
        weights = recency(slices.steps) * (source == steps + lag)
        # What rolls over from one track into the next has no weight.
        products = (slices.levels_db * np.roll(levels_db, -lag)) @ weights
        shared = slices.known & known[:, source]
        energies = ((one * shared) @ weights for one in (slices.energy, energy[:, source]))
        totals = np.bincount(slices.owners, products, len(slices)).astype(np.float32)
        distances.append(_distance(totals, *energies))
    return np.where(distances[0] > REACH_LIMITS[0], np.minimum.reduce(distances), distances[0])


def _distances_from_others(slices: Slices, labels: Ints, totals: Slices, reporting: Ints) -> Floats:
    """From each member to the mean of its group without it, so that no user confirms itself."""
    grouped = np.flatnonzero(labels != NONE)
    members, own = slices.take(grouped), labels[grouped]
    share = shares(reporting[own] - members.known)
    total_db = totals.levels_beside(members, own)
    rest_db = total_db - members.levels_db
    # The member's leaving changes the group's energy only in the cells that the member heard.
    energy = np.maximum(totals.energy[own] - members.summed(total_db**2 - rest_db**2), 0) * share**2
    rest_db *= share.take(members.owners, axis=0)
    distances = np.full(len(labels), UNRELATED)
    distances[grouped] = _paired_distances(members, rest_db, energy, share > 0)
    return distances


def _medians(values: Floats, labels: Ints, count: int) -> Floats:
    order = np.lexsort([values, labels])
    ordered = labels[order]
    middle = (ordered != NONE) & (rank_within(ordered) == np.bincount(labels + 1)[ordered + 1] // 2)
    medians = np.full(count, UNRELATED)
    medians[ordered[middle]] = values[order[middle]]
    return medians


def _close_pairs(first: Slices, second: Slices, limit: float, lag: int) -> tuple[Ints, Ints, Floats]:
    """Pairs nearer than `limit`, with `first` up to `lag` steps ahead. Only neighbours cost time."""
    found = []
    columns = _flattened(second, 0, lag).T.tocsr()
    for ahead in range(lag + 1):
        products = _flattened(first, ahead, lag) @ columns
        one, other = np.arange(len(first)).repeat(np.diff(products.indptr)), products.indices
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
    heard = np.flatnonzero(slices.levels_db != 0)
    track, step = np.divmod(heard, slices.steps)
    columns = slices.cells[track] * (slices.steps + room) + step + delay
    shape = (len(slices), (slices.steps + room) * slices.cell_count)
    return sparse.csr_array(
        (slices.levels_db.ravel()[heard], columns, track.searchsorted(slices.starts)), shape=shape
    )
