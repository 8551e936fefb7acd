"""The stretch of event time that a feed is in, and when that turns out to be misdated."""

from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import DAY_MS
from ranwatch.streams.windows.sources import NEVER

Rewind = Literal["rewind", "restart"]
"""Back to before the last jump, or to before the start."""
_WRONG_YEAR_MS = 300 * DAY_MS
_YOUNG_MS = 2 * DAY_MS
_DELIVERIES_IF_YOUNG, _DELIVERIES_IF_OLD = 3, 24


class Pace(NamedTuple):
    """What counts as a short or a long time in one feed."""

    period_ms: float
    """The time that a record describes: 0 for a report."""
    gap_ms: float
    """A longer step forward in time is a gap."""
    horizon_ms: float
    """A longer one still is a jump."""
    delivery_ms: float
    """Records that span this much are more than one delivery."""


class Timeline(msgspec.Struct):
    """The stretch of event time that a feed is believed to be in."""

    first_ms: float = NEVER
    newest_ms: float = NEVER
    jump: tuple[float, float] | None = None
    """From and to, while it can be taken back."""
    behind: tuple[float, float] | None = None
    """The first and last time of an unbroken run of records from before `first_ms`."""
    behind_deliveries: int = 0
    """Ticks that found this run further on than the tick before did."""
    behind_at_tick_ms: float = NEVER
    stepped_at: tuple[int, int] = (-1, -1)
    """The positions in the log at which the clock last moved, the older first."""
    believed_ms: float = NEVER
    """The gaps before this time are real."""
    early_at_tick: int = 0
    read_at_tick: int = 0
    """At the last tick: how many of the early records had come, and the region's count of records."""

    def reach_ms(self, times_ms: Floats, horizon_ms: float, confirmed_ms: float = NEVER) -> float:
        """The last of these times that can be reached from the timeline without a step beyond the horizon."""
        if self.newest_ms == NEVER:
            self._begin(times_ms, horizon_ms)
        start_ms = max(self.newest_ms, confirmed_ms)
        if (last_ms := float(times_ms.max())) <= start_ms + horizon_ms:
            return last_ms
        return _last_before_gap(start_ms, np.unique(times_ms[times_ms > start_ms]), horizon_ms)

    def rewind_for(self, times_ms: Floats, horizon_ms: float, least_span_ms: float) -> Rewind | None:
        """Whether these records show that the timeline itself is misdated."""
        if self.jump:
            left_ms, landed_ms = self.jump
            limit_ms = min(left_ms + horizon_ms + self.newest_ms - landed_ms, landed_ms - horizon_ms)
            going_on_ms = times_ms[(times_ms > left_ms) & (times_ms < landed_ms - horizon_ms)]
            if 2 * len(going_on_ms) > len(times_ms) and going_on_ms.min() <= limit_ms:
                return "rewind"
        if (last_ms := float(times_ms.max())) >= self.first_ms - horizon_ms:
            self.behind, self.behind_deliveries, self.behind_at_tick_ms = None, 0, NEVER
            return None
        # History comes all at once while the live feed goes on. This feed goes on in the past,
        # and only there.
        self.behind = (self.behind[0] if self.behind else float(times_ms.min())), last_ms
        age_ms = self.newest_ms - self.first_ms
        outlasts = last_ms - self.behind[0] >= max(age_ms, least_span_ms)
        needed = _DELIVERIES_IF_YOUNG if age_ms < _YOUNG_MS else _DELIVERIES_IF_OLD
        if self.behind_deliveries >= needed or (outlasts and self.first_ms - last_ms > _WRONG_YEAR_MS):
            return "restart"
        return None

    def note_pause(self) -> None:
        if self.behind and self.behind[1] > self.behind_at_tick_ms:
            self.behind_deliveries, self.behind_at_tick_ms = self.behind_deliveries + 1, self.behind[1]

    def _begin(self, times_ms: Floats, horizon_ms: float) -> None:
        """Around the middle of the first records, since any one of them may be misdated."""
        middle_ms = self.newest_ms = float(np.sort(times_ms)[(len(times_ms) - 1) // 2])
        self.first_ms = -_last_before_gap(-middle_ms, np.unique(-times_ms[times_ms < middle_ms]), horizon_ms)


def _last_before_gap(start_ms: float, rising_ms: Floats, horizon_ms: float) -> float:
    """
    >>> _last_before_gap(0, np.array([4.0, 8, 20, 21]), horizon_ms=5)
    8.0
    """
    chain_ms = np.r_[start_ms, rising_ms, np.inf]
    return float(chain_ms[(np.diff(chain_ms) > horizon_ms).argmax()])
