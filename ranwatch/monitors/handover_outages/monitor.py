"""Reads each period's handover counters into the tests for lost inbound traffic and for failing handovers."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Assessment, Gauge, Monitor, Readings, Status, Window
from ranwatch.monitors.counters import reporting
from ranwatch.monitors.counters.history import MOST_TRAFFIC
from ranwatch.monitors.counters.low_periods import SUSPICIOUS
from ranwatch.monitors.counters.observation import Observation
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.traffic import PERIODS_FOR_LEVEL, TrafficTest
from ranwatch.monitors.days_off import DaysOff
from ranwatch.monitors.handover_outages.borders import Borders
from ranwatch.monitors.handover_outages.findings import Findings, WatchedSources
from ranwatch.monitors.handover_outages.late_rows import WHOLE_SHARE, CountedHours, LateInbound
from ranwatch.monitors.handover_outages.relations import Relations
from ranwatch.monitors.handover_outages.settings import HandoverOutageSettings
from ranwatch.monitors.roster import CellRoster, JudgedCells, RosterState

ATTEMPTS_PER_USER_HOUR = 12.0
"""Converts inbound handovers to users, the unit of the traffic test's thresholds."""
FAST_PERIOD_MS = 2 * MINUTE_MS
"""Counters this fast are judged by their last minutes until the daily cycle is known."""
STARVED_SHARE = 0.5
"""A cell whose sources can send it less than this share of its forecast is starved by them."""


class HandoverCells(RosterState):
    """What is kept for each cell."""

    traffic: TrafficTest = msgspec.field(default_factory=TrafficTest)
    refusals: Runs = msgspec.field(default_factory=Runs)
    """Alarmed for cells into which most handovers fail."""


def _no_relations() -> Relations:
    relations = Relations()
    relations.rearrange(np.zeros(0, np.intp))
    return relations


class HandoverState(msgspec.Struct):
    """What the handover monitor remembers."""

    cells: HandoverCells = msgspec.field(default_factory=HandoverCells)
    relations: Relations = msgspec.field(default_factory=_no_relations)
    days_off: DaysOff = msgspec.field(default_factory=DaysOff)
    period_ms: int = HOUR_MS
    counted: CountedHours = msgspec.field(default_factory=CountedHours)


