"""Reads one row as its cell's traffic and downtime.

`seen` is the row's record in a `Reading`, and `signals` is its cell's record in `Signals`.
"""

from math import isnan, sqrt

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip
from ranwatch.core.calendar import DAY_MS, SECOND_MS
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.table import Field, Record, Records, Table
from ranwatch.monitors.counters.history import MOST_TRAFFIC
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.kpi_outages.totals import amount_of

USERS, DOWNLINK, UPLINK, SET_UPS, OTHER = range(5)
NO_COLUMN = -1
_LARGEST_VALUE = 1e30
_ROUNDS_TO_ZERO = 0.49
_OTHERS_TRUST = 0.5
"""Volumes are bursty, so they vouch for only this share of the users that they imply."""


class Reading(Table):
    """One period of some cells, with a record for each of `cells`."""

    cells: Ints
    rows: Ints
    """Their places in the window."""
    leads: list[int]
    """The columns that lead for any of these cells, and `NO_COLUMN` if one has none."""
    blank_cells: Ints
    changed_cells: Ints

    values = Field[Floats](np.float64, np.nan, OTHER)
    """Of the known columns, with amounts per hour awake."""
    leading = Field[Floats](np.float64, np.nan)
    """The cell's leading column as it was reported, with an amount per hour."""
    awake_share = Field[Floats](np.float64, np.nan)
    """NaN if the cell was mostly off."""
    availability = Field[Floats](np.float64, np.nan)
    down_share = Field[Floats](np.float64, np.nan)
    """The share of the period for which it was down, and not on purpose."""
    traffic = Field[Floats](np.float32, np.nan)
    """In users, or in a unit of about that size. NaN if unknown, or if the cell was mostly off."""
    tells_sleep = Field[Flags](np.bool_, False)
    """It has a counter of energy saving, so it does not sleep unannounced."""
    is_blank = Field[Flags](np.bool_, False)
    changed = Field[Flags](np.bool_, False)
    """Its traffic is now read in another way, so that its history no longer applies."""


@kernel
def read_rows(
    readings: Records,
    cells: Ints,
    table: Floats,
    period: Period,
    live: bool,
    levels: Flags,
    all_signals: Records,
    all_totals: Records,
) -> tuple[int, bool]:
    """All but the traffic. `table` is by row: availability, seconds asleep and locked, and `Signals.columns`.

    `levels` tells which of those columns are means over the period, and no amounts. Returns a bit for each
    column that leads, the lowest for `NO_COLUMN`, and whether any row is blank or changed.
    """
    leads, any_odd = 0, False
    for row, seen in enumerate(readings):
        values, signals, totals = table[row], all_signals[cells[row]], all_totals[cells[row]]
        seen.is_blank = True
        for place, value in enumerate(values):
            is_sound = 0 <= value <= _LARGEST_VALUE
            values[place] = np.nan if not is_sound else value if value >= 1 / _LARGEST_VALUE else 0.0
            seen.is_blank &= not is_sound
        _read_downtime(seen, values[0], values[1], values[2], period)

        columns = values[3:]
        seen.changed, other = _choose_lead(signals, columns, period)
        leads |= 1 << (signals.lead - NO_COLUMN)
        leading_signal = OTHER if signals.lead == NO_COLUMN else min(signals.lead, OTHER)
        for signal in range(OTHER + 1):
            value = columns[signal] if signal < OTHER else other
            if signal != USERS:
                amount, changed_kind = amount_of(totals, signal - 1, value, period, live)
                is_amount = signal < OTHER or not levels[signals.lead]
                value = amount / period.length_h if is_amount else value
                if changed_kind:
                    seen.changed |= is_amount and signal == leading_signal and signals.lead != NO_COLUMN
                    for known in range(OTHER):
                        signals.per_user[known] = np.nan
            if signal == leading_signal:
                seen.leading = value
            if signal < OTHER:
                seen.values[signal] = value / seen.awake_share
        any_odd |= seen.is_blank or seen.changed
    return leads, any_odd


