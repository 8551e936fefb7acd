"""What a cell's past weeks say about its low periods: how it varies, how low it runs and when it sleeps."""

from math import hypot, log, sqrt
from typing import NamedTuple

import numpy as np

from ranwatch.core.compiled import jitable
from ranwatch.core.halves import Halves
from ranwatch.monitors.counters.past import (
    DAY_TYPES,
    LIKE_TODAY,
    NOW,
    UNLIKE_TODAY,
    Past,
    comparable,
    read_past,
)
from ranwatch.monitors.counters.period import Period

FEW_USERS = 0.25
"""Added before taking logs, since so little traffic more or less is chance."""
_LEAST_SPREAD = 0.15
_LARGEST_STEP = float(np.exp(4))
"""From one day to the next, as a ratio."""
_NEAR_HOUR_WEIGHT = 0.1
"""What an earlier low counts if it came an hour before or after this time of day."""


class Habit(NamedTuple):
    """Of one cell at this hour. The comparable days are those like today, or all if too few are."""

    days: int
    """The days on which this hour is known."""
    days_like_today: int
    mean_at_any_hour: float
    mean_now: float
    """On the comparable days, as is the next."""
    mean_an_hour_ago: float
    resting_level: float
    spread: float
    """The standard deviation of log traffic from day to day, around this hour."""
    freedom: float
    """The degrees of freedom of the spread."""
    sleeps: bool
    irregular_share: float
    """Of its hours asleep, those at a time of day at which it is sometimes awake."""
    nap_chance: float
    """The share of the comparable days on which it slept around this hour."""
    naps: int
    """The hours asleep just before this one, over the comparable days."""
    naps_that_went_on: int


@jitable
def habit_of(past: Past, hourly: Halves, period: Period, cell: int, until_hour: int) -> Habit:
    """By the hours before `until_hour`, which it leaves in `past`."""
    mean, sleeps = read_past(past, hourly, period, cell, until_hour)
    days_now, mean_now, nap_share = _on_comparable_days(past, NOW)
    _, mean_before, nap_share_before = _on_comparable_days(past, NOW - 1)
    nap_shares_beside = nap_share_before + _on_comparable_days(past, NOW + 1)[2]
    spread, freedom = _spread(past, mean, days_now, period.is_long)
    naps, naps_that_went_on = _naps_before_now(past)
    days_like_today = past.sums[LIKE_TODAY, NOW].days
    return Habit(
        days_like_today + past.sums[UNLIKE_TODAY, NOW].days,
        days_like_today,
        mean,
        mean_now,
        mean_before,
        _resting_level(past),
        spread,
        freedom,
        sleeps,
        _irregular_share(past) if sleeps else 0.0,
        max((nap_share + 0.3 * nap_shares_beside) / 1.3, nap_share),
        naps,
        naps_that_went_on,
    )


@jitable
def days_under(past: Past, traffic: float) -> int:
    """The comparable days on which this hour had less."""
    days = 0
    for day in range(len(past.traffic)):
        days += comparable(past, day, NOW) < traffic
    return days


@jitable
def share_as_low(past: Past, traffic: float, naps_count: bool) -> float:
    """Of the comparable days, those that had no more traffic around this hour."""
    lows = 0.0
    for day in range(len(past.traffic)):
        for hour in range(NOW - 1, NOW + 2):
            earlier = comparable(past, day, hour)
            if earlier <= traffic and (naps_count or not earlier <= past.asleep_up_to[hour]):
                lows += 1.0 if hour == NOW else _NEAR_HOUR_WEIGHT
    return lows / _on_comparable_days(past, NOW)[0]


@jitable
def naps_at_load(past: Past, traffic: float) -> tuple[int, int]:
    """The hours asleep and the hours known, at the times of day that have at least this mean traffic."""
    naps = hours = 0
    for day_type in DAY_TYPES:
        for sums in past.sums[day_type]:
            if sums.traffic / sums.days >= traffic:
                naps, hours = naps + sums.naps, hours + sums.days
    return naps, hours


@jitable
def _on_comparable_days(past: Past, hour: int) -> tuple[int, float, float]:
    """Their number but at least 1, their mean traffic at this hour, and the share on which the cell slept."""
    days, total, naps = 0, 0.0, 0
    for day in range(len(past.traffic)):
        traffic = comparable(past, day, hour)
        if traffic >= 0:
            days, total, naps = days + 1, total + traffic, naps + (traffic <= past.asleep_up_to[hour])
    return max(days, 1), total / days, naps / max(days, 1)


@jitable
def _resting_level(past: Past) -> float:
    """The very lowest hour is partly chance, so the third lowest stands for the level. NaN without any."""
    lowest = second = third = np.inf
    for day_type in DAY_TYPES:
        for sums in past.sums[day_type]:
            level = sums.traffic_awake / sums.days_awake
            if level < third:
                third = max(second, level)
                second = max(lowest, min(second, level))
                lowest = min(lowest, level)
    for level in (third, second, lowest):
        if level < np.inf:
            return level
    return np.nan


@jitable
def _irregular_share(past: Past) -> float:
    irregular = total = 1
    for hour in range(24):
        like, unlike = past.sums[LIKE_TODAY, hour], past.sums[UNLIKE_TODAY, hour]
        naps = like.naps + unlike.naps
        irregular, total = irregular + naps * (naps < 0.8 * (like.days + unlike.days)), total + naps
    return irregular / total


@jitable
def _naps_before_now(past: Past) -> tuple[int, int]:
    """`Habit.naps` and `Habit.naps_that_went_on`."""
    naps = went_on = 0
    for day in range(len(past.traffic)):
        for hour in range(NOW - 2, NOW + 1):
            following = comparable(past, day, hour + 1)
            if comparable(past, day, hour) <= past.asleep_up_to[hour] and following >= 0:
                naps, went_on = naps + 1, went_on + (following <= past.asleep_up_to[hour + 1])
    return naps, went_on


@jitable
def _spread(past: Past, mean: float, comparable_days: int, is_long: bool) -> tuple[float, float]:
    """`Habit.spread` and `Habit.freedom`. The hours around this one count most, and the whole day as ten."""
    near_total, near_count, total, count = 0.0, 0, 0.0, 0
    for hour in range(24):
        hour_total, hour_count = _steps(past, NOW if is_long else hour, mean)
        total, count = total + hour_total, count + hour_count
        if abs(hour - NOW) <= 2:
            near_total, near_count = near_total + hour_total, near_count + hour_count
    mean_step = (near_total + 10 * (total / count if count else 1.0)) / (near_count + 10)
    # For normal noise, the mean step between two days is 1.13 standard deviations.
    # The cell's present level explains a part of that, and a median of few days adds to it.
    spread = hypot(mean_step / 1.13, _LEAST_SPREAD) * sqrt(0.8 + 1 / comparable_days)
    return spread, min(4 + near_count / 5, 16.0)


@jitable
def _steps(past: Past, hour: int, mean: float) -> tuple[float, int]:
    """The sum and the number of the steps in log traffic between consecutive days of one type."""
    product, count, later = 1.0, 0, np.nan
    for day in range(len(past.traffic)):
        traffic = past.traffic[day, hour]
        # Sleep is no noise, and neither is an empty hour of a cell that has users as a rule.
        is_noise = not (traffic <= past.asleep_up_to[hour] if traffic > 0 else mean > 1)
        users = traffic + FEW_USERS if is_noise else np.nan
        if users + later >= 0 and past.day_type[day, hour] == past.day_type[day - 1, hour]:
            product, count = product * min(max(users, later) / min(users, later), _LARGEST_STEP), count + 1
        later = users
    return log(product), count
