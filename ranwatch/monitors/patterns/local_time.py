"""Periods and days on the region's clock. Days are the ordinals of local dates."""

from datetime import date, datetime, time
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ranwatch.core.calendar import HOUR_MS, SECOND_MS
from ranwatch.monitors.base import Window


@lru_cache(maxsize=256)
def midnight_ms(day: int, timezone: str) -> int:
    """When the day begins."""
    return int(datetime.combine(date.fromordinal(day), time(), ZoneInfo(timezone)).timestamp()) * SECOND_MS


class LocalPeriod(NamedTuple):
    """Where the middle of a window lies in the local day."""

    day: int
    hour: int
    """Whole hours since midnight, which differ from the clock's on the day that it changes."""
    into_hour_ms: int
    length_ms: int
    """At most the day's."""
    day_length_ms: int
    is_last: bool

    @classmethod
    def of(cls, window: Window) -> "LocalPeriod":
        length_ms, timezone = window.length_ms, window.calendar.timezone
        middle_ms = window.start_ms + length_ms // 2
        day = window.calendar.local_hour(middle_ms) // 24
        start_ms, end_ms = midnight_ms(day, timezone), midnight_ms(day + 1, timezone)
        hour, into_hour_ms = divmod(max(middle_ms - start_ms, 0), HOUR_MS)
        day_ms, is_last = end_ms - start_ms, middle_ms + length_ms >= end_ms
        return cls(day, hour, into_hour_ms, min(length_ms, day_ms), day_ms, is_last)
