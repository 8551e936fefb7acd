"""The traffic test's steps for one period of one cell: its run, its alarm and what is learnt.

`test` is the cell's record in `TrafficTest`, `run` that in its `Runs`, and `seen` that in the `Observation`.
"""

from math import log
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Ints, clip
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.halves import Halves
from ranwatch.core.table import Record, Records
from ranwatch.models.deviance import count_surprise
from ranwatch.monitors.counters.explanations import (
    IMPOSSIBLE,
    NOISE,
    RESTING,
    SLOW,
    Costs,
    Low,
    explain,
    noise_alone,
)
from ranwatch.monitors.counters.habits import habit_of
from ranwatch.monitors.counters.history import is_accepted, learn_traffic, set_aside
from ranwatch.monitors.counters.past import ASLEEP_SHARE, Past, lay_out_days
from ranwatch.monitors.counters.period import DAYS_KEPT, Period, hour_at
from ranwatch.monitors.counters.runs import end_run, extend_run, raise_alarm
from ranwatch.monitors.counters.trail import add_to_trail

LOW_SHARE = 0.35
RECOVERED_SHARE = 0.5
RECOVERED_COUNT = 10.0
QUIET = 2.0
"""Traffic that proves little by its absence."""
SUSPICIOUS = 4.0
LONGEST_SLEEP_MS = 10 * HOUR_MS
_UNREMARKABLE = 1.0
"""The trouble has not begun while a run has less evidence than this."""
_PLAIN_PERIOD_MS = 15 * MINUTE_MS
"""One period this long can show that a cell has died, or that it is back."""
_LEVEL_MEMORY_MS = 10 * MINUTE_MS
_LOWEST_LEVEL, _HIGHEST_LEVEL = 0.5, 1.3
_LEAST_DISPERSION = 0.03
_LULL_MEMORY_MS = 7 * DAY_MS


class Terms(NamedTuple):
    """What holds for all cells of an observation."""

    counts_per_unit: float
    unsettled: bool
    evidence_needed: float
    needs_cycle: bool
    """A cell is judged only once its usual traffic at this hour is known."""


@kernel
def judge_cells(
    observations: Records,
    cells: Ints,
    period: Period,
    terms: Terms,
    tests: Records,
    runs: Records,
    trails: Records,
    histories: Records,
    hourly: Halves,
    room: Past,
) -> None:
    past = lay_out_days(room, hourly, period)
    for row, seen in enumerate(observations):
        cell = cells[row]
        test, run = tests[cell], runs[cell]
        test.counts_per_unit = terms.counts_per_unit
        previous = add_to_trail(trails[cell], period.start_ms, seen.traffic, seen.expected)
        is_low = seen.traffic < LOW_SHARE * seen.expected or (seen.traffic == 0 and seen.usual >= 0)
        if run.periods > 0 and not is_low and seen.traffic > 0:
            _recover(test, run, seen, period)
        was_alarmed = run.alarmed
        if is_low and _is_telling(run, seen, histories[cell], period, terms):
            noise = _extend(test, run, seen, period)
            if not was_alarmed:
                costs = noise_alone(noise)
                if seen.usual >= 0:
                    habit = habit_of(past, hourly, period, cell, hour_at(period, run.since_ms))
                    dozed = previous <= ASLEEP_SHARE * seen.expected
                    low = Low(seen.traffic, seen.expected, seen.usual, test.recent, dozed, terms.unsettled)
                    costs = explain(low, noise, period, habit, past)
                _follow_paths(test, run, costs)
                if _is_proven(test, run, seen, period, terms.evidence_needed):
                    raise_alarm(run)

        # An outage is set aside while it could be a new habit. After that the usual day stands in for it.
        is_old = was_alarmed and period.start_ms - run.since_ms >= LONGEST_SLEEP_MS
        learn_traffic(hourly, period, cell, seen.usual if is_old or seen.starved else seen.traffic)
        if run.alarmed and not is_old:
            set_aside(hourly, period, cell, run.since_ms)
        if seen.traffic >= 0 and run.evidence < SUSPICIOUS:
            _learn(test, seen, period, is_low)


@jitable
def surprise_at(test: Record, observed: float, expected: float) -> float:
    """The cost of this traffic, if chance alone is at work."""
    counts = clip(expected * test.counts_per_unit, 0.01, np.inf)
    return count_surprise(observed * test.counts_per_unit, counts, max(test.dispersion, _LEAST_DISPERSION))


