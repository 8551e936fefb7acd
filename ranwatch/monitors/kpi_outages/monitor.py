"""Reads each window's KPIs into the tests for lost traffic, downtime and stalled data."""

from collections.abc import Sequence

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.compiled import kernel
from ranwatch.core.inventory import Cells
from ranwatch.core.settings import Settings
from ranwatch.core.table import Records
from ranwatch.monitors.base import Assessment, Finding, Monitor, Readings, Status, Window
from ranwatch.monitors.counters import reporting
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.kpi_outages.downtime import OUTAGE_SHARE, Sign
from ranwatch.monitors.kpi_outages.findings import KpiFindings, miscounted
from ranwatch.monitors.kpi_outages.reading import NO_COLUMN, Reading, learn_ratios
from ranwatch.monitors.kpi_outages.recovery import WellSubjects
from ranwatch.monitors.kpi_outages.settings import KpiOutageSettings
from ranwatch.monitors.kpi_outages.signals import NO_CELLS
from ranwatch.monitors.kpi_outages.stall import judge_stall
from ranwatch.monitors.kpi_outages.state import KpiState
from ranwatch.monitors.kpi_outages.surroundings import Surroundings
from ranwatch.monitors.roster import CellRoster

LOOKS_PER_HOUR = 6.0
"""An hour's mean of users is as steady as this many independent counts of them."""
NO_KNOWN_COLUMN = (
    "No KPI is known as traffic, so only cells that report downtime or whose rows stop are noticed. "
    "Set kpi_outages.users_column or kpi_outages.downlink_column to one of the feed's columns."
)


