"""Recognises counters that are running totals, and turns them into amounts per period."""

import numpy as np

from ranwatch.core.arrays import Floats, Ints, clip
from ranwatch.core.compiled import jitable
from ranwatch.core.table import Field, Record, Table
from ranwatch.monitors.counters.period import Period

AMOUNTS = 4
"""Downlink, uplink, set-ups and one other column."""
_RISING_H = 20.0
"""No daily cycle rises for so long. A total that is reset every midnight does."""
_MOST_PER_PERIOD_H = 1.25
"""Daily rows must thus rise sixteen times in a row."""
_RESET_H, _FALL_H = 3.0, 10.0


class Totals(Table):
    """By cell and column. Old rows and live rows come in an order each, so each has its own last value."""

    last = Field[Floats](np.float64, np.nan, 2, AMOUNTS)
    last_end_ms = Field[Ints](np.int64, 0, 2, AMOUNTS)
    rising_h = Field[Floats](np.float32, 0, AMOUNTS)
    """The hours for which it has risen, less a penalty for each fall."""
    is_total = Field[Ints](np.int8, 0, AMOUNTS)
    """0 or 1, since Numba has no arrays of flags within a record."""


@jitable
def amount_of(totals: Record, column: int, value: float, period: Period, live: bool) -> tuple[float, bool]:
    """The period's amount, NaN if a total does not tell, and whether the column changed its kind."""
    place = int(live), column
    follows = abs(period.start_ms - totals.last_end_ms[place]) < period.length_ms / 2
    rise = value - totals.last[place] if follows else np.nan
    totals.last[place], totals.last_end_ms[place] = value, period.end_ms
    # A reset takes most of a total away, while a period's own amount also falls by little.
    penalty_h = _RESET_H if value < -rise else _FALL_H
    step_h = (rise > 0) * min(period.length_h, _MOST_PER_PERIOD_H) - (rise < 0) * penalty_h
    rising_h = totals.rising_h[column] = clip(totals.rising_h[column] + step_h, 0.0, 2 * _RISING_H)
    was_total = totals.is_total[column] > 0
    is_total = totals.is_total[column] = rising_h >= _RISING_H or (was_total and rising_h > 0)
    if is_total:
        # What was counted before a reset is lost, so that period's amount is unknown.
        value = rise if rise >= 0 else np.nan
    return value, is_total != was_total
