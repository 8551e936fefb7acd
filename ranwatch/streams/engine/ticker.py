"""When a tick is due. Only here does the wall clock affect a window.

A worker appends the tick to the topic rather than giving it straight to the engine, so that a restart or a
recording meets it at the same place among the records. A replay runs the same timers on the `arrived` column.
"""

from collections import deque
from dataclasses import dataclass, field

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.settings.feed import FeedSettings
from ranwatch.streams.engine.region import RegionStream
from ranwatch.streams.windows.closed import Backlog, Tick
from ranwatch.streams.windows.sources import NEVER
from ranwatch.streams.windows.start_up import LONGEST_FIRST_FILE_MS

_FORWARD_WAIT_S = 2.0
_FLOWING_S = 75.0
# Fewer than the most that a site can have, which `start_up` allows for: to mistake several sites for one
# costs a quarter of an hour here, and there only `_FLOWING_S`.
_USUAL_CELLS_OF_A_SITE = 9
_USUAL_BURST_S = 20 * 60
_LONGEST_BURST_S = 26 * 3600


@dataclass(frozen=True)
class Timer:
    """A tick that falls due at a time, unless records come first."""

    due_s: float
    tick: Tick
    if_all_read: bool = True
    """It only holds if the partition has nothing unread."""


@dataclass
class Ticker:
    """For one stream of one region. Times in seconds are on any clock that does not step."""

    settings: FeedSettings
    region: RegionStream
    heard_s: float
    _sent: dict[str, float] = field(default_factory=dict)
    """When each kind of tick was sent, since records last came."""
    _pending_s: float | None = None
    """When the first record since the last tick came."""
    _flowing_s: float | None = None
    _doubting_s: float | None = None
    """Since when there have been records that may be misdated, and that no tick has vouched for."""
    _woke: tuple[float, float] | None = None
    """When records last came after a pause, and the newest event time before them."""
    _vouched_ms: float = 0
    """The event time that the wall clock had reached by then."""
    _earlier_burst_s: float = 0
    _released_s: float = NEVER
    _forwarded: deque[tuple[float, int, int]] = field(default_factory=deque)
    """When, and how far the slowest and the fastest partition were."""

    @property
    def least_pause_s(self) -> float:
        """No shorter pause in the records brings a tick. Counters are few, and each is wanted at once."""
        return self.settings.idle_s / (5 if self.region.windower.schema.counters else 1)

    def next_look_s(self) -> float:
        """When a tick may fall due even though records keep coming. A KPI row waits no longer than this."""
        is_kpis = self.region.windower.stream == "kpis"
        since_s = self._pending_s if is_kpis and self._pending_s is not None else self._doubting_s
        return self.heard_s + _FLOWING_S / 5 if since_s is None else since_s + self._prompt_s

    @property
    def _prompt_s(self) -> float:
        return 0.6 * self.settings.idle_s

    def heard(self, now_s: float, newest_ms: float) -> None:
        """Records came. `newest_ms` is the newest event time before them."""
        if self._woke is None or now_s - self.heard_s > self.settings.idle_s:
            self._earlier_burst_s = self._burst_s(newest_ms) if self._woke else 0
            # Records in doubt do not move `newest_ms`, though time has passed since it was reached.
            before_ms = self._now_ms if self.region.windower.held.has_doubts else 0
            self._vouched_ms = max(newest_ms, before_ms, 0) + max(now_s - self.heard_s, 0) * SECOND_MS
            self._woke = now_s, newest_ms
        self.still_hearing(now_s)

    def still_hearing(self, now_s: float) -> None:
        """Records have kept coming without a pause."""
        self.heard_s, self._sent = now_s, {}
        self._pending_s = now_s if self._pending_s is None else self._pending_s
        self._flowing_s = now_s if self._flowing_s is None else self._flowing_s

    @property
    def _now_ms(self) -> float:
        """The event time that the wall clock had reached when records last came."""
        return self._vouched_ms + (self.heard_s - self._woke[0]) * SECOND_MS if self._woke else 0

    def sent(self, tick: Tick, now_s: float) -> None:
        self._sent[tick.kind], self._pending_s = now_s, None
        if tick.kind in ("due", "now"):
            self._doubting_s = None
        elif tick.kind == "idle":
            self._flowing_s = None
        elif tick.kind == "forwarded":
            self._released_s = now_s
            self._forwarded = deque(one for one in self._forwarded if one[2] > tick.time_ms)

    def next_timer(self, now_s: float) -> Timer | None:
        backlog, for_doubts = self.region.windower.backlog(), self._for_doubts()
        if backlog.forwarded_ms:
            return self._for_forwarded(now_s, *backlog.forwarded_ms) or for_doubts
        self._forwarded.clear()
        timers = [self._for_pending(backlog), self._for_idle(backlog), self._for_flowing(backlog), for_doubts]
        return min(filter(None, timers), key=lambda timer: timer.due_s, default=None) or self._for_silence()

    def _for_pending(self, backlog: Backlog) -> Timer | None:
        if "due" in self._sent or not (backlog.has_pending or self.region.windower.held.has_doubts):
            self._pending_s = None
            return None
        due_s = self.heard_s + self.least_pause_s
        if self.region.windower.stream == "kpis":
            due_s = min(due_s, self.next_look_s())
        return Timer(due_s, Tick("due", int(self._now_ms)))

    def _for_doubts(self) -> Timer | None:
        """A feed that resumes after a gap may not pause again, and must not wait for that."""
        if not self.region.windower.held.has_doubts or self._sent.keys() & {"due", "now"}:
            self._doubting_s = None
            return None
        self._doubting_s = self.heard_s if self._doubting_s is None else self._doubting_s
        return Timer(self._doubting_s + self._prompt_s, Tick("now", int(self._now_ms)))

    def _for_idle(self, backlog: Backlog) -> Timer | None:
        if backlog.idle_until_ms is None or "idle" in self._sent:
            return None
        patience_s, windower = backlog.patience_s, self.region.windower
        burst_s = min(self._burst_s(windower.state.timeline.newest_ms), self._earlier_burst_s, _USUAL_BURST_S)
        if not windower.schema.counters and burst_s > 2 * self.settings.idle_s:
            # The feed comes in files, and the next one has the rest of the last window.
            patience_s = max(patience_s, 1.25 * burst_s)
        return Timer(self.heard_s + patience_s, Tick("idle", backlog.idle_until_ms))

    def _for_flowing(self, backlog: Backlog) -> Timer | None:
        if backlog.flowing_until_ms is None or self._flowing_s is None:
            self._flowing_s = None
            return None
        # Any other site will send its first file before this one sends its second.
        wait_s = LONGEST_FIRST_FILE_MS / SECOND_MS if self._has_only_one_file() else _FLOWING_S
        return Timer(self._flowing_s + wait_s, Tick("idle", backlog.flowing_until_ms))

    def _has_only_one_file(self) -> bool:
        """Whether all that the feed has ever sent came in one short burst, from about one site's cells."""
        # Someone who tries out a file of several sites must not wait a quarter of an hour for its alerts.
        if self.region.windower.sources.known.sum() > _USUAL_CELLS_OF_A_SITE:
            return False
        if self._woke is None or self._woke[1] > NEVER or self.heard_s - self._woke[0] > _FLOWING_S / 2:
            return False
        return self._burst_s(self.region.windower.state.timeline.newest_ms) > self.settings.idle_s

    def _for_forwarded(
        self, now_s: float, earliest_ms: int, slowest_ms: int, fastest_ms: int
    ) -> Timer | None:
        """Release what every partition had passed a moment ago, and give up on one that lags for long."""
        seen = self._forwarded
        if not seen or seen[-1][1:] != (slowest_ms, fastest_ms):
            seen.append((now_s, slowest_ms, fastest_ms))
        if now_s - self._released_s < _FORWARD_WAIT_S:
            return None
        give_up_s = _FORWARD_WAIT_S + self.settings.idle_s
        reached = [
            fast if now_s - at_s >= give_up_s else slow
            for at_s, slow, fast in seen
            if now_s - at_s >= _FORWARD_WAIT_S
        ]
        if not reached or max(reached) < earliest_ms:
            return None
        return Timer(now_s, Tick("forwarded", max(reached)), if_all_read=False)

    def _for_silence(self) -> Timer | None:
        silence = self.region.silence
        if silence.is_silent or silence.limit_ms is None:
            return None
        limit_s = wait_s = silence.limit_ms / SECOND_MS
        if not self.settings.silent_after_s:
            # A feed that delivers a day in one go will be quiet for as long. More than that was history.
            burst_s = (
                self._burst_s(self.region.windower.state.timeline.newest_ms) if self._woke else _USUAL_BURST_S
            )
            burst_s = burst_s if burst_s <= _LONGEST_BURST_S else _USUAL_BURST_S
            wait_s += max(burst_s, 2 * self.region.windower.state.sources.common_delay_ms / SECOND_MS)
        due_s = max(self.heard_s + wait_s, self._sent.get("silent", NEVER) + limit_s / 4)
        return Timer(
            due_s, Tick("silent", silence.state.last_end_ms + round((due_s - self.heard_s) * SECOND_MS))
        )

    def _burst_s(self, newest_ms: float) -> float:
        """How much faster than real time the records since the last pause came."""
        if self._woke is None or newest_ms == NEVER:
            return 0
        woke_s, before_ms = self._woke
        before_ms = max(before_ms, self.region.windower.state.timeline.first_ms)
        return max(0.0, (newest_ms - before_ms) / SECOND_MS - (self.heard_s - woke_s))
