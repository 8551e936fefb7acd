"""One cell's past weeks, read from the history and added up by hour of the day and type of day.

Each day runs from twelve hours before the present time of day to twelve hours after it, so `NOW` is the
place of this hour in each. Day 0 is yesterday.
"""

from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.compiled import jitable
from ranwatch.core.halves import NO_SLOT, Halves, slot_of, value_in
from ranwatch.core.table import Field, Record, Records, Table
from ranwatch.monitors.counters.history import as_it_was
from ranwatch.monitors.counters.period import DAYS_KEPT, NIGHT_HOURS, Period

DAYS, NOW = DAYS_KEPT - 1, 12
DAY_TYPES = LIKE_TODAY, UNLIKE_TODAY = 0, 1
ASLEEP_SHARE = 0.04
"""Of the traffic when awake. A cell that saves energy wakes for moments, so its hours are rarely empty."""
_HABIT_DAYS, _HABIT_NIGHTS = 3, 2
"""What raised an alert and passed on so many days or nights of a week is the cell's habit."""
_TWO_DAYS_SPAN_H = 20
"""Empty hours that lie closer together may be one fault, wherever the days are cut."""


class HourSums(Table):
    """Of one hour of the day, over the days of one type."""

    days = Field[Ints](np.int64, 0)
    """Those on which it is known."""
    traffic = Field[Floats](np.float64, 0)
    naps = Field[Ints](np.int64, 0)
    days_awake = Field[Ints](np.int64, 0)
    traffic_awake = Field[Floats](np.float64, 0)


class Past(NamedTuple):
    """Room for one cell at a time. `lay_out_days` fills it for a period, and then `read_past` for a cell."""

    traffic: Floats
    """Shape (days, 24). NaN where it is unknown or was an outage."""
    day_type: Ints
    """Shape (days, 24)."""
    slots: Ints
    """Shape (days, 24): where the history holds each hour."""
    sums: Records
    """Shape (day types, 24), of `HourSums`."""
    asleep_up_to: Floats
    """By hour, the traffic up to which the cell counts as asleep. NaN for a cell that never sleeps."""

    @classmethod
    def blank(cls) -> "Past":
        sums = HourSums.blank(2 * 24).reshape(2, 24)
        day_type, slots = np.empty((2, DAYS, 24), np.int64)
        return cls(np.empty((DAYS, 24)), day_type, slots, sums, np.empty(24))


@jitable
def lay_out_days(past: Past, hourly: Halves, period: Period) -> Past:
    """Returns the part of it that reaches as far back as the history does."""
    days = 0
    for day in range(DAYS):
        for hour in range(24):
            step = _step(period, day, hour)
            days_back = period.hour // 24 - step // 24
            like_today = days_back == 0 or (days_back <= DAYS and period.like_today[days_back - 1])
            past.day_type[day, hour] = LIKE_TODAY if like_today else UNLIKE_TODAY
            past.slots[day, hour] = slot_of(hourly, step)
            days = days if past.slots[day, hour] == NO_SLOT else day + 1
    return Past(past.traffic[:days], past.day_type, past.slots, past.sums, past.asleep_up_to)


@jitable
def read_past(past: Past, hourly: Halves, period: Period, cell: int, until_hour: int) -> tuple[float, bool]:
    """Reads the hours before `until_hour`. Returns their mean traffic, and whether the cell sleeps at all.

    It does if it has been quite empty on two days, or on one of its first. Once may have been a fault.
    """
    _copy_hours(past, hourly, period, cell, until_hour)
    total, hours, days_now, first_empty, last_empty = 0.0, 0, 0, 24 * DAYS, -24 * DAYS
    for day in range(len(past.traffic)):
        days_now += past.traffic[day, NOW] >= 0
        for hour in range(24):
            traffic = past.traffic[day, hour]
            if traffic >= 0:
                total, hours = total + traffic, hours + 1
            if traffic == 0:
                first_empty, last_empty = min(first_empty, hour - 24 * day), max(last_empty, hour - 24 * day)
    mean = total / hours
    sleeps = last_empty - first_empty + 1 >= (1 if days_now < 5 else _TWO_DAYS_SPAN_H + 24 * period.is_long)
    for hour in range(24):
        # Only a cell that has been quite empty is taken to doze at other times.
        past.asleep_up_to[hour] = ASLEEP_SHARE * _highest(past, hour, mean) if sleeps else np.nan
        _add_up(past, hour)
    return mean, sleeps


@jitable
def comparable(past: Past, day: int, hour: int) -> float:
    """The traffic if the day is like today, or if too few are. Otherwise NaN."""
    counts = past.day_type[day, hour] == LIKE_TODAY or past.sums[LIKE_TODAY, hour].days < 3
    return past.traffic[day, hour] if counts else np.nan


@jitable
def _step(period: Period, day: int, hour: int) -> int:
    """The local hour, as the history counts."""
    return period.hour - 24 * (day + 1) + hour - NOW


@jitable
def _copy_hours(past: Past, hourly: Halves, period: Period, cell: int, until_hour: int) -> None:
    has_outages = False
    for day in range(len(past.traffic)):
        for hour in range(24):
            is_before = _step(period, day, hour) < until_hour
            stored = value_in(hourly, past.slots[day, hour], cell) if is_before else np.nan
            past.traffic[day, hour], has_outages = stored, has_outages | (stored < 0)
    if has_outages:
        are_habit = _outages_recur(past.traffic, period)
        for day in range(len(past.traffic)):
            for hour in range(24):
                if past.traffic[day, hour] < 0:
                    past.traffic[day, hour] = as_it_was(past.traffic[day, hour]) if are_habit else np.nan


@jitable
def _outages_recur(stored: Floats, period: Period) -> bool:
    days = nights = 0
    for day in range(min(7, len(stored))):
        starts = starts_at_night = False
        for hour in range(1, 24):
            # An outage starts with the first of its hours, and counts once however long it lasts.
            if stored[day, hour] < 0 and not stored[day, hour - 1] < 0:
                starts = True
                starts_at_night |= _step(period, day, hour) % 24 in NIGHT_HOURS
        days, nights = days + starts, nights + starts_at_night
    return days >= _HABIT_DAYS or nights >= _HABIT_NIGHTS


@jitable
def _highest(past: Past, hour: int, least: float) -> float:
    highest = least
    for day in range(len(past.traffic)):
        highest = np.fmax(highest, past.traffic[day, hour])
    return highest


@jitable
def _add_up(past: Past, hour: int) -> None:
    for day_type in DAY_TYPES:
        sums: Record = past.sums[day_type, hour]
        sums.days = sums.traffic = sums.naps = sums.days_awake = sums.traffic_awake = 0
    for day in range(len(past.traffic)):
        traffic, sums = past.traffic[day, hour], past.sums[past.day_type[day, hour], hour]
        if traffic >= 0:
            sums.days += 1
            sums.traffic += traffic
            if traffic <= past.asleep_up_to[hour]:
                sums.naps += 1
            elif traffic > 0:
                sums.days_awake += 1
                sums.traffic_awake += traffic
