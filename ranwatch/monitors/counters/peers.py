"""What the region's other cells did in a period, summed up as their rows arrive."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, clip, has_any
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS
from ranwatch.core.ring import Ring
from ranwatch.monitors.counters.habits import ASLEEP_SHARE
from ranwatch.monitors.counters.period import Period

_STEP_MS = 15 * MINUTE_MS
_UNSETTLED_STEPS = 8 * HOUR_MS // _STEP_MS
_BUSY = 2.0
_PEERS_NEEDED = 8
_LEAST_COMMON_SHARE = 0.6
"""A fall of the whole region lowers what is expected of each cell to this share, and no further."""
_SITE_CELLS = 3
_UNSETTLED_SHARE = 0.1


class Peers(msgspec.Struct):
    """Sums over the busy cells that have reported, by the quarter of an hour in which their period ends."""

    sums: Ring = msgspec.field(default_factory=lambda: Ring.of(2 * _UNSETTLED_STEPS, 3))
    """The rows, their traffic as shares of their forecasts, and the rows far from their usual traffic."""

    def add(self, period: Period, traffic: Floats, forecast: Floats, usual: Floats) -> None:
        """A silent cell is left out: it tells of a fault or of sleep, not of demand."""
        busy = (usual > _BUSY) & (traffic > ASLEEP_SHARE * usual)
        if (sums := self.sums.slot(_step(period))) is not None:
            traffic, usual = traffic[busy], usual[busy]
            far = (traffic < 0.4 * usual) | (traffic > 2.5 * usual)
            added = len(traffic), clip(traffic / forecast[busy], 0.5, 1.5).sum(), np.count_nonzero(far)
            sums[:, 0] = np.fmax(sums[:, 0], 0) + added

    def common_share(self, period: Period) -> float:
        """The mean cell's traffic as a share of its forecast. In a storm, all fall together."""
        sums = self.sums.slot(_step(period))
        if sums is None or not sums[0, 0] >= _PEERS_NEEDED:
            return 1.0
        return min(1.0, max(_LEAST_COMMON_SHARE, float(sums[1, 0] / sums[0, 0])))

    def unsettled(self, period: Period) -> bool:
        """In the last hours, more cells were far off their usual day than one site's fault explains."""
        (rows, _, far), step = self.sums.values[..., 0].T, _step(period)
        site_rows = _SITE_CELLS * max(1, _STEP_MS // period.length_ms)
        steps = self.sums.steps[far >= site_rows + np.maximum(site_rows, _UNSETTLED_SHARE * rows)]
        return len(steps) > 0 and has_any((steps <= step) & (steps > step - _UNSETTLED_STEPS))


def _step(period: Period) -> int:
    return (period.end_ms - 1) // _STEP_MS
