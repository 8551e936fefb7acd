"""Windows of handover counters. A cell is judged by its neighbours' rows, so a period waits for them all."""

import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.streams.windows import periods
from ranwatch.streams.windows.closed import ClosedWindow, Tick
from ranwatch.streams.windows.counters import CounterWindower
from ranwatch.streams.windows.sources import NEVER

# Fewer cells than this with a longer period are taken for quiet ones, which have no row in most periods.
_LEAST_SLOW_SHARE = 0.15


class HandoverWindower(CounterWindower):
    """Closes a period when every source has delivered it or is overdue by its own habit."""

    def _place(self, rows: Ints) -> None:
        held, columns = self.held, self.sources.columns
        times_ms = np.full(len(columns.latest_ms), NEVER)
        times_ms[held.sources[rows]] = held.times_ms[rows]
        heard = (times_ms > NEVER).nonzero()[0]
        moving = heard[times_ms[heard] > columns.latest_ms[heard] + self.jitter_ms]
        self.note_newest(moving, times_ms[moving], is_sparse=True)
        # A file that comes after the next one tells the delay too, but a backlog or a resent file does not.
        recent = heard[
            times_ms[heard]
            >= np.maximum(columns.latest_ms[heard] - 1.5 * self.step_ms, columns.first_ms[heard])
        ]
        self.note_delays(recent, times_ms[recent])
        is_open = held.times_ms[rows] >= self.state.closed_until_ms
        held.waiting = np.concatenate([held.waiting, rows[is_open]])
        self.add_history(rows[~is_open])

    def _close(self, tick: Tick | None, is_full: bool) -> None:
        held, state = self.held, self.state
        while len(held.waiting) and not is_full:
            times_ms = held.times_ms[held.waiting]
            start_ms, length_ms = self._window_of(float(times_ms.min()))
            end_ms = start_ms + length_ms
            bound_ms = end_ms - periods.tolerance_ms(length_ms) if state.period_ms else start_ms + 1
            inside = times_ms < bound_ms
            absent = self.sources.known & (self.sources.count(held.sources[held.waiting[inside]]) == 0)
            if not self._can_close(tick, start_ms, end_ms, absent):
                break
            window = ClosedWindow(
                "judge", start_ms, end_ms, unknown=self._unknown(end_ms, absent), is_early=not state.period_ms
            )
            self.closed.append((window, held.waiting[inside]))
            held.waiting, state.closed_until_ms = held.waiting[~inside], bound_ms

    def _window_of(self, earliest_ms: float) -> tuple[int, int]:
        """The start and length of the window with this time.
        Shorter periods are gathered into the longest."""
        columns = self.sources.columns
        if columns.period_ms.max() > self.step_ms:
            own_ms = np.sort(columns.period_ms[columns.period_ms > 0])
            length_ms = own_ms[int(len(own_ms) * (1 - _LEAST_SLOW_SHARE))]
            if length_ms > self.step_ms and np.count_nonzero(own_ms == length_ms) >= _LEAST_SLOW_SHARE * len(
                own_ms
            ):
                phase_ms = columns.latest_ms[columns.period_ms == length_ms].max()
                start_ms = (
                    earliest_ms - (earliest_ms - phase_ms + self.jitter_ms) % length_ms + self.jitter_ms
                )
                if start_ms >= self.state.closed_until_ms - self.jitter_ms:
                    return round(start_ms), int(length_ms)
        return int(earliest_ms), self.step_ms

    def _can_close(self, tick: Tick | None, start_ms: int, end_ms: int, absent: Flags) -> bool:
        state = self.state.sources
        if tick and start_ms <= tick.time_ms and (tick.kind == "end" or self._gives_up(tick)):
            return True
        if not self.state.period_ms or end_ms > state.clock_ms + self.jitter_ms:
            return False
        delays_ms = self.sources.allowed_delays_ms()
        has_passed = self.progress_ms() >= end_ms - self.jitter_ms
        # A source whose files overtake each other may have sent the next period and still owe this one.
        owing = self.sources.known & (~has_passed | (absent & (delays_ms > 0)))
        return bool(self.is_later_than(delays_ms[owing], float(end_ms)).all())

    def _gives_up(self, tick: Tick) -> bool:
        """An idle tick closes a window, unless some source is known to take longer than the ticker waits."""
        return tick.kind == "idle" and not self.sources.columns.usual_delay_ms.any()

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
