"""Which cells can cover for a cell, and which can take its users.

Compensation neighbours are ranked by the handovers in both directions, which measure how far two cells
overlap. Offload neighbours are ranked by the handovers that left for them and succeeded.
"""

from collections.abc import Sequence

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.clusters.graph import HandoverGraph
from ranwatch.monitors.base import Adviser, Json
from ranwatch.monitors.clusters.network import HandoverNetwork

MOST_NEIGHBOURS = 6
LEAST_SHARE = 0.01


def overlaps(source: Ints, target: Ints, attempts: Floats) -> tuple[Ints, Ints, Floats]:
    """Returns cells, neighbours and attempts, each relation in both directions. A pair can come twice."""
    return np.r_[source, target], np.r_[target, source], np.r_[attempts, attempts]


def outflows(source: Ints, target: Ints, successes: Floats) -> tuple[Ints, Ints, Floats]:
    """Like `overlaps`. For a cell whose counters are not in the feed, arrivals stand in for departures."""
    unreported = ~np.isin(target, source)
    reverse = target[unreported], source[unreported], successes[unreported]
    return np.r_[source, reverse[0]], np.r_[target, reverse[1]], np.r_[successes, reverse[2]]


class NeighbourAdviser(Adviser):
    """Names the neighbours that can cover for an outage or take its users."""

    def __init__(self, network: HandoverNetwork) -> None:
        # The monitor replaces the keys and the snapshots, and never changes them.
        self._cells = network.cells
        self._graph = HandoverGraph(network.graph.keys, snapshots=network.graph.snapshots)

    def advise(self, cells: Sequence[str], since_ms: int, others_down: Sequence[str] = ()) -> Json:
        ids = self._cells["cell_id"]
        out = ids.is_in(list(cells)).to_numpy()
        gone = out | self._cells["retired"].to_numpy()
        start, end = self._graph.source, self._graph.target
        near = np.flatnonzero((out[start] & ~gone[end]) | (out[end] & ~gone[start]))
        # The outage itself changes the handovers, so use the last graph from before it.
        before = self._graph.before(since_ms)
        start, end, attempts = start[near], end[near], before.attempts[near].astype(float)
        advice = {}
        for name, (cell, neighbour, weight) in {
            "compensation_neighbours": overlaps(start, end, attempts),
            "offload_neighbours": outflows(start, end, attempts - before.failures[near]),
        }.items():
            share = np.bincount(neighbour, weight * out[cell]) / (weight @ out[cell] or 1)
            best = np.argsort(-share, kind="stable")[:MOST_NEIGHBOURS].tolist()
            if listed := [number for number in best if share[number] >= LEAST_SHARE]:
                advice[name] = [{"cell_id": ids[one], "share": round(float(share[one]), 3)} for one in listed]
        return advice
