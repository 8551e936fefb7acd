"""Telling a short gap in a feed from a file that is dated a little ahead.

Believed at once, such a file would move its sources on, and their true records would then come too late. So
records after a gap are *early*, and wait. They are believed if the wall clock vouches for them, or if the
feed goes on from there. Otherwise they are dropped, or wait until their time has come.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.streams.windows.closed import Tick
from ranwatch.streams.windows.held import NO_ROWS, HeldRecords
from ranwatch.streams.windows.periods import tolerance_ms
from ranwatch.streams.windows.refusals import MISDATED, Refusals
from ranwatch.streams.windows.sources import NEVER, Sources
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.timeline import Pace

_MOST_EARLY_ROWS = 500_000
# Records may be ahead of the wall clock by this share of a gap, since delays vary.
_LEEWAY = 0.75


class Gaps:
    """Keeps the queue of early records, in order of arrival."""

    def __init__(self, state: WindowerState, held: HeldRecords, sources: Sources, refusals: Refusals) -> None:
        self._state, self._held, self._sources, self._refusals = state, held, sources, refusals

    def hold_back(self, rows: Ints, reach_ms: float) -> Ints:
        """Rows after `reach_ms` become early. Returns the others."""
        held = self._held
        is_early = held.times_ms[rows] > max(reach_ms, self._state.timeline.believed_ms)
        held.early = np.concatenate([held.early, rows[is_early]])
        return rows[~is_early]

    def believed_ms(self, tick: Tick | None, pace: Pace) -> float:
        """The time up to which the early records have turned out to be real."""
        timeline, times_ms = self._state.timeline, self._held.times_ms[self._held.early]
        first_ms, last_ms = float(times_ms.min()), float(times_ms.max())
        # Beyond the horizon it is a jump, which has been believed already.
        if max(first_ms - timeline.newest_ms, last_ms - first_ms) > pace.horizon_ms:
            return last_ms
        if len(times_ms) > _MOST_EARLY_ROWS:
            return last_ms
        if tick is None or tick.kind == "forwarded":
            return NEVER
        if tick.kind == "end":
            return float(times_ms[times_ms <= tick.time_ms].max(initial=NEVER))
        seen_ms = float(times_ms[: timeline.early_at_tick].max(initial=NEVER))
        if NEVER < seen_ms < last_ms and last_ms - first_ms >= pace.delivery_ms:
            return last_ms
        # The wall clock will reach any date in the end, so it only vouches for what has just come.
        new_ms = float(times_ms[timeline.early_at_tick :].max(initial=NEVER))
        return new_ms if new_ms <= tick.time_ms + _LEEWAY * pace.gap_ms else NEVER

    def believe(self, until_ms: float, rows: Ints) -> None:
        """The early records up to this time become pending again, with these rows and the doubted ones."""
        held, timeline = self._held, self._state.timeline
        believed = self._remove(held.times_ms[held.early] <= until_ms)
        rows, held.doubted = np.sort(np.concatenate([believed, held.doubted, rows])), NO_ROWS
        self._sources.columns.set_aside[held.sources[believed]] = 0
        timeline.believed_ms = max(timeline.believed_ms, until_ms)
        self._state.counted_rows -= len(rows)
        held.put_back(rows)

    def with_due(self, rows: Ints, pace: Pace) -> Ints:
        """These rows, after the early ones whose time has come with them.

        That is when their own source has got there, or when the others are a period and its delay beyond.
        """
        held, sources = self._held, self._sources
        reached_ms = sources.columns.latest_ms.copy()
        np.maximum.at(reached_ms, held.sources[rows], held.times_ms[rows])
        newest_ms = held.times_ms[rows].max(initial=self._state.timeline.newest_ms)
        reached_ms = np.maximum(reached_ms, newest_ms - pace.period_ms - sources.allowed_delays_ms())
        reached_ms += tolerance_ms(pace.period_ms)
        due = self._remove(held.times_ms[held.early] <= reached_ms[held.sources[held.early]])
        sources.set_aside(held.sources[held.early])
        return np.concatenate([due, rows])

    def note_tick(self, pace: Pace) -> None:
        """Drop the reports that the tick before saw, if their source has gone on and the gap is still there.

        Counters can stay, since the true row will replace a misdated one.
        """
        held, timeline = self._held, self._state.timeline
        first_ms = held.times_ms[held.early].min(initial=np.inf)
        if timeline.early_at_tick and not pace.period_ms and first_ms > timeline.newest_ms + pace.gap_ms:
            has_gone_on = self._sources.columns.heard_at[held.sources[held.early]] > timeline.read_at_tick
            self.drop(has_gone_on & (np.arange(len(held.early)) < timeline.early_at_tick))
        timeline.early_at_tick, timeline.read_at_tick = len(held.early), self._state.sources.records_read

    def drop(self, chosen: Flags) -> None:
        self._refusals.add(self._remove(chosen), MISDATED)

    def _remove(self, chosen: Flags) -> Ints:
        held, timeline = self._held, self._state.timeline
        timeline.early_at_tick -= int(np.count_nonzero(chosen[: timeline.early_at_tick]))
        rows, held.early = held.early[chosen], held.early[~chosen]
        return rows
