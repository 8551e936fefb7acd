"""Which subjects a window of KPIs has shown to be well."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from ranwatch.core.arrays import Ints, has_any
from ranwatch.monitors.kpi_outages.findings import DOWNLINK, ROWS
from ranwatch.monitors.kpi_outages.state import KpiState
from ranwatch.monitors.roster import CellRoster


@dataclass
class WellSubjects(Container[str]):
    """For `Assessment.assessed`. It answers from the state, since most windows are asked about nothing."""

    state: KpiState
    roster: CellRoster
    reported: Ints
    absent: Ints

    def __contains__(self, subject: object) -> bool:
        state, cell = self.state, self.roster.number_of.get(str(subject))
        if cell is None:
            if subject == ROWS:
                return not has_any(state.latest.in_feed_fault)
            return subject == DOWNLINK and not has_any(state.stall.runs.alarmed & state.stall.uplink_flows)
        if cell in self._reported:
            return not any(test.runs.alarmed[cell] for test in (state.downtime, state.traffic, state.stall))
        return bool(
            self.roster.given_up(cell) or (state.downtime.runs.dismissed[cell] and cell in self.absent)
        )

    @cached_property
    def _reported(self) -> set[int]:
        return set(self.reported.tolist())
