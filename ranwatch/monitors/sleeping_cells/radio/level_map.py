"""The usual difference between two cells at a place.

Each pair has a mean in coarse places: ten degrees of bearing for sectors of one mast, and squares of 360 m
for others. Squares of 90 m refine that. All share a hash table of fixed size per cell. A mean is over all
its visits, not the latest, so that a slow decline is not learnt as it happens.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.monitors.sleeping_cells.arrays import blocks
from ranwatch.monitors.sleeping_cells.radio.comparisons import FIRST, SECOND, Comparisons
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout, bearing_bins
from ranwatch.monitors.sleeping_cells.radio.visits import Visits
from ranwatch.monitors.sleeping_cells.users import mixed

_FIELDS = {"tag": "u4", "mean_db": "f4", "visits": "f4", "hold": "f4"}
"""`hold` rises with the entry's own visits and falls with those of others that want its slot."""
_ENTRY = np.dtype(list(_FIELDS.items()))
_Tags = NDArray[np.uint32]
_RAW = np.dtype((np.void, _ENTRY.itemsize))
"""NumPy copies these several times as fast as entries with fields."""
_SLOTS_PER_CELL = 128
_FEWEST_SLOTS = 65_536
_FINE_M, _FINE_PER_COARSE = 90, 4
_FINE_PRIOR_VISITS = 5
_REMEMBERED_VISITS = 20_000
_FIRMEST_HOLD = 8
_CLIP_SIGMAS = 2.5
_NEAR_MAST_M = 80
"""Within this, the error of a location makes its bearing doubtful."""
_REMEMBERED_PAIRS = 20_000


