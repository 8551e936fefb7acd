"""Checks the groups that the model proposes against the users' measured slices.

A model of modest rank cannot tell every lone mover from the groups around it, and knows nothing of the next
neighbourhood. A user may lag a step behind its group, as the tail of a convoy does. Labels count from 0, with
NONE for no group.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.mobility.distances import UNRELATED, from_groups, nearest, nearest_peers
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.slices import Slices, rank_within, renumber

MAX_SPREAD = 0.57
"""The limit on a group's spread, which is the median distance of a member from the others."""
REACH_SPREADS, REACH_LIMITS = 2.0, (0.45, 0.68)
"""How far from the others a member may be."""
LEEWAY = 1.15
MERGE_SPREADS, MERGE_LIMITS = 3.0, (0.3, 0.45)
"""How close two groups must be to be one."""
_REACH_WITHOUT_LAG = 0.85
_MERGE_ROUNDS = 4


def confirm(slices: Slices, labels: Ints, proposed: Ints, settled: Flags, min_size: int) -> Ints:
    """Give each user the nearer of its present and its proposed group, if that is within reach.

    Users who are `settled` in a group get some leeway, so that a loose group does not come and go.
    """
    count = int(labels.max(initial=NONE)) + 1
    if not count:
        return labels
    totals, reporting = slices.totals(labels, count)
    distances = from_groups(slices, labels, totals, reporting, are_members=True, close=REACH_LIMITS[0])
    lenient = distances / np.where(settled, LEEWAY, 1)
    reach = np.clip(REACH_SPREADS * _medians(distances, labels, count), *REACH_LIMITS)
    reach *= _medians(lenient, labels, count) <= MAX_SPREAD
    confirmed = np.where((labels != NONE) & (lenient < reach[labels]), labels, NONE)
    offers = np.where(proposed != labels, proposed, NONE)
    offered = from_groups(slices, offers, totals, reporting, are_members=False, close=REACH_LIMITS[0])
    is_better = (offered < reach[offers]) & ((offered < distances) | (confirmed == NONE))
    confirmed[is_better] = offers[is_better]
    sizes = np.bincount(confirmed + 1)
    return np.where(sizes[confirmed + 1] >= min_size, confirmed, NONE)


def merge(slices: Slices, labels: Ints) -> Ints:
    """Join groups that go the same way within a step of each other: the parts of a convoy."""
    labels, old = renumber(labels)
    count = len(old)
    if count < 2:
        return labels
    totals, reporting = slices.totals(labels, count)
    distances = from_groups(slices, labels, totals, reporting, are_members=True, close=REACH_LIMITS[0])
    limits = np.clip(MERGE_SPREADS * _medians(distances, labels, count), *MERGE_LIMITS)
    groups = totals.divided(reporting)
    for _ in range(_MERGE_ROUNDS):
        partner = nearest_peers(groups, limits)
        if (partner == NONE).all():
            break
        partner = np.where(partner == NONE, np.arange(count), partner)
        links = sparse.csr_array((np.ones(count), partner, np.arange(count + 1)), shape=(count, count))
        count, joined = connected_components(links, directed=False)
        labels = np.where(labels == NONE, NONE, joined[labels])
        limits = np.bincount(joined, limits) / np.bincount(joined)
        groups = slices.means(labels, count)
    return labels


def nearest_within_reach(users: Slices, groups: Slices) -> Ints:
    """For each user the nearest group of all, or NONE."""
    return nearest(users, groups, _REACH_WITHOUT_LAG)


def _medians(values: Floats, labels: Ints, count: int) -> Floats:
    order = np.lexsort([values, labels])
    ordered = labels[order]
    middle = (ordered != NONE) & (rank_within(ordered) == np.bincount(labels + 1)[ordered + 1] // 2)
    medians = np.full(count, UNRELATED)
    medians[ordered[middle]] = values[order[middle]]
    return medians
