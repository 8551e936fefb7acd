"""What the region's other cells did in a period, summed up as their rows arrive."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Ints, clip
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS
from ranwatch.core.compiled import kernel
from ranwatch.core.ring import Ring
from ranwatch.core.table import Records
from ranwatch.monitors.counters.observation import Observation
from ranwatch.monitors.counters.past import ASLEEP_SHARE

_STEP_MS = 15 * MINUTE_MS
_UNSETTLED_STEPS = 8 * HOUR_MS // _STEP_MS
_BUSY = 2.0
_STEADY_DISPERSION = 0.15
_PEERS_NEEDED = 8
_LEAST_COMMON_SHARE = 0.6
"""A fall of the whole region lowers what is expected of each cell to this share, and no further."""
_SITE_CELLS = 3
_UNSETTLED_SHARE = 0.1
_SUMS = _ROWS, _SHARES, _FAR = range(3)


class Peers(msgspec.Struct):
    """Sums over the busy cells that have reported, by the quarter of an hour in which their period ends."""

    sums: Ring = msgspec.field(default_factory=lambda: Ring.of(2 * _UNSETTLED_STEPS, len(_SUMS)))
    """The rows, their traffic as shares of their forecasts, and the rows far from their usual traffic."""

    def compare(self, seen: Observation, tests: Records) -> float:
        """Adds these cells, and sets `seen.unsettled`. `tests` are the records of the traffic test.

        Returns the mean cell's traffic as a share of its forecast. In a storm, all fall together.
        """
        step, share = (seen.period.end_ms - 1) // _STEP_MS, 1.0
        if (sums := self.sums.slot(step)) is not None:
            share = _add(sums, seen.records, seen.cells, tests)
        site_rows = _SITE_CELLS * max(1, _STEP_MS // seen.period.length_ms)
        seen.unsettled = _is_unsettled(self.sums.values, self.sums.steps, step, site_rows)
        return share


@kernel
def _add(sums: Floats, observations: Records, cells: Ints, tests: Records) -> float:
    rows, shares, far = 0, 0.0, 0
    for row, seen in enumerate(observations):
        # The bursts of an erratic cell say nothing about the region.
        steady = tests[cells[row]].dispersion < _STEADY_DISPERSION and not seen.starved
        # A silent cell tells of a fault or of sleep, not of demand.
        if steady and seen.usual > _BUSY and seen.traffic > ASLEEP_SHARE * seen.usual:
            rows += 1
            shares += clip(seen.traffic / seen.expected, 0.5, 1.5)
            far += not 0.4 * seen.usual <= seen.traffic <= 2.5 * seen.usual
    for place, added in enumerate((float(rows), shares, float(far))):
        sums[place, 0] = np.fmax(sums[place, 0], 0.0) + added
    if sums[_ROWS, 0] < _PEERS_NEEDED:
        return 1.0
    return clip(sums[_SHARES, 0] / sums[_ROWS, 0], _LEAST_COMMON_SHARE, 1.0)


@kernel
def _is_unsettled(sums: Floats, steps: Ints, now: int, site_rows: int) -> bool:
    """In the last hours, more cells were far off their usual day than one site's fault explains."""
    for slot, step in enumerate(steps):
        explained = site_rows + max(site_rows, _UNSETTLED_SHARE * sums[slot, _ROWS, 0])
        if now - _UNSETTLED_STEPS < step <= now and sums[slot, _FAR, 0] >= explained:
            return True
    return False
