"""Learning the period of a feed of counters from the times that its cells report."""

from operator import itemgetter

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.sorting import count_distinct, run_starts
from ranwatch.streams.windows.sources import SourceColumns

GUESS_MS = 15 * MINUTE_MS
"""The length given to a first period that has to be judged before a second is seen."""
JITTER = 1 / 20
"""The share of a period by which a time may stray. Enough for a day that daylight saving shortens."""
LONGEST_MS = 35 * DAY_MS
_MOST_JITTER_MS = 72 * MINUTE_MS
_STEPS_FOR_LONGER = 3
_USUAL_MS = (
    *(seconds * SECOND_MS for seconds in (1, 2, 5, 10, 15, 20, 30)),
    *(minutes * MINUTE_MS for minutes in (1, 2, 5, 10, 15, 20, 30)),
    HOUR_MS,
    DAY_MS,
)


def snapped(step_ms: float) -> int:
    """
    >>> snapped(23 * HOUR_MS) == DAY_MS, snapped(7000)
    (True, 7000)
    """
    usual = (period for period in _USUAL_MS if abs(step_ms - period) <= period * JITTER)
    return next(usual, max(int(step_ms), 1))


def step_between_reports(times_ms: Floats, cells: Ints) -> int | None:
    """The usual time from one report of a cell to its next; None unless most cells reported twice."""
    if times_ms.min() == times_ms.max():
        return None
    order = np.lexsort((times_ms, cells))
    times_ms, cells = times_ms[order], cells[order]
    same_cell = cells[1:] == cells[:-1]
    steps_ms = np.diff(times_ms)
    repeats = same_cell & (steps_ms > 0) & (steps_ms <= LONGEST_MS)
    if 2 * count_distinct(cells[1:][repeats]) <= len(cells) - np.count_nonzero(same_cell):
        return None
    return snapped(float(np.quantile(steps_ms[repeats], 0.5, method="lower")))


def tolerance_ms(period_ms: float) -> float:
    """Times that differ by no more than this are the same period's."""
    return min(period_ms * JITTER, _MOST_JITTER_MS)


def learn_periods(
    columns: SourceColumns, sources: Ints, steps_ms: Floats, usual_ms: int, is_sparse: bool
) -> None:
    """From the sources' steps to newer rows, given source by source and oldest first.

    A shorter period is believed at once. A longer step is more often a gap, so it must come three times in a
    row. A source's first step is believed too, unless its rows are sparse. `usual_ms` is the region's period.
    """
    while True:
        periods_ms = columns.period_ms[sources]
        changed = (np.abs(steps_ms - periods_ms) > periods_ms * JITTER) & (steps_ms <= LONGEST_MS)
        if not changed.any():
            columns.equal_steps[sources] = 0
            return
        # Each round takes a source's steps up to its first change, since later ones depend on that.
        changes = changed.nonzero()[0]
        changes = changes[run_starts(sources[changes])]
        change_at = np.full(len(columns.period_ms), len(sources))
        change_at[sources[changes]] = changes
        beyond = np.arange(len(sources)) - change_at[sources]
        columns.equal_steps[sources[beyond < 0]] = 0
        _follow_changes(columns, sources[changes], steps_ms[changes], usual_ms, is_sparse)
        sources, steps_ms = sources[beyond > 0], steps_ms[beyond > 0]


def _follow_changes(
    columns: SourceColumns, sources: Ints, steps_ms: Floats, usual_ms: int, is_sparse: bool
) -> None:
    periods_ms = columns.period_ms[sources]
    distinct_ms, which = np.unique(steps_ms, return_inverse=True)
    steps_ms = np.array([snapped(step_ms) for step_ms in distinct_ms.tolist()], np.float64)[which]
    steps_ms[np.abs(steps_ms - usual_ms) <= usual_ms * JITTER] = usual_ms
    again = np.abs(steps_ms - columns.last_step_ms[sources]) <= steps_ms * JITTER
    in_a_row = columns.equal_steps[sources] * again + 1
    columns.equal_steps[sources], columns.last_step_ms[sources] = in_a_row, steps_ms
    periods_ms = np.where(periods_ms > 0, periods_ms, usual_ms if is_sparse and usual_ms else steps_ms)
    believed = (steps_ms < 0.8 * periods_ms) | (in_a_row >= _STEPS_FOR_LONGER)
    columns.period_ms[sources] = np.where(believed, steps_ms, periods_ms)


def by_period(times_ms: Floats, lengths_ms: Floats, jitter_ms: float) -> list[tuple[int, int, Ints]]:
    """The start and end of each period, oldest first, with the places of its rows in time order.

    >>> groups = by_period(np.array([60.0, 0, 61, 1]), np.array([60, 60, 60, 15]), jitter_ms=3)
    >>> [(start_ms, end_ms, places.tolist()) for start_ms, end_ms, places in groups]
    [(0, 60, [1]), (1, 16, [3]), (60, 120, [0, 2])]
    """
    groups = []
    for length_ms in sorted(set(lengths_ms[run_starts(lengths_ms)].astype(np.int64).tolist())):
        places = (lengths_ms == length_ms).nonzero()[0]
        places = places[times_ms[places].argsort(kind="stable")]
        sorted_ms = times_ms[places]
        firsts = run_starts(sorted_ms).nonzero()[0]
        starts_ms, done = sorted_ms[firsts], 0
        stops = sorted_ms.searchsorted(starts_ms + jitter_ms, "right")
        for first, stop, start_ms in zip(firsts.tolist(), stops.tolist(), starts_ms.tolist(), strict=True):
            if first >= done:
                groups.append((int(start_ms), int(start_ms) + length_ms, places[first:stop]))
                done = stop
    return sorted(groups, key=itemgetter(0, 1))
