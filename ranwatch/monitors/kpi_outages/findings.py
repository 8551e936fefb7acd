"""Turns the alarms of the KPI tests into findings: one for each cell, or one for a fault of the feed."""

from dataclasses import dataclass, replace

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.monitors.base import Finding, Severity
from ranwatch.monitors.counters.past import ASLEEP_SHARE
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.reporting import (
    MASS_EVENT_CELLS,
    Reporter,
    could_be_a_first_sleep,
    mass_event_leaders,
    severity_of,
)
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.kpi_outages.downtime import Sign
from ranwatch.monitors.kpi_outages.state import KpiState
from ranwatch.monitors.kpi_outages.surroundings import Surroundings
from ranwatch.monitors.roster import CellRoster

ROWS, DOWNLINK = "rows of many cells", "downlink counter"
_SITE_CELLS = 3
"""Without an inventory, so many cells that fail in one period are taken for a site."""
_LONGEST_NAP_MS = 6 * HOUR_MS
_DOWNTIME = {
    Sign.BLANK_ROW: ("sends rows with every counter empty", "cell out of service, or its counters off"),
    Sign.NO_ROW: ("has stopped reporting while other cells go on", "loss of power or transport"),
}


def miscounted(state: KpiState) -> Flags:
    """The cells whose only trouble is their downlink counter."""
    others = state.downtime.runs.alarmed | state.traffic.runs.alarmed
    return state.stall.runs.alarmed & state.stall.uplink_flows & ~others


