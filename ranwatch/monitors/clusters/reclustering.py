"""When to cluster, and whether to adopt the result.

The first window gives clusters at once. For a day they are provisional: they are made again, silently, as
handovers add up. From then on they are revised on a schedule, and early if more handovers cross them.
"""

from math import log

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.models.clusters.repair import completed
from ranwatch.models.clusters.sectors import Sectors
from ranwatch.models.drift import DriftTest
from ranwatch.monitors.base import Finding
from ranwatch.monitors.clusters import methods
from ranwatch.monitors.clusters.change import change_finding, clearly_better
from ranwatch.monitors.clusters.settings import ClusterSettings
from ranwatch.monitors.clusters.state import Baseline, ClusterState
from ranwatch.monitors.clusters.summary import inside_share

# Provisional clusters are made again once there are this many times the handovers.
_PROVISIONAL_GROWTH = 8
# A full search is worth its time only from this many handovers per cell.
_ENOUGH_ATTEMPTS = 500
# From this many handovers per cell, the number of clusters is fixed.
_ENOUGH_FOR_A_COUNT = 50
_FINISHING_EFFORT = 0.25
# A region that gains or loses this share of its cells is clustered from nothing.
_RESHAPED = 0.25
CHECKS_PER_PERIOD = 7
# On the logarithm of the share that crosses clusters, so a rise of a tenth counts alike in any region.
_DRIFT = DriftTest(tolerance=0.01, threshold=0.04, min_length=2)


class Reclustering:
    """Keeps the state's clusters in step with its graph."""

    def __init__(self, state: ClusterState, settings: ClusterSettings) -> None:
        self.state, self.settings, self._network = state, settings, state.network
        self._period_ms = settings.period_ms
        self._recipe = settings.model_dump_json(include={"method", "count", "alpha"})

    @property
    def learnt(self) -> float:
        """From 0 to 1."""
        made = self.state.made
        return min(1.0, made.attempts / (_ENOUGH_ATTEMPTS * made.cells or 1)) if made.provisional else 1.0

    def run(self, now_ms: int, cells_changed: bool) -> Finding | None:
        """Does whatever is due. Returns a finding if cells moved."""
        state, network, made = self.state, self._network, self.state.made
        state.history_waiting = False
        scheduled = now_ms - state.scheduled_ms >= self._period_ms
        if scheduled:
            state.scheduled_ms = now_ms
            network.forget()
        drifted = self._drifted(now_ms)
        provisional = state.observed_ms < min(DAY_MS, self._period_ms)
        attempts = float(network.graph.attempts.sum(dtype=float))
        outgrown = made.provisional and (not provisional or attempts > _PROVISIONAL_GROWTH * made.attempts)
        if not (scheduled or drifted or outgrown or cells_changed or made.recipe != self._recipe):
            return None
        own = network.own
        if not own.any():
            network.cluster, state.made = np.full(len(own), -1, np.int64), Baseline()
            return None
        sector, sectors = network.sectors(network.attempts)
        old = np.full(len(sectors), -1, np.int64)
        np.maximum.at(old, sector, network.cluster[own])

        why = self._unfit(sectors)
        if why or outgrown:
            new = self._remade(sectors, old, attempts, provisional)
            state.scheduled_ms = now_ms
        else:
            old = new = completed(sectors, old, made.count)
            if (scheduled or drifted) and not provisional:
                why, new = "schedule" if scheduled else "drift", self._revised(sectors, old, drifted)

        network.cluster = np.full(len(own), -1, np.int64)
        network.cluster[own] = new[sector]
        adopted = not np.array_equal(old, new)
        if adopted or outgrown:
            network.graph.reference = network.attempts
        if adopted or outgrown or scheduled:
            state.errors = [_error(1 - inside_share(network))]
            state.checked_ms, state.attempts, state.crossed = now_ms, 0.0, 0.0
        if made.provisional or not why or not (moved := int(sectors.cells @ ((old != new) & (old >= 0)))):
            return None
        state.changes += 1
        state.moved_cells += moved
        return change_finding(network, old[sector], str(state.changes), why, now_ms)

    def _remade(self, sectors: Sectors, old: Ints, attempts: float, provisional: bool) -> Ints:
        """Makes clusters anew. Provisional ones get one full search, and after it are only improved."""
        made, cells = self.state.made, int(sectors.cells.sum())
        searched = not provisional or attempts >= _ENOUGH_ATTEMPTS * cells
        counted = made.searched or made.attempts >= _ENOUGH_FOR_A_COUNT * cells
        improving = made.provisional and counted and not self._unfit(sectors)
        count = made.count if improving else methods.cluster_count(sectors, self.settings)
        start = completed(sectors, old, count) if improving else None
        if improving and made.searched:
            searched, effort = True, 0.0 if provisional else _FINISHING_EFFORT
        else:
            effort = float(searched)
        new = methods.clustered(sectors, count, self.settings, effort, start)
        spread = sectors.spread(new)
        self.state.made = Baseline(
            self._recipe, cells, count, spread, attempts, searched, provisional, sectors.mapped
        )
        return methods.renumbered(new, like=old)

    def _unfit(self, sectors: Sectors) -> str | None:
        """The reason why clusters must be made anew and cannot be revised, if there is one."""
        made = self.state.made
        if made.recipe != self._recipe:
            return "settings"
        reshaped = abs(sectors.cells.sum() - made.cells) > _RESHAPED * made.cells
        reshaped |= sectors.mapped != made.mapped and self.settings.method != "partition"
        return "cells" if reshaped or made.count > sectors.most_clusters else None

    def _revised(self, sectors: Sectors, old: Ints, drifted: bool) -> Ints:
        """Clusters that do as well as when they were made get only a short search, unless it finds a move."""
        options, spread = self.settings, self.state.made.spread
        _, earlier = self._network.sectors(self._network.graph.reference)
        worse = drifted or sectors.crossing_share(old) > (1 + options.min_gain) * earlier.crossing_share(old)
        if not worse and methods.is_settled(sectors, old, options, spread):
            return old
        new = methods.revised(sectors, old, options, spread)
        dispersion = self._network.graph.dispersion
        return new if clearly_better(sectors, earlier, old, new, options.min_gain, dispersion) else old

    def _drifted(self, now_ms: int) -> bool:
        """By default a check takes in a whole day, so the daily cycle does not look like drift."""
        state = self.state
        if now_ms - state.checked_ms < self._period_ms / CHECKS_PER_PERIOD or not state.attempts:
            return False
        state.errors = _DRIFT.extended(state.errors, _error(state.crossed / state.attempts))
        state.checked_ms, state.attempts, state.crossed = now_ms, 0.0, 0.0
        return _DRIFT.drifted(state.errors)


def _error(crossing_share: float) -> float:
    return log(crossing_share + 0.005)
