"""The three methods, each from nothing and as a revision of today's clusters. Labels run from 0."""

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.clusters.elbow import elbow_of_handovers, elbow_of_variance
from ranwatch.models.clusters.location import k_means_from, k_means_runs, moved_places_km
from ranwatch.models.clusters.partition import PartitionSearch
from ranwatch.models.clusters.sectors import Sectors, crossing
from ranwatch.models.stable_ids import keep_ids
from ranwatch.monitors.clusters.settings import ClusterSettings

# Without coordinates `location` cannot set the spread of sizes, so it is this share of their mean.
_UNMAPPED_SPREAD = 0.35
# What a move must save, in handovers of an average cell.
MOVE_COST = 0.03


def cluster_count(sectors: Sectors, settings: ClusterSettings) -> int:
    by_place = _by_place(sectors, settings)
    wanted = settings.count or (
        elbow_of_variance(_places_km(sectors, settings)) if by_place else elbow_of_handovers(sectors)
    )
    return min(wanted, sectors.most_clusters)


def clustered(
    sectors: Sectors, count: int, settings: ClusterSettings, effort: float = 1.0, start: Ints | None = None
) -> Ints:
    """`effort` runs from 0 to 1. `start` is a clustering for `partition` to improve on."""
    starts = [] if start is None else [start]
    if count == 1:
        return np.zeros(len(sectors), np.int64)
    if not sectors.mapped:
        return PartitionSearch(sectors, count, _UNMAPPED_SPREAD * sectors.cells.sum() / count).best(
            starts, effort
        )
    runs = k_means_runs(sectors, _places_km(sectors, settings), count, effort)
    by_location = runs[0]
    if _by_place(sectors, settings):
        return by_location
    spreads = [sectors.spread(labels) for labels in runs]
    # The spread that k-means leaves depends on its luck, so aim below what it usually leaves.
    usual = min(0.93 * np.mean(spreads[:5]), 0.98 * np.median(spreads))
    for spread in sorted({min(float(usual), spreads[0]), spreads[0]}):
        labels = PartitionSearch(sectors, count, spread).best([by_location, *starts], effort)
        better = crossing(sectors.handovers, labels) < crossing(sectors.handovers, by_location)
        if better and sectors.spread(labels) <= spreads[0] + 1e-6:
            return labels
    return by_location


def revised(sectors: Sectors, labels: Ints, settings: ClusterSettings, spread: float) -> Ints:
    """Clusters for changed handovers that move few sectors, their sizes no wider than `spread` or today."""
    if not labels.any():
        return labels
    if _by_place(sectors, settings):
        return k_means_from(sectors, _places_km(sectors, settings), labels)
    search = _search_around(sectors, labels, spread)
    rival = renumbered(search.best([], effort=0), like=labels)
    return renumbered(search.near(labels, rival, MOVE_COST / sectors.cells.mean()), like=labels)


def is_settled(sectors: Sectors, labels: Ints, settings: ClusterSettings, spread: float) -> bool:
    """Whether a short search from these clusters moves nothing. It takes a fraction of `revised`."""
    if _by_place(sectors, settings):
        return False
    return _search_around(sectors, labels, spread).is_settled(labels, MOVE_COST / sectors.cells.mean())


def renumbered(labels: Ints, like: Ints) -> Ints:
    """The same clusters, numbered so that most sectors keep their number in `like`.

    >>> renumbered(np.array([0, 0, 1, 1, 2, 2]), like=np.array([2, 2, 0, 0, 0, -1]))
    array([2, 2, 0, 0, 1, 1])
    """
    count = int(labels.max()) + 1
    ids, _ = keep_ids(np.where(like < count, like, -1), labels, next_id=count)
    fresh = ids >= count
    ids[fresh] = np.setdiff1d(np.arange(count), ids)[ids[fresh] - count]
    return ids


def _search_around(sectors: Sectors, labels: Ints, spread: float) -> PartitionSearch:
    return PartitionSearch(sectors, int(labels.max()) + 1, max(spread, sectors.spread(labels)))


def _by_place(sectors: Sectors, settings: ClusterSettings) -> bool:
    return settings.method != "partition" and sectors.mapped


def _places_km(sectors: Sectors, settings: ClusterSettings) -> Floats:
    return moved_places_km(sectors, 0 if settings.method == "distance" else settings.alpha)
