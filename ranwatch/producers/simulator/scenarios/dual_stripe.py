"""The dual-stripe block of 3GPP TR 36.814, clause A.2.1.1.2, on one floor, beside a macro site.

Two buildings of 2 by 10 apartments, each 10 m square, face each other across a 10 m street.
"""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats, Ints
from ranwatch.producers.simulator.movement import Crowd
from ranwatch.producers.simulator.network import Network
from ranwatch.producers.simulator.radio import Timing, simulate
from ranwatch.producers.simulator.simulation import Scenario, Simulation

APARTMENT_M = 10.0
CORNERS_M = APARTMENT_M * np.array([(east, north) for north in (0, 1, 3, 4) for east in range(10)])
INNER_WALL_DB, OUTER_WALL_DB = 5.0, 10.0
_STREET_M = 2.5 * APARTMENT_M
_MACRO_M = (-250.0, 25.0)


class Block(Network):
    """A network whose small cells stand in apartments, with walls between them."""

    def path_loss_db(self, distance_m: Floats, points_m: Floats, cells: Ints) -> Floats:
        """Table A.2.1.1.2-8 for the small cells, with a wall between neighbouring apartments."""
        masts_m = self.sites_m[self.site[cells]]
        crossed = np.abs(points_m[..., None, :] // APARTMENT_M - masts_m // APARTMENT_M).sum(axis=-1)
        across_street = (points_m[..., 1:] > _STREET_M) != (masts_m[..., 1] > _STREET_M)
        walls_db = INNER_WALL_DB * crossed + 2 * (OUTER_WALL_DB - INNER_WALL_DB) * across_street
        indoor_m = np.maximum(distance_m - APARTMENT_M * across_street, 0)
        small_db = 38.46 + 20 * np.log10(np.maximum(distance_m, 1)) + 0.7 * indoor_m + walls_db
        macro_db = super().path_loss_db(distance_m, points_m, cells)
        return np.where(np.isnan(self.azimuth_deg[cells]), small_db, macro_db).astype(np.float32)


def block(seed: int) -> Block:
    """A small cell at a random place in every apartment, and the three macro sectors, all on one carrier."""
    small = len(CORNERS_M)
    places_m = CORNERS_M + np.random.default_rng([seed, 4]).uniform(0.5, APARTMENT_M - 0.5, (small, 2))
    is_small = np.arange(small + 3) < small
    return Block(
        cell_ids=pl.Series([*(f"small-{n + 1:02}" for n in range(small)), "macro-A", "macro-B", "macro-C"]),
        sites_m=np.vstack([places_m, _MACRO_M]),
        site=np.minimum(np.arange(small + 3), small),
        carrier=np.zeros(small + 3, np.intp),
        azimuth_deg=np.r_[np.full(small, np.nan), 90, 210, 330],
        tilt_deg=np.where(is_small, 0.0, 6.0),
        height_m=np.where(is_small, 2.5, 25.0),
        power_dbm=np.where(is_small, 20.0, 46.0),
        spacing_m=APARTMENT_M,
        seed=seed,
        shadowing_db=4,
        shadowing_correlation_m=3,
        penetration_db=OUTER_WALL_DB,
        position_error_m=1,
    )


class Residents:
    """Equally many in every apartment, each somewhere else in it at every step."""

    def __init__(self, count: int, seed: int) -> None:
        self.count = count
        self._homes_m = CORNERS_M[np.arange(count) % len(CORNERS_M)]
        self._random = np.random.default_rng([seed, 5])

    def positions_m(self, elapsed_s: Floats) -> Floats:
        return self._homes_m + self._random.uniform(0, APARTMENT_M, (len(elapsed_s), self.count, 2))


def dual_stripe(seed: int, *, duration_s: float = 3600) -> Simulation:
    """An apartment block with a small cell in each of its 40 homes, for `ranwatch plan --small-cells`."""
    timing = Timing(duration_s, step_s=30, batch_s=30)
    return simulate(block(seed), [Crowd(Residents(160, seed))], timing, seed=seed, streams=["mdt"])


SCENARIOS: dict[str, Scenario] = {"dual-stripe": dual_stripe}