@kernel
def read_traffic(readings: Records, cells: Ints, units: Floats, is_long: bool, all_signals: Records) -> None:
    """`units` is by column, and by `NO_COLUMN`."""
    for row, seen in enumerate(readings):
        signals = all_signals[cells[row]]
        traffic = _traffic(seen, signals, seen.leading / seen.awake_share / units[signals.lead], is_long)
        seen.traffic = clip(traffic, 0.0, MOST_TRAFFIC)


@jitable
def learn_ratios(signals: Record, seen: Record, length_h: float) -> None:
    """From a period in which the cell is well."""
    if seen.traffic > _ROUNDS_TO_ZERO:
        for signal in range(OTHER):
            if seen.values[signal] > 0:
                usual = signals.per_user[signal]
                ratio = min(seen.values[signal] / seen.traffic, _LARGEST_VALUE)
                step = 0.05 * min(length_h, 4.0) * (ratio - usual)
                signals.per_user[signal] = usual + step if usual > 0 else ratio


@jitable
def _read_downtime(seen: Record, available: float, asleep_s: float, locked_s: float, period: Period) -> None:
    seen.availability, seen.tells_sleep = clip(available, 0.0, 1.0), asleep_s >= 0
    on_purpose = (np.fmax(asleep_s, 0.0) + np.fmax(locked_s, 0.0)) * SECOND_MS / period.length_ms
    seen.down_share = clip(1 - seen.availability - on_purpose, 0.0, 1.0)
    # Vendors differ in whether a cell that saves energy counts as available.
    awake_share = np.fmin(seen.availability, 1 - on_purpose)
    seen.awake_share = awake_share if awake_share >= 0.5 else np.nan


@jitable
def _choose_lead(signals: Record, columns: Floats, period: Period) -> tuple[bool, float]:
    """Returns whether the lead has changed, and the value for `OTHER` if no known column leads."""
    before, best, highest = signals.lead, NO_COLUMN, np.nan
    for place, value in enumerate(columns):
        highest = np.fmax(highest, value)
        if value > 0:
            best = place
            break
    # A leading column that has been empty for days has left the export.
    lapsed = period.start_ms - signals.lead_seen_ms > 2 * DAY_MS and isnan(columns[before])
    if best != NO_COLUMN and (before == NO_COLUMN or best < before or lapsed):
        signals.lead = best
    if signals.lead == NO_COLUMN:
        return False, highest
    if columns[signals.lead] >= 0:
        signals.lead_seen_ms = max(signals.lead_seen_ms, period.end_ms)
    changed = before != NO_COLUMN and before != signals.lead
    return changed, columns[signals.lead] if signals.lead >= OTHER else np.nan


@jitable
def _traffic(seen: Record, signals: Record, leading: float, is_long: bool) -> float:
    """That of the leading column, unless the other known ones show service that it does not."""
    most_value = least_implied = most_implied = least_flowing = np.nan
    for signal in range(OTHER):
        value = seen.values[signal]
        if signal == signals.lead or isnan(value):
            continue
        # Set-ups that succeed are no service if the volumes say that nothing follows them.
        if signal == SET_UPS and np.fmax(seen.values[DOWNLINK], seen.values[UPLINK]) == 0:
            value = 0.0
        implied = value / clip(signals.per_user[signal], 1 / _LARGEST_VALUE, np.inf)
        most_value, most_implied = np.fmax(most_value, value), np.fmax(most_implied, implied)
        least_implied = np.fmin(least_implied, implied)
        if implied > 0:
            least_flowing = np.fmin(least_flowing, implied)
    if leading > 0:
        if is_long and most_implied >= 0:
            # Over a day, volumes are as steady as users, so their fall counts too.
            leading *= sqrt(clip(most_implied / (leading + 1e-9), 0.1, 1.0))
        return np.fmax(leading, _OTHERS_TRUST * least_implied)
    if not most_value > 0:
        return np.fmin(leading, most_value)
    # Exports round users to whole numbers, so zero users with data flowing is under half a user.
    return np.fmax(least_flowing, _ROUNDS_TO_ZERO) if signals.lead == USERS and leading == 0 else np.nan
