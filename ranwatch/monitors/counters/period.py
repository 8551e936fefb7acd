"""A counter period on the region's calendar."""

from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS, SECOND_MS, Calendar
from ranwatch.core.compiled import jitable
from ranwatch.monitors.base import Window
from ranwatch.monitors.days_off import DaysOff

DAYS_KEPT = 21
NIGHT_HOURS = (22, 23, 0, 1, 2, 3, 4, 5, 6)
LONG_MS = 4 * HOUR_MS
"""A period this long is judged alone, since the next one would come too late."""


class Period(NamedTuple):
    """The span of one row, with its local hour and the type of its day."""

    start_ms: int
    end_ms: int
    length_ms: int
    length_h: float
    is_long: bool
    hour: int
    """Of its midpoint, as `Calendar.local_hour` counts."""
    first_hour: int
    last_hour: int
    """The local hours that it covers. A day is filed under its own date, wherever its midpoint falls."""
    share_of_hour: float
    """Its length over the part of its hour that has passed by its end, at most 1."""
    hour_zero_ms: int
    """When the local hour 0 would have begun, at the zone's present offset."""
    at_night: bool
    day_off: bool
    like_today: Flags
    """For each earlier day, the latest first: whether it was of the same type, working or off."""

    @classmethod
    def of(cls, window: Window, days_off: DaysOff) -> "Period":
        start_ms, length_ms = window.start_ms, window.length_ms
        middle = window.calendar.local(start_ms + length_ms // 2)
        hour, is_long = 24 * middle.toordinal() + middle.hour, length_ms >= LONG_MS
        count = max(1, round(length_ms / HOUR_MS))
        first_hour, count = (hour - hour % 24, 24) if count >= 23 else (hour - count // 2, count)
        into_hour_ms = max(0, middle.minute * MINUTE_MS + middle.second * SECOND_MS - length_ms // 2)
        return cls(
            start_ms,
            window.end_ms,
            length_ms,
            length_ms / HOUR_MS,
            is_long,
            hour,
            first_hour,
            first_hour + count - 1,
            length_ms / (into_hour_ms + length_ms),
            start_ms - into_hour_ms - first_hour * HOUR_MS,
            middle.hour in NIGHT_HOURS and not is_long,
            *_day_types(middle.date(), window.calendar, tuple(days_off.weekend), tuple(days_off.holidays)),
        )

    @property
    def hours(self) -> range:
        return range(self.first_hour, self.last_hour + 1)


@jitable
def hour_at(period: Period, time_ms: int) -> int:
    """The local hour of an earlier moment, give or take a clock change."""
    return (time_ms - period.hour_zero_ms) // HOUR_MS


@lru_cache(maxsize=64)
def _day_types(
    today: date, calendar: Calendar, weekend: tuple[int, ...], holidays: tuple[int, ...]
) -> tuple[bool, Flags]:
    """`Period.day_off` and `Period.like_today`."""
    learnt = DaysOff(weekend=list(weekend), holidays=list(holidays))
    off = learnt.among(today.toordinal() - np.arange(DAYS_KEPT), calendar)
    return bool(off[0]), off[1:] == off[0]
