"""One step of grouping the users who move.

1. Every mover has a neighbourhood, and a group lives in one. All are drawn afresh at the longest interval.
2. A neighbourhood that is new, or whose residual has drifted, is fitted and clustered.
3. Everywhere, eq. 9 proposes each user's nearest group, and the measured slices confirm it.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.models.drift import DriftTest
from ranwatch.models.mobility import clustering, decomposition, membership
from ranwatch.models.mobility.decomposition import CpModel
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.neighbourhoods import home_cells, most_common, partition
from ranwatch.models.mobility.slices import Slices, renumber
from ranwatch.monitors.mobility.settings import MobilitySettings

DRIFT = DriftTest(tolerance=0.02, threshold=0.1)


class NeighbourhoodFit(msgspec.Struct):
    """The CP model of one neighbourhood, and how well it has fitted since it was made."""

    model: CpModel | None = None
    residuals: list[float] = []
    """One for each step since the last fit. An empty list means that a fit is due."""


class Grouping(msgspec.Struct):
    """The models and counters that grouping keeps from one step to the next."""

    neighbourhoods: list[NeighbourhoodFit] = []
    drawn_ms: int | None = None
    next_id: int = 1
    fits: dict[str, int] = {}
    """How many fits there have been, by their cause."""
    unsampled: int = 0
    """Ungrouped users for whom the fits had no room since the neighbourhoods were drawn."""


class GroupingStep:
    """Updates the movers' groups and neighbourhoods for one window."""

    def __init__(self, state: Grouping, settings: MobilitySettings, slices: Slices, now_ms: int) -> None:
        self._state, self._settings, self._slices, self._now_ms = state, settings, slices, now_ms
        self._random = np.random.default_rng(abs(now_ms))
        self._fitted: set[int] = set()

    def run(self, ids: Ints, places: Ints) -> tuple[Ints, Ints]:
        state = self._state
        labels, id_of_label = renumber(ids)
        redraw = state.drawn_ms is None or self._now_ms - state.drawn_ms >= 1000 * self._settings.refit_s
        places = self._redraw(labels, places) if redraw else self._place(labels, places)
        labels = self._refit(labels, places, "interval" if redraw else "drift")
        if self._fitted:
            labels = membership.merge(self._slices, labels)
            places = _with_group(places, labels, labels)
        proposed = self._propose(labels, places)
        labels = membership.confirm(self._slices, labels, proposed, ids != NONE, self._settings.min_group)
        if self._fitted:
            id_of_label = self._inherit(ids, labels)
        return np.append(id_of_label, NONE)[labels], places

    def _inherit(self, ids: Ints, labels: Ints) -> Ints:
        """An id for each label. It is an old group's if each of the two is the other's largest part.

        Unlike an optimal matching, this costs no more than a sort, with thousands of groups.
        """
        old, id_of_old = renumber(ids)
        count = int(labels.max()) + 1
        ancestor = most_common(labels, old, count)
        heir = np.append(most_common(old, labels, len(id_of_old)), NONE)
        id_of_label = np.append(id_of_old, NONE)[ancestor]
        fresh = np.flatnonzero((heir[ancestor] != np.arange(count)) & np.isin(np.arange(count), labels))
        id_of_label[fresh] = self._state.next_id + np.arange(len(fresh))
        self._state.next_id += len(fresh)
        return id_of_label

    def _redraw(self, labels: Ints, places: Ints) -> Ints:
        state = self._state
        companions = self._companions(labels, places)
        drawn = self._partition(np.arange(len(labels)), companions)
        before = most_common(drawn, places, int(drawn.max()) + 1)
        state.neighbourhoods = [
            NeighbourhoodFit(None if place == NONE else state.neighbourhoods[place].model) for place in before
        ]
        state.drawn_ms, state.unsampled = self._now_ms, 0
        return drawn

    def _place(self, labels: Ints, places: Ints) -> Ints:
        """Move the ungrouped to any group that they resemble, and find newcomers a neighbourhood."""
        places = _with_group(places, labels, self._companions(labels, places))
        if (places != NONE).all():
            return places
        home = home_cells(self._slices)[:, 0]
        places = np.where(places == NONE, most_common(home, places, self._slices.cell_count)[home], places)
        homeless = np.flatnonzero(places == NONE)
        if len(homeless) >= self._settings.min_group:
            drawn = self._partition(homeless, labels[homeless])
            places[homeless] = len(self._state.neighbourhoods) + drawn
            self._state.neighbourhoods += [NeighbourhoodFit() for _ in range(drawn.max() + 1)]
        return places

    def _companions(self, labels: Ints, places: Ints) -> Ints:
        """Each user's group, or for the ungrouped the one that they might join."""
        alone, count = np.flatnonzero(labels == NONE), int(labels.max()) + 1
        if not len(alone) or not count or (places == places[0]).all():
            return labels
        companions = labels.copy()
        groups = self._slices.means(labels, count)
        companions[alone] = membership.nearest_within_reach(self._slices.take(alone), groups)
        return companions

    def _partition(self, users: Ints, labels: Ints) -> Ints:
        """A neighbourhood for each of the users, which keeps those with one label together."""
        _, unit, sizes = np.unique(
            np.where(labels == NONE, -1 - users, labels), return_inverse=True, return_counts=True
        )
        homes = home_cells(self._slices.take(users).means(unit, len(sizes)))
        return partition(homes, sizes)[unit]

    def _residents(self, places: Ints) -> list[tuple[int, NeighbourhoodFit, Ints]]:
        neighbourhoods = self._state.neighbourhoods
        order = np.argsort(places, kind="stable")
        starts = np.searchsorted(places[order], np.arange(len(neighbourhoods) + 1))
        return [
            (place, neighbourhood, order[starts[place] : starts[place + 1]])
            for place, neighbourhood in enumerate(neighbourhoods)
            if starts[place + 1] - starts[place] >= self._settings.min_group
        ]

    def _refit(self, labels: Ints, places: Ints, cause: str) -> Ints:
        state, settings = self._state, self._settings
        labels, next_label = labels.copy(), int(labels.max()) + 1
        for place, neighbourhood, users in self._residents(places):
            if neighbourhood.residuals and not DRIFT.drifted(neighbourhood.residuals):
                continue
            earlier = neighbourhood.model
            chosen = users[clustering.sample(labels[users], self._random)]
            state.unsampled += int((labels[users] == NONE).sum() - (labels[chosen] == NONE).sum())
            slices = self._slices.take(chosen)
            model = decomposition.fit(slices, (settings.min_rank, settings.max_rank), earlier, self._random)
            _, embeddings, _ = decomposition.project(model, slices, new_step=False)
            cores = clustering.find_cores(embeddings, slices.known, settings.clustering, settings.min_group)
            cores = clustering.keep_apart(cores, labels[chosen], settings.min_group)
            # A group in which no core was found stays, for as long as its members are confirmed.
            labels[users[np.isin(labels[users], labels[chosen[cores != NONE]])]] = NONE
            labels[chosen] = np.where(cores == NONE, labels[chosen], next_label + cores)
            next_label += int(cores.max()) + 1
            neighbourhood.model, neighbourhood.residuals = model, []
            self._fitted.add(place)
            reason = cause if earlier else "new"
            state.fits[reason] = state.fits.get(reason, 0) + 1
        return labels

    def _propose(self, labels: Ints, places: Ints) -> Ints:
        proposed = labels.copy()
        for place, neighbourhood, users in self._residents(places):
            if neighbourhood.model is None:
                continue
            slices = self._slices.take(users)
            neighbourhood.model, embeddings, residual = decomposition.project(
                neighbourhood.model, slices, new_step=place not in self._fitted
            )
            neighbourhood.residuals = DRIFT.extended(neighbourhood.residuals, residual)
            proposed[users] = clustering.nearest_group(embeddings, slices.known, labels[users])
        return proposed


def _with_group(places: Ints, labels: Ints, companions: Ints) -> Ints:
    """Move users to where most members of the group in `companions` are."""
    place_of_group = np.append(most_common(labels, places, int(labels.max()) + 1), NONE)
    return np.where(place_of_group[companions] == NONE, places, place_of_group[companions])
