"""Simulated annealing of a clustering, many nodes at a time.

It lowers `crossing + price · Σ size²`. The price rises while the sizes are spread too wide and falls while
they are not, so the result uses all the spread that it may have. METIS cannot do that, since it only
caps the largest cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.clusters.sectors import crossing

# Nodes that move together do not see each other's moves, so only a fraction moves in one step.
_STEPS_PER_SWEEP = 6
# A node chooses among the clusters that its own is most tied to, so more clusters cost no more time.
MOST_CHOICES = 12
# In a larger graph clusters are wide, and a border seldom travels beyond the nodes next to it.
_MOST_NODES_VISITED_WHOLE = 5000
_PRICE_STEP = 1.05
_SETTLING_PRICE_STEP = 1.15
_PRICE_RANGE = (1e-9, 10.0)
_NEVER = -1e18


@dataclass(frozen=True)
class SizeLimits:
    """How many clusters there are, and how small and uneven they may be."""

    count: int
    least_cells: float
    """No move leaves a cluster with fewer."""
    squared_sizes: float
    """The most that Σ size² may be, which for a given count bounds the sizes' standard deviation."""


@dataclass(frozen=True)
class GraphLevel:
    """A graph of sectors, or of groups of them."""

    ties: sparse.csr_array
    cells: Floats
    home: Ints | None = None
    """Each node's cluster today, which it costs `move_cost` a cell to leave."""
    move_cost: float = 0.0

    def cost(self, labels: Ints) -> float:
        moved = 0.0 if self.home is None else float(self.cells @ (labels != self.home))
        return crossing(self.ties, labels) + self.move_cost * moved


class Annealer:
    """Moves nodes between clusters, at random while it is hot and only downhill at the end."""

    def __init__(
        self, level: GraphLevel, labels: Ints, limits: SizeLimits, price: float, random: np.random.Generator
    ) -> None:
        self.labels, self.price = labels.copy(), price
        self._level, self._limits, self._random = level, limits, random
        self._sizes = np.bincount(labels, level.cells, limits.count)
        choices = _Choices(level.ties, labels, limits.count)
        nodes = random.permutation(_near_a_border(level.ties, labels))
        batches = np.array_split(nodes, min(_STEPS_PER_SWEEP, len(nodes)))
        self._batches = [_MovingNodes(level, nodes, labels[nodes], choices) for nodes in batches]
        self._columns = choices.columns.ravel()
        self._noise = random.gumbel(size=2 * self._batches[0].choices.size)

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
        labels, count, price = self.labels, self._limits.count, 2 * self.price
        starts = self._random.integers(len(self._noise) // 2, size=len(self._batches)).tolist()
        for batch, start in zip(self._batches, starts, strict=True):
            now = labels[batch.nodes]
            at = batch.first_of_tie + self._columns[batch.row_of_tie + labels[batch.neighbours]]
            pull = np.bincount(at, batch.weights, batch.choices.size)
            score: Floats = np.where(pull, pull, _NEVER)
            here = batch.first + self._columns[batch.row + now]
            # A node that is cut off from its cluster leaves it, unless it has nowhere to go. And its own
            # cells are no part of the size that it would join by staying.
            score[here] = np.maximum(score[here], _NEVER / 2) + price * batch.squared_cells
            score -= batch.cells_by_choice * (price * self._sizes)[batch.choices]
            score += batch.bias
            # The highest of scores with Gumbel noise is a draw from the Boltzmann distribution.
            if noise is not None:
                score += noise[start : start + len(score)]
            chosen = batch.choices[batch.first + score.reshape(len(now), -1).argmax(axis=1)]
            if not np.count_nonzero(moving := chosen != now):
                continue
            left = self._sizes - np.bincount(now, batch.cells * moving, count)
            chosen = np.where(left[now] < self._limits.least_cells, now, chosen)
            labels[batch.nodes] = chosen
            arrived = np.bincount(chosen, batch.cells, count) - np.bincount(now, batch.cells, count)
            self._sizes = self._sizes + arrived


def _near_a_border(ties: sparse.csr_array, labels: Ints) -> Ints:
    """The nodes to visit. Those deep inside a cluster cannot move until a border has come to them."""
    if len(labels) <= _MOST_NODES_VISITED_WHOLE:
        return np.arange(len(labels))
    apart = np.repeat(labels, np.diff(ties.indptr)) != labels[ties.indices]
    on_border = np.bincount(ties.indices[apart], minlength=len(labels))
    near = np.flatnonzero(on_border + ties @ on_border)
    return near if len(near) else np.arange(len(labels))


class _Choices:
    """For each cluster, those that its nodes may join. A last column stands for all others."""

    def __init__(self, ties: sparse.csr_array, labels: Ints, count: int) -> None:
        pairs = np.repeat(count * labels, np.diff(ties.indptr)) + labels[ties.indices]
        between_clusters = np.bincount(pairs, ties.data, count**2).astype(float).reshape(count, count)
        np.fill_diagonal(between_clusters, np.inf)
        width = min(MOST_CHOICES, count)
        nearest = np.argsort(-between_clusters, axis=1, kind="stable")[:, :width]
        self.clusters = np.column_stack([nearest, np.arange(count)])
        self.columns = np.full((count, count), width, np.int8)
        """`columns[a, b]` is where b stands among the choices of a."""
        np.put_along_axis(self.columns, nearest, np.arange(width), axis=1)


class _MovingNodes:
    """Nodes that move in one step. Their scores are a flat array with an entry for each node and choice."""

    def __init__(self, level: GraphLevel, nodes: Ints, labels: Ints, choices: _Choices) -> None:
        # These nodes' rows of the matrix. SciPy's indexing costs more than a small graph's whole sweep.
        ties = level.ties
        starts = ties.indptr[nodes]
        degrees = ties.indptr[nodes + 1] - starts
        own = np.arange(degrees.sum()) + np.repeat(starts + degrees - degrees.cumsum(), degrees)
        self.nodes, self.cells, clusters = nodes, level.cells[nodes], choices.clusters[labels]
        self.choices, self.cells_by_choice = clusters.ravel(), self.cells.repeat(clusters.shape[1])
        self.squared_cells = self.cells**2
        self.neighbours, self.weights = ties.indices[own].astype(np.intp), ties.data[own]
        self.first, self.row = clusters.shape[1] * np.arange(len(nodes)), len(choices.columns) * labels
        self.first_of_tie, self.row_of_tie = self.first.repeat(degrees), self.row.repeat(degrees)
        bias = np.zeros(clusters.shape)
        if level.home is not None:
            bias += (clusters == level.home[nodes, None]) * level.move_cost * self.cells[:, None]
        bias[:, -1] = 2 * _NEVER
        self.bias = bias.ravel()
