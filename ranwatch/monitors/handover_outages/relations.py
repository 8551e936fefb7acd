"""Handover relations: who feeds whom, and how often their handovers succeed."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.columns import BLANK, Columns, column
from ranwatch.models.sorted_keys import places_among
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs

MEMORY = 0.98
"""What is left of a fading sum after one period."""
FORGOTTEN = 0.01
PRIOR_ATTEMPTS = 2.0
LEAST_FED_SHARE = 0.15
"""A cell that can expect less than this share is not judged: its sources are down or unreported."""
ATTEMPTS_TO_JUDGE = 30.0
LEAST_USUAL_RATE = 0.6
"""A relation whose usual success rate is lower has always been poor, and is not judged."""
MOST_USUAL_RATE = 0.85
"""No relation is expected to do better, since one phone can keep failing."""
COLLAPSED_SHARE = 0.25
SUSPICIOUS = 5.0
EVIDENCE_NEEDED = 40.0
_STRIDE = 2**32


class Relations(Columns):
    """One entry per relation, in order of target and source."""

    source: Ints = column(np.int64, 0)
    target: Ints = column(np.int64, 0)
    attempts: Floats = column(np.float32, 0)
    """A fading sum, as are the next two."""
    tried: Floats = column(np.float32, 0)
    """Attempts in rows that gave their successes."""
    succeeded: Floats = column(np.float32, 0)
    runs: Runs = msgspec.field(default_factory=Runs)

    def locate(self, source: Ints, target: Ints) -> Ints:
        """Returns the entries of these relations, and adds those that are new."""
        keys = self.target * _STRIDE + self.source
        entries, new = places_among(keys, target * _STRIDE + source)
        if len(new):
            before = keys.searchsorted(new)
            self.rearrange(np.insert(np.arange(len(keys)), before, BLANK))
            self.target, self.source = np.divmod(np.insert(keys, before, new), _STRIDE)
        return entries

    def drop(self, cells: Ints) -> None:
        """Forget the relations of these cells, and all idle ones."""
        gone = np.isin(self.source, cells) | np.isin(self.target, cells)
        self.rearrange((~gone & (self.attempts > FORGOTTEN)).nonzero()[0])

    def shares(self, cell_count: int) -> Floats:
        """Each relation's part in its target's inbound handovers."""
        return self.attempts / (np.bincount(self.target, self.attempts, cell_count)[self.target] + 1e-9)

    def fed_share(self, attempts: Floats, forecast: Floats, unheard: Flags | None) -> Floats:
        """What share of its forecast each cell can expect, given how active its sources are toward others.

        `attempts` is by relation and `forecast` by cell, both as counts. NaN where the share is too small.
        Nothing is expected from `unheard` sources.
        """
        count = len(forecast)
        shares = self.shares(count)
        of_target = forecast[self.target]
        expected, observed = shares * np.fmax(of_target, 0), attempts * (of_target >= 0)
        observed_elsewhere = np.bincount(self.source, observed, count)[self.source] - observed
        expected_elsewhere = np.bincount(self.source, expected, count)[self.source] - expected
        activity = (observed_elsewhere + PRIOR_ATTEMPTS) / (expected_elsewhere + PRIOR_ATTEMPTS)
        if unheard is not None:
            activity[unheard[self.source]] = 0
        lost = np.bincount(self.target, shares * (1 - np.minimum(activity, 1.25)), count)
        return np.where(lost > 1 - LEAST_FED_SHARE, np.nan, 1 - np.maximum(lost, 0)).astype(np.float32)

    def learn_shares(self, attempts: Floats, healthy: Flags) -> None:
        np.copyto(self.attempts, MEMORY * self.attempts + attempts, "same_kind", where=healthy)

    def judge_success(self, period: Period, tried: Floats, succeeded: Floats) -> None:
        """A binomial CUSUM between the usual success rate and a quarter of it."""
        runs = self.runs
        doubtful = ((succeeded < 0.7 * tried) | (runs.periods > 0)).nonzero()[0]
        if len(doubtful):
            self._weigh(period, doubtful, tried[doubtful], succeeded[doubtful])
        healthy = (tried > 0) & (runs.evidence < SUSPICIOUS)
        np.copyto(self.tried, MEMORY * self.tried + tried, "same_kind", where=healthy)
        np.copyto(self.succeeded, MEMORY * self.succeeded + succeeded, "same_kind", where=healthy)

    def usual_rate(self, entries: Ints) -> Floats:
        return (self.succeeded[entries] + 0.5) / (self.tried[entries] + 1)

    def _weigh(self, period: Period, entries: Ints, tried: Floats, succeeded: Floats) -> None:
        runs, rate = self.runs, np.minimum(self.usual_rate(entries), MOST_USUAL_RATE)
        per_failure = np.log((1 - COLLAPSED_SHARE * rate) / (1 - rate))
        evidence = succeeded * np.log(COLLAPSED_SHARE) + (tried - succeeded) * per_failure
        # No single period is proof, and a day without attempts lets the matter drop.
        evidence = np.minimum(evidence, 0.6 * EVIDENCE_NEEDED)
        evidence -= (tried == 0) * EVIDENCE_NEEDED * period.length_ms / DAY_MS
        until_ms = runs.until_ms[entries]
        runs.extend(entries, evidence, period)
        runs.until_ms[entries] = np.where(evidence > 0, period.end_ms, until_ms)
        runs.raise_alarms(entries[runs.evidence[entries] >= EVIDENCE_NEEDED])
        runs.evidence[entries] = np.minimum(runs.evidence[entries], EVIDENCE_NEEDED)
        known = (self.tried[entries] >= ATTEMPTS_TO_JUDGE) & (rate >= LEAST_USUAL_RATE)
        runs.end(entries[~known | (runs.evidence[entries] <= 0)])

    def blame_targets(self, cell_count: int) -> Ints:
        """The failing relations of cells into which most handovers fail, from several sources.

        Their own alarms are dropped: the cell's takes their place.
        """
        runs = self.runs
        failing = ((runs.evidence >= SUSPICIOUS) & ~runs.dismissed).nonzero()[0]
        if len(failing) < 2:
            return failing[:0]
        target = self.target[failing]
        refusing = (
            (np.bincount(target, runs.periods[failing] > 1, cell_count) >= 2)
            & (np.bincount(target, runs.evidence[failing], cell_count) >= EVIDENCE_NEEDED)
            & (np.bincount(target, self.shares(cell_count)[failing], cell_count) > 0.6)
        )
        blamed: Ints = failing[refusing[target]]
        runs.alarmed[blamed] = False
        runs.evidence[blamed] = np.minimum(runs.evidence[blamed], EVIDENCE_NEEDED / 2)
        return blamed
