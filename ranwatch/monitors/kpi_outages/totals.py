"""Recognises counters that are running totals, and turns them into amounts per period."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip, has_any
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.counters.period import Period

AMOUNTS = 4
"""Downlink, uplink, set-ups and one other column."""
_RISING_H = 20.0
"""No daily cycle rises for so long. A total that is reset every midnight does."""
_MOST_PER_PERIOD_H = 1.25
"""Daily rows must thus rise sixteen times in a row."""
_RESET_H, _FALL_H = 3.0, 10.0


class Totals(Columns):
    """By column and cell. Live rows and old rows come in an order each, so each has its own last value."""

    last: Floats = column(np.float64, np.nan, 2, AMOUNTS)
    last_end_ms: Ints = column(np.int64, 0, 2)
    rising_h: Floats = column(np.float32, 0, AMOUNTS)
    """The hours for which it has risen, less a penalty for each fall."""
    is_total: Flags = column(np.bool_, False, AMOUNTS)

    def amounts(self, period: Period, cells: Ints, values: Floats, live: bool) -> tuple[Floats, Flags]:
        """The period's amounts, NaN where a total does not tell, and which columns changed their kind."""
        last, last_end_ms = self.last[int(live)], self.last_end_ms[int(live)]
        follows = np.abs(period.start_ms - last_end_ms[cells]) < period.length_ms / 2
        rise = values - last.take(cells, axis=1)
        rise[:, ~follows] = np.nan
        last[:, cells], last_end_ms[cells] = values, period.end_ms
        # A reset takes most of a total away, while a period's own amount also falls by little.
        penalty = np.where(values < -rise, _RESET_H, _FALL_H)
        step = (rise > 0) * min(period.length_h, _MOST_PER_PERIOD_H) - (rise < 0) * penalty
        rising_h = self.rising_h[:, cells] = clip(self.rising_h.take(cells, axis=1) + step, 0, 2 * _RISING_H)
        was_total, is_total = self.is_total.take(cells, axis=1), rising_h >= _RISING_H
        if has_any(was_total) or has_any(is_total):
            is_total = self.is_total[:, cells] = is_total | (was_total & (rising_h > 0))
            # What was counted before a reset is lost, so that period's amount is unknown.
            values = np.where(is_total, np.where(rise >= 0, rise, np.nan), values)
        return values, is_total != was_total
