"""Groups in the space of embeddings, which are (users, steps, rank)."""

from typing import Literal

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.mobility.distances import UNRELATED
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.slices import rank_within, recency, renumber

Method = Literal["hdbscan", "dbscan"]
PAPER_EPSILON = 0.3
MAX_SAMPLE = 256


def sample(labels: Ints, random: np.random.Generator) -> Ints:
    """Users to fit and cluster. Large groups are thinned first, so that small ones are kept."""
    order = np.lexsort([random.random(len(labels)), labels])
    ordered = labels[order]
    # The ungrouped are where new groups hide, so they count as many groups.
    share = np.sqrt(np.bincount(labels + 1)[ordered + 1]) * np.where(ordered == NONE, 3, 1)
    return np.sort(order[np.argsort(rank_within(ordered) / share, kind="stable")[:MAX_SAMPLE]])


def find_cores(embeddings: Floats, known: Flags, method: Method, min_size: int) -> Ints:
    """A label for each user in a dense spot, else NONE. One group may give several, to be merged later."""
    from sklearn import config_context
    from sklearn.cluster import DBSCAN, HDBSCAN

    users = len(embeddings)
    # Without a far-off cluster to tell it from, HDBSCAN finds none where all users are one group.
    distances = np.full((users + min_size, users + min_size), UNRELATED)
    distances[users:, users:] = 0
    cosines = _cosines(embeddings, known, embeddings, known)
    # A newcomer's few steps match every group that passed there, and must not tie those together.
    steps = known.sum(axis=1)
    cosines *= np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps))
    distances[:users, :users] = np.sqrt(2 - 2 * np.minimum(cosines, cosines.T).clip(0, 1))
    np.fill_diagonal(distances, 0)
    if method == "dbscan":
        clusterer = DBSCAN(PAPER_EPSILON, min_samples=min_size, metric="precomputed")
    else:
        clusterer = HDBSCAN(
            min_size, min_samples=2, metric="precomputed", cluster_selection_method="leaf", copy=False
        )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        labels: Ints = clusterer.fit_predict(distances)[:users]
    return labels


def keep_apart(cores: Ints, labels: Ints, min_size: int) -> Ints:
    """Cut cores along the borders of known groups, so that only the test for merging joins two of them.

    >>> keep_apart(np.array([0, 0, 0, 0, 0, -1]), np.array([7, 7, 9, 9, -1, 9]), 2).tolist()
    [0, 0, 1, 1, -1, -1]
    """
    width = int(labels.max()) + 2
    _, part, sizes = np.unique(cores * width + labels + 1, return_inverse=True, return_counts=True)
    whole = sizes[part] >= min_size
    # Odd members of a core that is cut find their group by projection. Other cores stay as they are.
    cut = np.isin(cores, cores[whole])
    parts = np.where(cut, np.where(whole, part, NONE), len(sizes) + cores)
    return renumber(np.where(cores == NONE, NONE, parts))[0]


def nearest_group(embeddings: Floats, known: Flags, labels: Ints) -> Ints:
    """For each user, the label whose members' mean embedding is nearest."""
    groups = np.unique(labels[labels != NONE])
    if not len(groups):
        return labels
    embeddings = embeddings * np.sqrt(recency(known.shape[1]))[:, None]
    members = (labels == groups[:, None]).astype(np.float32)
    reporting = members @ known
    centres = (members @ embeddings.reshape(len(labels), -1)).reshape(len(groups), *embeddings.shape[1:])
    centres /= np.maximum(reporting, 1)[:, :, None]
    return groups[_cosines(embeddings, known, centres, reporting > 0).argmax(axis=1)]


def _cosines(first: Floats, first_known: Flags, second: Floats, second_known: Flags) -> Floats:
    """Of every pair, over the steps that both know."""
    products = first.reshape(len(first), -1) @ second.reshape(len(second), -1).T
    first_energy = np.einsum("utr,utr->ut", first, first) @ second_known.T.astype(np.float32)
    second_energy = first_known.astype(np.float32) @ np.einsum("utr,utr->tu", second, second)
    return products / np.maximum(np.sqrt(first_energy * second_energy), 1e-9)