class HandoverOutageMonitor(Monitor[HandoverState, HandoverOutageSettings]):
    """Finds cells that get no handovers or fail them, by their neighbours' counters."""

    name = "handover_outages"
    stream = "handovers"
    settings_type = HandoverOutageSettings
    state_type = HandoverState

    def __init__(self, settings: Settings, state: HandoverState) -> None:
        super().__init__(settings, state)
        state.relations.rearrange(np.arange(len(state.relations.source)))
        self._roster = CellRoster(state.cells)
        self._borders = Borders(self._roster)

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state, roster = self.state, self._roster
        relations, test = state.relations, state.cells.traffic
        period, state.period_ms = Period.of(window, state.days_off), window.length_ms
        new_day = window.start_ms // DAY_MS > state.cells.reviewed_ms // DAY_MS
        if len(dropped := roster.review(window)) or new_day:
            relations.drop(dropped)
        attempts, tried, succeeded = self._read(window)
        self._borders.follow(window)

        watched = roster.in_use
        if window.in_maintenance:
            excused = roster.numbers_of(window.in_maintenance)
            watched[excused] = False
            test.coast(period, excused)
            both_watched = watched[relations.source] & watched[relations.target]
            tried, succeeded = tried * both_watched, succeeded * both_watched
        unheard = self._unheard(window, attempts)
        seen = self._observe(period, attempts, watched, unheard)
        state.days_off.observe(period.hour, period.length_ms, seen.cells, seen.traffic)
        test.judge(seen, self.settings.evidence_needed, needs_cycle=period.length_ms > FAST_PERIOD_MS)
        state.counted.note_judged(period, roster.in_use, unheard, seen.starved)
        healthy = (seen.traffic >= 0) & (test.runs.evidence < SUSPICIOUS)
        relations.learn_shares(attempts, healthy & ~unheard, healthy)
        relations.judge_success(period, tried, succeeded)
        refused = relations.blame_targets(len(roster))
        refusals = state.cells.refusals
        refusals.alarmed.fill(False)
        if len(refused):
            refusals.alarmed[relations.target[refused]] = True
            np.maximum.at(refusals.until_ms, relations.target[refused], relations.runs.until_ms[refused])

        given_up = roster.given_up(seen.cells)
        reporter = reporting.Reporter(test, roster, "inbound handovers", seen.counts_per_unit)
        findings = Findings(period, reporter, relations, tried, succeeded).of(refused, watched & ~given_up)
        # A cell that refused handovers is not well again just because none was tried.
        well = ((seen.traffic > 0) & (test.runs.periods == 0)) | test.runs.dismissed | given_up
        judged = JudgedCells(roster.number_of, well.nonzero()[0], WatchedSources(window.in_maintenance))
        ended_ms = reporting.EndTimes(roster, (test.runs, refusals))
        return Assessment(findings, judged, ended_ms=ended_ms, readings=[self._readings(seen)])

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state, roster, test = self.state, self._roster, self.state.cells.traffic
        period = Period.of(window, state.days_off)
        late = self._read_late(window, period)
        sums = test.history.hourly.get(np.array(period.hour), np.arange(len(roster)))
        # A late row from within an outage is no more usual than the rows around it.
        is_unusual = (sums < 0) | (test.runs.alarmed & (test.runs.since_ms <= period.start_ms))
        is_unusual[roster.numbers_of(window.in_maintenance)] = True
        cells, counts_per_unit = (late.is_told_of & ~is_unusual).nonzero()[0], _counts_per_unit(period)
        mended = state.counted.at(period.hour).mended(period, np.fmax(sums, 0), late, counts_per_unit)
        test.history.learn(period._replace(share_of_hour=1.0), cells, mended[cells])
        whole = cells[late.share_first[cells] >= WHOLE_SHARE]
        state.days_off.observe(period.hour, period.length_ms, whole, late.first[whole] / counts_per_unit)

    def dismiss(self, cells: Sequence[str], start_ms: int, end_ms: int) -> None:
        numbers, relations = self._roster.numbers_of(cells), self.state.relations
        self.state.cells.traffic.dismiss(numbers, start_ms, end_ms)
        involved = np.isin(relations.source, numbers) | np.isin(relations.target, numbers)
        relations.runs.dismiss(involved.nonzero()[0], start_ms, end_ms)

    def status(self) -> Status:
        state, roster, test = self.state, self._roster, self.state.cells.traffic
        cells = (roster.in_use & self._borders.own()).nonzero()[0]
        learnt, refusing = reporting.share_learnt(test, cells), state.cells.refusals.alarmed
        if state.period_ms <= FAST_PERIOD_MS:
            learnt = min(1.0, float(test.periods_learnt.max(initial=0)) / PERIODS_FOR_LEVEL)
        reasons = {
            "The cells that hand over to it are down or unreported.": np.isnan(test.trail.latest(cells)[0]),
            **reporting.traffic_doubts(test, cells),
        }
        reasons = {why: holds & ~(refusing | test.runs.alarmed)[cells] for why, holds in reasons.items()}
        unjudged = np.any(list(reasons.values()), axis=0)
        failing = float(state.relations.runs.alarmed.sum())
        gauges = [
            *reporting.cell_gauges("handover_cells", test, cells, refusing, unjudged),
            Gauge("failing_relations", "Handover relations whose success rate has collapsed.", failing),
        ]
        scores = reporting.cell_scores(test, roster, cells, refusing)
        return Status(learnt, roster.note, gauges, scores, reporting.unjudged_cells(roster, cells, reasons))

    def _read(self, window: Window) -> list[Floats]:
        """By relation: all attempts, the attempts whose successes are known, and those successes."""
        source = self._roster.admit(window, "source_cell_id")
        target = self._roster.admit(window, "target_cell_id")
        return self.state.relations.add_up(source, target, window.rows.values(("attempts", "successes")))

    def _read_late(self, window: Window, period: Period) -> LateInbound:
        roster, relations = self._roster, self.state.relations
        source, target = roster.admit(window, "source_cell_id"), roster.admit(window, "target_cell_id")
        counts = window.rows.values(("attempts", "successes"))
        attempts = relations.add_up(source, target, counts)[0]
        has_row = relations.add_up(source, target, np.ones_like(counts))[0] > 0
        sources = np.bincount(source[source >= 0], minlength=len(roster)) > 0
        is_first = self.state.counted.note_late(period, sources)[relations.source]
        is_again, shares = has_row & ~is_first, relations.shares(len(roster))
        by_relation = attempts * is_first, attempts * is_again, shares * is_first, shares * is_again
        sums = [relations.inbound(values, len(roster)) for values in by_relation]
        return LateInbound._make([*sums, relations.inbound(has_row | is_first, len(roster)) > 0])

    def _unheard(self, window: Window, attempts: Floats) -> Flags:
        """The sources whose files have not come, here or in another region."""
        unheard = self._borders.unheard(self.state.relations.source, attempts)
        if window.unknown:
            unheard[self._roster.numbers_of(window.unknown)] = True
        return unheard

    def _observe(self, period: Period, attempts: Floats, watched: Flags, unheard: Flags) -> Observation:
        relations, test, count = self.state.relations, self.state.cells.traffic, len(watched)
        inbound = relations.inbound(attempts, count) / _counts_per_unit(period)
        seen = test.observe(period, np.arange(count), _counts_per_unit(period))
        fed_share = relations.fed_share(attempts, seen.expected * seen.counts_per_unit, unheard)
        traffic = np.where(watched & (fed_share == fed_share), np.minimum(inbound, MOST_TRAFFIC), np.nan)
        seen.traffic, seen.starved = traffic, fed_share < STARVED_SHARE
        test.compare_with_peers(seen)
        seen.expected *= fed_share
        return seen

    def _readings(self, seen: Observation) -> Readings:
        cells, ids = self._borders.own_among(seen.traffic >= 0)
        observed, expected = (one[cells] * seen.counts_per_unit for one in (seen.traffic, seen.expected))
        return Readings("inbound_handovers", ids, observed.round(), expected)


def _counts_per_unit(period: Period) -> float:
    return ATTEMPTS_PER_USER_HOUR * period.length_h
