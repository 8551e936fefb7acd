"""Periods of counters that can share one cut, since each only repeats the one before.

In a small region a cut costs far more than its rows. While the sources deliver each period, exactly on
time, a cut after each would teach nothing about the feed and close the same windows as one cut after all.
Such *steady* periods are left out of the feed's statistics, so it does not matter how many a batch holds.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.streams.windows.clock_change import repeated_hour_near
from ranwatch.streams.windows.sources import Sources
from ranwatch.streams.windows.state import WindowerState

# One period in so many has a cut of its own, which keeps the statistics fresh and the state small.
_MOST_PERIODS, _MOST_ROWS = 128, 50_000
# The statistics need this many periods to level off after the start, or after a refusal.
_SETTLING_PERIODS = 24
# In a sparse feed so few sources may be without rows. Twice as many may then seem to have a longer period,
# which is still too few to make a window longer.
_MOST_QUIET_SHARE = 0.07


def is_settled(state: WindowerState, sources: Sources, is_sparse: bool) -> bool:
    """Whether the sources are at the same period, with nothing of late to remember.

    A steady period must leave this true, or the cuts would depend on where a batch ends.
    """
    timeline, columns, known = state.timeline, sources.columns, sources.known
    periods_ms, most_quiet = columns.period_ms[known], _most_quiet(known, is_sparse)
    other_periods_ms = periods_ms[periods_ms != state.period_ms]
    return bool(
        state.sources.records_per_step
        and state.sources.clock_ms == timeline.newest_ms + state.period_ms
        and timeline.newest_ms
        > max(timeline.first_ms, state.refused_at_ms) + _SETTLING_PERIODS * state.period_ms
        and not (timeline.jump or timeline.behind or state.repeated_hour)
        and not (has_any(columns.longest_delay_ms) or has_any(columns.set_aside))
        and np.count_nonzero(columns.latest_ms[known] != timeline.newest_ms) <= most_quiet
        and len(other_periods_ms) <= 2 * most_quiet
        and not has_any(other_periods_ms < 1.5 * state.period_ms)
    )


def steady_rows(
    state: WindowerState, sources: Sources, times_ms: Floats, numbers: Ints, timezone: str, is_sparse: bool
) -> int:
    """How many of the pending rows of a settled feed are whole steady periods.

    `numbers` are their sources. Unless the feed `is_sparse`, each must have exactly one row in a period.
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
    offsets = (len(known) * np.arange(count)).repeat(stops[:count] - np.append(0, stops[: count - 1]))
    rows = np.bincount(offsets + numbers[: len(offsets)], minlength=count * len(known)).reshape(count, -1)
    surplus = (rows > 0 if is_sparse else rows) > known
    is_whole = ~surplus.any(axis=1) & ((rows < known).sum(axis=1) <= _most_quiet(known, is_sparse))
    count = count if is_whole.all() else int(is_whole.argmin())
    return int(stops[count - 1]) if count else 0


def _most_quiet(known: Flags, is_sparse: bool) -> int:
    return int(_MOST_QUIET_SHARE * np.count_nonzero(known)) if is_sparse else 0
