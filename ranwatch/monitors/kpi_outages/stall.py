"""The test for a cell that has users but moves no data."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats
from ranwatch.core.calendar import MINUTE_MS
from ranwatch.core.compiled import jitable
from ranwatch.core.table import Field, Record, Table
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs, end_run, extend_run, raise_alarm
from ranwatch.monitors.kpi_outages.reading import DOWNLINK, UPLINK, USERS

_LEAST_USERS = 3.0
_STALLED_SHARE = 2e-4
"""Of the usual volume for so many users. Idle phones at night move some ten times as much."""
_PATIENCE_MS = 15 * MINUTE_MS
_PERIODS_TO_JUDGE = 6


class StallTest(Table):
    """Each cell's run of periods with users and without downlink data."""

    runs: Runs = msgspec.field(default_factory=Runs)

    periods_learnt = Field[Floats](np.float32, 0)
    uplink_flows = Field[Flags](np.bool_, False)
    """In the run's latest period. Uploads need acknowledgements, so the downlink counter must be wrong."""


@jitable
def judge_stall(test: Record, run: Record, values: Floats, per_user: Floats, period: Period) -> None:
    """`values` is as in `Reading`, and `per_user` as in `Signals`."""
    is_busy = values[USERS] >= _LEAST_USERS
    stalled_users = _STALLED_SHARE * np.maximum(values[USERS], _LEAST_USERS)
    least_downlink, least_uplink = stalled_users * per_user[DOWNLINK], stalled_users * per_user[UPLINK]
    if values[DOWNLINK] > np.fmax(least_downlink, 0.0):
        test.periods_learnt += is_busy
        end_run(run)
    elif is_busy and values[DOWNLINK] <= least_downlink and test.periods_learnt >= _PERIODS_TO_JUDGE:
        extend_run(run, 1.0, period)
        # Real counters drop to zero for single periods.
        if period.end_ms - run.since_ms >= _PATIENCE_MS and (run.periods > 1 or period.is_long):
            raise_alarm(run)
        test.uplink_flows = values[UPLINK] > np.fmax(least_uplink, 0.0)
