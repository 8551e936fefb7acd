"""`feed_silent`: one alert for a feed that has stopped, whether a gap in event time or a tick shows it."""

import msgspec
import polars as pl

from ranwatch.core.calendar import DAY_MS, MINUTE_MS, SECOND_MS, iso
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import SCHEMAS
from ranwatch.core.settings.feed import FeedSettings
from ranwatch.monitors.base import Finding
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.life_cycle import AlertState, LifeCycle
from ranwatch.streams.windows.closed import ClosedWindow

_WINDOWS_BEFORE_JUDGING = 3
_GAPS_KEPT = 16
_GAP_MEMORY_MS = 8 * DAY_MS
_MOST_TEST_PHONES = 6
_REPORTS_LOOKED_AT = 200


class SilenceState(msgspec.Struct):
    """When a feed last delivered, and how long its gaps usually are."""

    last_end_ms: int = 0
    length_ms: int = 0
    windows: int = 0
    gaps: list[tuple[int, int]] = []
    """The longest recent gaps: length and end."""
    ended: bool = False
    """The feed was a trace, and said that it was over."""
    driven_windows: int = 0
    """Those whose reports came from a few phones, as in a drive test."""
    unbroken_since_ms: int = 0
    """The end of the last gap of a minute or more."""
    ledger: AlertState = msgspec.field(default_factory=AlertState)


class Silence:
    """Raises and resolves `feed_silent` for one stream of one region."""

    def __init__(self, stream: str, region: str, settings: FeedSettings, state: SilenceState) -> None:
        self.state = state
        self._settings, self._are_counters = settings, SCHEMAS[stream].counters
        self._life_cycle = LifeCycle(state.ledger, "feed", region, stream, fire_after=1, resolve_after=1)

    @property
    def is_silent(self) -> bool:
        return bool(self.state.ledger.alerts)

    @property
    def limit_ms(self) -> int | None:
        """The silence that is worth an alert, or None if none is."""
        state = self.state
        if state.ended or state.windows < _WINDOWS_BEFORE_JUDGING:
            return None
        if self._settings.silent_after_s:
            return int(self._settings.silent_after_s * SECOND_MS)
        # A drive test stops whenever its driver does. Only a probe that runs day and night is missed.
        if 2 * state.driven_windows > state.windows and state.last_end_ms - state.unbroken_since_ms < DAY_MS:
            return None
        # A gap that has happened three times in a week, such as a nightly pause, is this feed's habit.
        habit_ms = state.gaps[2][0] if len(state.gaps) > 2 else 0
        return max(MINUTE_MS, 3 * state.length_ms, 2 * habit_ms)

    def nothing_until(self, time_ms: int, inventory: Inventory) -> list[Alert]:
        limit_ms, since_ms, life_cycle = self.limit_ms, self.state.last_end_ms, self._life_cycle
        if limit_ms is None or self.is_silent or time_ms - since_ms < limit_ms:
            return []
        due_ms = since_ms + limit_ms
        while inventory.maintenance_during(life_cycle.region, due_ms - limit_ms, due_ms)[0]:
            due_ms += max(limit_ms, (due_ms - since_ms) // 16)
            if due_ms > time_ms:
                return []
        summary = (
            f"The {life_cycle.source} feed of region {life_cycle.region} has been silent "
            f"since {iso(since_ms)}, so the state of its cells is unknown."
        )
        evidence = {"silent_after_s": limit_ms / SECOND_MS, "period_s": self.state.length_ms / SECOND_MS}
        finding = Finding("feed_silent", life_cycle.source, (), "major", summary, since_ms, evidence)
        return life_cycle.step(due_ms, [finding], lambda _: False)

    def is_continued_by(self, start_ms: int) -> bool:
        """A few cells show that the feed is alive. They cannot show a gap, as their clocks may be wrong."""
        return self.state.windows > 0 and start_ms <= self.state.last_end_ms + self.state.length_ms // 2

    def note_end(self, time_ms: int) -> None:
        """The end of an old trace says nothing about a live feed that is further on."""
        self.state.ended |= time_ms >= self.state.last_end_ms - self.state.length_ms

    def forget_times(self) -> None:
        state = self.state
        state.last_end_ms, state.windows, state.driven_windows, state.gaps = 0, 0, 0, []
        self._life_cycle.allow_earlier_times()

    def heard(self, window: ClosedWindow, inventory: Inventory) -> list[Alert]:
        state, start_ms, end_ms = self.state, window.start_ms, window.end_ms
        if end_ms <= state.last_end_ms:
            return []
        events = self.nothing_until(start_ms, inventory) + self._life_cycle.step(end_ms, [], lambda _: True)
        if state.gaps or start_ms > state.last_end_ms:
            gaps = [gap for gap in state.gaps if start_ms - gap[1] < _GAP_MEMORY_MS]
            if state.windows and start_ms > state.last_end_ms and not state.ended:
                gaps.append((start_ms - state.last_end_ms, start_ms))
            state.gaps = sorted(gaps, reverse=True)[:_GAPS_KEPT]
        if start_ms - state.last_end_ms >= MINUTE_MS:
            state.unbroken_since_ms = start_ms
        if not self._are_counters:
            state.driven_windows += _is_from_few_phones(window.records)
        state.last_end_ms, state.length_ms = end_ms, end_ms - start_ms
        state.windows, state.ended = state.windows + 1, False
        return events


def _is_from_few_phones(reports: pl.DataFrame) -> bool:
    """A phone has at most two serving cells in a window, so more cells mean more phones than ids."""
    phones, cells = (reports[name].slice(0, _REPORTS_LOOKED_AT).n_unique() for name in ("ue_id", "cell_id"))
    return phones <= _MOST_TEST_PHONES and cells <= 2 * phones