class KpiOutageMonitor(Monitor[KpiState, KpiOutageSettings]):
    """Finds dead and sick cells in their KPIs. Each row is judged as it arrives."""

    name = "kpi_outages"
    stream = "kpis"
    settings_type = KpiOutageSettings
    state_type = KpiState

    def __init__(self, settings: Settings, state: KpiState) -> None:
        super().__init__(settings, state)
        self._roster = CellRoster(state)
        self._surroundings = Surroundings(self._roster, Cells())
        self._runs = state.downtime.runs, state.traffic.runs, state.stall.runs
        self._end_times = reporting.EndTimes(self._roster, self._runs)
        self._forget_traffic(state.signals.configure(self.settings))

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty() and not window.missing:
            return Assessment()
        state, roster = self.state, self._roster
        roster.review(window)
        period = Period.of(window, state.days_off)
        numbers = roster.admit(window)
        absent = NO_CELLS
        if window.missing:
            absent = roster.numbers_of(window.missing)
            absent = absent[state.latest.end_ms[absent] < window.end_ms]
        if window.in_maintenance:
            excused = self._in_maintenance(window, np.concatenate([numbers, absent]))
            resting = np.concatenate([numbers, absent])[excused]
            state.traffic.coast(period, resting)
            state.downtime.runs.end(resting[~state.downtime.runs.alarmed[resting]])
            numbers, absent = np.where(excused[: len(numbers)], -1, numbers), absent[~excused[len(numbers) :]]

        reported, readings = NO_CELLS, []
        seen = state.signals.read(window, period, numbers, self.settings.availability_column, live=True)
        if len(seen.cells):
            state.days_off.observe(period.hour, period.length_ms, seen.cells, seen.traffic)
            reported = self._judge_downtime(period, seen)
            readings = self._readings(window, period, seen, self._judge_traffic(period, seen))
        cells = reported
        if len(seen.blank_cells) or len(absent):
            self._judge_absence(period, seen.blank_cells, Sign.BLANK_ROW)
            self._judge_absence(period, absent, Sign.NO_ROW)
            absent = np.concatenate([seen.blank_cells, absent])
            cells = np.concatenate([reported, absent])
        findings = self._findings(window, period, cells)
        well = WellSubjects(state, roster, reported, absent)
        return Assessment(findings, well, ended_ms=self._end_times, readings=readings)

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state, numbers = self.state, self._roster.admit(window)
        if window.in_maintenance:
            numbers = np.where(self._in_maintenance(window, numbers), -1, numbers)
        period = Period.of(window, state.days_off)
        seen = state.signals.read(window, period, numbers, self.settings.availability_column, live=False)
        self._forget_traffic(seen.changed_cells)
        state.days_off.observe(period.hour, period.length_ms, seen.cells, seen.traffic)
        cells, runs = seen.cells, state.traffic.runs
        # A late row from within an outage is no more usual than the rows around it.
        in_outage = (runs.since_ms[cells] <= period.start_ms) & runs.alarmed[cells]
        state.traffic.history.learn(period, cells[~in_outage], seen.traffic[~in_outage])
        told = (seen.down_share >= 0) | (seen.traffic >= 0)
        state.downtime.learn(period, cells[told], np.nan_to_num(seen.down_share[told]))
        state.downtime.note_late_rows(period, cells[~seen.is_blank])

    def dismiss(self, cells: Sequence[str], start_ms: int, end_ms: int) -> None:
        state, numbers = self.state, self._roster.numbers_of(cells)
        state.traffic.dismiss(numbers, start_ms, end_ms)
        state.stall.runs.dismiss(numbers, start_ms, end_ms)
        state.downtime.runs.dismiss(numbers, start_ms, end_ms)
        state.downtime.accept(numbers, state.traffic.hours_kept(start_ms, end_ms))
        state.latest.in_feed_fault[numbers] &= state.downtime.runs.alarmed[numbers]

    def status(self) -> Status:
        state, roster, test = self.state, self._roster, self.state.traffic
        cells = roster.in_use.nonzero()[0]
        down = state.downtime.runs.alarmed & ~state.latest.in_feed_fault
        out = down | (state.stall.runs.alarmed & ~miscounted(state))
        absent = (state.downtime.sign != Sign.REPORTED) & (state.downtime.share > 0)
        no_column = state.signals.lead[cells] < 0
        observed, _ = test.trail.latest(cells)
        reasons = {
            "Its latest rows are blank or have not come.": absent[cells],
            "No column shows its traffic, so only downtime and missing rows are noticed.": no_column,
            "Its latest row does not tell its traffic.": np.isnan(observed) & state.latest.serving[cells],
            **reporting.traffic_doubts(test, cells),
        }
        reasons = {why: holds & ~(out | test.runs.alarmed)[cells] for why, holds in reasons.items()}
        return Status(
            reporting.share_learnt(test, cells),
            NO_KNOWN_COLUMN if len(cells) and no_column.all() else roster.note,
            reporting.cell_gauges("kpi_cells", test, cells, out, np.any(list(reasons.values()), axis=0)),
            reporting.cell_scores(test, roster, cells, out),
            reporting.unjudged_cells(roster, cells, reasons),
        )

    def _in_maintenance(self, window: Window, cells: Ints) -> Flags:
        names = window.in_maintenance
        return np.array([cell >= 0 and self._roster.name(cell) in names for cell in cells.tolist()], np.bool_)

    def _forget_traffic(self, cells: Ints) -> None:
        if len(cells):
            self.state.traffic.reset(cells)
            self.state.stall.reset(cells)

    def _judge_downtime(self, period: Period, seen: Reading) -> Ints:
        """Of the cells whose rows are not blank, which it returns."""
        state, cells, shares = self.state, seen.cells, seen.down_share.copy()
        if len(seen.blank_cells):
            cells, shares = cells[~seen.is_blank], shares[~seen.is_blank]
        if len(cells):
            state.latest_end_ms = max(state.latest_end_ms, period.end_ms)
            state.downtime.judge(period, cells, shares, Sign.REPORTED)
        return cells

    def _judge_traffic(self, period: Period, seen: Reading) -> Floats:
        """Returns the traffic that was expected."""
        state, test, cells = self.state, self.state.traffic, seen.cells
        self._forget_traffic(seen.changed_cells)
        # Users stay for minutes, so a short period tells more than its length suggests.
        observation = test.observe(period, cells, LOOKS_PER_HOUR * period.length_h**0.75)
        observation.traffic, observation.starved = seen.traffic, state.downtime.runs.alarmed[cells]
        observation.expected *= test.compare_with_peers(observation)
        test.judge(observation, self.settings.evidence_needed)
        tables = state.latest, state.signals, state.stall, state.stall.runs, test.runs
        _finish_rows(seen.records, cells, period, *[table.records for table in tables])
        return observation.expected

    def _judge_absence(self, period: Period, cells: Ints, sign: Sign) -> None:
        """When no cell reports at all the feed is silent, which the engine tells, and no cell is to blame."""
        if len(cells):
            self.state.latest.serving[cells] = False
            self.state.traffic.fill_gap(period, cells)
            if self.state.latest_end_ms >= period.start_ms:
                self.state.downtime.judge(period, cells, np.ones(len(cells)), sign)

    def _findings(self, window: Window, period: Period, cells: Ints) -> list[Finding]:
        state, roster = self.state, self._roster
        if len(given_up := roster.all_given_up()):
            state.latest.in_feed_fault[given_up] = False
            cells = cells[~roster.given_up(cells)]
        alarmed = np.empty(len(cells), np.bool_)
        if not _find_alarms(alarmed, cells, *[runs.records for runs in self._runs]):
            return []
        if not self._surroundings.is_current(window.cells):
            self._surroundings = Surroundings(roster, window.cells)
        has_inventory = window.cells.table.height > 0
        return KpiFindings(state, roster, self._surroundings, period, has_inventory).of(cells[alarmed])

    def _readings(self, window: Window, period: Period, seen: Reading, expected: Floats) -> list[Readings]:
        """Each cell's leading column, and its availability."""
        signals, ids = self.state.signals, window.records.get_column("cell_id")
        if len(seen.rows) < len(ids):
            ids = ids[seen.rows]
        readings = []
        for lead in seen.leads:
            if lead != NO_COLUMN:
                hours = 1 if signals.is_level(lead) else period.length_h
                usual = expected * (signals.units[lead] * hours)
                of_all = Readings(signals.columns[lead], ids, seen.leading * hours, usual)
                readings.append(_only(of_all, signals.lead[seen.cells] == lead) if seen.leads[1:] else of_all)
        if count := np.count_nonzero(told := seen.availability >= 0):
            shares, name = seen.availability.copy(), self.settings.availability_column
            of_all = Readings(name, ids, shares, np.ones(len(shares)))
            readings.append(_only(of_all, told) if count < len(told) else of_all)
        return readings


