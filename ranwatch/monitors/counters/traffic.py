"""The test for lost traffic, for users and for inbound handovers alike.

    expected = usual traffic at this hour and day type × the cell's present level × what its peers do now

Periods far under that make a run (see `low_periods`). Its evidence is the cost of the likeliest way for a
healthy cell to give such a run (see `explanations`). Traffic is in users, or in a unit of about that size.
"""

from functools import cached_property
from math import copysign, sqrt

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.compiled import kernel
from ranwatch.core.halves import Halves
from ranwatch.core.table import Field, Records, Table
from ranwatch.monitors.counters.explanations import STATES
from ranwatch.monitors.counters.history import HOURS_KEPT, TrafficHistory, find_earlier_days, usual_traffic
from ranwatch.monitors.counters.low_periods import Terms, judge_cells, surprise_at
from ranwatch.monitors.counters.observation import Observation
from ranwatch.monitors.counters.past import Past
from ranwatch.monitors.counters.peers import Peers
from ranwatch.monitors.counters.period import DAYS_KEPT, Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.trail import Trail

PERIODS_FOR_LEVEL = 6


class TrafficTest(Table, dict=True):
    """Each cell's history, present level and run of low periods."""

    history: TrafficHistory = msgspec.field(default_factory=TrafficHistory)
    runs: Runs = msgspec.field(default_factory=Runs)
    trail: Trail = msgspec.field(default_factory=Trail)
    peers: Peers = msgspec.field(default_factory=Peers)
    hour_zero_ms: int = 0
    """As in the latest `Period`. An operator's dismissal comes without a calendar."""

    costs = Field[Floats](np.float32, 0, len(STATES))
    """Of the cheapest path that explains the run and ends in each state."""
    periods_learnt = Field[Floats](np.float32, 0)
    recent = Field[Floats](np.float32, 0)
    """The traffic of the last minutes, or of the last period."""
    level = Field[Floats](np.float32, 1)
    """Recent traffic as a share of the usual."""
    dispersion = Field[Floats](np.float32, 0.06)
    longest_lull_ms = Field[Floats](np.float32, 0)
    """Of recent runs that ended by themselves. Hourly history cannot show how bursty a cell is."""
    recovery = Field[Floats](np.float32, 0)
    """Events counted in good periods in a row, under an alarm."""
    counts_per_unit = Field[Floats](np.float32, 1)
    empty = Field[Flags](np.bool_, False)
    """The run's latest period had no traffic at all."""

    def observe(self, period: Period, cells: Ints, counts_per_unit: float = 1.0) -> Observation:
        """With what each cell's own past leads us to expect. The caller adds its traffic and its peers."""
        records = Observation.blank(len(cells))
        _forecast(records, cells, period, self.records, self.history.hourly.as_halves(), *self._room)
        return Observation(period, cells, counts_per_unit, records=records)

    def compare_with_peers(self, seen: Observation) -> float:
        """Add these cells to the region's sums, and return its traffic as a share of what is expected."""
        return self.peers.compare(seen, self.records)

    def judge(self, seen: Observation, evidence_needed: float, needs_cycle: bool = True) -> None:
        """Update the runs and their alarms, and learn from the cells that are not under suspicion."""
        period, history = seen.period, self.history
        self.hour_zero_ms = period.hour_zero_ms
        terms = Terms(seen.counts_per_unit, seen.unsettled, float(evidence_needed), needs_cycle)
        tables = self.records, self.runs.records, self.trail.records, history.records
        hourly = history.hourly.as_halves(period.hours)
        judge_cells(seen.records, seen.cells, period, terms, *tables, hourly, self._past)

    def usual(self, period: Period, cells: Ints) -> Floats:
        return self.observe(period, cells).usual

    def fill_gap(self, period: Period, cells: Ints) -> Floats:
        """Cells that cannot be watched keep their usual traffic, which thus outlasts a gap of any length."""
        usual = self.usual(period, cells)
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
        z_scores = np.empty(len(cells))
        _fill_z_scores(z_scores, cells, self.records, self.trail.records)
        return z_scores

    @cached_property
    def _room(self) -> tuple[Ints, Floats]:
        return np.empty(DAYS_KEPT, np.intp), np.empty(DAYS_KEPT)

    @cached_property
    def _past(self) -> Past:
        return Past.blank()


@kernel
def _forecast(
    observations: Records,
    cells: Ints,
    period: Period,
    tests: Records,
    hourly: Halves,
    slots: Ints,
    room: Floats,
) -> None:
    days = find_earlier_days(slots, hourly, period)
    for row, seen in enumerate(observations):
        test = tests[cells[row]]
        seen.usual, seen.usually_empty = usual_traffic(hourly, days, cells[row], room)
        seen.expected = seen.usual * test.level
        # Until the daily cycle is known, short periods are forecast by the last minutes alone.
        if not seen.usual >= 0 and period.length_ms < HOUR_MS and test.periods_learnt >= PERIODS_FOR_LEVEL:
            seen.expected = test.recent


@kernel
def _fill_z_scores(z_scores: Floats, cells: Ints, tests: Records, trails: Records) -> None:
    for row, cell in enumerate(cells):
        trail = trails[cell]
        observed, expected = trail.observed[trail.newest], trail.expected[trail.newest]
        z_score = sqrt(2 * surprise_at(tests[cell], observed, expected))
        z_scores[row] = 0.0 if observed == expected else copysign(z_score, expected - observed)
