"""Clusters from the handover graph itself: METIS proposes, annealing improves, and the best are crossed.

Crossing two clusterings glues together only sectors that both keep together, anneals the glued graph and
then the whole one. So groups move that no single sector would leave.
"""

from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.models.clusters.annealing import Annealer, GraphLevel, SizeLimits
from ranwatch.models.clusters.metis import balanced_cut
from ranwatch.models.clusters.repair import completed
from ranwatch.models.clusters.sectors import MIN_CELLS, Sectors, between, merged

# As a share of the mean size. Without this floor the search would waste clusters on two cells each.
_LEAST_SIZE = 0.15
_METIS_SLACK = (0.1, 0.3)
# Temperatures are in handovers of an average sector.
_GLUED_TEMPERATURES = (0.5, 0.025)
_WHOLE_TEMPERATURES = (0.06, 0.002)
_GLUED_SWEEPS = 40
_WHOLE_SWEEPS = 30
_SETTLING_SWEEPS = 8
# A smaller graph has fewer ways to be cut, and cools as well in fewer sweeps.
_SECTORS_FOR_ALL_SWEEPS = 150
_FIRST_PRICE = 0.04
# A full search visits about this many ties and scores in a sweep, summed over its rounds.
_FULL_WORK = 2_000_000
_MOST_ROUNDS = 100
# A sector is seldom tied to more clusters than this.
_MOST_CHOICES = 12
# A smaller graph's best clusters are found early, so its search ends once some rounds have gained nothing.
_SECTORS_FOR_ALL_ROUNDS = 250
_REVISING_EFFORT = 0.125


@dataclass(frozen=True)
class _Trial:
    rank: tuple[float, float]
    """By how much the sizes are spread too wide, then the cost. Lower is better."""
    labels: Ints
    price: float


class PartitionSearch:
    """Searches for the clusters that keep most handovers inside, with a limit on their spread of size."""

    def __init__(self, sectors: Sectors, count: int, spread: float) -> None:
        """`spread` is the most that the standard deviation of the clusters' sizes may be, in cells."""
        mean_size = sectors.cells.sum() / count
        self._sectors = sectors
        self._level = GraphLevel(sectors.ties, sectors.cells)
        least = max(MIN_CELLS, _LEAST_SIZE * mean_size)
        self._limits = SizeLimits(count, least, count * (mean_size**2 + spread**2) + 1e-6)
        self._price = _FIRST_PRICE / (mean_size * sectors.cells.mean())
        self._random = np.random.default_rng(0)

    def best(self, starts: list[Ints], effort: float) -> Ints:
        """From `starts` and from METIS's cuts. `effort` runs from 0 to 1."""
        rounds = self._rounds(effort)
        cuts = [self._cut() for _ in range(max(2, round(sqrt(rounds))) - len(starts))]
        trials = [self._improved(self._trial(labels)) for labels in [*cuts, *starts]]
        patience = rounds * min(1, len(self._sectors) / _SECTORS_FOR_ALL_ROUNDS)
        rounds_in_vain = 0
        for _ in range(rounds - len(trials)):
            if rounds_in_vain >= patience:
                break
            trials.sort(key=lambda trial: trial.rank)
            best_rank = trials[0].rank
            better, worse = sorted(self._random.integers(len(trials), size=2))
            # A child replaces the parent that it resembles, which keeps the trials different.
            trials[better] = self._improved(trials[better], trials[worse].labels)
            rounds_in_vain = 0 if trials[better].rank < best_rank else rounds_in_vain + 1
        return min(trials, key=lambda trial: trial.rank).labels

    def near(self, labels: Ints, rival: Ints, move_cost: float) -> Ints:
        """The best clustering when each cell that leaves its cluster in `labels` costs `move_cost`."""
        self._level = replace(self._level, home=labels, move_cost=move_cost)
        trials = [self._improved(self._trial(start)) for start in (labels, rival)]
        best, other = sorted(trials, key=lambda trial: trial.rank)
        for _ in range(self._rounds(_REVISING_EFFORT)):
            best = self._improved(best, other.labels)
        return best.labels

    def is_settled(self, labels: Ints, move_cost: float) -> bool:
        """Whether one round of `near` finds no move that is worth its cost."""
        self._level = replace(self._level, home=labels, move_cost=move_cost)
        return np.array_equal(self._improved(self._trial(labels)).labels, labels)

    def _rounds(self, effort: float) -> int:
        size = self._level.ties.nnz + len(self._sectors) * min(_MOST_CHOICES, self._limits.count)
        return max(1, round(effort * min(_MOST_ROUNDS, len(self._sectors) / 4, _FULL_WORK / size)))

    def _sweeps(self, most: int) -> int:
        return ceil(most * min(1, len(self._sectors) / _SECTORS_FOR_ALL_SWEEPS))

    def _cut(self) -> Ints:
        seed, slack = int(self._random.integers(1 << 30)), self._random.uniform(*_METIS_SLACK)
        cut = balanced_cut(self._level.ties, self._level.cells, self._limits.count, seed, slack)
        return completed(self._sectors, cut, self._limits.count)

    def _trial(self, labels: Ints, price: float | None = None) -> _Trial:
        sizes = np.bincount(labels, self._level.cells)
        excess = max(0.0, float(sizes @ sizes) - self._limits.squared_sizes)
        return _Trial((excess, self._level.cost(labels)), labels, price or self._price)

    def _improved(self, trial: _Trial, mate: Ints | None = None) -> _Trial:
        agreed = trial.labels
        for other in (mate, self._level.home):
            agreed = agreed if other is None else agreed * self._limits.count + other
        group, glued = self._glued(agreed)
        labels = np.empty(len(glued.cells), np.int64)
        labels[group] = trial.labels
        coarse = Annealer(glued, labels, self._limits, trial.price, self._random)
        coarse.cool(*_GLUED_TEMPERATURES, self._sweeps(_GLUED_SWEEPS))
        fine = Annealer(self._level, coarse.labels[group], self._limits, coarse.price, self._random)
        fine.cool(*_WHOLE_TEMPERATURES, self._sweeps(_WHOLE_SWEEPS))
        fine.settle(self._sweeps(_SETTLING_SWEEPS))
        child = self._trial(fine.labels, fine.price)
        return child if child.rank < trial.rank else replace(trial, price=fine.price)

    def _glued(self, kind: Ints) -> tuple[Ints, GraphLevel]:
        """Each sector is glued to one of its kind that it is strongly tied to. Gives each one's group."""
        from scipy.sparse.csgraph import connected_components

        level, ties = self._level, self._level.ties.tocoo()
        # The divisor keeps a busy sector from gathering all its neighbours.
        appeal = ties.data / (np.sqrt(level.ties.sum(axis=1)) * level.cells)[ties.col]
        appeal *= self._random.random(ties.nnz) * (kind[ties.row] == kind[ties.col])
        highest = np.zeros(len(kind))
        np.maximum.at(highest, ties.row, appeal)
        glue = between(ties.row, ties.col, appeal * (appeal == highest[ties.row]), len(kind))
        group = connected_components(glue, directed=False)[1].astype(np.int64)
        home = None if level.home is None else level.home[np.unique(group, return_index=True)[1]]
        cells = np.bincount(group, level.cells).astype(float)
        return group, GraphLevel(merged(level.ties, group), cells, home, level.move_cost)
