"""Cells that are switched off at night to save energy.

Until it has a habit, a cell that falls silent at night may rest until 07:00, as long as other cells serve its
users. After two nights, and while the habit lasts, it is reported only if it has not woken an hour after its
usual time. A silence that an operator has dismissed counts as such a habit, at any time of day.
"""

from datetime import timedelta

import msgspec

from ranwatch.core.calendar import DAY_MS, HOUR_MS, Calendar

_NIGHT_STARTS_H = 21
_LATEST_BEDTIME_H, _LATEST_WAKING_H = 8, 12
"""After the night starts: 05:00 and 09:00."""
_EARLIEST_NEW_BEDTIME_H, _LATEST_NEW_WAKING_H = 1, 10
"""The same without a habit: 22:00 and 07:00."""
_HABIT_NIGHTS = 2
_REMEMBERED_NIGHTS = 7
_LONGEST_ALLOWED_MS = 12 * HOUR_MS
_ALLOWED_FOR_MS = 30 * DAY_MS


class NightRest(msgspec.Struct):
    """The habits of the cells that have any, by id."""

    woke_h: dict[str, dict[int, float]] = msgspec.field(default_factory=dict)
    """By cell and night, the hours into the night at which it last came back by itself."""
    allowed_ms: dict[str, tuple[int, int]] = msgspec.field(default_factory=dict)
    """The start and end of the cell's latest dismissed outage."""

    def allow(self, cell: str, start_ms: int, end_ms: int) -> None:
        if end_ms - start_ms <= _LONGEST_ALLOWED_MS:
            self.allowed_ms[cell] = start_ms, end_ms

    def forget(self, cell: str) -> None:
        self.woke_h.pop(cell, None)
        self.allowed_ms.pop(cell, None)

    def note_waking(self, cell: str, since_ms: int, now_ms: int, calendar: Calendar) -> None:
        night, bedtime_h, hours = _rest(since_ms, now_ms, calendar)
        if bedtime_h < _LATEST_BEDTIME_H and hours <= _LATEST_WAKING_H:
            nights = self.woke_h.get(cell, {}) | {night: hours}
            self.woke_h[cell] = {day: h for day, h in nights.items() if day >= night - _REMEMBERED_NIGHTS}

    def is_resting(self, cell: str, since_ms: int, now_ms: int, calendar: Calendar, covered: bool) -> bool:
        """`covered` is whether other cells serve its users."""
        if cell in self.allowed_ms:
            start_ms, end_ms = self.allowed_ms[cell]
            days = (since_ms - start_ms + HOUR_MS) // DAY_MS
            if 0 < days * DAY_MS <= _ALLOWED_FOR_MS and now_ms < end_ms + days * DAY_MS + HOUR_MS:
                return True
        night, bedtime_h, hours = _rest(since_ms, now_ms, calendar)
        if bedtime_h >= _LATEST_BEDTIME_H:
            return False
        nights = self.woke_h.get(cell, {})
        usual = [h for day, h in nights.items() if night - _REMEMBERED_NIGHTS <= day < night]
        if len(usual) >= _HABIT_NIGHTS:
            return hours < max(usual) + 1
        return covered and bedtime_h >= _EARLIEST_NEW_BEDTIME_H and hours < _LATEST_NEW_WAKING_H


def _rest(since_ms: int, now_ms: int, calendar: Calendar) -> tuple[int, float, float]:
    """The night of `since_ms`, and how many hours into that night it and `now_ms` are."""
    bedtime = calendar.local(since_ms) - timedelta(hours=_NIGHT_STARTS_H)
    bedtime_h = bedtime.hour + bedtime.minute / 60
    return bedtime.toordinal(), bedtime_h, bedtime_h + (now_ms - since_ms) / HOUR_MS