@kernel
def _finish_rows(
    readings: Records,
    cells: Ints,
    period: Period,
    latest_rows: Records,
    signals: Records,
    stall_tests: Records,
    stall_runs: Records,
    traffic_runs: Records,
) -> None:
    """Notes each row as its cell's latest, tests it for a stall, and learns from it if the cell is well."""
    for row, seen in enumerate(readings):
        cell = cells[row]
        latest = latest_rows[cell]
        latest.end_ms = period.end_ms
        latest.serving = not (seen.is_blank or seen.traffic == 0 or seen.availability <= 1 - OUTAGE_SHARE)
        if not seen.is_blank:
            latest.in_feed_fault, latest.tells_sleep = False, seen.tells_sleep
        judge_stall(stall_tests[cell], stall_runs[cell], seen.values, signals[cell].per_user, period)
        if traffic_runs[cell].periods == stall_runs[cell].periods == 0:
            learn_ratios(signals[cell], seen, period.length_h)


@kernel
def _find_alarms(alarmed: Flags, cells: Ints, downtime: Records, traffic: Records, stall: Records) -> int:
    """Fills in which of the cells have an alarm in any of these runs, and returns how many."""
    count = 0
    for row, cell in enumerate(cells):
        alarmed[row] = downtime[cell].alarmed or traffic[cell].alarmed or stall[cell].alarmed
        count += alarmed[row]
    return count


def _only(readings: Readings, rows: Flags) -> Readings:
    ids = readings.cell_ids.filter(rows)
    return Readings(readings.kpi, ids, readings.observed[rows], readings.expected[rows])
