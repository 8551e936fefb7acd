"""The paper's method: move each sector towards those that it exchanges handovers with, then k-means."""

import numpy as np
from scipy import sparse

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.clusters.repair import completed
from ranwatch.models.clusters.sectors import Sectors, row_shares

# A sector without coordinates is placed by its neighbours alone; exactly 1 could leave no solution.
_UNLOCATED_ALPHA = 0.999
_MOST_SOLVED_DIRECTLY = 500
_MOST_RUNS = 20
# Summed over the runs, at the least effort and at the most.
_POINTS_TIMES_CLUSTERS = (1_000_000, 3_000_000)


def moved_places_km(sectors: Sectors, alpha: float) -> Floats:
    """The fixed point of Algorithm 1: (I − αP) x̄ = (1 − α) x, where P holds each sector's handover shares.

    A sector without handovers stays where it is. Shape (n, 2).
    """
    from scipy.sparse.linalg import gmres

    centre_km = sectors.place_km[sectors.located].mean(axis=0)
    offset_km = np.nan_to_num(sectors.place_km - centre_km)
    pulled = np.where(sectors.located, alpha, _UNLOCATED_ALPHA) * (np.diff(sectors.handovers.indptr) > 0)
    system = sparse.eye_array(len(sectors)) - sparse.diags_array(pulled) @ row_shares(sectors.handovers)
    if len(sectors) <= _MOST_SOLVED_DIRECTLY:
        return np.asarray(np.linalg.solve(system.toarray(), (1 - pulled)[:, None] * offset_km) + centre_km)
    # Iterative, because a few far-reaching relations fill a direct solver's factors.
    solved = [gmres(system, (1 - pulled) * axis, axis, rtol=1e-10, maxiter=40)[0] for axis in offset_km.T]
    return np.asarray(np.column_stack(solved) + centre_km)


def k_means_runs(sectors: Sectors, places_km: Floats, count: int, effort: float) -> list[Ints]:
    """Clusterings from different random starts, the tightest first."""
    work = np.interp(effort, (0, 1), _POINTS_TIMES_CLUSTERS)
    runs = int(np.clip(work // (len(sectors) * count), 1, min(_MOST_RUNS, len(sectors))))
    # Sectors of one site share a place, and k-means cannot make more clusters than there are places.
    possible = min(count, len(np.unique(places_km.round(3), axis=0)))
    fits = sorted((_k_means(places_km, possible, seed) for seed in range(runs)), key=lambda fit: fit[0])
    return [completed(sectors, labels, count) for _, labels in fits]


def k_means_from(sectors: Sectors, places_km: Floats, labels: Ints) -> Ints:
    """K-means from the centres of today's clusters, so that few sectors move."""
    members = np.bincount(labels)
    if len(np.unique(places_km.round(3), axis=0)) < len(members):
        return labels
    centres_km = np.column_stack([np.bincount(labels, axis) / members for axis in places_km.T])
    return completed(sectors, _k_means(places_km, len(members), 0, centres_km)[1], len(members))


def _k_means(places_km: Floats, count: int, seed: int, start: Floats | None = None) -> tuple[float, Ints]:
    from sklearn import config_context
    from sklearn.cluster import KMeans

    fit = KMeans(count, init="k-means++" if start is None else start, n_init=1, random_state=seed)
    # In a small region the checks take longer than the fit.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        fit.fit(places_km)
    return float(fit.inertia_), fit.labels_
