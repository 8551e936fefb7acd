"""Where the inventory puts each antenna, and which way it points.

A place is a complex number of metres, north + i east, so the angle of a difference is a compass bearing.
"""

from functools import cached_property

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.cell_index import id_hashes
from ranwatch.core.inventory import EARTH_RADIUS_M, Cells
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, Places

ANGLE_BINS = 18
"""Of the angle from a cell's azimuth to a user, clockwise from straight behind. One more is for unknown."""
ANGLES_DEG = (np.arange(ANGLE_BINS) + 0.5) * (360 / ANGLE_BINS) - 180
NEAREST_BEARING_M = 100
"""Nearer to the mast, the error of a location makes its bearing doubtful."""
_BEARING_BINS = 36
_FRONT_BINS = 4
"""On either side of the azimuth."""
_WIDEST_SECTOR_DEG = 120
_SMALL_CELL_DBM, _SMALL_CELL_HEIGHT_M = 37, 8
_STEPS = 720


def places_m(latitude: Floats, longitude: Floats, origin: tuple[float, float]) -> Places:
    """NaN where either coordinate is."""
    per_degree_m = np.radians(EARTH_RADIUS_M)
    east_deg = longitude - origin[1]
    places = np.empty(len(latitude), np.complex64)
    places.real = (latitude - origin[0]) * per_degree_m
    places.imag = (east_deg - 360 * np.rint(east_deg / 360)) * (per_degree_m * np.cos(np.radians(origin[0])))
    return places


def points_of(place_m: Places) -> Floats:
    """Shape (places, 2), for SciPy."""
    return np.column_stack([place_m.real, place_m.imag])


def bearing_bins(from_mast_m: Places) -> Ints:
    """Ten degrees each, clockwise from north. 0 where the place is unknown."""
    return _BEARING_BIN.take(_square_steps(from_mast_m))


def _square_steps(offsets: Places) -> Ints:
    """Directions as steps round a square that stands on a corner, five times as fast as `np.angle`."""
    north, east = offsets.real, offsets.imag
    quarters = 1 - north / (abs(north) + abs(east) + 1e-3)
    return np.fmin((np.copysign(quarters, east) + 2) * (_STEPS / 4.001), _STEPS).astype(np.intp)


def _bins_by_step(bins: int, offset: float, unknown: int) -> Ints:
    quarters = (np.arange(_STEPS) + 0.5) * (4 / _STEPS) - 2
    north = 1 - abs(quarters)
    turns = np.arctan2(np.copysign(1 - abs(north), quarters), north) / (2 * np.pi)
    return np.append(np.floor(turns * bins + offset).astype(np.intp) % bins, unknown)


_ANGLE_BIN, _BEARING_BIN = _bins_by_step(ANGLE_BINS, 0, ANGLE_BINS), _bins_by_step(_BEARING_BINS, 0.5, 0)


