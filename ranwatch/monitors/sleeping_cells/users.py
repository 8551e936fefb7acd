"""Counting users rather than reports, since one user's reports say much the same thing."""

import numpy as np

from ranwatch.core.arrays import Floats, Hashes, Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_DISTINCT_BY_BITS_SET = np.append(64 * np.log(64 / np.arange(64, 0, -1)), 300).astype(np.float32)


def mixed(keys: Hashes) -> Hashes:
    """A hash whose high bits depend on every bit of the key."""
    hashes: Hashes = keys * _GOLDEN
    hashes ^= hashes >> 29
    hashes *= _GOLDEN
    return hashes


def slot_of(hashes: Hashes, slots: int) -> Ints:
    scaled = hashes >> 32
    scaled *= slots
    scaled >>= 32
    return scaled.view(np.int64)


def best_of_each(user: Hashes, merit: Ints, salt: int, at_most: int) -> tuple[Ints, float]:
    """The row of highest `merit` (below 2³¹) of each of up to `at_most` users, and their share of all users.

    Two users that share a slot count as one. `salt` changes who does, and who is sampled.

    >>> best_of_each(np.array([5, 9, 5], np.uint64), np.array([1, 1, 2]), salt=0, at_most=10)
    (array([1, 2]), 1.0)
    """
    best = np.full(max(4 * min(len(user), 4 * at_most), 32_768), -1)
    slot = slot_of((user ^ mixed(np.array([salt], np.uint64))) * _GOLDEN, len(best))
    claim = merit << 32
    claim |= np.arange(len(user))
    np.maximum.at(best, slot, claim)
    rows = (best.take(slot) == claim).nonzero()[0]
    if len(rows) <= at_most:
        return rows, 1.0
    slot = slot.take(rows)
    return rows.compress(slot < np.partition(slot, at_most)[at_most]), at_most / len(rows)


def crowd_weights(spot: Hashes) -> Floats:
    """1 for each user, but less where a spot holds many more users than most do, for they report alike."""
    slot = slot_of(spot, 4 * len(spot))
    occupants = np.bincount(slot).take(slot)
    users_by_size = np.bincount(occupants, minlength=2)[1:]
    spots_up_to_size = (users_by_size // np.arange(1, len(users_by_size) + 1)).cumsum()
    usual = spots_up_to_size.searchsorted(spots_up_to_size[-1] / 2) + 1
    weights: Floats = np.float32(2 * usual) / np.maximum(occupants, 2 * usual).astype(np.float32)
    return weights


def sketch(cell: Ints, cells: int, user: Hashes) -> Hashes:
    """For each cell, 64 bits with one set by each of its users. Sketches merge by `|`.

    `user` has shape (kinds, reports), such as users and their spots, and `cell` (..., reports).
    The result has shape (kinds, cells).
    """
    bits, first_bit = np.zeros((len(user), 64 * cells), np.bool_), cell << 6
    for row, bit in zip(bits, (user >> np.uint64(58)).view(np.int64), strict=True):
        row[first_bit | bit] = True
    return np.packbits(bits, axis=1).view(np.uint64)


def distinct(sketches: Hashes) -> Floats:
    """How many different users made each sketch, by linear counting. At most 300.

    >>> distinct(np.array([0, 0b10101], np.uint64)).round().tolist()
    [0.0, 3.0]
    """
    return _DISTINCT_BY_BITS_SET.take(np.bitwise_count(sketches))
