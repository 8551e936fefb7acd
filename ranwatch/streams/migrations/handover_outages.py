"""Version 1 had another form of traffic history, and listed the cells that refuse handovers by name."""

import numpy as np

from ranwatch.core.ring import Ring
from ranwatch.monitors.handover_outages.late_rows import CountedHours
from ranwatch.monitors.handover_outages.monitor import HandoverCells, HandoverState
from ranwatch.monitors.handover_outages.relations import Relations
from ranwatch.streams.migrations import counter_state
from ranwatch.streams.migrations.counter_state import Old


def from_version_1(old: Old) -> HandoverState:
    ids, traffic = old["cells"]["ids"], old["cells"]["traffic"]
    if not ids:
        return HandoverState()
    cells = HandoverCells(
        **counter_state.roster_fields(old["cells"]), traffic=counter_state.traffic_test_of(traffic)
    )
    cells.rearrange(np.arange(len(ids)))
    cells.refusals.alarmed[:] = np.isin(ids, old["refusing"])
    relations = Relations.of(**old["relations"] | {"runs": counter_state.runs_of(old["relations"]["runs"])})
    hours = cells.traffic.history.hourly.steps
    counted = CountedHours(Ring(np.full((len(hours), 1), len(ids), np.float32), hours.copy()))
    return HandoverState(cells, relations, counter_state.days_off_of(traffic), old["period_ms"], counted)
