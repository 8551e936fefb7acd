"""Dominance areas: which cell serves each place on each carrier, how surely and how strongly.

Places are squares of three sizes, and a report is judged by the smallest that is known well enough. So one
map suits a city and its countryside, a dense feed and a sparse one. They share a hash table of fixed size
per cell, in which places that are seldom visited give way.
"""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.inventory import EARTH_RADIUS_M
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL
from ranwatch.monitors.sleeping_cells.users import mixed, slot_of

PLACE_M = 60
_AXIS_BITS = 21
_LEVEL_MASKS = np.array([[~(low << _AXIS_BITS | low)] for low in (0, 3, 15)]).view(np.uint64)
"""Turn a key into those of the squares around it that are 1, 4 and 16 places wide."""
_LEVEL_TAGS = np.array([[1], [2], [3]], np.uint64) << np.uint64(62)
_FIELDS = {"key": "u8", "owner": "i4", "visits": "f4", "share": "f4", "rsrp": "f4", "visitors": "u4"}
PLACE = np.dtype([*_FIELDS.items(), ("padding", "u4")])
"""NumPy looks up entries of 32 bytes much faster than those of 28."""
_SLOTS_PER_CELL = 48
_FEWEST_SLOTS = 16_384
_KNOWN_VISITS = np.array([[3], [3], [10]], np.float32)
"""For each size. A large square that many cells share changes hands before it has so many."""
_VISITS_HANDED_OVER = 2
_REMEMBERED_VISITS = 100
_REPEAT_VISIT = 0.25
"""What a visit counts for when the place's 32-bit sketch of its visitors already has the user."""
_DOUBT = np.array([0.5, 1, 4], np.float32)
"""Visitors whom the owner did not serve, assumed for each size, since a few users show little of a square."""
_DEPOSED_BELOW = 0.35
_SUREST = 0.9


def place_keys(latitude: Floats, longitude: Floats, earfcn: Ints, middle_latitude: float) -> Hashes:
    """The carrier, row and column of each report's smallest place, in one integer."""
    places_per_degree = np.radians(EARTH_RADIUS_M) / PLACE_M
    row = ((latitude + 90) * places_per_degree).astype(np.int64)
    column = ((longitude + 180) * (places_per_degree * np.cos(np.radians(middle_latitude)))).astype(np.int64)
    keys: Ints = ((earfcn & 0xFFFFF) << _AXIS_BITS | row) << _AXIS_BITS | column
    return keys.view(np.uint64)


class Areas(NamedTuple):
    """What the map says of each report's place."""

    owner: Ints
    """`NO_CELL` where the place is unknown."""
    share: Floats
    """The chance that the owner serves a report from there."""
    rsrp_dbm: Floats
    square: Hashes
    """Which square this comes from. Where the map is wrong, it is wrong for all reports in one."""


class DominanceMap(msgspec.Struct):
    """Learns the owner of each place, and looks reports up."""

    places: NDArray[np.void] = msgspec.field(default_factory=lambda: np.zeros(_FEWEST_SLOTS, PLACE))

    def make_room(self, cells: int) -> None:
        if cells * _SLOTS_PER_CELL > len(self.places):
            kept = self.places[self.places["visits"] > 0]
            kept = kept[np.argsort(kept["visits"], kind="stable")]
            self.places = np.zeros(cells * _SLOTS_PER_CELL * 9 // 8, PLACE)
            self.places.put(slot_of(mixed(kept["key"]), len(self.places)), kept)

    def forget(self, cells: Flags) -> None:
        self.places[cells[self.places["owner"]]] = 0

    def look_up(self, keys: Hashes) -> Areas:
        level_keys, hashes = _level_keys(keys)
        found = self.places.take(slot_of(hashes, len(self.places)))
        known = (found["key"] == level_keys) & (found["visits"] >= _KNOWN_VISITS)
        level = ~known[0] * (2 - known[1])
        chosen = found.take(level * len(keys) + np.arange(len(keys)))
        visitors = np.bitwise_count(chosen["visitors"])
        share = (chosen["share"] * visitors / (visitors + _DOUBT.take(level))).clip(0, _SUREST)
        square = hashes[1] + (hashes[0] - hashes[1]) * known[0]
        return Areas((chosen["owner"] * known.any(axis=0)).astype(np.intp), share, chosen["rsrp"], square)

    def learn(self, keys: Hashes, serving: Ints, rsrp_dbm: Floats, user: Hashes, frozen: Flags) -> None:
        """Each place learns from its last report only, so a crowd counts as one visit.

        Places that a `frozen` cell owns stay as they are.
        """
        level_keys, hashes = _level_keys(keys)
        slots = slot_of(hashes, len(self.places))
        old = self.places.take(slots)
        key, owner, visits, share, rsrp, visitors = (old[name].copy() for name in _FIELDS)
        visitor = np.uint32(1) << (user >> np.uint64(59)).astype(np.uint32)
        same = key == level_keys
        # Another place's slot is worn down, and taken when no visit is left.
        taken = ~same & (visits < 1)
        ours = same | taken
        visits *= ~taken
        weight = ours * (1 - np.float32(1 - _REPEAT_VISIT) * (same & (visitors & visitor > 0)))
        visits = np.minimum(visits + weight - np.float32(_REPEAT_VISIT) * ~ours, _REMEMBERED_VISITS)
        rate = weight / np.maximum(visits, _REPEAT_VISIT)
        share += rate * ((owner == serving) - share)
        deposed = taken | (same & (share < _DEPOSED_BELOW))

        new = np.zeros(old.shape, PLACE)
        new["key"] = np.where(taken, level_keys, key)
        new["owner"] = np.where(deposed, serving, owner)
        new["share"] = np.where(deposed, 0.5 + np.float32(0.5) * taken, share)
        new["visits"] = np.where(deposed, np.minimum(visits, _VISITS_HANDED_OVER), visits)
        new["rsrp"] = rsrp + rate * (rsrp_dbm.astype(np.float32) - rsrp)
        new["visitors"] = visitors * ~deposed | visitor * ours
        held = ((owner != NO_CELL) & frozen.take(owner)).ravel().nonzero()[0]
        new.put(held, old.take(held))
        self.places.put(slots, new)


def _level_keys(keys: Hashes) -> tuple[Hashes, Hashes]:
    """The keys of each report's squares and their hashes, shape (3, reports), smallest first."""
    level_keys = keys & _LEVEL_MASKS
    level_keys |= _LEVEL_TAGS
    return level_keys, mixed(level_keys)
