"""Cells that the inventory lists and that no report has ever named, though users stand in front of them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.cell_index import UNKNOWN, CellIndex
from ranwatch.core.columns import BLANK, Columns, column
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, Places
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout, ListedAntennas, points_of
from ranwatch.monitors.sleeping_cells.radio.visits import Visits
from ranwatch.monitors.sleeping_cells.users import distinct, sketch

_FRONT_DEG = 55
_REACH, _REACH_OF_SILENT_MAST = 0.55, 0.4
"""Of the distance to the next mast. If no cell of a mast serves, the feed may just not cover it."""
_FARTHEST_M = 2000
_CELLS_PER_MAST = 12
_FEWEST_USERS = 8
_FEWEST_SPOTS = 7
_PATIENCE_MS = 45_000


class UnheardCells(Columns, dict=True):
    """The region's listed cells that have never served. These arrays are by their place in `ids`."""

    ids: list[str] = msgspec.field(default_factory=list)
    cleared: Flags = column(np.bool_, False)
    """A report has named it as a neighbour, or an operator has dismissed its alert."""
    place_m: Places = column(np.complex64, 0)
    azimuth_deg: Floats = column(np.float32, 0)
    reach_m: Floats = column(np.float32, 0)
    """0 for a cell whose front cannot be told from the inventory."""
    earfcn: Ints = column(np.int64, 0)
    """Plus one, and 0 if unknown."""
    sketches: Hashes = column(np.uint64, 0, 2)
    """Of the users in front of it, and their spots."""
    since_ms: Ints = column(np.int64, 0)

    @cached_property
    def index(self) -> CellIndex:
        return CellIndex(self.ids)

    def follow(self, listed: ListedAntennas, serving: Flags, own: Flags) -> None:
        """Call it when the inventory or the serving cells change. The flags are by listed cell."""
        rows = np.flatnonzero(own & ~serving)
        ids = listed.table["cell_id"].gather(rows)
        before = self.index.find(ids)
        self.rearrange(np.where(before == UNKNOWN, BLANK, before))
        self.ids = ids.to_list()
        self.__dict__.clear()
        if len(rows):
            place_m, azimuth_deg = (
                np.nan_to_num(listed.place_m[rows]),
                np.nan_to_num(listed.azimuth_deg[rows]),
            )
            moved = (place_m != self.place_m) | (azimuth_deg.astype(np.float32) != self.azimuth_deg)
            self.sketches[:, moved] = self.since_ms[moved] = 0
            self.place_m, self.azimuth_deg = place_m, azimuth_deg.astype(np.float32)
            share = np.where(np.isin(listed.mast[rows], listed.mast[serving]), _REACH, _REACH_OF_SILENT_MAST)
            self.reach_m = (
                np.minimum(share * listed.next_mast_m[rows], _FARTHEST_M) * listed.is_macro_sector[rows]
            )
            self.earfcn = listed.earfcn[rows]

    def note_named(self, hashes: Hashes) -> None:
        """Takes the hashed ids of neighbours that have never served."""
        named = self.index.find_hashed(hashes)
        self._clear(named[named != UNKNOWN])

    def accept(self, cells: Iterable[str]) -> None:
        number_of = self.index.number_of
        self._clear(np.array([number_of[cell] for cell in cells if cell in number_of], np.intp))

    def _clear(self, cells: Ints) -> None:
        if not self.cleared[cells].all():
            self.cleared[cells] = True
            self.__dict__.pop("_watched", None)

    def add(self, visits: Visits, layout: AntennaLayout, start_ms: int) -> None:
        if self._watched is None:
            return
        watched, tree = self._watched
        # A report proves nothing if it lists no neighbours, or one that may be this cell by another name.
        listed = np.isfinite(visits.rsrp_dbm)
        unnamed = listed & ((visits.cells == NO_CELL) | np.isnan(layout.place_m.take(visits.cells)))
        rows = np.flatnonzero(np.isfinite(visits.place_m) & listed[1] & ~unnamed.any(axis=0))
        points, farthest_m = points_of(visits.place_m[rows]), float(self.reach_m[watched].max())
        near = np.isfinite(tree.query(points, distance_upper_bound=farthest_m)[0])
        if not near.any():
            return
        _, nearest = tree.query(points[near], _CELLS_PER_MAST, distance_upper_bound=farthest_m)
        visit, rank = np.nonzero(nearest < len(watched))
        cell, visit = watched[nearest[visit, rank]], rows[near][visit]
        from_mast_m = visits.place_m[visit] - self.place_m[cell]
        off_deg = (np.angle(from_mast_m, deg=True) - self.azimuth_deg[cell] + 180) % 360 - 180
        on_carrier = (self.earfcn[cell] == 0) | (self.earfcn[cell] == layout.earfcn[visits.cells[0, visit]])
        in_front = on_carrier & (abs(off_deg) < _FRONT_DEG) & (abs(from_mast_m) < self.reach_m[cell])
        cell, visit = cell[in_front], visit[in_front]
        if len(cell):
            self.sketches |= sketch(cell, len(self.ids), np.array([visits.user[visit], visits.spot[visit]]))
            self.since_ms[cell[self.since_ms[cell] == 0]] = start_ms

    def missing(self, now_ms: int) -> Ints:
        """Those that would have been heard by now."""
        cells = self.since_ms.nonzero()[0]
        if not len(cells):
            return cells
        users, spots = distinct(self.sketches[:, cells])
        proven = (users >= _FEWEST_USERS) & (spots >= _FEWEST_SPOTS)
        return cells[proven & ~self.cleared[cells] & (self.since_ms[cells] <= now_ms - _PATIENCE_MS)]

    @cached_property
    def _watched(self) -> tuple[Ints, Any] | None:
        from scipy.spatial import KDTree

        watched = np.flatnonzero((self.reach_m * ~self.cleared)[: len(self.ids)])
        return (watched, KDTree(points_of(self.place_m[watched]))) if len(watched) else None
