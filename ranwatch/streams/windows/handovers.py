"""Windows of handover counters. A cell is judged by its neighbours' rows, so a period waits for them all."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.sorting import run_starts
from ranwatch.streams.windows import periods
from ranwatch.streams.windows.closed import ClosedWindow, Tick
from ranwatch.streams.windows.counters import CounterWindower

# Fewer cells than this with a longer period are taken for quiet ones, which have no row in most periods.
_LEAST_SLOW_SHARE = 0.15


class HandoverWindower(CounterWindower):
    """Closes a period when every source has delivered it or is overdue by its own habit."""

    def _place(self, rows: Ints) -> None:
        held = self.held
        times_ms = held.times_ms[rows]
        # A cell's relations mostly come together, and one of them is enough to show its progress.
        self._note_progress(rows[run_starts(held.sources[rows]) | run_starts(times_ms)])
        is_open = times_ms >= self.state.closed_until_ms
        held.waiting = np.concatenate([held.waiting, rows[is_open]])
        self.add_history(rows[~is_open])

    def _note_progress(self, rows: Ints) -> None:
        rows, before_ms = self.in_source_order(rows)
        times_ms, sources, columns = self.held.times_ms[rows], self.held.sources[rows], self.sources.columns
        moving = (times_ms > before_ms + self.jitter_ms).nonzero()[0]
        self.note_newest(
            sources[moving], times_ms[moving], times_ms[moving] - before_ms[moving], is_sparse=True
        )
        # A file that comes after the next one tells the delay too, but a backlog or a resent file does not.
        recent = times_ms >= np.maximum(before_ms - 1.5 * self.step_ms, columns.first_ms[sources])
        self.note_delays(sources[recent], times_ms[recent])

    def _close(self, tick: Tick | None, is_full: bool) -> None:
        held, state = self.held, self.state
        if is_full or not len(held.waiting):
            return
        held.waiting = held.waiting[held.times_ms[held.waiting].argsort(kind="stable")]
        times_ms, sources, known = held.times_ms[held.waiting], held.sources[held.waiting], self.sources.known
        progress_ms, delays_ms = self.progress_ms(), self.sources.allowed_delays_ms()
        while len(times_ms):
            start_ms, length_ms = self._window_of(float(times_ms[0]))
            end_ms = start_ms + length_ms
            bound_ms = end_ms - periods.tolerance_ms(length_ms) if state.period_ms else start_ms + 1
            count = int(times_ms.searchsorted(bound_ms))
            absent = known & (self.sources.count(sources[:count]) == 0)
            # A source whose files overtake each other may have sent the next period and still owe this one.
            owing = known & (progress_ms < end_ms - self.jitter_ms) | absent & (delays_ms > 0)
            if not (self._is_forced(tick, start_ms) or self._is_over(end_ms, delays_ms[owing])):
                break
            window = ClosedWindow(
                "judge", start_ms, end_ms, unknown=self._unknown(end_ms, absent), is_early=not state.period_ms
            )
            self.closed.append((window, held.waiting[:count]))
            held.waiting, state.closed_until_ms = held.waiting[count:], bound_ms
            times_ms, sources = times_ms[count:], sources[count:]

    def _window_of(self, earliest_ms: float) -> tuple[int, int]:
        """The start and length of the window with this time. Short periods are gathered into long ones."""
        columns = self.sources.columns
        if columns.period_ms.max() > self.step_ms:
            own_ms = np.sort(columns.period_ms[columns.period_ms > 0])
            length_ms = own_ms[int(len(own_ms) * (1 - _LEAST_SLOW_SHARE))]
            is_slow = columns.period_ms == length_ms
            if length_ms > self.step_ms and np.count_nonzero(is_slow) >= _LEAST_SLOW_SHARE * len(own_ms):
                into_ms = (earliest_ms - columns.latest_ms[is_slow].max() + self.jitter_ms) % length_ms
                start_ms = earliest_ms - into_ms + self.jitter_ms
                if start_ms >= self.state.closed_until_ms - self.jitter_ms:
                    return round(start_ms), int(length_ms)
        return int(earliest_ms), self.step_ms

    def _is_over(self, end_ms: int, delays_ms: Floats) -> bool:
        """Whether the clock has passed this end, by more than the delays of the sources that owe rows."""
        if not self.state.period_ms or end_ms > self.state.sources.clock_ms + self.jitter_ms:
            return False
        return not len(delays_ms) or bool(self.is_later_than(delays_ms, float(end_ms)).all())

    def _is_forced(self, tick: Tick | None, start_ms: int) -> bool:
        """An idle tick closes a window, unless some source is known to take longer than the ticker waits."""
        if tick is None or start_ms > tick.time_ms:
            return False
        return tick.kind == "end" or (tick.kind == "idle" and not self.sources.columns.usual_delay_ms.any())

    def _unknown(self, end_ms: int, absent: Flags) -> tuple[str, ...]:
        columns = self.sources.columns
        if not (absent.any() and (columns.longest_delay_ms.any() or columns.set_aside.any())):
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
