"""Version 1 kept downtime as marks in the traffic history, and one leading signal of five for each cell."""

import numpy as np

from ranwatch.core.calendar import DAY_MS
from ranwatch.monitors.kpi_outages.downtime import DowntimeTest, Sign
from ranwatch.monitors.kpi_outages.reading import DOWNLINK, NO_COLUMN, OTHER, SET_UPS
from ranwatch.monitors.kpi_outages.signals import Signals
from ranwatch.monitors.kpi_outages.stall import StallTest
from ranwatch.monitors.kpi_outages.state import KpiState
from ranwatch.streams.migrations import counter_state
from ranwatch.streams.migrations.counter_state import Old


def from_version_1(old: Old) -> KpiState:
    if not old["ids"]:
        return KpiState()
    cells, stall = np.arange(len(old["ids"])), old["stall"]
    state = KpiState(
        **counter_state.roster_fields(old),
        signals=_signals(old),
        traffic=counter_state.traffic_test_of(old["traffic"]),
        downtime=_downtime(old),
        stall=StallTest.of(
            runs=counter_state.runs_of(stall["runs"]),
            periods_learnt=stall["periods_learnt"],
            uplink_flows=stall["uplink_flows"],
        ),
        days_off=counter_state.days_off_of(old["traffic"]),
    )
    state.rearrange(cells)
    # A cell without a column of traffic had a constant in its place.
    state.traffic.reset(cells[state.signals.lead == NO_COLUMN])
    return state


def _signals(old: Old) -> Signals:
    count = len(old["ids"])
    per_user = np.full((OTHER, count), np.nan, np.float32)
    per_user[DOWNLINK:SET_UPS] = np.where(old["stall"]["per_user"] > 0, old["stall"]["per_user"], np.nan)
    return Signals.of(
        columns=[*old["columns"][:SET_UPS], "rrc_successes"],
        units=[*old["units"][:SET_UPS], 0.0],
        lead=np.where(old["signal"] < SET_UPS, old["signal"], NO_COLUMN),
        lead_seen_ms=np.full(count, old["day"] * DAY_MS),
        per_user=per_user.T,
    )


def _downtime(old: Old) -> DowntimeTest:
    absence, count = old["absence"], len(old["ids"])
    absent = (absence["gap"] > 0) & ~absence["unavailable"]
    test = DowntimeTest.of(
        runs=counter_state.runs_of(absence["runs"]),
        sign=np.where(absent, Sign.NO_ROW, Sign.REPORTED),
        share=(absent | absence["unavailable"]).astype(np.float32),
        row_loss=absence["row_loss"],
        rows=np.full(count, absence["periods"], np.float32),
    )
    test.rearrange(np.arange(count))
    for hour, marked in counter_state.hours_of(old["traffic"]).items():
        test.hourly.put(hour, slice(None), np.where(np.isnan(marked), np.nan, marked == counter_state.ABSENT))
    return test
