"""From a window's counts or rates to each indicator's badness, and how far its volume lets us trust it."""

from math import exp, isnan
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.compiled import jitable
from ranwatch.monitors.base import Window
from ranwatch.monitors.degradations.indicators import (
    COUNT,
    CQI,
    FIRST_PRB_USE,
    FIRST_THROUGHPUT,
    INDICATORS,
    INTERFERENCE,
    PRB_USES,
    RATES,
    THROUGHPUTS,
)

_KPIS = tuple(indicator.kpi for indicator in INDICATORS)
_NUMERATORS = ("rrc_successes", "bearer_successes", "bearer_drops", "handover_successes")
_DENOMINATORS = ("rrc_attempts", "bearer_attempts", "bearer_releases", "handover_attempts")
_COLUMNS = (*_KPIS, *_NUMERATORS, *_DENOMINATORS, "users", "dl_volume", "availability")
JUDGED_COLUMNS = frozenset((*_KPIS, *_NUMERATORS))
_DROPS = 2


def _per_row(*values: float) -> Floats:
    return np.array(values, np.float32)[:, None]


_LARGEST = 1e12
_LOWEST = _per_row(0, 0, 0, 0, 1e-6, 1e-6, 1e-6, -160, 0, 0, *[0] * 11)
_HIGHEST = _per_row(1, 1, 1, 1, 1e6, 1e6, 30, -20, 1, 1, *[_LARGEST] * 9, np.inf, 1)
_LEAST_AVAILABILITY = 0.75
"""Below this a cell is having an outage, and its counters show the restart."""

_SET_UPS_PER_USER_HOUR = 100
_ATTEMPTS_PER_SET_UP = _per_row(1, 1, 1, 0.2)
_ASSUMED_USERS = 10
_USERS_WRITTEN_AS_ZERO = 0.25
_FAILURES_PER_BURST = _per_row(4, 4, 2, 3)
"""One handset in a bad spot fails several times in a row, so failures vary more than a binomial's."""
_LONGEST_BURST = 30
_ATTEMPTS_TO_BELIEVE_ZERO = 300
"""Many exports write a success rate of 0 where there was no attempt."""
_NOISE_OF_ONE_USER = _per_row(0.6, 0.7, 1.0, 0, 0.05, 0.05)
"""For the indicators after the rates: the standard deviation of an hour with a single user."""
_REACH_OF_ONE_USER = _per_row(0, 0, 0, 0, 5.5, 6.5, 13, 0, 3, 3)
"""How far one user can move a mean, from a bad spot or by a download. That never averages out."""
_CALLS_THAT_A_USER_NOTICES = 3
"""A failed set-up is tried again at once. A drop of any of a user's few calls is felt."""
_FULL_LOAD = 0.9
_USERS_THAT_HALVE_THROUGHPUT = 30
_ENOUGH_MBIT_S = _per_row(5, 1)
_BUSY_BUT_SERVING = 0.8


class Measures(NamedTuple):
    """Arrays have shape (indicators, rows) unless said otherwise. NaN is unknown."""

    observed: Floats
    """In each KPI's own unit."""
    badness: Floats
    variance: Floats
    """The part of the badness's variance that comes from low volume.
    Short periods of a mean show the same users, so each is given the variance of its share of an hour."""
    chance: Floats
    """A rise up to this may only show where the cell's few users are."""
    burst: Floats
    """A rise up to this may be one handset's burst of failures, so one period of it is never enough."""
    load_allowance: Floats
    """Shape (2, rows): what the load explains of the throughputs' badness, and was taken off it."""
    users: Floats
    """Shape (rows,). As reported, or else estimated from the set-ups."""

    def in_own_units(self, badness: Floats, rows: list[int]) -> Floats:
        """What this badness of the indicators in `rows` means at each record's load."""
        values = badness.copy()
        values[THROUGHPUTS] += self.load_allowance
        for row in rows:
            values[row] = INDICATORS[row].scale.value(values[row])
        return values


def measure(window: Window, rows: Ints | slice) -> Measures:
    table = window.rows.derived(_row_by_row, _COLUMNS, window.length_ms / HOUR_MS)[:, rows].copy()
    observed, badness, variance, chance, burst = table[:-3].reshape(5, COUNT, -1)
    return Measures(observed, badness, variance, chance, burst, table[-3:-1], table[-1])


def users_or_guess(users: Floats) -> Floats:
    return np.where(np.isnan(users), _ASSUMED_USERS, users)


