"""Periods of counters that can share one cut, since each only repeats the one before.

In a small region a cut costs far more than its rows. While every source delivers each period, exactly on
time, a cut after each would teach nothing about the feed and close the same windows as one cut after all.
Such *steady* periods are left out of the feed's statistics, so it does not matter how many a batch holds.
"""

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.streams.windows.clock_change import repeated_hour_near
from ranwatch.streams.windows.sources import Sources
from ranwatch.streams.windows.state import WindowerState

# One period in so many has a cut of its own, which keeps the statistics fresh and the state small.
_MOST_PERIODS, _MOST_ROWS = 128, 50_000
# The statistics need this many periods to level off after the start, or after a refusal.
_SETTLING_PERIODS = 24


def is_settled(state: WindowerState, sources: Sources) -> bool:
    """Whether all sources are at the same period, with nothing of late to remember."""
    timeline, columns, known = state.timeline, sources.columns, sources.known
    return bool(
        state.sources.records_per_step
        and state.sources.clock_ms == timeline.newest_ms + state.period_ms
        and timeline.newest_ms
        > max(timeline.first_ms, state.refused_at_ms) + _SETTLING_PERIODS * state.period_ms
        and not (timeline.jump or columns.longest_delay_ms.any() or columns.set_aside.any())
        and (columns.latest_ms[known] == timeline.newest_ms).all()
        and (columns.period_ms[known] == state.period_ms).all()
    )


def steady_rows(
    state: WindowerState, sources: Sources, times_ms: Floats, numbers: Ints, timezone: str, one_each: bool
) -> int:
    """How many of the pending rows of a settled feed are whole steady periods.

    `numbers` are their sources. With `one_each`, a source may have only one row in a period.
    """
    newest_ms, period_ms = state.timeline.newest_ms, state.period_ms
    every = int(min(max(_MOST_ROWS // state.sources.records_per_step, 1), _MOST_PERIODS))
    times_ms = times_ms[:_MOST_ROWS]
    stops = (times_ms[1:] != times_ms[:-1]).nonzero()[0][:every] + 1
    count, start_ms = 0, newest_ms + period_ms
    for time_ms, next_ms in zip(times_ms[stops - 1].tolist(), times_ms[stops].tolist(), strict=True):
        is_in_step = time_ms == start_ms and next_ms == start_ms + period_ms
        if (
            not is_in_step
            or start_ms // period_ms % every == 0
            or repeated_hour_near(timezone, int(start_ms))
        ):
            break
        count, start_ms = count + 1, next_ms
    if not count:
        return 0
    known = sources.known
    periods = np.arange(count).repeat(np.diff(stops[:count], prepend=0))
    rows = np.bincount(periods * len(known) + numbers[: len(periods)], minlength=count * len(known))
    is_whole = ((rows if one_each else rows > 0).reshape(count, -1) == known).all(axis=1)
    count = count if is_whole.all() else int(is_whole.argmin())
    return int(stops[count - 1]) if count else 0