class ListedAntennas:
    """The inventory as arrays, a row for each of its cells."""

    def __init__(self, cells: Cells, origin: tuple[float, float]) -> None:
        self.table = table = cells.table
        self.place_m = places_m(table["latitude"].to_numpy(), table["longitude"].to_numpy(), origin)
        all_round = table["horizontal_beamwidth"].to_numpy() > _WIDEST_SECTOR_DEG
        self.azimuth_deg = np.where(all_round, np.nan, table["azimuth"].to_numpy() % 360)
        self.id_hashes = id_hashes(table["cell_id"])
        earfcn = table["earfcn"].to_numpy()
        self.earfcn = np.where(earfcn < 2**30, earfcn + 1, 0).astype(np.int64)
        """Plus one, and 0 if unknown."""

    @cached_property
    def mast(self) -> Ints:
        """A number that cells share if they are at one site and within about 100 m. Else each has its own."""
        rough = pl.col("latitude", "longitude").round(3)
        unplaced = pl.col("site_id").is_null() & pl.col("latitude").is_null()
        key = pl.struct("site_id", rough, pl.when(unplaced).then("cell_id"))
        first_row = pl.col("row").min().over(key)
        return self.table.with_row_index("row").select(first_row).to_series().to_numpy().astype(np.int64)

    @cached_property
    def next_mast_m(self) -> Floats:
        """0 for a cell without a place, and infinite if there is no other mast."""
        from scipy.spatial import KDTree

        located, distance_m = np.isfinite(self.place_m), np.zeros(len(self.place_m), np.float32)
        _, first, mast = np.unique(self.mast[located], return_index=True, return_inverse=True)
        masts = points_of(self.place_m[located][first])
        distance_m[located] = KDTree(masts).query(masts, [2])[0][mast, 0]
        return distance_m

    @cached_property
    def is_macro_sector(self) -> Flags:
        """Whether users on its carrier who stand in front of it can be expected to hear it."""
        small = (pl.col("power_dbm") < _SMALL_CELL_DBM) | (pl.col("height") < _SMALL_CELL_HEIGHT_M)
        # Sectors that point the same way are on different carriers, so each must say which.
        direction = pl.struct(pl.Series("mast", self.mast), (pl.col("azimuth") % 360 / 30).round() % 12)
        unclear = pl.col("earfcn").is_null() & direction.is_duplicated()
        doubtful = self.table.select(small.fill_null(False) | unclear).to_series().to_numpy()
        sector: Flags = ~doubtful & np.isfinite(self.azimuth_deg)
        return sector


class AntennaLayout:
    """The antennas of the cells that serve, by cell number. It is derived, and never saved."""

    def __init__(self, listed: ListedAntennas, number: Ints, earfcn: Ints) -> None:
        """`number` is each listed cell's, or `NO_CELL`. `earfcn` is by cell number."""
        cells, rows = len(earfcn), np.flatnonzero(number)
        self.earfcn = earfcn.copy()
        self.place_m = np.full(cells, np.nan, np.complex64)
        self.azimuth_deg = np.full(cells, np.nan, np.float32)
        mast = -np.arange(1, cells + 1)
        self.place_m[number[rows]] = listed.place_m[rows]
        self.azimuth_deg[number[rows]] = listed.azimuth_deg[rows]
        mast[number[rows]] = listed.mast[rows]
        self._mast = mast
        self.site = np.unique(mast * 2**31 + earfcn, return_inverse=True)[1].astype(np.int32)
        """Shared by the sectors of one mast on one carrier."""
        self.has_carriers = bool(cells > 1 and np.ptp(earfcn[1:]))
        self._back_turn = -np.exp(-1j * np.radians(self.azimuth_deg)).astype(np.complex64)

    def at_mast_of(self, cell: int) -> Ints:
        """The cells of its mast on all carriers, itself included."""
        return np.flatnonzero(self._mast == self._mast[cell])

    def from_masts_m(self, place_m: Places, cells: Ints) -> Places:
        """From the mast of each of `cells`, shape (4, reports), to each report's place."""
        offsets: Places = place_m - self.place_m.take(cells)
        return offsets

    def angle_bins(self, place_m: Places, cells: Ints) -> Ints:
        """Indices into `ANGLES_DEG`, or `ANGLE_BINS` where the place or the azimuth is unknown."""
        from_behind = self.from_masts_m(place_m, cells) * self._back_turn.take(cells)
        return _ANGLE_BIN.take(_square_steps(from_behind))

    def facing(self, cells: Ints, bearing_bin: Ints) -> Ints:
        """The sector of each cell's site that should serve that bearing, or `NO_CELL` between sectors."""
        sectors: Ints = self._facing.take(self.site.take(cells) * _BEARING_BINS + bearing_bin)
        return sectors

    @cached_property
    def _facing(self) -> Ints:
        table = np.full((self.site.max() + 1, _BEARING_BINS), NO_CELL, np.int32)
        sector = np.flatnonzero(np.isfinite(self.azimuth_deg))
        middle = np.rint(self.azimuth_deg[sector] * (_BEARING_BINS / 360)).astype(np.intp)
        # The nearest azimuth is written last.
        for offset in sorted(range(-_FRONT_BINS, _FRONT_BINS + 1), key=abs, reverse=True):
            table[self.site[sector], (middle + offset) % _BEARING_BINS] = sector
        return table
