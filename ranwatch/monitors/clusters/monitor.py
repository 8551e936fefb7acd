"""Adds each window to the handover graph, and shows the clusters that are made from it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.calendar import DAY_MS, HOUR_MS
from ranwatch.core.settings import Settings
from ranwatch.models.clusters.graph import GraphSnapshot
from ranwatch.monitors.base import Adviser, Assessment, Gauge, Json, Monitor, Status, Window
from ranwatch.monitors.clusters.lists import optimiser_lists
from ranwatch.monitors.clusters.neighbours import NeighbourAdviser
from ranwatch.monitors.clusters.reclustering import CHECKS_PER_PERIOD, Reclustering
from ranwatch.monitors.clusters.settings import ClusterSettings
from ranwatch.monitors.clusters.state import Baseline, ClusterState
from ranwatch.monitors.clusters.summary import cluster_table, inside_share, page_view

_PASS_MS = 4 * HOUR_MS


class ClusterMonitor(Monitor[ClusterState, ClusterSettings]):
    """Divides a region into clusters that keep their handovers among themselves."""

    name = "clusters"
    stream = "handovers"
    slow = True
    topic = "clusters"
    settings_type = ClusterSettings
    state_type = ClusterState
    resolve_after = 1

    def __init__(self, settings: Settings, state: ClusterState) -> None:
        super().__init__(settings, state)
        self._network = state.network
        self._period_ms = self.settings.period_ms
        self._reclustering = Reclustering(state, self.settings)
        self._adviser: NeighbourAdviser | None = None
        self._status: Status | None = None

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state, network = self.state, self._network
        if state.first_ms is None:
            state.first_ms = state.decayed_ms = state.scheduled_ms = window.start_ms
            state.first_length_ms = window.length_ms
        # Passes over the whole graph come every few hours, and more often only while it is young.
        age_ms, idle_ms = state.decayed_ms - state.first_ms, window.end_ms - state.decayed_ms
        due = idle_ms >= min(_PASS_MS, age_ms / 4, self._period_ms / CHECKS_PER_PERIOD)
        if due:
            # A long gap in the feed must not erase all that is known.
            network.decay(0.25 ** min(1, idle_ms / self._period_ms), window.in_maintenance)
        changed, (attempts, crossed) = network.learn(window)
        changed |= state.history_waiting and bool((network.own != (network.cluster >= 0)).any())
        state.observed_ms += window.length_ms
        state.attempts += attempts
        state.crossed += crossed
        # Each change is an alert of its own, which the next window resolves.
        last_change = (str(state.changes),)
        if not due and not changed:
            return Assessment(assessed=last_change)
        if due:
            state.decayed_ms = window.end_ms
            network.graph.remember(GraphSnapshot(window.end_ms, network.attempts, network.failures))
        self._adviser = self._status = None
        before = network.cluster
        finding = self._reclustering.run(window.end_ms, changed)
        changed |= network.cluster is not before and not np.array_equal(before, network.cluster)
        return Assessment([finding] if finding else (), last_change, changed)

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state = self.state
        if window.start_ms == state.first_ms and state.first_length_ms:
            # The first period's length was a guess, and must be the same for all of its rows.
            window = replace(window, end_ms=window.start_ms + state.first_length_ms)
        self._network.learn_history(
            window, 0.25 ** max(0, (state.decayed_ms - window.end_ms) / self._period_ms)
        )
        state.history_waiting, self._adviser, self._status = True, None, None
        # The first clusters were made without these rows, so mending them raises no alert.
        if state.observed_ms < self._period_ms and window.start_ms < (state.first_ms or 0) + DAY_MS:
            # Even their number rests on the first period, so rows up to then have them made anew.
            recipe = state.made.recipe if window.start_ms > (state.first_ms or 0) else ""
            state.made = msgspec.structs.replace(state.made, provisional=True, recipe=recipe)

    def status(self) -> Status:
        self._status = self._status or Status(self._reclustering.learnt, self._note(), self._gauges())
        return self._status

    def _note(self) -> str:
        made, options = self.state.made, self.settings
        if made.count and options.count and made.count < options.count:
            return f"The region has cells for only {made.count} clusters; lower clusters.count."
        if made.count and options.method != "partition" and not made.mapped:
            return f"`{options.method}` needs cells with latitude and longitude; `partition` is used."
        cells = self._network.cells
        if untuned := cells.filter(pl.col("pci").is_not_null(), pl.col("earfcn").is_null()).height:
            return f"{untuned:,} cells are not checked for PCI conflicts; give their earfcn in the inventory."
        return ""

    def _gauges(self) -> list[Gauge]:
        state, cluster = self.state, self._network.cluster
        if not len(sizes := np.bincount(cluster[cluster >= 0])):
            return []
        share = inside_share(self._network)
        return [
            Gauge("clusters", "Clusters of cells.", len(sizes)),
            Gauge("cluster_inside_ratio", "Share of handover attempts that stay inside a cluster.", share),
            Gauge("cluster_size_deviation_cells", "Standard deviation of cluster size.", float(sizes.std())),
            Gauge("cluster_changes", "Times that new clusters were adopted.", state.changes),
            Gauge("cluster_moved_cells", "Cells that those changes moved.", state.moved_cells),
        ]

    def current(self) -> Mapping[str, Json]:
        return {row["cell_id"]: row for row in cluster_table(self._network).to_dicts()}

    def tables(self) -> Mapping[str, pl.DataFrame]:
        state = self.state
        if state.history_waiting:
            # No window will follow to take the old rows in, so a copy does.
            state = deepcopy(state)
            state.made = Baseline() if state.made.provisional else state.made
            Reclustering(state, self.settings).run(state.decayed_ms, cells_changed=True)
        return {"clusters": cluster_table(state.network), **optimiser_lists(state.network)}

    def view(self) -> Json:
        return page_view(self._network)

    def adviser(self) -> Adviser | None:
        if self._adviser is None and self._network.graph.snapshots:
            self._adviser = NeighbourAdviser(self._network)
        return self._adviser
