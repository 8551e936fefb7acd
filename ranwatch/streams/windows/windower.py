"""What the windowers of all streams share: cutting the log, and keeping to one timeline."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS, Calendar
from ranwatch.core.records import SCHEMAS
from ranwatch.core.settings.feed import FeedSettings
from ranwatch.streams.windows import forwarded
from ranwatch.streams.windows.clock_change import repeated_hour_near
from ranwatch.streams.windows.closed import Backlog, ClosedWindow, Tick, WindowerOutput
from ranwatch.streams.windows.gaps import Gaps
from ranwatch.streams.windows.held import NO_ROWS, HeldPositions, HeldRecords
from ranwatch.streams.windows.jumps import Jumps
from ranwatch.streams.windows.refusals import CROWDED, Refusals
from ranwatch.streams.windows.sources import NEVER, Sources
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.timeline import Pace

_END_OF_TIME_MS = 1 << 52


class Windower(ABC):
    """One stream of one region. `add` and `tick` cut the log, and a subclass decides at each cut."""

    def __init__(self, stream: str, settings: FeedSettings, state: WindowerState) -> None:
        self.stream, self.schema, self.settings = stream, SCHEMAS[stream], settings
        self.calendar, self.listed_cells = Calendar(), 0
        """These two come from the inventory, and the caller keeps them up to date."""
        self.held, self.output = HeldRecords(), WindowerOutput()
        self.awaited = state.held.all()
        """After a restore: the positions of held records that have not been read again yet."""
        self.is_steady = False
        """The present cut holds periods that say nothing new about the feed: see `steady`."""
        self._is_restoring = bool(len(self.awaited))
        self.state, self.sources = state, Sources(state.sources)
        self.refusals = Refusals(state, self.held, self.sources)
        self._gaps = Gaps(state, self.held, self.sources, self.refusals)
        self._jumps = Jumps(state, self.held, self.sources, self.refusals)

    @property
    @abstractmethod
    def step_ms(self) -> int:
        """The length of a usual window."""

    @property
    @abstractmethod
    def pace(self) -> Pace:
        """What counts as a short or a long time in this feed."""

    @abstractmethod
    def progress_ms(self) -> Floats:
        """By source: the time up to which it has delivered."""

    @abstractmethod
    def overdue(self) -> Flags:
        """By source: whether it is later than usual."""

    @abstractmethod
    def _next_cut(self, times_ms: Floats, sources: Ints) -> int | None:
        """How many of the pending records come before the next cut, if that is among them."""

    @abstractmethod
    def _reach_ms(self, times_ms: Floats, gap_ms: float) -> float:
        """Among the times of one cut, those up to here follow the timeline without a gap."""

    @abstractmethod
    def _take(self, rows: Ints, tick: Tick | None) -> None:
        """Decide on the believed records of one cut."""

    @abstractmethod
    def _make_windows(self) -> None:
        """Add what the cuts have closed to the output. Frames are costly, so this runs once for many cuts."""

    @abstractmethod
    def _in_second_hour(self, rows: Ints) -> Ints:
        """Which of these rows, from the hour that daylight saving repeats, are from its second passing."""

    @abstractmethod
    def _backlog(self) -> Backlog:
        """What the windows are waiting for."""

    def add(self, records: pl.DataFrame) -> WindowerOutput:
        held = self._restored()
        forwarded.enqueue(held, self._hold(records), records.get_column("_via", default=None))
        return self._finished() if self._cut_pending() else WindowerOutput()

    def tick(self, tick: Tick) -> WindowerOutput:
        held = self._restored()
        if tick.kind not in ("due", "now"):
            last_ms = tick.time_ms + (0 if tick.kind == "forwarded" or self.schema.counters else self.step_ms)
            forwarded.release(held, held.times_ms[held.forwarded] <= last_ms)
        while True:
            self._cut_pending()
            rows, held.pending = held.pending, NO_ROWS
            if self._cut(rows, tick):
                break
        if tick.kind == "idle":
            self.state.timeline.note_pause()
        return self._finished()

    def backlog(self) -> Backlog:
        held, timeline = self._restored(), self.state.timeline
        backlog = self._backlog()
        if timeline.behind and timeline.behind[1] > timeline.behind_at_tick_ms:
            behind_ms = int(timeline.behind[1])
            patience_s = max(backlog.patience_s, self.settings.idle_s)
            backlog = Backlog(
                backlog.has_pending, behind_ms, patience_s, None if self.schema.counters else behind_ms
            )
        return replace(backlog, forwarded_ms=forwarded.progress_ms(held)) if len(held.forwarded) else backlog

    def refill(self, records: pl.DataFrame) -> None:
        """After a restore: take back the held ones among records that were seen before."""
        if len(self.awaited) and records.height:
            positions = records["_position"].to_numpy()
            stop = self.awaited.searchsorted(positions[-1], "right")
            wanted, self.awaited = np.isin(positions, self.awaited[:stop]), self.awaited[stop:]
            if wanted.any():
                self._hold(records.filter(wanted))

    def save(self) -> WindowerState:
        if not self._is_restoring:
            positions = self._held_positions()
            self.state.held = HeldPositions(
                {queue: np.diff(values, prepend=0) for queue, values in positions.items() if len(values)}
            )
        return self.state

    def note_step(self, rows: Ints) -> None:
        """The clock moved at this cut."""
        self._jumps.note_step(rows)
        if self._jumps.settle(self.step_ms):
            self._announce(ClosedWindow("settled"))

    def _held_positions(self) -> dict[str, Ints]:
        return self.held.positions_by_queue()

    def _hold(self, records: pl.DataFrame) -> Ints:
        return self.held.append(records, self.sources.numbers(records[self.schema.cell_column]))

    def _restored(self) -> HeldRecords:
        if self._is_restoring:
            self._is_restoring, self.awaited = False, NO_ROWS
            self.held.restore_queues(self.state.held)
        return self.held

    def _cut_pending(self) -> bool:
        """Returns whether there was any cut."""
        held, has_cut = self.held, False
        times_ms, sources = held.times_ms[held.pending], held.sources[held.pending]
        while len(times_ms) and (count := self._next_cut(times_ms, sources)) is not None:
            rows, held.pending, has_cut = held.pending[:count], held.pending[count:], True
            is_done = self._cut(rows, None)
            self.is_steady = False
            if is_done:
                times_ms, sources = times_ms[count:], sources[count:]
            else:
                times_ms, sources = held.times_ms[held.pending], held.sources[held.pending]
        return has_cut

    def _cut(self, rows: Ints, tick: Tick | None) -> bool:
        """Returns False if the timeline changed. Rows are then pending again, to be cut on the new one."""
        self.state.counted_rows += len(rows)
        if (believed := self._believed(rows, tick)) is None:
            return False
        if (admitted := self.sources.admitted(self.held.sources[believed])) is not None:
            self.refusals.add(believed[~admitted], CROWDED)
            believed = believed[admitted]
        self._take(believed, tick)
        pace = self.pace
        if self._jumps.is_real(tick, pace):
            self._jump()
            return False
        if tick and tick.kind == "end":
            self._jumps.drop_until(tick.time_ms)
        elif tick and tick.kind != "forwarded":
            self._gaps.note_tick(pace)
        if not self.is_steady:
            steps = 3 if self.schema.counters else pace.delivery_ms / self.step_ms
            self.refusals.count_if_due(steps, self.output)
        return True

    def _believed(self, rows: Ints, tick: Tick | None) -> Ints | None:
        """The rows whose dates hold, which move the timeline on. None if they are pending again."""
        held, timeline, pace = self.held, self.state.timeline, self.pace
        if self.is_steady:
            timeline.newest_ms = float(held.times_ms[rows[-1]])
            return rows
        if len(rows):
            self._undo_clock_change(rows)
            horizon_ms = min(pace.horizon_ms, max(HOUR_MS, 6 * self.step_ms))
            if rewind := timeline.rewind_for(held.times_ms[rows], horizon_ms, pace.delivery_ms):
                self._rewind(rows, ClosedWindow(rewind))
                return None
        has_begun = timeline.newest_ms > NEVER
        if len(rows) or len(held.doubted):
            rows = self._jumps.believed(rows, tick, pace)
        if len(rows) and has_begun:
            rows = self._gaps.hold_back(rows, self._reach_ms(held.times_ms[rows], pace.gap_ms))
        if len(held.early):
            if (until_ms := self._gaps.believed_ms(tick, pace)) > NEVER:
                self._gaps.believe(until_ms, rows)
                return None
            rows = self._gaps.with_due(rows, pace)
        timeline.newest_ms = float(held.times_ms[rows].max(initial=timeline.newest_ms))
        return rows

    def _jump(self) -> None:
        if len(self.held.early):
            # These come before the jump, which a later cut will find again.
            self._gaps.believe(float(self.held.times_ms[self.held.early].max()), NO_ROWS)
            return
        self._take(NO_ROWS, Tick("idle", int(self.state.timeline.newest_ms)))
        self._announce(ClosedWindow("jump"))
        self._jumps.follow()

    def _undo_clock_change(self, rows: Ints) -> None:
        """A local time in the repeated hour was read as its first passing, unless one file held both."""
        times_ms = self.held.times_ms[rows]
        if hour := repeated_hour_near(self.calendar.timezone, int(times_ms[-1])):
            inside = rows[(times_ms >= hour[0]) & (times_ms < hour[1])]
            if len(inside):
                self.held.move_an_hour_on(self._in_second_hour(inside))
        elif self.state.repeated_hour:
            self.state.repeated_hour = {}

    def _rewind(self, rows: Ints, announcement: ClosedWindow) -> None:
        """Close the misdated timeline's windows, and learn the feed anew from these rows."""
        rows = self._jumps.take_back(rows)
        self._gaps.drop(np.ones(len(self.held.early), np.bool_))
        self._take(NO_ROWS, Tick("end", _END_OF_TIME_MS))
        self._announce(announcement)
        self.sources.forget_all()
        self.state.start_again(self.sources.state)
        self.held.put_back(rows)

    def _announce(self, window: ClosedWindow) -> None:
        self._make_windows()
        self.output.windows.append((window, None))

    def _finished(self) -> WindowerOutput:
        held = self.held
        self._make_windows()
        output, self.output = self.output, WindowerOutput()
        self.refusals.give_out(output)
        self._drop_finished()
        held.sources = self.sources.drop_blank(held.sources)
        return output

    def _drop_finished(self) -> None:
        self.held.drop_finished()
