"""Distances between slices, each scaled to length 1 over the steps that both know.

It is 0 for the same way at the same time, and √2 for nothing in common. With a *lag*, each step of the
first slice is compared with the second's so many steps later.
"""

from math import sqrt

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.sorting import rising_order
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.slices import Slices, Tracks, recency

MIN_STEPS = 3
"""A user needs this many known steps before its movement is judged."""
UNRELATED = 2**0.5
"""The distance between slices that have nothing in common."""


def from_groups(
    users: Slices, groups: Ints, totals: Slices, reporting: Ints, are_members: bool, close: float
) -> Floats:
    """From each user to the mean of its group in `groups`, with recent steps counting most.

    `totals` and `reporting` are from `Slices.totals`. Members are left out of their group's mean, so that no
    user confirms itself. A lag of one step either way is tried for those who are not `close` without it.
    """
    distances, room = np.full(len(users), UNRELATED), np.empty((6, users.steps))
    groups, weights = groups.astype(np.intp), recency(users.steps)
    _from_groups(distances, users.tracks, groups, totals.tracks, reporting, are_members, close, weights, room)
    return distances


def nearest(first: Slices, second: Slices, limit: float) -> Ints:
    """For each of `first`, the nearest of `second` within the limit, or NONE."""
    return _nearest(first, second, np.full(len(second), limit), are_peers=False)


def nearest_peers(groups: Slices, limits: Floats) -> Ints:
    """For each group, the nearest other that is within the limit of either, give or take a step, or NONE."""
    return _nearest(groups, groups, limits, are_peers=True)


def _nearest(first: Slices, second: Slices, limits: Floats, are_peers: bool) -> Ints:
    """Only slices that share a cell at some step cost time."""
    tracks, steps = second.levels_db.nonzero()
    order = rising_order(places := second.cells[tracks] * second.steps + steps)
    starts = places[order].searchsorted(np.arange(second.cell_count * second.steps + 1))
    by_place = starts, second.owners[tracks[order]], second.levels_db[tracks, steps][order]
    found, room = np.full(len(first), NONE), (np.zeros(len(second)), np.empty(len(second), np.intp))
    widest_limit = min(float(limits.max(initial=0)), UNRELATED)
    _find_nearest(found, first.tracks, second.tracks, by_place, limits, widest_limit, are_peers, room)
    return found


@jitable
def _distance(product: float, first_energy: float, second_energy: float) -> float:
    return sqrt(2 - 2 * clip(product / max(sqrt(first_energy * second_energy), 1e-9), 0.0, 1.0))


@jitable
def _steps_with(lag: int, steps: int) -> range:
    return range(max(0, -lag), min(steps, steps - lag))


@kernel
def _from_groups(
    distances: Floats,
    users: Tracks,
    groups: Ints,
    totals: Tracks,
    reporting: Ints,
    are_members: bool,
    close: float,
    weights: Floats,
    room: Floats,
) -> None:
    shares, energy, rest_db, products = room[0], room[1], room[2], room[3:]
    steps = len(weights)
    for user, group in enumerate(groups):
        if group == NONE:
            continue
        for step in range(steps):
            others = reporting[group, step] - (are_members and users.known[user, step])
            shares[step], energy[step] = 1 / others if others else 0.0, totals.energy[group, step]
            products[0, step] = products[1, step] = products[2, step] = 0
        beside, stop = totals.starts[group], totals.starts[group + 1]
        for track in range(users.starts[user], users.starts[user + 1]):
            while beside < stop and totals.cells[beside] < users.cells[track]:
                beside += 1
            if beside == stop or totals.cells[beside] != users.cells[track]:
                continue
            for step in range(steps):
                total_db = totals.levels_db[beside, step]
                rest_db[step] = total_db - are_members * users.levels_db[track, step]
                # A member's leaving changes the group's energy only in the cells that the member heard.
                energy[step] -= total_db**2 - rest_db[step] ** 2
            for lag in (-1, 0, 1):
                for step in _steps_with(lag, steps):
                    products[lag + 1, step] += users.levels_db[track, step] * rest_db[step + lag]
        for lag in (0, -1, 1):
            product = own_energy = rest_energy = 0.0
            for step in _steps_with(lag, steps):
                share, weight = shares[step + lag], weights[step] * users.known[user, step]
                if share:
                    product += weight * share * products[lag + 1, step]
                    own_energy += weight * users.energy[user, step]
                    rest_energy += weight * share**2 * max(energy[step + lag], 0.0)
            distances[user] = min(distances[user], _distance(product, own_energy, rest_energy))
            if lag == 0 and distances[user] <= close:
                break


@kernel
def _find_nearest(
    found: Ints,
    first: Tracks,
    second: Tracks,
    by_place: tuple[Ints, Ints, Floats],
    limits: Floats,
    widest_limit: float,
    are_peers: bool,
    room: tuple[Floats, Ints],
) -> None:
    products, met = room
    for one in range(len(found)):
        least = widest_limit
        for lag in range(-int(are_peers), int(are_peers) + 1):
            for other in met[: _multiply(products, met, first, one, by_place, lag)]:
                distance = _shared_distance(products[other], first, one, second, other, lag)
                products[other] = 0
                if distance >= least:
                    continue
                limit = _limit_of_peers(first.known, one, other, limits) if are_peers else limits[other]
                if distance < limit:
                    found[one], least = other, distance


@jitable
def _multiply(
    products: Floats, met: Ints, first: Tracks, one: int, by_place: tuple[Ints, Ints, Floats], lag: int
) -> int:
    """Adds up a slice's products with all others, lists those in `met`, and gives their number.

    `by_place` has the others' levels in order of cell and step.
    """
    starts, owners, levels_db = by_place
    count, steps = 0, first.known.shape[1]
    for track in range(first.starts[one], first.starts[one + 1]):
        for step in _steps_with(lag, steps):
            level_db, place = float(first.levels_db[track, step]), first.cells[track] * steps + step + lag
            for beside in range(starts[place], starts[place + 1] if level_db > 0 else 0):
                other = owners[beside]
                if products[other] == 0:
                    met[count] = other
                    count += 1
                products[other] += level_db * levels_db[beside]
    return count


@jitable
def _shared_distance(product: float, first: Tracks, one: int, second: Tracks, other: int, lag: int) -> float:
    """`UNRELATED` if they share too few known steps."""
    shared, first_energy, second_energy = 0, 0.0, 0.0
    for step in _steps_with(lag, first.known.shape[1]):
        if first.known[one, step] and second.known[other, step + lag]:
            shared += 1
            first_energy += first.energy[one, step]
            second_energy += second.energy[other, step + lag]
    return _distance(product, first_energy, second_energy) if shared >= MIN_STEPS - abs(lag) else UNRELATED


@jitable
def _limit_of_peers(known: Flags, one: int, other: int, limits: Floats) -> float:
    past = other_past = 0
    for step in range(known.shape[1]):
        past, other_past = past + known[one, step], other_past + known[other, step]
    # A group with a short past may match several, so it picks one and none picks it.
    if one == other or past > other_past:
        return 0.0
    # Sharing a road for a moment is common, so a short past must match more closely.
    return float(max(limits[one], limits[other])) * sqrt(past / known.shape[1])
