"""Handover relations: who feeds whom, and how often their handovers succeed."""

from math import log
from typing import Any

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.columns import BLANK
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.table import Field, Record, Records, Table
from ranwatch.models.sorted_keys import KEY_SHIFT, places_among
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs, end_run, extend_run, raise_alarm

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
MOST_ATTEMPTS = 1e9
_STRIDE = 1 << KEY_SHIFT


class Relations(Table):
    """One entry per relation, in order of target and source."""

    runs: Runs = msgspec.field(default_factory=Runs)

    source = Field[Ints](np.int64, 0)
    target = Field[Ints](np.int64, 0)
    attempts = Field[Floats](np.float32, 0)
    """A fading sum, as are the next two."""
    tried = Field[Floats](np.float32, 0)
    """Attempts in rows that gave their successes."""
    succeeded = Field[Floats](np.float32, 0)

    def add_up(self, source: Ints, target: Ints, counts: Floats) -> list[Floats]:
        """By relation: all attempts, the attempts whose successes are known, and those successes.

        `counts` has the rows' attempts and successes. Relations that are new are added.
        """
        between_cells = (source != target) & ((source | target) >= 0)
        if np.count_nonzero(between_cells) < len(source):
            source, target, counts = source[between_cells], target[between_cells], counts[:, between_cells]
        entries = self._locate(source, target)
        sums: list[Floats] = list(np.zeros((3, len(self.records))))
        _add_up_rows(entries, counts.copy(), *sums)
        return sums

    def _locate(self, source: Ints, target: Ints) -> Ints:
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

    def inbound(self, values: Floats | Flags, cell_count: int) -> Floats:
        """The sum over the relations into each cell."""
        return np.bincount(self.target, values, cell_count).astype(np.float64, copy=False)

    def shares(self, cell_count: int) -> Floats:
        """Each relation's part in its target's inbound handovers."""
        return self.attempts / (self.inbound(self.attempts, cell_count)[self.target] + 1e-9)

    def fed_share(self, attempts: Floats, forecast: Floats, unheard: Flags) -> Floats:
        """What share of its forecast each cell can expect, given how active its sources are toward others.

        `attempts` is by relation and `forecast` by cell, both as counts. NaN where the share is too small.
        Nothing is expected from `unheard` sources.
        """
        sums = np.zeros((4, len(forecast)))
        _add_up_lost_shares(self.records, attempts, forecast, unheard, *sums)
        lost = sums[-1]
        return np.where(lost > 1 - LEAST_FED_SHARE, np.nan, 1 - np.maximum(lost, 0)).astype(np.float32)

    def learn_shares(self, attempts: Floats, feeding: Flags, healthy: Flags) -> None:
        """Of the relations from a `feeding` cell to a `healthy` one."""
        _learn_shares(self.records, attempts, feeding, healthy)

    def judge_success(self, period: Period, tried: Floats, succeeded: Floats) -> None:
        """A binomial CUSUM between the usual success rate and a quarter of it."""
        _judge_success(self.records, self.runs.records, tried, succeeded, period)

    def usual_rate(self, entries: Ints) -> Floats:
        return _usual_rate(self.records[entries].view(np.recarray))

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


@kernel
def _add_up_rows(entries: Ints, counts: Floats, attempts: Floats, tried: Floats, succeeded: Floats) -> None:
    for row, entry in enumerate(entries):
        row_attempts, row_successes = min(counts[0, row], MOST_ATTEMPTS), counts[1, row]
        attempts[entry] += row_attempts
        if row_successes >= 0:
            tried[entry] += row_attempts
            succeeded[entry] += min(row_successes, row_attempts)


@kernel
def _add_up_lost_shares(
    relations: Records,
    attempts: Floats,
    forecast: Floats,
    unheard: Flags,
    inbound: Floats,
    observed_out: Floats,
    expected_out: Floats,
    lost: Floats,
) -> None:
    """The last four are sums by cell, which start at zero."""
    for relation in relations:
        inbound[relation.target] += relation.attempts
    for entry, relation in enumerate(relations):
        _, observed, expected = _part_of_target(relation, attempts[entry], forecast, inbound)
        observed_out[relation.source] += observed
        expected_out[relation.source] += expected
    for entry, relation in enumerate(relations):
        share, observed, expected = _part_of_target(relation, attempts[entry], forecast, inbound)
        observed_elsewhere = observed_out[relation.source] - observed + PRIOR_ATTEMPTS
        expected_elsewhere = expected_out[relation.source] - expected + PRIOR_ATTEMPTS
        activity = 0.0 if unheard[relation.source] else min(observed_elsewhere / expected_elsewhere, 1.25)
        lost[relation.target] += share * (1 - activity)


@jitable
def _part_of_target(
    relation: Record, attempts: float, forecast: Floats, inbound: Floats
) -> tuple[float, float, float]:
    """Its share, and its observed and expected attempts. Those count only if the target has a forecast."""
    share, of_target = relation.attempts / (inbound[relation.target] + 1e-9), forecast[relation.target]
    return (share, attempts, share * of_target) if of_target >= 0 else (share, 0.0, 0.0)


@kernel
def _learn_shares(relations: Records, attempts: Floats, feeding: Flags, healthy: Flags) -> None:
    for entry, relation in enumerate(relations):
        if feeding[relation.source] and healthy[relation.target]:
            relation.attempts = MEMORY * relation.attempts + attempts[entry]


@kernel
def _judge_success(
    relations: Records, runs: Records, tried: Floats, succeeded: Floats, period: Period
) -> None:
    for entry, relation in enumerate(relations):
        run = runs[entry]
        if succeeded[entry] < 0.7 * tried[entry] or run.periods > 0:
            _weigh(relation, run, tried[entry], succeeded[entry], period)
        if tried[entry] > 0 and run.evidence < SUSPICIOUS:
            relation.tried = MEMORY * relation.tried + tried[entry]
            relation.succeeded = MEMORY * relation.succeeded + succeeded[entry]


@jitable
def _weigh(relation: Record, run: Record, tried: float, succeeded: float, period: Period) -> None:
    rate = min(_usual_rate(relation), MOST_USUAL_RATE)
    per_failure = log((1 - COLLAPSED_SHARE * rate) / (1 - rate))
    evidence = succeeded * log(COLLAPSED_SHARE) + (tried - succeeded) * per_failure
    # No single period is proof, and a day without attempts lets the matter drop.
    evidence = min(evidence, 0.6 * EVIDENCE_NEEDED) if tried else -EVIDENCE_NEEDED * period.length_ms / DAY_MS
    until_ms = run.until_ms
    extend_run(run, evidence, period)
    if evidence <= 0:
        run.until_ms = until_ms
    if run.evidence >= EVIDENCE_NEEDED:
        run.evidence = EVIDENCE_NEEDED
        raise_alarm(run)
    if run.evidence <= 0 or relation.tried < ATTEMPTS_TO_JUDGE or rate < LEAST_USUAL_RATE:
        end_run(run)


@jitable
def _usual_rate(relation: Record) -> Any:
    return (relation.succeeded + 0.5) / (relation.tried + 1)
