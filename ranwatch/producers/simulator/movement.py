"""Where users are."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats
from ranwatch.producers.simulator.network import Network


class Movement(Protocol):
    """Any number of users and their paths."""

    @property
    def count(self) -> int: ...

    def positions_m(self, elapsed_s: Floats) -> Floats:
        """Shape (times, users, 2). Called once for each batch, with times that only go forward."""
        ...


@dataclass(frozen=True)
class Crowd:
    """Users who move alike. They are numbered ue-1, ue-2, ... through all crowds of a scenario in order."""

    movement: Movement
    tracked: bool = False
    """They also report to the `sinr` stream, and stay active and on the first carrier all day."""


@dataclass(frozen=True)
class Standing:
    """Users who never move."""

    places_m: Floats

    @property
    def count(self) -> int:
        return len(self.places_m)

    def positions_m(self, elapsed_s: Floats) -> Floats:
        return np.broadcast_to(self.places_m, (len(elapsed_s), *self.places_m.shape))


class Wandering:
    """Users spread evenly around the first `sites` sites (all by default), on gently bending paths."""

    _STRAIGHT_FOR_M = 500.0

    def __init__(
        self, network: Network, count: int, speed_kmh: float = 3, *, seed: int = 0, sites: int | None = None
    ) -> None:
        self.count = count
        self._network = network
        self._sites = sites or len(network.sites_m)
        self._reach_m = network.spacing_m / 3**0.5
        self._speed_m_s = speed_kmh / 3.6
        self._random = np.random.default_rng([seed, count, round(speed_kmh * 10)])
        self._heading = self._random.uniform(0, 2 * np.pi, count)
        self._elapsed_s = 0.0
        self.places_m = self._scatter()

    def positions_m(self, elapsed_s: Floats) -> Floats:
        walked_m = (elapsed_s - self._elapsed_s) * self._speed_m_s
        self._heading += self._random.normal(0, np.sqrt(walked_m[-1] / self._STRAIGHT_FOR_M), self.count)
        direction = np.column_stack([np.sin(self._heading), np.cos(self._heading)])
        # Pausing to turn round at the border keeps the density even.
        leaving = ~self._inside(self.places_m + walked_m[-1] * direction)
        self._heading[leaving] += np.pi
        direction[leaving] = 0
        path_m: Floats = self.places_m + walked_m[:, None, None] * direction
        self.places_m, self._elapsed_s = path_m[-1], float(elapsed_s[-1])
        return path_m

    def _inside(self, points_m: Floats) -> NDArray[np.bool_]:
        distance_m, site = self._network.site_tree.query(points_m)
        return (site < self._sites) & (distance_m < self._reach_m)

    def _scatter(self) -> Floats:
        sites_m = self._network.sites_m[: self._sites]
        low_m, high_m = sites_m.min(axis=0) - self._reach_m, sites_m.max(axis=0) + self._reach_m
        places_m = np.empty((0, 2))
        while len(places_m) < self.count:
            tries_m = self._random.uniform(low_m, high_m, (2 * self.count, 2))
            places_m = np.concatenate([places_m, tries_m[self._inside(tries_m)]])
        return places_m[: self.count]
