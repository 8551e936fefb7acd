"""Simulated annealing of a clustering, one node at a time.

It lowers `crossing + price · Σ size²`. The price rises while the sizes are spread too wide and falls while
they are not, so the result uses all the spread that it may have. METIS cannot do that, since it only
caps the largest cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.compiled import kernel
from ranwatch.models.clusters.sectors import crossing

# In a larger graph clusters are wide, and a border seldom travels beyond the nodes next to it.
_MOST_NODES_VISITED_WHOLE = 5000
_PRICE_STEP = 1.05
_SETTLING_PRICE_STEP = 1.15
_PRICE_RANGE = (1e-9, 10.0)
# Noise is drawn once and read from a new place in each sweep, since drawing costs more than sweeping.
_NOISE_PER_NODE, _MOST_NOISE = 8, 20_000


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
        self.labels, self.price = labels.astype(np.intp), price
        self._level, self._limits, self._random = level, limits, random
        self._sizes: Floats = np.bincount(labels, level.cells, limits.count).astype(float)
        ties = level.ties
        home = np.full(len(labels), -1) if level.home is None else level.home.astype(np.intp)
        self._graph = ties.indptr.astype(np.intp), ties.indices.astype(np.intp), ties.data, level.cells, home
        self._nodes = _near_a_border(ties, labels)
        self._noise = random.gumbel(size=min(_NOISE_PER_NODE * len(self._nodes), _MOST_NOISE))
        self._scratch = np.zeros(limits.count), np.zeros(limits.count + 1, np.intp)

    @property
    def excess(self) -> float:
        return max(0.0, float(self._sizes @ self._sizes) - self._limits.squared_sizes)

    def cool(self, hottest: float, coldest: float, sweeps: int) -> None:
        for temperature in (
            hottest * (coldest / hottest) ** (np.arange(sweeps) / max(sweeps - 1, 1))
        ).tolist():
            self._sweep(temperature)
            self._reprice(_PRICE_STEP)

    def settle(self, sweeps: int) -> None:
        """Only downhill moves. Ends on the best clustering within the limits, if it meets one."""
        best = (np.inf, np.inf), self.labels, self._sizes
        for sweep in range(4 * sweeps):
            if sweep >= sweeps and best[0][0] == 0:
                break
            self._sweep(0.0)
            if (rank := (self.excess, self._level.cost(self.labels))) < best[0]:
                best = rank, self.labels.copy(), self._sizes.copy()
            self._reprice(_PRICE_STEP if sweep < sweeps else _SETTLING_PRICE_STEP)
        _, self.labels, self._sizes = best

    def _reprice(self, step: float) -> None:
        self.price = min(
            max(self.price * (step if self.excess else 1 / step), _PRICE_RANGE[0]), _PRICE_RANGE[1]
        )

    def _sweep(self, temperature: float) -> None:
        rules = temperature, self.price, float(self._level.move_cost), float(self._limits.least_cells)
        noise = self._noise, int(self._random.random() * len(self._noise))
        _sweep(self.labels, self._sizes, self._nodes, self._graph, rules, noise, self._scratch)


@kernel
def _sweep(
    labels: Ints,
    sizes: Floats,
    nodes: Ints,
    graph: tuple[Ints, Ints, Floats, Floats, Ints],
    rules: tuple[float, float, float, float],
    noise: tuple[Floats, int],
    scratch: tuple[Floats, Ints],
) -> None:
    """Each node in turn chooses among the clusters that it is tied to.

    So one that is cut off from its own leaves it, unless it has nowhere to go.
    """
    first_tie, neighbours, weights, cells, home = graph
    temperature, price, move_cost, least_cells = rules
    (draws, draw), (pull, choices) = noise, scratch
    for place in range(len(nodes)):
        node = nodes[place]
        now, size = labels[node], cells[node]
        if sizes[now] - size < least_cells:
            continue
        count = 0
        for tie in range(first_tie[node], first_tie[node + 1]):
            cluster = labels[neighbours[tie]]
            choices[count] = cluster
            count += pull[cluster] == 0 and weights[tie] > 0
            pull[cluster] += weights[tie]
        sizes[now] -= size
        best = -np.inf
        for choice in range(count):
            cluster, draw = choices[choice], draw + 1 if draw + 1 < len(draws) else 0
            score = pull[cluster] + size * (move_cost * (cluster == home[node]) - 2 * price * sizes[cluster])
            # The highest of scores with Gumbel noise is a draw from the Boltzmann distribution.
            score += temperature * draws[draw]
            if score > best or (score == best and cluster == now):
                best, labels[node] = score, cluster
            pull[cluster] = 0
        sizes[labels[node]] += size


def _near_a_border(ties: sparse.csr_array, labels: Ints) -> Ints:
    """The nodes to visit. Those deep inside a cluster cannot move until a border has come to them."""
    if len(labels) <= _MOST_NODES_VISITED_WHOLE:
        return np.arange(len(labels))
    apart = np.repeat(labels, np.diff(ties.indptr)) != labels[ties.indices]
    on_border = np.bincount(ties.indices[apart], minlength=len(labels))
    near = np.flatnonzero(on_border + ties @ on_border)
    return near if len(near) else np.arange(len(labels))
