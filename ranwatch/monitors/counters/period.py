"""A counter period on the region's calendar."""

from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache

import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS, Calendar
from ranwatch.monitors.base import Window
from ranwatch.monitors.days_off import DaysOff

DAYS_KEPT = 21
NIGHT_HOURS = frozenset([22, 23, 0, 1, 2, 3, 4, 5, 6])
LONG_MS = 4 * HOUR_MS
"""A period this long is judged alone, since the next one would come too late."""


@dataclass(slots=True)
class Period:
    """The span of one row, with its local hour and the type of its day."""

    start_ms: int
    end_ms: int
    hour: int
    """Of its midpoint, as `Calendar.local_hour` counts."""
    share_of_hour: float
    """Its length over the part of its hour that has passed by its end, at most 1."""
    day_off: bool
    like_today: Flags
    """For each earlier day, the latest first: whether it was of the same type, working or off."""
    length_ms: int = field(init=False)
    length_h: float = field(init=False)
    is_long: bool = field(init=False)
    at_night: bool = field(init=False)
    hours: range = field(init=False)
    """The local hours that it covers. A day is filed under its own date, wherever its midpoint falls."""
    hour_zero_ms: int = field(init=False)
    """When the local hour 0 would have begun, at the zone's present offset."""

    def __post_init__(self) -> None:
        self.length_ms = self.end_ms - self.start_ms
        self.length_h, self.is_long = self.length_ms / HOUR_MS, self.length_ms >= LONG_MS
        self.at_night = self.hour % 24 in NIGHT_HOURS and not self.is_long
        count = min(24, max(1, round(self.length_h)))
        first = self.hour - (self.hour % 24 if count >= 23 else count // 2)
        self.hours = range(first, first + (24 if count >= 23 else count))
        into_hour_ms = round(self.length_ms / self.share_of_hour) - self.length_ms
        self.hour_zero_ms = self.start_ms - into_hour_ms - first * HOUR_MS

    @classmethod
    def of(cls, window: Window, days_off: DaysOff) -> "Period":
        middle = window.calendar.local((window.start_ms + window.end_ms) // 2)
        passed_ms = middle.minute * MINUTE_MS + middle.second * 1000 + window.length_ms / 2
        learnt = tuple(days_off.weekend), tuple(days_off.holidays)
        hour, share = 24 * middle.toordinal() + middle.hour, min(1.0, window.length_ms / passed_ms)
        day_off, like_today = _day_types(middle.date(), window.calendar, *learnt)
        return cls(window.start_ms, window.end_ms, hour, share, day_off, like_today)

    def earlier_hours(self, days: int = DAYS_KEPT - 1) -> Ints:
        """This hour on the days before, the latest first."""
        return np.arange(self.hour - 24, self.hour - 24 * days - 1, -24)

    def hour_at(self, times_ms: Ints) -> Ints:
        """The local hours of earlier moments, give or take a clock change."""
        return (times_ms - self.hour_zero_ms) // HOUR_MS


@lru_cache(maxsize=64)
def _day_types(
    today: date, calendar: Calendar, weekend: tuple[int, ...], holidays: tuple[int, ...]
) -> tuple[bool, Flags]:
    """`Period.day_off` and `Period.like_today`."""
    learnt = DaysOff(weekend=list(weekend), holidays=list(holidays))
    off = learnt.among(today.toordinal() - np.arange(DAYS_KEPT), calendar)
    return bool(off[0]), off[1:] == off[0]
