"""The reports that the slower signs use: about one from each user at each place."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.monitors.sleeping_cells.arrays import Places
from ranwatch.monitors.sleeping_cells.tracks import Tracks

_VISIT_S = 30
_NEW_PLACE_M = 150
_MOST_VISITS = 12


def visit_weights(tracks: Tracks, place_m: Places, wanted_since_s: Ints | None, now_s: int) -> Floats:
    """0 for a report that is no visit. A user who stays in one place counts ever less, and ever less often.

    A report has full weight if its user's last visit was no later than its `wanted_since_s`.
    """
    now = np.int64(now_s).astype(np.int32)
    waited_s = now - tracks.visited_s
    moved = (place_m.real - tracks.north_m) ** 2 + (place_m.imag - tracks.east_m) ** 2 > _NEW_PLACE_M**2
    fresh = ~tracks.known | (moved & (waited_s >= _VISIT_S))
    if wanted_since_s is not None:
        fresh |= (wanted_since_s > 0) & (waited_s >= now_s - wanted_since_s)
    due = tracks.stored & (fresh | (waited_s >= _VISIT_S * tracks.visits))
    tracks.visits[:] = np.minimum(tracks.visits * ~fresh + due, _MOST_VISITS)
    tracks.visited_s += waited_s * due
    arrived = fresh.nonzero()[0]
    tracks.north_m[arrived], tracks.east_m[arrived] = place_m.real[arrived], place_m.imag[arrived]
    weight: Floats = due / np.maximum(tracks.visits, 1).astype(np.float32)
    return weight


class Visits(msgspec.Struct):
    """The last axis is by visit. `cells` and the three fields after it have shape (4, visits)."""

    user: Hashes
    spot: Hashes
    place_m: Places
    weight: Floats
    area: Ints
    """The cell in whose dominance area it is."""
    cells: Ints
    rsrp_dbm: Floats
    comparable: Flags
    """The cell is known, has a level and is on the serving cell's carrier."""
    angle_bins: Ints

    def take(self, rows: Ints) -> "Visits":
        return Visits(*(field.take(rows, axis=-1) for field in msgspec.structs.astuple(self)))

    def stretch(self, rows: slice) -> "Visits":
        return Visits(*(field[..., rows] for field in msgspec.structs.astuple(self)))

    @classmethod
    def joined(cls, parts: Sequence["Visits"]) -> "Visits":
        fields = zip(*map(msgspec.structs.astuple, parts), strict=True)
        return cls(*(np.concatenate(field, axis=-1) for field in fields))
