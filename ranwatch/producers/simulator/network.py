"""A network's cells and how their signals reach the ground. Places are metres east and north of `ORIGIN`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.inventory import EARTH_RADIUS_M
from ranwatch.core.records import canonical
from ranwatch.models.radio import antenna, link
from ranwatch.producers.simulator.shadowing import Shadowing

ORIGIN = (48.0, 11.0)
EARFCNS = np.array([300, 1300])
FREQUENCIES_GHZ = np.array([2.14, 1.815])
NEARBY_CELLS = 57
"""Two rings of sites. Cells farther from a user are left out, which keeps the cost per user constant."""


def latitude_longitude(points_m: Floats) -> tuple[Floats, Floats]:
    degrees = np.degrees(points_m / EARTH_RADIUS_M)
    return ORIGIN[0] + degrees[..., 1], ORIGIN[1] + degrees[..., 0] / np.cos(np.radians(ORIGIN[0]))


@dataclass(frozen=True, eq=False)
class Network:
    """Arrays have a row per cell unless named for sites. `dataclasses.replace` keeps the same ground."""

    cell_ids: pl.Series
    sites_m: Floats
    site: Ints
    carrier: Ints
    azimuth_deg: Floats
    """NaN for an antenna that radiates all round."""
    tilt_deg: Floats
    height_m: Floats
    power_dbm: Floats
    spacing_m: float
    seed: int
    regions: pl.Series | None = None
    shadowing_db: float = 8.0
    shadowing_correlation_m: float = 50.0
    penetration_db: float = 10.0
    position_error_m: float = 10.0

    @property
    def carriers(self) -> int:
        return int(self.carrier.max()) + 1

    @cached_property
    def site_tree(self) -> KDTree:
        return KDTree(self.sites_m)

    @cached_property
    def _shadowing(self) -> Shadowing:
        return Shadowing(self.site, self.shadowing_db, self.shadowing_correlation_m, self.seed)

    @cached_property
    def _cells_near_site(self) -> Ints:
        """Shape (carriers, sites, k). Every carrier has equally many cells."""
        tables = []
        for carrier in range(self.carriers):
            cells = np.flatnonzero(self.carrier == carrier)
            ranks = np.arange(min(NEARBY_CELLS, len(cells))) + 1
            tables.append(cells[KDTree(self.sites_m[self.site[cells]]).query(self.sites_m, ranks)[1]])
        return np.stack(tables)

    @cached_property
    def _masts(self) -> Floats:
        columns = [*self.sites_m[self.site].T, self.azimuth_deg, self.tilt_deg, self.height_m]
        frequency_db = 21 * np.log10(FREQUENCIES_GHZ[self.carrier] / 2)
        return np.array([*columns, self.power_dbm - frequency_db], np.float32)

    def index_of(self, cell_id: str) -> int:
        return self.cell_ids.to_list().index(cell_id)

    def nearby_cells(self, points_m: Floats, carrier: Ints | int = 0) -> Ints:
        """Shape (users, k): the cells of each user's carrier that it might hear."""
        return self._cells_near_site[carrier, self.site_tree.query(points_m)[1]]

    def rsrp_dbm(self, points_m: Floats, cells: Ints) -> Floats:
        """Without fading or faults. Points (..., users, 2) and cells (users, k) give (..., users, k)."""
        east_m, north_m, azimuth_deg, tilt_deg, height_m, power_dbm = self._masts.take(cells, axis=1)
        east_m = points_m[..., :1].astype(np.float32) - east_m
        north_m = points_m[..., 1:].astype(np.float32) - north_m
        distance_m = np.sqrt(east_m**2 + north_m**2)
        gain_dbi = antenna.gain_dbi(
            antenna.horizontal_loss_db(east_m, north_m, azimuth_deg),
            antenna.depression_deg(distance_m, height_m),
            tilt_deg,
        )
        gain_dbi[np.isnan(gain_dbi)] = 0
        loss_db = self.path_loss_db(distance_m, points_m, cells) + self._shadowing.loss_db(points_m, cells)
        return power_dbm - float(10 * np.log10(link.SUBCARRIERS)) + gain_dbi - loss_db

    def path_loss_db(self, distance_m: Floats, points_m: Floats, cells: Ints) -> Floats:
        """The macro cell model of TR 36.814, table A.2.1.1-1, at 2 GHz."""
        return 128.1 + self.penetration_db + 37.6 * np.log10(np.maximum(distance_m, 35) / 1000)

    def inventory(self) -> pl.DataFrame:
        latitude, longitude = latitude_longitude(self.sites_m[self.site])
        columns = {
            "cell_id": self.cell_ids,
            "site_id": self.site + 1,
            "region": self.regions,
            "latitude": latitude.round(6),
            "longitude": longitude.round(6),
            "azimuth": self.azimuth_deg,
            "tilt": self.tilt_deg,
            "height": self.height_m,
            "power_dbm": self.power_dbm,
            "earfcn": EARFCNS[self.carrier],
            "pci": np.arange(len(self.site)) % 504,
        }
        return canonical("cells", pl.DataFrame(columns, nan_to_null=True))
