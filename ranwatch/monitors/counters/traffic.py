"""The test for lost traffic, for users and for inbound handovers alike.

    expected = usual traffic at this hour and day type × the cell's present level × what its peers do now

Periods under `LOW_SHARE` of that make a run. Its evidence is the cost of the likeliest way for a healthy cell
to give such a run (see `explanations`). Traffic is in users, or in a unit of about that size.
"""

from dataclasses import dataclass

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip, has_any
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS
from ranwatch.core.columns import Columns, column
from ranwatch.models.deviance import count_surprise
from ranwatch.monitors.counters.explanations import IMPOSSIBLE, NOISE, RESTING, SLOW, STATES, Explanations
from ranwatch.monitors.counters.habits import ASLEEP_SHARE
from ranwatch.monitors.counters.history import HOURS_KEPT, TrafficHistory
from ranwatch.monitors.counters.peers import Peers
from ranwatch.monitors.counters.period import DAYS_KEPT, Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.trail import Trail

LOW_SHARE = 0.35
RECOVERED_SHARE = 0.5
RECOVERED_COUNT = 10.0
QUIET = 2.0
"""Traffic that proves little by its absence."""
SUSPICIOUS = 4.0
PERIODS_FOR_LEVEL = 6
LONGEST_SLEEP_MS = 10 * HOUR_MS
_UNREMARKABLE = 1.0
"""The trouble has not begun while a run has less evidence than this."""
_PLAIN_PERIOD_MS = 15 * MINUTE_MS
"""One period this long can show that a cell has died, or that it is back."""
_LEVEL_MEMORY_MS = 10 * MINUTE_MS
_LEVELS = (0.5, 1.3)
_LEAST_DISPERSION = 0.03
_STEADY_DISPERSION = 0.15
_LULL_MEMORY_MS = 7 * DAY_MS
_CELLS_AT_ONCE = 1000
"""Bounds the memory that the histories of low cells take."""


@dataclass(slots=True)
class Observation:
    """One period of some cells. The arrays are in the order of `cells`."""

    period: Period
    cells: Ints
    traffic: Floats
    """NaN for a cell that is neither to be judged nor learnt from."""
    usual: Floats
    usually_empty: Flags
    expected: Floats
    counts_per_unit: float
    """How many independent events one unit of traffic stands for in this period."""
    starved: Flags | bool = False
    """Cells whose traffic is low because of others, and is not to become a habit of their own."""


