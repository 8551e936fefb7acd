"""The patterns of one training, and the random forest that assigns cells to them."""

from math import ceil
from typing import Any

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.patterns import som
from ranwatch.models.patterns.arrays import or_zero
from ranwatch.models.patterns.daily import STATISTICS
from ranwatch.models.patterns.features import Space
from ranwatch.models.patterns.som import Detail
from ranwatch.models.stable_ids import keep_ids

UNLABELLED, NO_PATTERN, FIRST_ID = 0, -1, 1
MOST_CELLS = 1500
"""A training looks at a sample of at most this many cells."""
_MOST_ROWS = 2500
_TREES = 40
# The same at every training, so that the same cells give the same map.
_SEED = 0
_SMALLEST_SHARE = 0.004
_LEAST_REACH = 0.7
_STRAY_FACTOR = 1.2
_LOYALTY = 1.3
"""A cell keeps its pattern while that is at most this many times as far away as the nearest."""


class Catalogue(msgspec.Struct):
    """The map of one training, with the pattern of each neuron."""

    space: Space
    detail: Detail
    map_shape: tuple[int, int]
    places: Ints
    """Each neuron's index in the flattened map."""
    neurons: Floats
    neuron_patterns: Ints
    reach: float
    """A point that is further than this from every neuron fits no pattern."""
    next_id: int
    usual_misfit: float = 0.0
    """The mean distance of a working day from its nearest neuron."""
    rows: Floats = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    """The forest is not saved, but grown again from these points and their patterns."""
    row_patterns: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))

    def grow_forest(self) -> Any:
        return grow_forest(self.rows, self.row_patterns)

    def misfit(self, profiles: Floats) -> Floats:
        return som.nearest(self.space.filled_points(profiles), self.neurons)[1]

    def misfit_of_days(self, days: Floats) -> float:
        """The mean over profiles of shape (cells, days, 4, KPIs), which are padded with NaN."""
        misfits = self.misfit(days[~np.isnan(days).all(axis=(2, 3))])
        return float(misfits.mean()) if len(misfits) else 0.0

    def would_keep(self, profiles: Floats, patterns: Ints) -> Flags:
        """Which cells are about as near to their pattern as to any, or are still too far from all."""
        distances = np.sqrt(som.squared_distances(self.space.filled_points(profiles), self.neurons))
        misfit = distances.min(axis=1)
        to_own = np.where(self.neuron_patterns == patterns[:, None], distances, np.inf).min(axis=1)
        near = (patterns >= FIRST_ID) & (to_own <= _LOYALTY * misfit + self.space.noise)
        return np.where(misfit <= self.reach, near, patterns == NO_PATTERN)

    def cells_by_neuron(self, profiles: Floats, patterns: Ints) -> Ints:
        """Counts each cell at the nearest neuron of its own pattern."""
        counts = np.zeros(len(self.neurons), np.intp)
        for pattern in np.unique(self.neuron_patterns[self.neuron_patterns >= FIRST_ID]):
            own = self.neuron_patterns == pattern
            winners, _ = som.nearest(
                self.space.filled_points(profiles[patterns == pattern]), self.neurons[own]
            )
            counts[own] = np.bincount(winners, minlength=own.sum())
        return counts

    def classify(self, forest: Any, profiles: Floats) -> Ints:
        patterns = forest.predict(or_zero(self.space.filled_points(profiles)))
        return np.where(self.misfit(profiles) > self.reach, NO_PATTERN, patterns)


def grow_forest(rows: Floats, patterns: Ints) -> Any:
    from sklearn import config_context
    from sklearn.ensemble import RandomForestClassifier

    # In a small region, checking each tree's parameters takes longer than growing it.
    with config_context(skip_parameter_validation=True):
        return RandomForestClassifier(_TREES, random_state=_SEED).fit(rows.astype(np.float32), patterns)


def importances(forest: Any) -> Floats:
    """Each KPI's share in the forest's decisions, summed over its four statistics."""
    return np.asarray(forest.feature_importances_.reshape(len(STATISTICS), -1).sum(axis=0))


def sample(cells: int) -> Ints:
    return np.sort(np.random.default_rng(_SEED).permutation(cells)[:MOST_CELLS])


def train(
    anchors: Floats, days: Floats, old_patterns: Ints, next_id: int, detail: Detail
) -> tuple[Catalogue, Ints]:
    """Find the patterns, and each cell's.

    `anchors` is every cell's usual profile, shape (cells, 4, KPIs). `days` holds the working days of the
    cells that `sample` picks, shape (sampled cells, days, 4, KPIs), padded with NaN.
    """
    sampled = sample(len(anchors))
    space = Space.fit(days)
    points = space.filled_points(anchors)
    places, neurons = som.train_map(points[sampled], _SEED)
    # Neurons that are nearer to each other than one cell's days differ by chance alone.
    threshold = max(som.merge_threshold(neurons, detail), 1.5 * space.noise)
    won = np.bincount(som.nearest(points[sampled], neurons)[0], minlength=len(neurons))
    groups = som.absorb_strays(neurons, som.merge(neurons, threshold), won, _STRAY_FACTOR * threshold)

    # A handful of cells among thousands are oddities rather than a pattern.
    sizes = np.bincount(groups, won)
    kept = sizes[groups] >= min(ceil(_SMALLEST_SHARE * len(sampled)), sizes.max())
    places, neurons, groups = places[kept], neurons[kept], groups[kept]
    winners, misfit = som.nearest(points, neurons)
    reach = max(_LEAST_REACH, 2 * float(np.quantile(misfit, 0.9)))
    fits = misfit <= reach

    by_size = np.argsort(np.argsort(-sizes, kind="stable"))
    old_ids = np.where(old_patterns >= FIRST_ID, old_patterns, -1)
    patterns, next_id = keep_ids(old_ids, np.where(fits, by_size[groups[winners]], NO_PATTERN), next_id)
    id_of_group = np.full(len(sizes), NO_PATTERN)
    id_of_group[groups[winners[fits]]] = patterns[fits]

    catalogue = Catalogue(
        space, detail, som.map_shape(len(sampled)), places, neurons, id_of_group[groups], reach, next_id
    )
    # A cell on the border between two patterns stays in the one that it had.
    patterns = np.where(catalogue.would_keep(anchors, old_patterns), old_patterns, patterns)

    examples = space.filled_points(np.concatenate([anchors[sampled, None], days], axis=1))
    catalogue.rows, catalogue.row_patterns = _forest_rows(examples, patterns[sampled])
    catalogue.usual_misfit = catalogue.misfit_of_days(days)
    return catalogue, patterns


def _forest_rows(examples: Floats, patterns: Ints) -> tuple[Floats, Ints]:
    """A bounded sample of `examples`, shape (cells, examples, features), with every cell's first one."""
    usable = ~np.isnan(examples).all(axis=2) & (patterns != NO_PATTERN)[:, None]
    cell, example = np.nonzero(usable)
    lottery = np.random.default_rng(_SEED).random(len(cell))
    chosen = np.argsort(np.where(example == 0, -1, lottery), kind="stable")[:_MOST_ROWS]
    return or_zero(examples[cell[chosen], example[chosen]]).astype(np.float16), patterns[cell[chosen]]
