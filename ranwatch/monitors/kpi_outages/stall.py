"""The test for a cell that has users but moves no data."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, has_any
from ranwatch.core.calendar import MINUTE_MS
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.kpi_outages.signals import DOWNLINK, UPLINK, USERS, Reading

_LEAST_USERS = 3.0
_STALLED_SHARE = 2e-4
"""Of the usual volume for so many users. Idle phones at night move some ten times as much."""
_PATIENCE_MS = 15 * MINUTE_MS
_PERIODS_TO_JUDGE = 6
_VOLUMES = slice(DOWNLINK, UPLINK + 1)


class StallTest(Columns):
    """Each cell's run of periods with users and without downlink data."""

    runs: Runs = msgspec.field(default_factory=Runs)
    periods_learnt: Floats = column(np.float32, 0)
    uplink_flows: Flags = column(np.bool_, False)
    """In the run's latest period. Uploads need acknowledgements, so the downlink counter must be wrong."""

    def judge(self, period: Period, seen: Reading, per_user: Floats) -> None:
        """`per_user` is as in `Signals`. Real counters drop to zero for single periods."""
        runs, cells, users = self.runs, seen.cells, seen.values[USERS]
        volumes = seen.values[_VOLUMES]
        least = _STALLED_SHARE * np.maximum(users, _LEAST_USERS) * per_user[_VOLUMES].take(cells, axis=1)
        flowing, busy = volumes > np.fmax(least, 0), users >= _LEAST_USERS
        if has_any(periods := runs.periods[cells]):
            runs.end(cells[flowing[0] & (periods > 0)])
        rows = (busy & (volumes[0] <= least[0])).nonzero()[0]
        if len(rows) and len(rows := rows[self.periods_learnt[cells[rows]] >= _PERIODS_TO_JUDGE]):
            stalled = cells[rows]
            runs.extend(stalled, 1.0, period)
            lasted = period.end_ms - runs.since_ms[stalled] >= _PATIENCE_MS
            runs.raise_alarms(stalled[lasted & ((runs.periods[stalled] > 1) | period.is_long)])
            self.uplink_flows[stalled] = flowing[1, rows]
        self.periods_learnt[cells] += busy & flowing[0]
