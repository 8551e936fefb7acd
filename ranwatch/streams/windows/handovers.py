"""Windows of handover counters. A cell is judged by its neighbours' rows, so a period waits for them all."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.sorting import run_starts
from ranwatch.core.stable_hash import relation_hashes, text_hashes
from ranwatch.streams.windows import periods
from ranwatch.streams.windows.closed import ClosedWindow, Tick
from ranwatch.streams.windows.counters import CounterWindower
from ranwatch.streams.windows.sources import NEVER

# Fewer cells than this with a longer period are taken for quiet ones, which have no row in most periods.
_LEAST_SLOW_SHARE = 0.15


class HandoverWindower(CounterWindower):
    """Closes a period when every source has delivered it or is overdue by its own habit."""

    is_sparse = True

    def _subjects_from(self, first: int) -> Hashes:
        targets = self.held.frame.get_column("target_cell_id").slice(first)
        numbers = self.sources.find(targets)
        hashes = self.sources.hashes().take(numbers)
        if len(foreign := (numbers < 0).nonzero()[0]):
            hashes[foreign] = text_hashes([name or "" for name in targets[foreign].to_list()])
        return relation_hashes(super()._subjects_from(first), hashes)

    def _place(self, rows: Ints) -> None:
        held = self.held
        times_ms = held.times_ms[rows]
        self._note_progress(rows[_witnesses(held.sources[rows], times_ms, len(self.sources.state.ids))])
        is_open = times_ms >= self.state.closed_until_ms
        held.waiting = np.concatenate([held.waiting, rows[is_open]])
        self.add_history(rows[~is_open])

    def _note_progress(self, rows: Ints) -> None:
        rows, before_ms = self.in_source_order(rows)
        times_ms, sources, columns = self.held.times_ms[rows], self.held.sources[rows], self.sources.columns
        moving = (times_ms > before_ms + self.jitter_ms).nonzero()[0]
        self.note_newest(sources[moving], times_ms[moving], times_ms[moving] - before_ms[moving])
        # A file that comes after the next one tells the delay too, but a backlog or a resent file does not.
        recent = times_ms >= np.maximum(before_ms - 1.5 * self.step_ms, columns.first_ms[sources])
        self.note_delays(sources[recent], times_ms[recent])

    def _close(self, tick: Tick | None, is_full: bool) -> None:
        held, state = self.held, self.state
        if is_full or not len(held.waiting):
            return
        held.waiting = held.waiting[held.times_ms[held.waiting].argsort(kind="stable")]
        times_ms, columns = held.times_ms[held.waiting], self.sources.columns
        step_ms, jitter_ms, slow = self.step_ms, self.jitter_ms, self._slow_period()
        may_be_away = columns.longest_delay_ms.any() or columns.set_aside.any()
        # No source can hold back a window that ends before this.
        longest_ms = self.with_margin_ms(self.sources.allowed_delays_ms()).max()
        past_ms = float(state.sources.clock_ms - jitter_ms - longest_ms) if state.period_ms else NEVER
        while len(times_ms):
            start_ms, length_ms = int(times_ms[0]), step_ms
            if slow:
                start_ms, length_ms = self._long_window(float(times_ms[0]), *slow) or (start_ms, length_ms)
            end_ms = start_ms + length_ms
            bound_ms = end_ms - periods.tolerance_ms(length_ms) if state.period_ms else start_ms + 1
            count = int(times_ms.searchsorted(bound_ms))
            rows = held.waiting[:count]
            if not (end_ms < past_ms or self._is_forced(tick, start_ms) or self._is_over(end_ms, rows)):
                break
            unknown = self._unknown(end_ms, self._absent(rows)) if may_be_away else ()
            window = ClosedWindow("judge", start_ms, end_ms, unknown=unknown, is_early=not state.period_ms)
            self.closed.append((window, rows))
            held.waiting, state.closed_until_ms, times_ms = held.waiting[count:], bound_ms, times_ms[count:]

    def _slow_period(self) -> tuple[int, float] | None:
        """The length and the newest start of a period longer than the usual, if many cells have one."""
        columns = self.sources.columns
        if columns.period_ms.max() > self.step_ms:
            own_ms = np.sort(columns.period_ms[columns.period_ms > 0])
            length_ms = own_ms[int(len(own_ms) * (1 - _LEAST_SLOW_SHARE))]
            is_slow = columns.period_ms == length_ms
            if length_ms > self.step_ms and np.count_nonzero(is_slow) >= _LEAST_SLOW_SHARE * len(own_ms):
                return int(length_ms), float(columns.latest_ms[is_slow].max())
        return None

    def _long_window(self, time_ms: float, length_ms: int, newest_ms: float) -> tuple[int, int] | None:
        """The start and length of the slow period with this time, unless a part of it has closed."""
        start_ms = time_ms - (time_ms - newest_ms + self.jitter_ms) % length_ms + self.jitter_ms
        is_open = start_ms >= self.state.closed_until_ms - self.jitter_ms
        return (round(start_ms), length_ms) if is_open else None

    def _absent(self, rows: Ints) -> Flags:
        """By source: whether it has none of these rows."""
        return self.sources.known & (self.sources.count(self.held.sources[rows]) == 0)

    def _is_over(self, end_ms: int, rows: Ints) -> bool:
        """Whether the clock has passed this end, by more than the delays of the sources that owe rows."""
        if not self.state.period_ms or end_ms > self.state.sources.clock_ms + self.jitter_ms:
            return False
        delays_ms = self.sources.allowed_delays_ms()
        owing = self.sources.known & (self.progress_ms() < end_ms - self.jitter_ms)
        if delays_ms.any():
            # A source whose files overtake each other may have sent the next period and still owe this one.
            owing |= self._absent(rows) & (delays_ms > 0)
        return not owing.any() or bool(self.is_later_than(delays_ms[owing], float(end_ms)).all())

    def _is_forced(self, tick: Tick | None, start_ms: int) -> bool:
        """An idle tick closes a window, unless some source is known to take longer than the ticker waits."""
        if tick is None or start_ms > tick.time_ms:
            return False
        return tick.kind == "end" or (tick.kind == "idle" and not self.sources.columns.usual_delay_ms.any())

    def _unknown(self, end_ms: int, absent: Flags) -> tuple[str, ...]:
        columns = self.sources.columns
        if not absent.any():
            return ()
        away = self.is_later_than(
            columns.longest_delay_ms, np.minimum(self.progress_ms() + self.step_ms, end_ms)
        )
        return self.sources.names(
            absent & (((columns.longest_delay_ms > 0) & ~away) | (columns.set_aside > 0))
        )

    def _is_waiting(self) -> bool:
        held, state = self.held, self.state
        return not state.overtaken and bool((held.times_ms[held.waiting] < state.sources.clock_ms).any())


def _witnesses(sources: Ints, times_ms: Floats, source_count: int) -> Ints:
    """Few rows among which every source has each of its times. One relation shows a cell's progress.

    >>> _witnesses(np.array([0, 1, 0, 1, 1]), np.array([5.0, 5, 5, 5, 6]), source_count=2).tolist()
    [2, 3, 4]
    """
    new_time = run_starts(times_ms)
    starts = new_time.nonzero()[0]
    if len(starts) * source_count > 2 * len(sources):
        # A table by time and source would be mostly empty, so rely on a cell's rows coming together.
        return (new_time | run_starts(sources)).nonzero()[0]
    rows = np.full(len(starts) * source_count, -1)
    offsets = np.arange(0, len(rows), source_count).repeat(np.append(starts[1:], len(sources)) - starts)
    rows[offsets + sources] = np.arange(len(sources))
    return rows[rows >= 0]
