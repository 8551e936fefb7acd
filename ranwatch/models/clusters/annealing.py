"""Simulated annealing of a clustering, many nodes at a time.

It lowers `crossing + price · Σ size²`. The price rises while the sizes are spread too wide and falls while
they are not, so the result uses all the spread that it may have. A partitioner cannot: it only caps the
largest cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ranwatch.models.clusters.sectors import Floats, Labels, crossing

# Nodes that move together do not see each other's moves, so only a fraction moves in one step.
_STEPS_PER_SWEEP = 6
_MOST_SCORES_PER_STEP = 1_000_000
_PRICE_STEP = 1.05
_SETTLING_PRICE_STEP = 1.15
_PRICE_RANGE = (1e-9, 10.0)
_NEVER = -1e18


@dataclass(frozen=True)
class Limits:
    count: int
    least_cells: float
    """No move leaves a cluster with fewer."""
    squared_sizes: float
    """The most that Σ size² may be, which for a given count bounds the sizes' standard deviation."""


@dataclass(frozen=True)
class Level:
    """A graph of sectors, or of groups of them."""

    ties: sparse.csr_array
    cells: Floats
    home: Labels | None = None
    """Each node's cluster today, which it costs `move_cost` a cell to leave."""
    move_cost: float = 0.0

    def cost(self, labels: Labels) -> float:
        moved = 0.0 if self.home is None else float(self.cells @ (labels != self.home))
        return crossing(self.ties, labels) + self.move_cost * moved


class Annealer:
    def __init__(
        self, level: Level, labels: Labels, limits: Limits, price: float, random: np.random.Generator
    ) -> None:
        self.labels, self.price = labels.copy(), price
        self._level, self._limits, self._random = level, limits, random
        self._sizes = np.bincount(labels, level.cells, limits.count)
        steps = max(_STEPS_PER_SWEEP, len(labels) * limits.count // _MOST_SCORES_PER_STEP)
        batches = np.array_split(random.permutation(len(labels)), min(steps, len(labels)))
        self._batches = [_Batch(level, nodes, limits.count) for nodes in batches]
        self._noise = random.gumbel(size=3 * len(batches[0]) * limits.count)

    @property
    def excess(self) -> float:
        return max(0.0, float(self._sizes @ self._sizes) - self._limits.squared_sizes)

    def cool(self, hottest: float, coldest: float, sweeps: int) -> None:
        for temperature in np.geomspace(hottest, coldest, sweeps):
            self._sweep(temperature * self._noise)
            self._reprice(_PRICE_STEP)

    def settle(self, sweeps: int) -> None:
        """Only downhill moves. Ends on the best clustering within the limits, if it meets one."""
        best = (np.inf, np.inf), self.labels, self._sizes
        for sweep in range(4 * sweeps):
            if sweep >= sweeps and best[0][0] == 0:
                break
            self._sweep(None)
            if (rank := (self.excess, self._level.cost(self.labels))) < best[0]:
                best = rank, self.labels.copy(), self._sizes
            self._reprice(_PRICE_STEP if sweep < sweeps else _SETTLING_PRICE_STEP)
        _, self.labels, self._sizes = best

    def _reprice(self, step: float) -> None:
        self.price = min(
            max(self.price * (step if self.excess else 1 / step), _PRICE_RANGE[0]), _PRICE_RANGE[1]
        )

    def _sweep(self, noise: Floats | None) -> None:
        labels, count = self.labels, self._limits.count
        starts = self._random.integers(2 * len(self._noise) // 3, size=len(self._batches))
        for batch, start in zip(self._batches, starts, strict=True):
            now = labels[batch.nodes]
            score = np.bincount(batch.rows + labels[batch.neighbours], batch.weights, len(now) * count)
            score = np.where(score == 0, _NEVER, score)
            here = batch.first + now
            # A node that is cut off from its cluster leaves it, unless it has nowhere to go. And its own
            # cells are no part of the size that it would join by staying.
            score[here] = np.maximum(score[here], _NEVER / 2) + 2 * self.price * batch.cells**2
            if batch.home is not None:
                score[batch.home] += self._level.move_cost * batch.cells
            # The highest of scores with Gumbel noise is a draw from the Boltzmann distribution.
            if noise is not None:
                score += noise[start : start + len(score)]
            chosen = (
                score.reshape(-1, count) - batch.cells[:, None] * (2 * self.price * self._sizes)
            ).argmax(1)
            left = self._sizes - np.bincount(now, batch.cells * (chosen != now), count)
            chosen = np.where(left[now] < self._limits.least_cells, now, chosen)
            labels[batch.nodes] = chosen
            arrived = np.bincount(chosen, batch.cells, count) - np.bincount(now, batch.cells, count)
            self._sizes = self._sizes + arrived


class _Batch:
    """Nodes that move in one step. Their scores are a flat array with `count` entries for each."""

    def __init__(self, level: Level, nodes: Labels, count: int) -> None:
        ties = level.ties[nodes]
        self.nodes, self.cells = nodes, level.cells[nodes]
        self.first = count * np.arange(len(nodes))
        self.rows = self.first.repeat(np.diff(ties.indptr))
        self.neighbours, self.weights = ties.indices.astype(np.intp), ties.data
        self.home = None if level.home is None else self.first + level.home[nodes]
