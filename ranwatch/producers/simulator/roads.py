"""Journeys on a square grid of roads."""

from dataclasses import dataclass

import numpy as np

from ranwatch.core.arrays import Floats, Ints

BLOCK_M = 100.0
_HEADINGS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
_ODDS_OF_TURN = np.array([3, 1, 1e-6, 1])
"""Straight on, right, back, left."""


def drive(starts: Ints, headings: Ints, blocks: int, radius_m: float, random: np.random.Generator) -> Ints:
    """(routes, blocks + 1, 2): the crossings of random routes that stay within the radius, in blocks."""
    crossings = [starts]
    for _ in range(blocks):
        choices = (headings[:, None] + np.arange(4)) % 4
        ahead = crossings[-1][:, None] + _HEADINGS[choices]
        inside = np.linalg.norm(ahead, axis=2) * BLOCK_M <= radius_m
        turn = (_ODDS_OF_TURN * (inside + 1e-12) / random.exponential(size=inside.shape)).argmax(axis=1)
        headings = (headings + turn) % 4
        crossings.append(crossings[-1] + _HEADINGS[headings])
    return np.stack(crossings, axis=1)


def turn_off(route: Ints, radius_m: float, random: np.random.Generator) -> Ints:
    """A route as long, which leaves the first crossing by another road."""
    away = (_HEADINGS @ (route[0] - route[1])).argmax(keepdims=True)
    return drive(route[:1], away, len(route) - 1, radius_m, random)[0]


@dataclass(frozen=True)
class OnRoads:
    """Arrays have a row per user. Users with one route and speed make a convoy."""

    routes: Ints
    """(users, crossings, 2)"""
    speed_m_s: Floats
    head_start_m: Floats
    offset_m: Floats
    """(users, 2): from the middle of the road."""

    @property
    def count(self) -> int:
        return len(self.routes)

    def positions_m(self, elapsed_s: Floats) -> Floats:
        block, part = np.divmod((self.head_start_m + elapsed_s[:, None] * self.speed_m_s) / BLOCK_M, 1)
        behind, ahead = (self.routes[np.arange(self.count), block.astype(np.intp) + n] for n in (0, 1))
        return BLOCK_M * (behind + part[..., None] * (ahead - behind)) + self.offset_m
