"""The clusters as a table and as a view for the web page."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.models.clusters.sectors import between, row_shares
from ranwatch.monitors.base import Json
from ranwatch.monitors.clusters.carriers import ranked
from ranwatch.monitors.clusters.neighbours import LEAST_SHARE, MOST_NEIGHBOURS, overlaps
from ranwatch.monitors.clusters.network import HandoverNetwork

_MOST_BYTES_OF_CELLS = 380_000
_JSON_BYTES_PER_CELL, _JSON_BYTES_PER_NEIGHBOUR = 8, 11


def cluster_table(network: HandoverNetwork) -> pl.DataFrame:
    return network.cells.select("cell_id", cluster=network.cluster).filter(network.cluster >= 0)


def inside_share(network: HandoverNetwork, cluster: Ints | None = None) -> float:
    """The share of the handovers between clustered cells that stay inside a cluster."""
    cluster = network.cluster if cluster is None else cluster
    inside, leaving = _handovers_by_cluster(network, cluster).sum(axis=1)
    return float(inside / (inside + leaving)) if inside + leaving else 1.0


def page_view(network: HandoverNetwork) -> Json:
    """`cells` is an even sample if all would not fit; `size` always counts them all.

    `neighbours` takes the room that is left, with fewer for each cell in a large region.
    """
    if (table := cluster_table(network)).is_empty():
        return {}
    size_bytes = int(table["cell_id"].str.len_bytes().sum()) + _JSON_BYTES_PER_CELL * table.height
    inside, leaving = _handovers_by_cluster(network, network.cluster)
    shares = ((inside + 1e-9) / (inside + leaving + 1e-9)).round(4).tolist()
    return {
        "cells": dict(table.gather_every(1 + size_bytes // _MOST_BYTES_OF_CELLS).iter_rows()),
        "clusters": [
            {"cluster": cluster, "size": size, "inside_share": shares[cluster]}
            for cluster, size in enumerate(np.bincount(table["cluster"]).tolist())
        ],
        "inside_share": round(inside_share(network), 4),
        "neighbours": _neighbours(network, _MOST_BYTES_OF_CELLS - 2 * size_bytes),
    }


def _neighbours(network: HandoverNetwork, room_bytes: int) -> Json:
    """By cell: its neighbours and their shares of its handovers in both directions, the best first."""
    ids, graph, retired = network.cells["cell_id"], network.graph, network.cells["retired"].to_numpy()
    own = network.cluster >= 0
    rank_bytes = own.sum() * (int(ids.str.len_bytes().to_numpy().max()) + _JSON_BYTES_PER_NEIGHBOUR)
    if (most := min(MOST_NEIGHBOURS, room_bytes // rank_bytes)) < 1:
        return {}
    attempts = network.attempts * ~(retired[graph.source] | retired[graph.target])
    shares = row_shares(between(*overlaps(graph.source, graph.target, attempts), len(ids))).tocoo()
    pairs = pl.DataFrame({"cell_id": ids[shares.row], "other": ids[shares.col], "share": shares.data})
    best = pairs.filter(own[shares.row] & (shares.data >= LEAST_SHARE)).sort(
        "cell_id", -pl.col("share"), "other"
    )
    listed: Json = {}
    for cell_id, other, share, _ in ranked(best, most).iter_rows():
        listed.setdefault(cell_id, []).append([other, round(share, 3)])
    return listed


def _handovers_by_cluster(network: HandoverNetwork, cluster: Ints) -> np.ndarray:
    """Shape (2, clusters): the attempts that stay inside each, and those that leave for another."""
    start, end = cluster[network.graph.source], cluster[network.graph.target]
    counted, count = (start >= 0) & (end >= 0), int(cluster.max(initial=0)) + 1
    bins = (start + count * (start != end))[counted]
    return np.bincount(bins, network.attempts[counted], 2 * count).reshape(2, count)