class LevelMap(msgspec.Struct):
    """Learns the means, and compares visits with them."""

    table: NDArray[np.void] = msgspec.field(default_factory=lambda: np.zeros(_FEWEST_SLOTS, _ENTRY))
    spread: Floats = msgspec.field(default_factory=lambda: np.array([[1500.0, 3500.0], [50.0, 50.0]]))
    """Squared surprises in dB², and their number. The columns are for sectors of one mast, and for others."""

    def make_room(self, cells: int) -> None:
        if cells * _SLOTS_PER_CELL > len(self.table):
            kept = self.table[self.table["hold"] > 0]
            self.table = np.zeros(cells * _SLOTS_PER_CELL * 9 // 8, _ENTRY)
            self.table.put(self._slots(kept["tag"]), kept)

    def compare(
        self, visits: Visits, layout: AntennaLayout, identity: Hashes, usable: Flags, learning: Flags
    ) -> Comparisons:
        """Compare, then learn from the pairs of `learning` cells. `usable` has shape (4, visits).

        `identity` is by cell, and is part of each key. So a new one makes the map forget that cell.
        """
        parts = [
            self._compare_block(visits.stretch(block), layout, identity, usable[:, block], learning)
            for block in blocks(len(visits.user))
        ]
        return Comparisons(visits.cells, visits.angle_bins, *np.concatenate(parts, axis=-1))

    def _compare_block(
        self, visits: Visits, layout: AntennaLayout, identity: Hashes, usable: Flags, learning: Flags
    ) -> Floats:
        """The surprise in dB and the weight of each pair, shape (2, 6, visits)."""
        paired = usable[FIRST] & usable[SECOND]
        at = np.flatnonzero(paired)
        visit = np.tile(np.arange(len(visits.user)), len(paired)).take(at)
        first, second = (visits.cells[ranks].take(at) for ranks in (FIRST, SECOND))
        sign = np.sign(second - first).astype(np.float32)
        difference_db = (visits.rsrp_dbm[FIRST] - visits.rsrp_dbm[SECOND]).take(at) * sign
        one_mast = layout.site.take(first) == layout.site.take(second)
        one_mast &= np.isfinite(visits.place_m).take(visit) & np.isfinite(layout.place_m).take(first)
        sectors = one_mast.nonzero()[0]
        mast = np.minimum(first.take(sectors), second.take(sectors))
        from_mast_m = visits.place_m.take(visit.take(sectors)) - layout.place_m.take(mast)

        squares = _squares(visits).take(visit, axis=1)
        squares[0].put(sectors, bearing_bins(from_mast_m))
        squares += identity.take(first) + identity.take(second)
        tags = (mixed(squares) >> np.uint64(32)).astype(np.uint32)
        slots = self._slots(tags)
        found = self.table.take(slots)
        same = found["tag"] == tags
        known, mean_db = found["visits"] * same, found["mean_db"] * same
        expected_db = mean_db[0] + (mean_db[1] - mean_db[0]) * known[1] / (known[1] + _FINE_PRIOR_VISITS)

        kind, worth = (~one_mast).astype(np.intp), visits.weight.take(visit)
        variance = (self.spread[0] / self.spread[1]).astype(np.float32).take(kind)
        certainty = known[0] / (known[0] + 1.5)
        certainty[sectors] *= 1 - 1 / (1 + (abs(from_mast_m) / _NEAR_MAST_M) ** 2)
        limit_db = _CLIP_SIGMAS * np.sqrt(variance)
        surprise_db = np.minimum(np.maximum(difference_db - expected_db, -limit_db), limit_db)
        # The pairs of one report share their cells, so together they say less.
        shared = 2 / usable.sum(axis=0, dtype=np.float32).take(visit)
        shared[sectors] = 1
        compared = np.zeros((2, paired.size), np.float32)
        compared[0][at], compared[1][at] = surprise_db * sign, worth * certainty * shared / variance

        learnt = learning.take(first) & learning.take(second)
        self._learn_spread(one_mast, surprise_db, certainty * learnt)
        self._learn(found, same, tags, slots, difference_db, worth * learnt)
        return compared.reshape(2, *paired.shape)

    def _learn_spread(self, one_mast: Flags, surprise_db: Floats, weight: Floats) -> None:
        kinds = np.array([one_mast, ~one_mast], np.float32)
        self.spread += [kinds @ (weight * surprise_db**2), kinds @ weight]
        self.spread[0] = np.maximum(self.spread[0], 4 * self.spread[1])
        self.spread *= _REMEMBERED_PAIRS / np.maximum(self.spread[1], _REMEMBERED_PAIRS)

    def _learn(
        self, found: NDArray[np.void], same: Flags, tags: _Tags, slots: Ints, value_db: Floats, weight: Floats
    ) -> None:
        """An entry learns from its last visit only, so a crowd counts once."""
        tag, mean_db, visits, hold = (found[name].copy() for name in _FIELDS)
        taken = ~same & (hold < 1)
        ours = (same | taken).astype(np.float32)
        gained = weight * ours
        visits = (visits * ~taken + gained).clip(0, _REMEMBERED_VISITS)
        found["mean_db"] = mean_db + gained / visits.clip(1e-6, np.inf) * (value_db - mean_db)
        found["hold"] = (hold + 1.5 * ours - 0.5).clip(-np.inf, _FIRMEST_HOLD)
        found["tag"], found["visits"] = tag + (tags - tag) * taken, visits
        # The last entry takes what is not to be learnt.
        self.table.view(_RAW).put(np.where(weight > 0, slots, -1), found.view(_RAW))

    def _slots(self, tags: _Tags) -> Ints:
        slots = tags.astype(np.int64)
        slots *= len(self.table) - 1
        slots >>= 32
        return slots


def _squares(visits: Visits) -> Hashes:
    """Shape (2, visits): keys of the coarse and the fine square. Visits without a place share one."""
    north, east = np.fmin([visits.place_m.real, visits.place_m.imag], 1e8) / _FINE_M
    sizes = np.array([[_FINE_PER_COARSE], [1]])
    keys: Ints = ((np.floor(north / sizes) * 2**22 + np.floor(east / sizes)) * 4 + sizes).astype(np.int64)
    return mixed(keys.view(np.uint64))