@np.errstate(all="ignore")
def _row_by_row(table: Floats, hours: float) -> Floats:
    """The fields of `Measures`, one below the other."""
    fields = np.empty((5 * COUNT + 3, table.shape[1]), np.float32)
    observed, badness, variance, chance, burst = fields[:-3].reshape(5, COUNT, -1)
    table = table.astype(np.float32)
    table[(table < _LOWEST) | (table > _HIGHEST)] = np.nan
    observed[:], numerators, denominators = (
        table[:COUNT],
        table[COUNT : COUNT + 4],
        table[COUNT + 4 : COUNT + 8],
    )
    users, volume, availability = table[-3:]
    users = np.where(np.isnan(users), denominators[0] / (_SET_UPS_PER_USER_HOUR * hours), users)
    present = np.maximum(users_or_guess(users), _USERS_WRITTEN_AS_ZERO)

    # Bearers that were set up are released sooner or later.
    denominators[_DROPS] = np.where(np.isnan(denominators[_DROPS]), numerators[1], denominators[_DROPS])
    # A success can be counted in the period after its attempt.
    counted = np.minimum(numerators / denominators, 1)
    rates = np.where(np.isnan(counted), observed[RATES], counted)
    set_ups = np.where(np.isnan(denominators[0]), present * (_SET_UPS_PER_USER_HOUR * hours), denominators[0])
    estimated = np.isnan(denominators)
    attempts = np.where(estimated, set_ups * _ATTEMPTS_PER_SET_UP, denominators)
    doubtful = estimated & (rates == 0) & ((attempts < _ATTEMPTS_TO_BELIEVE_ZERO) | (volume == 0))
    doubtful[_DROPS] = False
    rates[doubtful | (attempts == 0)] = np.nan
    observed[RATES] = rates

    for row, indicator in enumerate(INDICATORS):
        badness[row] = indicator.scale.badness(observed[row])
    # Users share a cell's time, so each gets its capacity times the share that is idle (processor sharing).
    allowance = -np.log1p(-np.minimum(observed[PRB_USES], _FULL_LOAD))
    by_users = np.log1p(np.nan_to_num(users) / _USERS_THAT_HALVE_THROUGHPUT)
    allowance = np.where(np.isnan(allowance), by_users, allowance)
    badness[THROUGHPUTS] -= allowance
    # At full load throughput is a matter of congestion. A full cell that still serves well is not congested.
    is_full = observed[PRB_USES] > _FULL_LOAD
    badness[THROUGHPUTS][is_full] = np.nan
    badness[PRB_USES][is_full & (observed[THROUGHPUTS] >= _ENOUGH_MBIT_S)] = _BUSY_BUT_SERVING
    badness[:, availability < _LEAST_AVAILABILITY] = np.nan

    variance[RATES] = _FAILURES_PER_BURST / (4 * attempts)
    # The same users stay for an hour or so, and a longer period sees others.
    crowd = present * max(hours, 1) ** 0.5
    variance[RATES.stop :] = _NOISE_OF_ONE_USER**2 * ((1 + 1 / crowd) / (crowd * min(hours, 1)))
    chance[:] = burst[:] = _REACH_OF_ONE_USER / crowd
    burst[RATES] = np.sqrt(_LONGEST_BURST / attempts)
    fields[-3:-1], fields[-1] = allowance, users
    return fields


@jitable
def harmed_share(observed: Floats, row: int, badness: float, usual: float) -> float:
    """The share of a cell's users, or of their service, that one indicator loses against the usual.

    `observed` has the values of all indicators in that period.
    """
    if row < FIRST_THROUGHPUT:
        share = badness**2 - usual**2
        if row == _DROPS:
            share = 1 - (1 - share) ** _CALLS_THAT_A_USER_NOTICES
    elif row < CQI:
        share = 1 - exp(usual - badness)
    elif row == CQI:
        share = (badness - usual) / max(10 - usual, 1.0)
    elif row == INTERFERENCE:
        # The cell's area shrinks, with path loss rising by 35 dB a decade.
        share = 1 - 10 ** (-2 * (badness - usual) / 35)
    else:
        link = row - FIRST_PRB_USE
        shortfall = 1 - observed[FIRST_THROUGHPUT + link] / _ENOUGH_MBIT_S[link, 0]
        share = 0.5 if isnan(shortfall) else shortfall
    return min(max(share, 0.0), 1.0)
