"""What KPIs and handover counters share: periods, duplicates, and rows that come too late to be judged.

The log is cut where a second new period begins, and at ticks, but `steady` periods share a cut. A row that is
too late to be judged is still accepted, and goes to the monitors as history.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.settings.feed import FeedSettings
from ranwatch.core.sorting import rising_order, run_starts
from ranwatch.streams.routing import is_own
from ranwatch.streams.windows import periods, steady
from ranwatch.streams.windows.clock_change import are_second_values
from ranwatch.streams.windows.closed import Backlog, ClosedWindow, Tick
from ranwatch.streams.windows.duplicates import merged_counters
from ranwatch.streams.windows.fingerprints import fingerprints, forget_old, note_new
from ranwatch.streams.windows.held import NO_ROWS
from ranwatch.streams.windows.refusals import TOO_OLD
from ranwatch.streams.windows.sources import NEVER
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.timeline import Pace
from ranwatch.streams.windows.windower import Windower

OLDEST_HISTORY_MS = 90 * DAY_MS
_LONGEST_DELAY_MS = 26 * HOUR_MS
_MOST_CUT_ROWS = 100_000
_LONGEST_PATIENCE_MS = 5 * MINUTE_MS


class CounterWindower(Windower):
    """The base of the two windowers whose rows each describe a period."""

    is_sparse: ClassVar[bool]
    """A source has any number of rows in a period, and none if it is quiet. Otherwise it has one."""

    def __init__(self, stream: str, settings: FeedSettings, state: WindowerState) -> None:
        super().__init__(stream, settings, state)
        self.closed: list[tuple[ClosedWindow, Ints]] = []
        self._counted: dict[str, list[Ints]] = {"accepted": [], "duplicate": []}
        self._is_next_period = False

    @property
    def step_ms(self) -> int:
        return self.state.period_ms or periods.GUESS_MS

    @property
    def pace(self) -> Pace:
        step_ms, delay_ms = self.step_ms, self.state.sources.common_delay_ms
        horizon_ms = max(10 * MINUTE_MS, 6 * step_ms) + 2 * delay_ms
        pace = Pace(step_ms, 1.2 * step_ms, horizon_ms, delivery_ms=0.9 * step_ms + delay_ms)
        return pace if self.state.period_ms else pace._replace(gap_ms=np.inf, horizon_ms=periods.LONGEST_MS)

    @property
    def jitter_ms(self) -> float:
        return periods.tolerance_ms(self.step_ms) if self.state.period_ms else 0

    def periods_ms(self) -> Floats:
        """By source. One that has reported only once is taken to have the region's."""
        own_ms = self.sources.columns.period_ms
        return np.where(own_ms > 0, own_ms, self.step_ms)

    def progress_ms(self) -> Floats:
        return self.sources.columns.latest_ms + self.periods_ms()

    def overdue(self) -> Flags:
        usual_ms = self.sources.allowed_delays_ms()
        return self.sources.known & self.is_later_than(usual_ms, self.progress_ms() + self.periods_ms())

    def lateness_ms(self, ends_ms: Floats | float, now_ms: float) -> Floats:
        """How late rows with these ends are: 1 ms if they have been overtaken by less than a period."""
        clock_ms, overtaken = self.state.sources.clock_ms, self.state.overtaken
        if now_ms == NEVER:
            return np.zeros(np.shape(ends_ms))
        late_ms = np.asarray(now_ms - ends_ms)
        late_ms = np.where(np.abs(late_ms) <= self.jitter_ms, 0, late_ms)
        return late_ms + (overtaken and now_ms <= clock_ms + self.jitter_ms)

    def is_later_than(self, delays_ms: Floats, ends_ms: Floats | float) -> Flags:
        """Whether rows with these ends, which have not come, are later than these delays."""
        return self.lateness_ms(ends_ms, self.state.sources.clock_ms) > self.with_margin_ms(delays_ms)

    def with_margin_ms(self, delays_ms: Floats) -> Floats:
        """Delays fade between the times that they are seen, so they get a margin, in whole periods."""
        steps = np.round(1.25 * delays_ms / self.step_ms)
        return np.where(delays_ms > 0, steps * self.step_ms + self.jitter_ms + 1, 0)

    @abstractmethod
    def _place(self, rows: Ints) -> None:
        """Note the progress that a cut's new rows show, and make them wait or add them to the history."""

    @abstractmethod
    def _close(self, tick: Tick | None, is_full: bool) -> None:
        """Close the windows that can be. `is_full` means that only the number of rows made this cut."""

    @abstractmethod
    def _is_waiting(self) -> bool:
        """Whether an idle tick would do something."""

    def add_history(self, rows: Ints) -> None:
        if len(rows):
            times_ms, lengths_ms = self.held.times_ms[rows], self.periods_ms()[self.held.sources[rows]]
            for start_ms, end_ms, places in periods.by_period(times_ms, lengths_ms, self.jitter_ms):
                self.closed.append((ClosedWindow("history", start_ms, end_ms), rows[places]))

    def in_source_order(self, rows: Ints) -> tuple[Ints, Floats]:
        """The rows source by source in time order, and for each how far its source was before it."""
        held = self.held
        rows = rows[held.times_ms[rows].argsort(kind="stable")]
        rows = rows[rising_order(held.sources[rows])]
        sources, previous_ms = held.sources[rows], np.concatenate([[NEVER], held.times_ms[rows[:-1]]])
        previous_ms = np.where(run_starts(sources), NEVER, previous_ms)
        return rows, np.maximum(previous_ms, self.sources.columns.latest_ms[sources])

    def note_newest(self, sources: Ints, times_ms: Floats, steps_ms: Floats) -> None:
        """These rows each took their source on to a new period. A source's first step is infinite."""
        columns, is_first = self.sources.columns, steps_ms == np.inf
        periods.learn_periods(columns, sources, steps_ms, self.state.period_ms, self.is_sparse)
        np.maximum.at(columns.latest_ms, sources, times_ms)
        columns.first_ms[sources[is_first]] = times_ms[is_first]

    def note_delays(self, sources: Ints, times_ms: Floats) -> None:
        state = self.state.sources
        if len(sources) and self.state.period_ms and times_ms.min() < state.lead_ms - self.jitter_ms:
            delays_ms = self.lateness_ms(
                times_ms + self.periods_ms()[sources], max(state.lead_ms, state.clock_ms)
            )
            if delays_ms.max() > 0:
                longest_ms = max(_LONGEST_DELAY_MS, 3 * self.step_ms)
                is_young = state.clock_ms - self.state.timeline.first_ms <= delays_ms.max() + 2 * self.step_ms
                self.sources.learn_delays(sources, delays_ms.clip(0, longest_ms), at_once=bool(is_young))

    def _is_settled(self) -> bool:
        held = self.held
        if held.has_doubts or len(held.waiting):
            return False
        return steady.is_settled(self.state, self.sources, self.is_sparse)

    def _next_cut(self, times_ms: Floats, sources: Ints) -> int | None:
        state = self.state
        self._is_next_period = False
        while not state.period_ms:
            if (count := state.first_cut_rows) > len(times_ms):
                return None
            if count >= _MOST_CUT_ROWS:
                state.first_cut_rows = _MOST_CUT_ROWS
                return count
            state.period_ms = periods.step_between_reports(times_ms[:count], sources[:count]) or 0
            state.first_cut_rows += count // 4
        if times_ms[0] == state.sources.clock_ms and self._is_settled():
            zone = self.calendar.timezone
            if count := steady.steady_rows(state, self.sources, times_ms, sources, zone, self.is_sparse):
                self.is_steady = self._is_next_period = True
                return count
        return self._second_new_period(times_ms)

    def _second_new_period(self, times_ms: Floats) -> int | None:
        """Where it begins. The search looks a few periods ahead first, since a batch may hold thousands."""
        look = min(4 * len(self.sources.state.ids) + 16, _MOST_CUT_ROWS)
        while True:
            seen_ms = times_ms[:look]
            new_ms = np.where(seen_ms > self.state.timeline.newest_ms + self.jitter_ms, seen_ms, np.inf)
            begins = seen_ms - np.minimum.accumulate(new_ms) >= self.step_ms / 2
            if begins.any():
                self._is_next_period = True
                return int(begins.argmax())
            if look >= min(len(times_ms), _MOST_CUT_ROWS):
                return _MOST_CUT_ROWS if len(times_ms) >= _MOST_CUT_ROWS else None
            look = min(4 * look, _MOST_CUT_ROWS)

    def _reach_ms(self, times_ms: Floats, gap_ms: float) -> float:
        # A cut has one new period. Any beyond it came first, and the true one does not make them true.
        return self.state.timeline.newest_ms + gap_ms

    def _take(self, rows: Ints, tick: Tick | None) -> None:
        state = self.state
        if len(rows):
            if not state.period_ms:
                self._learn_first_period(rows)
            rows = self._accept(self._without_duplicates(rows))
        if self.is_steady:
            self.sources.skip_to(state.timeline.newest_ms + state.period_ms)
        elif self.sources.advance_clock(self.progress_ms(), self.step_ms, starting=not state.period_ms):
            state.overtaken = False
            self.note_step(rows)
        if tick is None:
            state.overtaken |= self._is_next_period
        elif tick.kind in ("idle", "end") and tick.time_ms >= state.sources.clock_ms - 2 * self.step_ms:
            state.overtaken = True
        self._close(tick, is_full=tick is None and not self._is_next_period)

    def _accept(self, rows: Ints) -> Ints:
        """Returns those of these new rows that were not refused."""
        if self.is_steady:
            self._place(rows)
        else:
            rows = self._without_too_old(rows)
            times_ms, sources = self.held.times_ms[rows], self.held.sources[rows]
            is_recent = times_ms >= self.sources.columns.latest_ms[sources]
            self._skip_gap(times_ms)
            self._place(rows)
            self.sources.note_usable(sources[is_recent])
            self._learn_usual_period()
            forget_old(self.state)
        self._counted["accepted"].append(rows)
        return rows

    def _without_too_old(self, rows: Ints) -> Ints:
        timeline, clock_ms = self.state.timeline, self.state.sources.clock_ms
        oldest_ms = timeline.newest_ms - max(OLDEST_HISTORY_MS, 24 * self.step_ms)
        too_old = self.held.times_ms[rows] < min(oldest_ms, max(timeline.first_ms, clock_ms))
        self.refusals.add(rows[too_old], TOO_OLD)
        return rows[~too_old]

    def _learn_first_period(self, rows: Ints) -> None:
        """A tick has come before most cells reported twice. Those that did are all there is to go by."""
        held, known = self.held, self.sources.known.nonzero()[0]
        rows = rows[held.times_ms[rows] > self.sources.columns.latest_ms[held.sources[rows]]]
        if not len(rows):
            return
        times_ms = np.r_[self.sources.columns.latest_ms[known], held.times_ms[rows]]
        sources = np.r_[known, held.sources[rows]]
        again = np.isin(sources, held.sources[rows])
        self.state.period_ms = periods.step_between_reports(times_ms[again], sources[again]) or 0
        if self.state.period_ms:
            # The clock has so far rested on a guess.
            self.state.sources.clock_ms = self.state.sources.lead_ms = NEVER

    def _learn_usual_period(self) -> None:
        """The region's period is the median of its sources'."""
        own_ms = self.sources.columns.period_ms
        if len(own_ms := np.sort(own_ms[own_ms > 0])):
            self.state.period_ms = int(own_ms[(len(own_ms) - 1) // 2])

    def _skip_gap(self, times_ms: Floats) -> None:
        """No cell is missing from a period that nobody delivered."""
        clock_ms, lead_ms = self.state.sources.clock_ms, self.state.sources.lead_ms
        resumed_ms = float(times_ms[times_ms >= clock_ms - self.jitter_ms].min(initial=np.inf))
        if clock_ms > NEVER and max(clock_ms + self.jitter_ms, lead_ms) < resumed_ms < np.inf:
            missed_until_ms = self.sources.columns.missed_until_ms
            np.maximum(missed_until_ms, resumed_ms, out=missed_until_ms, where=self.sources.known)

    def _without_duplicates(self, rows: Ints) -> Ints:
        may_be_old = self.held.times_ms[rows] <= self.sources.columns.latest_ms[self.held.sources[rows]]
        is_new = note_new(self.state, self._fingerprints()[rows], may_be_old)
        self._counted["duplicate"].append(rows[~is_new])
        return rows[is_new]

    def _fingerprints(self) -> Hashes:
        """Of all held rows, worked out once for a batch."""
        held = self.held
        if (first := len(held.fingerprints)) < len(held.times_ms):
            subjects = self._subjects()
            new = fingerprints(held.frame[first:], subjects[first:])
            held.fingerprints = np.concatenate([held.fingerprints, new])
        return held.fingerprints

    def _subjects(self) -> Hashes:
        """Likewise."""
        held = self.held
        if (first := len(held.subjects)) < len(held.times_ms):
            # A frame in one piece is quicker to read, but not worth copying many old rows for a few new ones.
            if 2 * first < len(held.times_ms):
                held.parts = [held.frame.rechunk()]
            held.subjects = np.concatenate([held.subjects, self._subjects_from(first)])
        return held.subjects

    def _subjects_from(self, first: int) -> Hashes:
        """The hash of what each held row describes, from this row on."""
        return self.sources.hashes().take(self.held.sources[first:])

    def _in_second_hour(self, rows: Ints) -> Ints:
        keys = fingerprints(self.held.frame[rows], self._subjects()[rows], values_count=False)
        return rows[are_second_values(self.state.repeated_hour, keys, self._fingerprints()[rows])]

    def _make_windows(self) -> None:
        held = self.held
        if self.closed:
            self._subjects()
            held.parts = [held.frame.rechunk()] if held.parts else []
            merged_counters(self.schema, held, self.sources, self.closed, self.output)
            self.closed = []
        for outcome, parts in self._counted.items():
            if len(rows := np.concatenate([NO_ROWS, *parts])):
                own = is_own(held.frame)
                self.output.outcomes[outcome] += len(rows) if own.all() else int(own.gather(rows).sum())
            parts.clear()

    def _drop_finished(self) -> None:
        held = self.held
        held.drop_finished()
        if held.parts and self.schema.open_ended:
            # Or a column that came once would stay for ever.
            rest, declared = held.frame, self.schema.dtypes
            empty = [one.name for one in rest if one.null_count() == rest.height and one.name not in declared]
            held.parts = [rest.drop(empty) if empty else rest]

    def _backlog(self) -> Backlog:
        settings, state = self.settings, self.state
        usual_s = min(self.step_ms / 12, _LONGEST_PATIENCE_MS) / SECOND_MS
        patience_s = max(settings.idle_s, settings.straggler_wait_s or usual_s)
        has_pending = bool(len(self.held.pending))
        if has_pending or state.sources.clock_ms == NEVER or not self._is_waiting():
            return Backlog(has_pending, patience_s=patience_s)
        return Backlog(False, int(state.sources.clock_ms - self.step_ms), patience_s)