@jitable
def _is_telling(run: Record, seen: Record, history: Record, period: Period, terms: Terms) -> bool:
    """A weak hour of a user or two, who may simply be away, says nothing either way. Nor does an hour at
    which the cell is always empty."""
    if seen.usually_empty or (terms.needs_cycle and not seen.usual >= 0):
        return False
    is_plain = seen.traffic == 0 or seen.expected >= QUIET
    return run.alarmed or (is_plain and not is_accepted(history, period, seen.traffic))


@jitable
def _extend(test: Record, run: Record, seen: Record, period: Period) -> float:
    """Adds a low period to the run, and returns its surprise. Under an alarm, that is its evidence."""
    # What an operator dismissed was a weak cell, if that is now silent.
    if seen.traffic == 0 and not test.empty:
        run.dismissed = False
    if run.periods == 0:
        for state in range(len(test.costs)):
            test.costs[state] = IMPOSSIBLE
    test.empty, test.recovery = seen.traffic == 0, 0
    surprise = surprise_at(test, seen.traffic, seen.expected)
    extend_run(run, surprise if run.alarmed else 0.0, period)
    if not run.alarmed and run.evidence < _UNREMARKABLE:
        run.since_ms = period.start_ms
    return surprise


@jitable
def _follow_paths(test: Record, run: Record, costs: tuple[Costs, ...]) -> None:
    """One step of Viterbi's algorithm: each state is entered from the cheapest path so far, or kept."""
    cheapest = np.inf
    for state, cost in enumerate(costs):
        path = min(run.evidence + cost.enter, test.costs[state] + cost.stay)
        if state == SLOW:
            # However slow the hours have been, they are no likelier than the slowest of them.
            path = max(path, cost.enter)
        test.costs[state], cheapest = path, min(cheapest, path)
    run.evidence = cheapest


@jitable
def _is_proven(test: Record, run: Record, seen: Record, period: Period, evidence_needed: float) -> bool:
    # The more periods are tested, the more evidence it takes, so short periods raise no more alarms.
    tested = DAYS_KEPT * DAY_MS / period.length_ms if seen.usual >= 0 else test.periods_learnt
    is_plain = test.empty and test.recent > 2 * QUIET and period.length_ms >= _PLAIN_PERIOD_MS
    return (
        (is_plain or period.is_long or run.periods > 1)
        and period.end_ms - run.since_ms > 2 * test.longest_lull_ms
        and run.evidence >= evidence_needed + log(tested)
    )


@jitable
def _recover(test: Record, run: Record, seen: Record, period: Period) -> None:
    """An alarm ends on traffic that a sick cell would not carry, not because the night expects none."""
    if not (run.alarmed or run.dismissed):
        lull_ms = period.start_ms - run.since_ms
        if period.length_ms < HOUR_MS and run.evidence >= 2 * SUSPICIOUS and lull_ms < HOUR_MS:
            test.longest_lull_ms = max(test.longest_lull_ms, lull_ms)
        end_run(run)
    elif seen.traffic < RECOVERED_SHARE * np.fmin(seen.expected, seen.usual):
        test.recovery = 0
    else:
        test.recovery += seen.traffic * test.counts_per_unit
        # A cell that was quite dead shows that it is back with any normal traffic.
        if test.recovery >= RECOVERED_COUNT or (test.empty and period.length_ms >= _PLAIN_PERIOD_MS):
            end_run(run)


@jitable
def _learn(test: Record, seen: Record, period: Period, is_low: bool) -> None:
    """The cell's present level and its noise, from a period that is under no suspicion."""
    weight = period.length_ms / _LEVEL_MEMORY_MS
    test.periods_learnt += 1
    test.recent += clip(1 / test.periods_learnt, weight, 1.0) * (seen.traffic - test.recent)
    if seen.usual >= 0 and not is_low:
        level = clip((seen.traffic + 1) / (seen.usual + 1), _LOWEST_LEVEL, _HIGHEST_LEVEL)
        test.level += (0.15 if period.is_long else min(0.5, weight)) * (level - test.level)

    counts = seen.expected * test.counts_per_unit + 0.1
    error = seen.traffic * test.counts_per_unit / counts - 1
    # Sleep and days off are habits, not noise.
    at_rest = is_low and test.costs[RESTING] < test.costs[NOISE] - SUSPICIOUS
    if error > ASLEEP_SHARE - 1 and not at_rest:
        excess = min(error, 1.0) ** 2 - 1 / counts - test.dispersion
        test.dispersion += 0.05 * (counts / (counts + 10)) ** 2 * excess
    if period.length_ms < HOUR_MS:
        test.longest_lull_ms *= 1 - period.length_ms / _LULL_MEMORY_MS