class TrafficTest(Columns):
    """Each cell's history, present level and run of low periods."""

    history: TrafficHistory = msgspec.field(default_factory=TrafficHistory)
    runs: Runs = msgspec.field(default_factory=Runs)
    trail: Trail = msgspec.field(default_factory=Trail)
    peers: Peers = msgspec.field(default_factory=Peers)
    costs: Floats = column(np.float32, 0, len(STATES))
    """Of the cheapest path that explains the run and ends in each state."""
    periods_learnt: Floats = column(np.float32, 0)
    recent: Floats = column(np.float32, 0)
    """The traffic of the last minutes, or of the last period."""
    level: Floats = column(np.float32, 1)
    """Recent traffic as a share of the usual."""
    dispersion: Floats = column(np.float32, 0.06)
    longest_lull_ms: Floats = column(np.float32, 0)
    """Of recent runs that ended by themselves. Hourly history cannot show how bursty a cell is."""
    recovery: Floats = column(np.float32, 0)
    """Events counted in good periods in a row, under an alarm."""
    empty: Flags = column(np.bool_, False)
    """The run's latest period had no traffic at all."""
    counts_per_unit: Floats = column(np.float32, 1)
    hour_zero_ms: int = 0
    """As in the latest `Period`. An operator's dismissal comes without a calendar."""

    def observe(self, period: Period, cells: Ints, traffic: Floats, counts_per_unit: float) -> Observation:
        """With what each cell's own past leads us to expect. The caller then allows for its peers."""
        usual, usually_empty = self.history.usual(period, cells)
        forecast = usual * self.level[cells]
        if period.length_ms < HOUR_MS:
            # Until the daily cycle is known, short periods are forecast by the last minutes alone.
            warm = (usual != usual) & (self.periods_learnt[cells] >= PERIODS_FOR_LEVEL)
            np.copyto(forecast, self.recent[cells], where=warm)
        return Observation(period, cells, traffic, usual, usually_empty, forecast, counts_per_unit)

    def compare_with_peers(self, seen: Observation) -> float:
        """Add these cells to the region's sums, and return its traffic as a share of what is expected."""
        # The bursts of an erratic cell say nothing about the region.
        steady = (self.dispersion[seen.cells] < _STEADY_DISPERSION) & np.logical_not(seen.starved)
        self.peers.add(seen.period, np.where(steady, seen.traffic, np.nan), seen.expected, seen.usual)
        return self.peers.common_share(seen.period)

    def judge(self, seen: Observation, evidence_needed: float, needs_cycle: bool = True) -> None:
        """Update the runs and their alarms, and learn from the cells that are not under suspicion."""
        cells, traffic, runs = seen.cells, seen.traffic, self.runs
        self.counts_per_unit[cells], self.hour_zero_ms = seen.counts_per_unit, seen.period.hour_zero_ms
        self.trail.add(seen.period.start_ms, cells, traffic, seen.expected)
        empty, has_cycle = traffic == 0, seen.usual >= 0
        low = (traffic < LOW_SHARE * seen.expected) | (empty & has_cycle)
        if len(risen := ((runs.periods[cells] > 0) & ~low & (traffic > 0)).nonzero()[0]):
            self._end_runs(seen, risen)
        alarmed_before = runs.alarmed[cells]
        if has_any(low):
            # A weak hour of a user or two, who may simply be away, says nothing either way.
            telling = (empty | (seen.expected >= QUIET)) & ~self.history.is_accepted(
                seen.period, cells, traffic
            )
            # Nor does an hour at which the cell is always empty.
            telling = (telling | alarmed_before) & low & ~seen.usually_empty
            rows = (telling & has_cycle if needs_cycle else telling).nonzero()[0]
            for first in range(0, len(rows), _CELLS_AT_ONCE):
                self._extend_runs(seen, rows[first : first + _CELLS_AT_ONCE], evidence_needed)
        self._learn_history(seen, alarmed_before)
        self._learn_level(seen, (traffic >= 0) & (runs.evidence[cells] < SUSPICIOUS), low)

    def fill_gap(self, period: Period, cells: Ints) -> Floats:
        """Cells that cannot be watched keep their usual traffic, which thus outlasts a gap of any length."""
        usual, _ = self.history.usual(period, cells)
        self.history.learn(period, cells, usual)
        return usual

    def coast(self, period: Period, cells: Ints) -> None:
        """Let cells under maintenance follow their usual day, so that a fall shows on their return."""
        usual = self.fill_gap(period, cells)
        calm = ~self.runs.alarmed[cells]
        self.runs.end(cells[calm])
        self.recent[cells[calm & (usual >= 0)]] = usual[calm & (usual >= 0)]

    def dismiss(self, cells: Ints, start_ms: int, end_ms: int) -> None:
        """End these cells' alarms, and take the hours of this span as normal."""
        self.runs.dismiss(cells, start_ms, end_ms)
        if len(hours := self.hours_kept(start_ms, end_ms)):
            self.history.accept(cells, hours)

    def hours_kept(self, start_ms: int, end_ms: int) -> Ints:
        """The local hours of this span that are in the history."""
        first, last = ((ms - self.hour_zero_ms) // HOUR_MS for ms in (start_ms, end_ms - 1))
        newest = self.history.hourly.newest or 0
        return np.arange(max(first, newest - HOURS_KEPT + 1), min(last, newest) + 1)

    def z_scores(self, cells: Ints) -> Floats:
        """Of the latest period: positive for too little traffic, NaN for a cell that was not judged."""
        observed, expected = self.trail.latest(cells)
        z_scores: Floats = np.sign(expected - observed) * np.sqrt(
            2 * self._surprise(cells, observed, expected)
        )
        return z_scores

    def _surprise(self, cells: Ints, observed: Floats, expected: Floats) -> Floats:
        counts = np.maximum(expected * self.counts_per_unit[cells], 0.01)
        dispersion = np.maximum(self.dispersion[cells], _LEAST_DISPERSION)
        return count_surprise(observed * self.counts_per_unit[cells], counts, dispersion)

    def _extend_runs(self, seen: Observation, rows: Ints, evidence_needed: float) -> None:
        period, cells, runs = seen.period, seen.cells[rows], self.runs
        empty = seen.traffic[rows] == 0
        # What an operator dismissed was a weak cell, if that is now silent.
        runs.dismissed[cells[empty & ~self.empty[cells]]] = False
        self.costs[:, cells[runs.periods[cells] == 0]] = IMPOSSIBLE
        runs.extend(cells, 0, period)
        self.empty[cells], self.recovery[cells] = empty, 0
        alarmed = runs.alarmed[cells]
        if has_any(alarmed):
            runs.evidence[cells[alarmed]] += self._surprise(
                cells[alarmed], *self.trail.latest(cells[alarmed])
            )
            rows, cells, empty = rows[~alarmed], cells[~alarmed], empty[~alarmed]
            if not len(cells):
                return
        runs.since_ms[cells[runs.evidence[cells] < _UNREMARKABLE]] = period.start_ms
        self._follow_paths(seen, rows)
        if not has_any(runs.evidence[cells] >= evidence_needed):
            return

        # The more periods are tested, the more evidence it takes, so short periods raise no more alarms.
        periods_kept = DAYS_KEPT * DAY_MS / period.length_ms
        tests = np.where(seen.usual[rows] >= 0, periods_kept, self.periods_learnt[cells])
        plain = empty & (self.recent[cells] > 2 * QUIET) & (period.length_ms >= _PLAIN_PERIOD_MS)
        lasted = plain | period.is_long | (runs.periods[cells] > 1)
        lasted &= period.end_ms - runs.since_ms[cells] > 2 * self.longest_lull_ms[cells]
        runs.raise_alarms(cells[lasted & (runs.evidence[cells] >= evidence_needed + np.log(tests))])

    def _follow_paths(self, seen: Observation, rows: Ints) -> None:
        """One step of Viterbi's algorithm: each state is entered from the cheapest path so far, or kept."""
        cells, runs = seen.cells[rows], self.runs
        costs = np.full((2, len(STATES), len(rows)), IMPOSSIBLE)
        (enter, stay), noise = costs, self._surprise(cells, seen.traffic[rows], seen.expected[rows])
        enter[NOISE] = noise
        if len(known := (seen.usual[rows] >= 0).nonzero()[0]):
            rows, own = rows[known], cells[known]
            costs[..., known] = Explanations(
                seen.period,
                *self.history.habits(seen.period, own, runs.since_ms[own]),
                seen.traffic[rows],
                seen.expected[rows],
                seen.usual[rows],
                self.recent[own],
                self.trail.previous(own) <= ASLEEP_SHARE * seen.expected[rows],
                self.peers.unsettled(seen.period),
            ).costs(noise[known])
        paths = np.minimum(runs.evidence[cells] + enter, self.costs.take(cells, axis=1) + stay)
        # However slow the hours have been, they are no likelier than the slowest of them.
        paths[SLOW] = np.maximum(paths[SLOW], enter[SLOW])
        self.costs[:, cells], runs.evidence[cells] = paths, paths.min(axis=0)

    def _end_runs(self, seen: Observation, rows: Ints) -> None:
        """An alarm ends on traffic that a sick cell would not carry, not because the night expects none."""
        runs, cells = self.runs, seen.cells[rows]
        alarmed = runs.alarmed[cells] | runs.dismissed[cells]
        if has_any(alarmed):
            traffic = seen.traffic[rows]
            good = alarmed & ~(traffic < RECOVERED_SHARE * np.fmin(seen.expected[rows], seen.usual[rows]))
            self.recovery[cells] = good * (self.recovery[cells] + traffic * seen.counts_per_unit)
            # A cell that was quite dead shows that it is back with any normal traffic.
            back = good & self.empty[cells] & (seen.period.length_ms >= _PLAIN_PERIOD_MS)
            runs.end(cells[back | (self.recovery[cells] >= RECOVERED_COUNT)])
        lulls = cells[~alarmed]
        if seen.period.length_ms < HOUR_MS:
            length_ms = seen.period.start_ms - runs.since_ms[lulls]
            telling = (runs.evidence[lulls] >= 2 * SUSPICIOUS) & (length_ms < HOUR_MS)
            self.longest_lull_ms[lulls] = np.maximum(self.longest_lull_ms[lulls], length_ms * telling)
        runs.end(lulls)

    def _learn_history(self, seen: Observation, alarmed_before: Flags) -> None:
        """An outage is set aside while it could be a new habit. After that the usual day stands in for it."""
        period, cells, runs = seen.period, seen.cells, self.runs
        traffic = np.where(seen.starved, seen.usual, seen.traffic)
        alarmed = runs.alarmed[cells]
        if not has_any(alarmed):
            self.history.learn(period, cells, traffic)
            return
        old = alarmed & alarmed_before & (period.start_ms - runs.since_ms[cells] >= LONGEST_SLEEP_MS)
        self.history.learn(period, cells, np.where(old, seen.usual, traffic))
        young = cells[alarmed & ~old]
        self.history.set_aside(young, period.hour_at(runs.since_ms[young]), period.hours[-1])

    def _learn_level(self, seen: Observation, healthy: Flags, low: Flags) -> None:
        length_ms, cells, traffic = seen.period.length_ms, seen.cells[healthy], seen.traffic[healthy]
        low = low[healthy]
        self.periods_learnt[cells] += 1
        if length_ms >= _LEVEL_MEMORY_MS:
            self.recent[cells] = traffic
        else:
            weight = np.maximum(1 / self.periods_learnt[cells], length_ms / _LEVEL_MEMORY_MS)
            self.recent[cells] += weight * (traffic - self.recent[cells])
        level = clip((traffic + 1) / (seen.usual[healthy] + 1), *_LEVELS)
        pace = 0.15 if seen.period.is_long else min(0.5, length_ms / _LEVEL_MEMORY_MS)
        step = pace * (level - self.level[cells])
        self.level[cells] += np.where((step == step) & ~low, step, 0)

        counts = seen.expected[healthy] * seen.counts_per_unit + 0.1
        error = np.minimum(traffic * seen.counts_per_unit / counts - 1, 1)
        step = 0.05 * (counts / (counts + 10)) ** 2 * (error * error - 1 / counts - self.dispersion[cells])
        # Sleep and days off are habits, not noise.
        at_rest = low & (self.costs[RESTING][cells] < self.costs[NOISE][cells] - SUSPICIOUS)
        self.dispersion[cells] += np.where((error > ASLEEP_SHARE - 1) & ~at_rest, step, 0)
        if length_ms < HOUR_MS:
            self.longest_lull_ms[cells] *= 1 - length_ms / _LULL_MEMORY_MS
