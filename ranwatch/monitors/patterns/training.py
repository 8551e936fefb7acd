"""When the patterns are trained, and how cells get their labels between trainings."""

from typing import Any

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.drift import DriftTest
from ranwatch.models.patterns.arrays import known_mean
from ranwatch.models.patterns.daily import MEAN
from ranwatch.monitors.patterns import catalogue as catalogues
from ranwatch.monitors.patterns.catalogue import FIRST_ID, UNLABELLED, Catalogue
from ranwatch.monitors.patterns.descriptions import describe
from ranwatch.monitors.patterns.history import ALL
from ranwatch.monitors.patterns.settings import PatternSettings
from ranwatch.monitors.patterns.state import PatternState

_DRIFT = DriftTest(tolerance=0.05, threshold=0.25)
# After drift, wait until the remembered working days all show the new behaviour.
_SETTLING_DAYS = 8
DAYS_FOR_A_LABEL = 3
_FORGET_KPI_DAYS = 7


class PatternTrainer:
    """Keeps the state's catalogue up to date, and holds the forest that is grown from it."""

    def __init__(self, state: PatternState, settings: PatternSettings) -> None:
        self.state, self.settings = state, settings
        self._forest: Any = None

    def days_learnt(self) -> float:
        """Working days that the typical cell has had."""
        days = self.state.history.working_days(ALL)
        return float(np.median(days[days > 0])) if days.any() else 0.0

    def is_due(self) -> bool:
        state, options = self.state, self.settings
        if state.catalogue is None:
            return self.days_learnt() >= options.learn_days
        return (
            state.day - state.trained_day >= options.retrain_days
            or 0 < state.stale_since <= state.day - _SETTLING_DAYS
            or state.catalogue.detail != options.detail
        )

    def train(self) -> None:
        state = self.state
        ready = state.history.working_days(ALL) >= DAYS_FOR_A_LABEL
        if not ready.any():
            return
        in_use = self._kpis_in_use()
        same_kpis = state.kpis == in_use and len(state.importances) == len(in_use)
        state.set_kpis(in_use)
        history = state.history
        # A cell that may be changing keeps its anchor, or the training would hide the change.
        leaving = (history.novel_since > 0) | (history.away_since > 0) & ~history.slid(ALL)
        history.settle(np.flatnonzero(ready & ~leaving))
        cells = np.flatnonzero(ready | (history.patterns != UNLABELLED))
        days = history.settled_profiles(cells[catalogues.sample(len(cells))])
        catalogue = state.catalogue
        if catalogue is None or not (same_kpis and self._still_fits(catalogue, cells, days)):
            catalogue = self._refit(cells, days, same_kpis)

        patterns = history.patterns[cells]
        z = catalogue.space.z_scores(history.anchors[cells])[:, MEAN]
        ids = np.unique(patterns[patterns >= FIRST_ID]).tolist()
        pattern_z = np.stack([known_mean(z[patterns == pattern], axis=0) for pattern in ids])
        state.descriptions = dict(zip(ids, describe(state.kpis, pattern_z, z), strict=True))
        state.trainings += 1
        state.trained_day, state.stale_since = state.day, 0
        # The drift test needs some earlier values, or it could not find a shift on the very next day.
        state.misfits = [catalogue.usual_misfit] * _DRIFT.min_length

    def watch_for_drift(self, catalogue: Catalogue, profiles: Floats) -> None:
        state = self.state
        if state.stale_since:
            return
        state.misfits = _DRIFT.extended(state.misfits, float(catalogue.misfit(profiles).mean()))
        if self._kpis_in_use() != state.kpis[: catalogue.space.width] or _DRIFT.drifted(state.misfits):
            state.stale_since = state.day

    def label_newcomers(self, cells: Ints) -> bool:
        """Labels those of the cells that have no pattern yet and enough days. Returns whether any did."""
        history = self.state.history
        cells = cells[history.patterns[cells] == UNLABELLED]
        if len(cells) and len(cells := cells[history.working_days(cells) >= DAYS_FOR_A_LABEL]):
            history.settle(cells)
            history.patterns[cells] = self.classify(history.anchors[cells])
        return bool(len(cells))

    def classify(self, profiles: Floats) -> Ints:
        catalogue = self.state.catalogue
        assert catalogue is not None
        if self._forest is None:
            self._forest = catalogue.grow_forest()
        return catalogue.classify(self._forest, profiles)

    def _still_fits(self, catalogue: Catalogue, cells: Ints, days: Floats) -> bool:
        """Whether no label has changed since the map was made, and it suits the cells as well as then."""
        state, patterns = self.state, self.state.history.patterns[cells]
        return (
            catalogue.detail == self.settings.detail
            and np.array_equal(patterns, state.fitted_patterns)
            and catalogue.misfit_of_days(days) <= catalogue.usual_misfit + _DRIFT.tolerance
            and catalogue.would_keep(state.history.anchors[cells], patterns).all().item()
        )

    def _refit(self, cells: Ints, days: Floats, same_kpis: bool) -> Catalogue:
        state, history = self.state, self.state.history
        next_id = state.catalogue.next_id if state.catalogue else FIRST_ID
        catalogue, patterns = catalogues.train(
            history.anchors[cells], days, history.patterns[cells], next_id, self.settings.detail
        )
        state.catalogue, state.fitted_day, self._forest = catalogue, state.day, None
        # If the new map only confirmed the patterns, the forest waits until a cell needs a label.
        if state.stale_since or not (same_kpis and np.array_equal(patterns, history.patterns[cells])):
            self._forest = catalogue.grow_forest()
            state.importances = catalogues.importances(self._forest).tolist()
        history.patterns[cells] = state.fitted_patterns = patterns
        return catalogue

    def _kpis_in_use(self) -> list[str]:
        state = self.state
        recent = state.day - state.kpi_last_seen <= _FORGET_KPI_DAYS
        return [kpi for kpi, used in zip(state.kpis, recent, strict=True) if used]
