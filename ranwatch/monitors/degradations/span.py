"""A window's period, in the form that compiled code takes."""

from typing import NamedTuple

from ranwatch.core.calendar import HOUR_MS
from ranwatch.monitors.base import Window


class Span(NamedTuple):
    """A period on the local calendar."""

    start_ms: int
    end_ms: int
    hours: float
    day: int
    """The ordinal of its midpoint's date."""
    minute: int
    """Of its midpoint, from midnight."""

    @classmethod
    def of(cls, window: Window) -> "Span":
        middle = window.calendar.local((window.start_ms + window.end_ms) // 2)
        minute = 60 * middle.hour + middle.minute
        return cls(window.start_ms, window.end_ms, window.length_ms / HOUR_MS, middle.toordinal(), minute)
