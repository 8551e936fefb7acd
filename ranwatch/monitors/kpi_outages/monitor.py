"""Reads each window's KPIs into the tests for lost traffic, downtime and stalled data."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.inventory import Cells
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Assessment, Monitor, Readings, Status, Window
from ranwatch.monitors.counters import reporting
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.kpi_outages.downtime import OUTAGE_SHARE, Sign
from ranwatch.monitors.kpi_outages.findings import DOWNLINK, ROWS, KpiFindings, miscounted
from ranwatch.monitors.kpi_outages.settings import KpiOutageSettings
from ranwatch.monitors.kpi_outages.signals import Reading
from ranwatch.monitors.kpi_outages.state import KpiState
from ranwatch.monitors.kpi_outages.surroundings import Surroundings
from ranwatch.monitors.roster import CellRoster, JudgedCells

LOOKS_PER_HOUR = 6.0
"""An hour's mean of users is as steady as this many independent counts of them."""
NO_KNOWN_COLUMN = (
    "No KPI is known as traffic, so only cells that report downtime or whose rows stop are noticed. "
    "Set kpi_outages.users_column or kpi_outages.downlink_column to one of the feed's columns."
)
_NO_CELLS = np.zeros(0, np.intp)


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
        self._forget_traffic(state.signals.configure(self.settings))

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty() and not window.missing:
            return Assessment()
        state, roster = self.state, self._roster
        roster.review(window)
        period = Period.of(window, state.days_off)
        numbers = roster.admit(window)
        absent = _NO_CELLS
        if window.missing:
            absent = roster.numbers_of(window.missing)
            absent = absent[state.row_end_ms[absent] < window.end_ms]
        if window.in_maintenance:
            excused = self._in_maintenance(window, np.concatenate([numbers, absent]))
            resting = np.concatenate([numbers, absent])[excused]
            state.traffic.coast(period, resting)
            state.downtime.runs.end(resting[~state.downtime.runs.alarmed[resting]])
            numbers, absent = np.where(excused[: len(numbers)], -1, numbers), absent[~excused[len(numbers) :]]

        reported, blank, readings = _NO_CELLS, _NO_CELLS, []
        if has_any(numbers >= 0):
            seen = state.signals.read(window, period, numbers, self.settings.availability_column, live=True)
            state.days_off.observe(window, seen.cells, seen.traffic)
            readings = self._judge_rows(window, period, numbers, seen)
            reported, blank = seen.cells[~seen.blank], seen.cells[seen.blank]
        self._judge_absence(period, blank, Sign.BLANK_ROW)
        self._judge_absence(period, absent, Sign.NO_ROW)
        return self._assessment(window, period, reported, np.concatenate([blank, absent]), readings)

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state, numbers = self.state, self._roster.admit(window)
        if window.in_maintenance:
            numbers = np.where(self._in_maintenance(window, numbers), -1, numbers)
        period = Period.of(window, state.days_off)
        seen = state.signals.read(window, period, numbers, self.settings.availability_column, live=False)
        self._forget_traffic(seen.changed)
        state.days_off.observe(window, seen.cells, seen.traffic)
        cells, runs = seen.cells, state.traffic.runs
        # A late row from within an outage is no more usual than the rows around it.
        in_outage = (runs.since_ms[cells] <= period.start_ms) & runs.alarmed[cells]
        state.traffic.history.learn(period, cells[~in_outage], seen.traffic[~in_outage])
        told = (seen.down_share >= 0) | (seen.traffic >= 0)
        state.downtime.learn(period, cells[told], np.nan_to_num(seen.down_share[told]))
        state.downtime.note_late_rows(period, cells[~seen.blank])

    def dismiss(self, cells: Sequence[str], start_ms: int, end_ms: int) -> None:
        state, numbers = self.state, self._roster.numbers_of(cells)
        state.traffic.dismiss(numbers, start_ms, end_ms)
        state.stall.runs.dismiss(numbers, start_ms, end_ms)
        state.downtime.runs.dismiss(numbers, start_ms, end_ms)
        state.downtime.accept(numbers, state.traffic.hours_kept(start_ms, end_ms))
        state.in_feed_fault[numbers] &= state.downtime.runs.alarmed[numbers]

    def status(self) -> Status:
        state, roster, test = self.state, self._roster, self.state.traffic
        cells = roster.in_use.nonzero()[0]
        down = state.downtime.runs.alarmed & ~state.in_feed_fault
        out = down | (state.stall.runs.alarmed & ~miscounted(state))
        absent = (state.downtime.sign != Sign.REPORTED) & (state.downtime.share > 0)
        no_column = state.signals.lead[cells] < 0
        observed, _ = test.trail.latest(cells)
        reasons = {
            "Its latest rows are blank or have not come.": absent[cells],
            "No column shows its traffic, so only downtime and missing rows are noticed.": no_column,
            "Its latest row does not tell its traffic.": np.isnan(observed) & state.serving[cells],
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

    def _judge_rows(self, window: Window, period: Period, numbers: Ints, seen: Reading) -> list[Readings]:
        state, test, cells = self.state, self.state.traffic, seen.cells
        self._forget_traffic(seen.changed)
        has_values = ~seen.blank
        filled = cells[has_values]
        if len(filled):
            state.latest_end_ms = max(state.latest_end_ms, period.end_ms)
        state.row_end_ms[cells] = period.end_ms
        state.in_feed_fault[filled] = False
        state.tells_sleep[filled] = seen.tells_sleep[has_values]
        state.serving[cells] = ~(seen.blank | (seen.traffic == 0) | (seen.availability <= 1 - OUTAGE_SHARE))
        state.downtime.judge(period, filled, np.fmax(seen.down_share[has_values], 0), Sign.REPORTED)
        state.stall.judge(period, seen, state.signals.per_user)

        # Users stay for minutes, so a short period tells more than its length suggests.
        observation = test.observe(period, cells, seen.traffic, LOOKS_PER_HOUR * period.length_h**0.75)
        observation.starved = state.downtime.runs.alarmed[cells]
        observation.expected *= test.compare_with_peers(observation)
        test.judge(observation, self.settings.evidence_needed)
        calm = (test.runs.periods[cells] == 0) & (state.stall.runs.periods[cells] == 0)
        state.signals.learn_ratios(seen, calm, period.length_h)
        return self._readings(window, period, numbers, seen, observation.expected)

    def _judge_absence(self, period: Period, cells: Ints, sign: Sign) -> None:
        """When no cell reports at all the feed is silent, which the engine tells, and no cell is to blame."""
        if len(cells):
            self.state.serving[cells] = False
            self.state.traffic.fill_gap(period, cells)
            if self.state.latest_end_ms >= period.start_ms:
                self.state.downtime.judge(period, cells, np.ones(len(cells)), sign)

    def _assessment(
        self, window: Window, period: Period, reported: Ints, absent: Ints, readings: list[Readings]
    ) -> Assessment:
        state, roster = self.state, self._roster
        cells = np.concatenate([reported, absent])
        given_up = roster.all_given_up()
        state.in_feed_fault[given_up] = False
        alarmed = state.downtime.runs.alarmed[cells] | state.traffic.runs.alarmed[cells]
        alarmed |= state.stall.runs.alarmed[cells]
        if len(given_up):
            alarmed &= ~roster.given_up(cells)
        findings = []
        if has_any(alarmed):
            if not self._surroundings.is_current(window.cells):
                self._surroundings = Surroundings(roster, window.cells)
            has_inventory = window.cells.table.height > 0
            findings = KpiFindings(state, roster, self._surroundings, period, has_inventory).of(
                cells[alarmed]
            )
        dismissed = absent[state.downtime.runs.dismissed[absent]]
        well = np.concatenate([reported[~alarmed[: len(reported)]], dismissed, given_up])
        feed_faults = {
            ROWS: state.in_feed_fault,
            DOWNLINK: state.stall.runs.alarmed & state.stall.uplink_flows,
        }
        judged = JudgedCells(
            roster.number_of, well, [name for name, on in feed_faults.items() if not has_any(on)]
        )
        return Assessment(
            findings, judged, ended_ms=reporting.EndTimes(roster, self._runs), readings=readings
        )

    def _readings(
        self, window: Window, period: Period, numbers: Ints, seen: Reading, expected: Floats
    ) -> list[Readings]:
        """Each cell's leading column, and its availability."""
        signals, ids = self.state.signals, _chosen(window.records.get_column("cell_id"), numbers >= 0)
        lead, readings = signals.lead[seen.cells], []
        for place in np.bincount(lead + 1)[1:].nonzero()[0].tolist():
            rows, hours = lead == place, 1 if signals.is_level(place) else period.length_h
            observed = seen.leading[rows] * hours
            usual = expected[rows] * (signals.units[place] * hours)
            readings.append(Readings(signals.columns[place], _chosen(ids, rows), observed, usual))
        if has_any(told := seen.availability >= 0):
            name, shares = self.settings.availability_column, seen.availability[told]
            readings.append(Readings(name, _chosen(ids, told), shares, np.ones(len(shares))))
        return readings


def _chosen(ids: pl.Series, rows: Flags) -> pl.Series:
    return ids if np.count_nonzero(rows) == len(rows) else ids.filter(rows)
