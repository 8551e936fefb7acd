"""Telling a real jump in time from a wrong date.

Records far ahead of all others are *doubted*. They are believed once most sources go on from there, and
dropped if their source goes on from where it was. A jump that was believed can still be taken back.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.sorting import count_distinct
from ranwatch.streams.windows.closed import Tick
from ranwatch.streams.windows.held import NO_ROWS, HeldRecords
from ranwatch.streams.windows.refusals import MISDATED, Refusals
from ranwatch.streams.windows.sources import NEVER, Sources
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.timeline import Pace, Timeline

_MOST_DOUBTED_ROWS = 1_000_000
_STEPS_TO_SETTLE = 720


class Jumps:
    """Keeps the queue of doubted records."""

    def __init__(self, state: WindowerState, held: HeldRecords, sources: Sources, refusals: Refusals) -> None:
        self._state, self._held, self._sources, self._refusals = state, held, sources, refusals

    def believed(self, rows: Ints, tick: Tick | None, pace: Pace) -> Ints:
        """The rows that belong to the timeline, doubted ones that it has reached included."""
        held, timeline = self._held, self._state.timeline
        near_ms = timeline.newest_ms + pace.horizon_ms
        confirmed_ms = float(held.times_ms[held.early].max(initial=timeline.believed_ms))
        if tick and tick.kind in ("due", "now", "idle") and timeline.newest_ms > NEVER:
            confirmed_ms = max(confirmed_ms, tick.time_ms)
        if len(held.doubted):
            # Before the timeline moves, or it could reach rows that their source has already disowned.
            self._drop_disowned(rows, near_ms)
            rows = np.concatenate([held.doubted, rows])
        times_ms = held.times_ms[rows]
        near = times_ms <= timeline.reach_ms(times_ms, pace.horizon_ms, confirmed_ms)
        held.doubted, rows = rows[~near], rows[near]
        if len(held.doubted):
            self._sources.set_aside(held.sources[held.doubted])
            self._drop_disowned(rows, near_ms)
            self._drop(np.arange(len(held.doubted)) < len(held.doubted) - _MOST_DOUBTED_ROWS)
        return rows

    def is_real(self, tick: Tick | None, pace: Pace) -> bool:
        """Whether the feed goes on from the doubted records."""
        held, timeline = self._held, self._state.timeline
        times_ms = held.times_ms[held.doubted]
        if not len(times_ms) or (first_ms := float(times_ms.min())) <= timeline.newest_ms:
            return False
        # A feed may be nothing but short bursts far apart, so gaps of up to a day count as going on.
        span_ms = Timeline(first_ms, first_ms).reach_ms(times_ms, max(pace.horizon_ms, DAY_MS)) - first_ms
        are_most = count_distinct(held.sources[held.doubted]) >= self._state.sources.majority
        if tick and tick.kind == "end" and first_ms <= tick.time_ms:
            # No more will come to tell, and a trace may well have a gap before its last period.
            leeway_ms = pace.horizon_ms + (60 * DAY_MS if are_most else DAY_MS)
            if first_ms - timeline.newest_ms <= leeway_ms:
                return True
        # A few sources are enough if they have gone on for long while nothing else came.
        alone = span_ms >= pace.horizon_ms and held.positions[held.doubted[0]] > timeline.stepped_at[1]
        return bool(span_ms >= pace.delivery_ms and (are_most or alone))

    def follow(self) -> None:
        """Move the timeline to the doubted records, which become pending again."""
        held, timeline = self._held, self._state.timeline
        rows, held.doubted = held.doubted, NO_ROWS
        timeline.jump = timeline.newest_ms, float(held.times_ms[rows].min())
        timeline.newest_ms = timeline.jump[1] - 1
        self._state.counted_rows -= len(rows)
        held.put_back(rows)

    def take_back(self, rows: Ints) -> Ints:
        """The timeline was misdated. Returns the rows that are not from after its jump."""
        self.drop_until(np.inf)
        misdated = self._held.times_ms[rows] >= (self._state.timeline.jump or (0, np.inf))[1]
        self._refusals.add(rows[misdated], MISDATED)
        return rows[~misdated]

    def note_step(self, rows: Ints) -> None:
        """The clock moved with these rows. Records that were in doubt a whole step ago are misdated."""
        held, timeline = self._held, self._state.timeline
        if len(rows):
            timeline.stepped_at = timeline.stepped_at[1], int(held.positions[rows[-1]])
        if len(held.doubted):
            self._drop(held.positions[held.doubted] < timeline.stepped_at[0])

    def settle(self, step_ms: int) -> bool:
        """Returns True when a jump has lasted so long that it can no longer be taken back."""
        timeline = self._state.timeline
        if timeline.jump and timeline.newest_ms - timeline.jump[1] > _STEPS_TO_SETTLE * step_ms:
            timeline.jump = None
            return True
        return False

    def drop_until(self, time_ms: float) -> None:
        self._drop(self._held.times_ms[self._held.doubted] <= time_ms)

    def _drop_disowned(self, rows: Ints, near_ms: float) -> None:
        """Drop the doubted records whose source has since gone on from where it was."""
        held, latest_ms = self._held, self._sources.columns.latest_ms
        times_ms, sources = held.times_ms[rows], held.sources[rows]
        going_on = (times_ms > latest_ms[sources]) & (times_ms <= near_ms)
        went_on_at = np.full(len(latest_ms), np.iinfo(np.int64).min)
        np.maximum.at(went_on_at, sources[going_on], held.positions[rows[going_on]])
        self._drop(held.positions[held.doubted] < went_on_at[held.sources[held.doubted]])

    def _drop(self, chosen: Flags) -> None:
        self._refusals.add(self._held.doubted[chosen], MISDATED)
        self._held.doubted = self._held.doubted[~chosen]
