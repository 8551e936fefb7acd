"""From a column of text ids to their rows in a monitor's arrays."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ranwatch.core.arrays import Hashes

UNKNOWN = -1
_FEW_IDS = 700
"""Up to here a dictionary beats the fixed cost of the array calls."""
_MANY_IDS = 90_000
_SLOTS_PER_ID, _SPARE_SLOTS = 4, 8192
"""The spare slots leave a small index next to no collisions, each of which costs a pass."""
_LARGEST_HASH = np.uint64(2**64 - 1)


def id_hashes(ids: pl.Series) -> Hashes:
    """Polars' hashes, so never save them. `hash_rows` starts sooner and `hash` runs faster, and they agree:

    >>> ids = pl.Series(["a", None] * _MANY_IDS)
    >>> id_hashes(ids)[:2].tolist() == id_hashes(ids[:2]).tolist()
    True
    """
    return (ids.hash() if len(ids) > _MANY_IDS else ids.to_frame().hash_rows()).to_numpy()


class CellIndex:
    """Finds the place of ids in a list, in which None marks a free place. Make a new index when it changes.

    It is a cache and never saved, since Polars may change its hash in any release.

    >>> CellIndex(["b", None, "a"]).find(pl.Series(["a", "c", None, "b"])).tolist()
    [2, -1, -1, 0]
    """

    def __init__(self, ids: Sequence[str | None] | pl.Series) -> None:
        self.ids = pl.Series(ids, dtype=pl.String)

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.ids.to_list()) if name is not None}

    def find(self, ids: pl.Series) -> NDArray[np.intp]:
        """`UNKNOWN` for a null or unlisted id."""
        if len(ids) <= _FEW_IDS:
            return np.fromiter(map(self.number_of.get, ids.to_list(), repeat(UNKNOWN)), np.intp, len(ids))
        return self.find_hashed(id_hashes(ids))

    def find_hashed(self, hashes: Hashes) -> NDArray[np.intp]:
        """The same for the ids' `id_hashes`. It scans the sorted hashes that have the same top bits."""
        known, numbers, first, shift = self._index
        place = first.take((hashes >> shift).view(np.int64))
        found = known.take(place)
        behind = (found < hashes).nonzero()[0]
        while len(behind):
            place[behind] += 1
            found[behind] = further = known.take(place.take(behind))
            behind = behind.compress(further < hashes.take(behind))
        # The last place holds `UNKNOWN`. Unlike `np.where`, this has no branch to mispredict.
        place |= np.int8(-1) * (found != hashes)
        return numbers.take(place, mode="wrap")

    @cached_property
    def _index(self) -> tuple[Hashes, NDArray[np.intp], NDArray[np.intp], np.uint64]:
        in_use = self.ids.is_not_null().to_numpy().nonzero()[0]
        hashes = id_hashes(self.ids)[in_use]
        order = hashes.argsort()
        bits = (_SLOTS_PER_ID * len(hashes) + _SPARE_SLOTS).bit_length()
        shift = np.uint64(64 - bits)
        occupants = np.bincount((hashes >> shift).view(np.int64), minlength=1 << bits)
        first = occupants.cumsum() - occupants
        return np.append(hashes[order], _LARGEST_HASH), np.append(in_use[order], UNKNOWN), first, shift