@dataclass
class KpiFindings:
    """The findings of one window."""

    state: KpiState
    roster: CellRoster
    surroundings: Surroundings
    period: Period
    has_inventory: bool

    def of(self, cells: Ints) -> list[Finding]:
        """`cells` are those of the window that have an alarm."""
        state = self.state
        self._note_feed_faults(cells)
        findings, wrong_counter = [], miscounted(state)
        if state.latest.in_feed_fault[cells].any():
            what = "stopped reporting together while others go on; check their export and their transport"
            runs, absent = state.downtime.runs, state.latest.in_feed_fault
            findings.append(self._feed_fault("feed_partial", ROWS, "major", runs, absent, what))
        if wrong_counter[cells].any():
            what = "counted no downlink data while users and uplink went on; check the counter"
            runs = state.stall.runs
            findings.append(self._feed_fault("counter_fault", DOWNLINK, "minor", runs, wrong_counter, what))
        cells = cells[~state.latest.in_feed_fault[cells] & ~wrong_counter[cells]]
        for runs in (state.downtime.runs, state.traffic.runs, state.stall.runs):
            if (alarmed := runs.alarmed[cells]).any():
                findings += self._outages(runs, cells[alarmed])
                cells = cells[~alarmed]
        return findings

    def _note_feed_faults(self, cells: Ints) -> None:
        """Rows that stop together with many others, or with half of a small region, are the feed's fault."""
        test, runs = self.state.downtime, self.state.downtime.runs
        cells = cells[runs.alarmed[cells] & (test.sign[cells] != Sign.REPORTED)]
        if len(cells):
            # The others may not be overdue for long enough to have their alarms yet.
            starts_ms = np.sort(runs.since_ms[(runs.periods > 1) & (test.sign != Sign.REPORTED)])
            since_ms, slack_ms = runs.since_ms[cells], self.period.length_ms
            together = starts_ms.searchsorted(since_ms + slack_ms, "right")
            together -= starts_ms.searchsorted(since_ms - slack_ms)
            many = min(MASS_EVENT_CELLS, max(_SITE_CELLS + 1, 0.4 * len(self.roster.number_of)))
            for cell in cells[(together >= many) & ~self.state.latest.in_feed_fault[cells]].tolist():
                # One large site is an outage, however small its region.
                others = together[cells == cell][0] - len(self.surroundings.site_mates(cell)) - 1
                self.state.latest.in_feed_fault[cell] = others > 0

    def _feed_fault(
        self, kind: str, subject: str, severity: Severity, runs: Runs, cells: Flags, what: str
    ) -> Finding:
        names = tuple(sorted(self.roster.names(cells.nonzero()[0])))
        who = f"Cell {names[0]}" if len(names) == 1 else f"{len(names)} cells"
        return Finding(kind, subject, names, severity, f"{who} {what}.", int(runs.since_ms[cells].min()))

    def _outages(self, runs: Runs, cells: Ints) -> list[Finding]:
        state, period = self.state, self.period
        lost = np.full(len(self.roster), np.nan)
        lost[cells] = self._users_lost(runs, cells)
        off_peak = could_be_a_first_sleep(state.traffic, period, cells, runs.since_ms[cells])
        leaders = mass_event_leaders(runs, cells, MASS_EVENT_CELLS if self.has_inventory else _SITE_CELLS)
        findings = []
        for cell, quiet_hour in zip(cells.tolist(), off_peak.tolist(), strict=True):
            since_ms, mates = int(runs.since_ms[cell]), self.surroundings.site_mates(cell)
            site_down = len(mates) > 0 and not state.latest.serving[mates].any()
            asleep = not site_down and self._may_be_asleep(runs, cell, quiet_hour)
            if runs is state.downtime.runs:
                state.downtime.may_be_asleep[cell] = asleep
                if asleep and state.downtime.unfamiliar[cell]:
                    continue  # On the first night that is seen, nothing says that this is new.
            # The cells of a site share an alert, so they share its harm.
            users = None if np.isnan(lost[cell]) else float(lost[cell] + np.nansum(lost[mates]))
            severity = "info" if asleep else severity_of(users, int(runs.until_ms[cell]) - since_ms)
            reporter, neighbours = self._reporter(cell), self.surroundings.neighbours(cell)
            evidence = reporter.evidence(cell, neighbours) | {"periods": int(runs.periods[cell])}
            if runs is state.traffic.runs:
                what = reporter.lost_traffic(cell, evidence)
                cause = "sleeping cell" if state.traffic.empty[cell] else "lost coverage or capacity"
            elif runs is state.stall.runs:
                what, cause = "has users connected but moves no data", "user plane or transport fault"
            elif state.downtime.sign[cell] == Sign.REPORTED:
                share = evidence["down_share"] = round(float(state.downtime.share[cell]), 3)
                what = f"reports that it was unavailable for {share:.0%} of the period"
                cause = "cell out of service"
            else:
                what, cause = _DOWNTIME[Sign(state.downtime.sign[cell])]
            cause = "energy saving" if asleep else "site out of service" if site_down else cause
            related = np.concatenate([neighbours, leaders[since_ms]])
            finding = reporter.outage(cell, related, what, severity, since_ms, evidence)
            counts_users = users is not None and state.signals.is_level(state.signals.lead[cell])
            affected = round(float(lost[cell]), 1) if counts_users else None
            findings.append(replace(finding, users_affected=affected, cause=cause))
        return findings

    def _users_lost(self, runs: Runs, cells: Ints) -> Floats:
        """In this period. NaN where the cell's traffic is not known."""
        state = self.state
        observed, expected = state.traffic.trail.latest(cells)
        if runs is state.stall.runs:
            return observed
        usual = state.traffic.usual(self.period, cells)
        if runs is state.traffic.runs:
            return np.maximum(np.where(expected >= 0, expected, usual) - np.nan_to_num(observed), 0)
        recent = np.where(state.traffic.periods_learnt[cells] > 0, state.traffic.recent[cells], np.nan)
        return np.where(usual >= 0, usual, recent)

    def _may_be_asleep(self, runs: Runs, cell: int, quiet_hour: bool) -> bool:
        """A carrier may sleep at night, or at any hour while the other carriers of its sector serve."""
        state = self.state
        if state.latest.tells_sleep[cell] or runs is state.stall.runs:
            return False
        if runs is state.downtime.runs:
            return quiet_hour and not state.downtime.too_short_for_sleep[cell]
        observed, expected = state.traffic.trail.latest(np.array([cell]))
        covered = state.latest.serving[self.surroundings.other_carriers(cell)].any()
        napping = covered and self.period.end_ms - runs.since_ms[cell] <= _LONGEST_NAP_MS
        return bool(not observed[0] > ASLEEP_SHARE * expected[0] and (quiet_hour or napping))

    def _reporter(self, cell: int) -> Reporter:
        signals, lead = self.state.signals, int(self.state.signals.lead[cell])
        if lead < 0:
            return Reporter(self.state.traffic, self.roster, "traffic", 1.0)
        unit = signals.units[lead] * (1 if signals.is_level(lead) else self.period.length_h)
        return Reporter(self.state.traffic, self.roster, signals.columns[lead], unit)
