"""Windows of MDT reports and SINR samples, which need the records of many cells.

A window closes when every source has passed its end or is overdue by its own habit. For a prompt feed that
is the grace period after its end. The log is cut where most sources pass such a time.
"""

from dataclasses import replace

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.settings.feed import FeedSettings
from ranwatch.core.sorting import first_sightings
from ranwatch.streams.windows.closed import Backlog, Tick
from ranwatch.streams.windows.held import NO_ROWS, HeldRecords
from ranwatch.streams.windows.open_windows import OpenWindows
from ranwatch.streams.windows.refusals import LATE
from ranwatch.streams.windows.sources import NEVER
from ranwatch.streams.windows.start_up import LONGEST_FIRST_FILE_MS, StartUp
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.timeline import Pace
from ranwatch.streams.windows.waiting_reports import WINDOW_MS
from ranwatch.streams.windows.windower import Windower

LONGEST_DELAY_MS = 70 * MINUTE_MS
_MOST_CUT_ROWS = 250_000
_READ_BEFORE_GROWING = 2000
_DELAY_MARGIN = 1.25
_GAP_MS = 20 * SECOND_MS
# Cells that stop reporting while others still hear them are waited for this long, if they carry this much.
_ON_AIR_WAIT_MS = MINUTE_MS
_ON_AIR_SHARE = 0.02
_BUSY_REPORTS_PER_WINDOW = 5
_TOLERATED_LATE_SHARE = 0.02
_LATE_STEPS_FOR_HABIT = 3


class ReportWindower(Windower):
    """Cuts `mdt` and `sinr` into windows of five seconds."""

    def __init__(self, stream: str, settings: FeedSettings, state: WindowerState) -> None:
        super().__init__(stream, settings, state)
        self._windows = OpenWindows(self.schema, state, self.held)
        self._start_up = StartUp(state, self.sources)

    @property
    def step_ms(self) -> int:
        return WINDOW_MS

    @property
    def pace(self) -> Pace:
        slack_ms = 2 * self.state.sources.common_delay_ms
        return Pace(0, _GAP_MS, horizon_ms=10 * MINUTE_MS + slack_ms, delivery_ms=MINUTE_MS + slack_ms)

    def progress_ms(self) -> Floats:
        return self.sources.columns.latest_ms

    def overdue(self) -> Flags:
        usual_ms = self.sources.allowed_delays_ms()
        # A quiet cell is not late: it is given the time in which it would send ten reports.
        records = self.sources.columns.records
        share = np.maximum(records, 1e-9) / max(records.sum(), 1)
        quiet_ms = 10 * WINDOW_MS / (share * max(self.state.sources.records_per_step, 1))
        return self.sources.known & (self.progress_ms() < self._given_up_ms(usual_ms) - quiet_ms)

    @property
    def _grace_ms(self) -> float:
        return max(self.settings.grace_s * SECOND_MS, self.state.disorder_ms)

    @property
    def _may_be_one_site(self) -> bool:
        return self._start_up.may_be_one_site(self.listed_cells)

    def _next_cut(self, times_ms: Floats, sources: Ints) -> int | None:
        state = self.state
        if state.sources.clock_ms == NEVER:
            return state.first_cut_rows if len(times_ms) >= state.first_cut_rows else None
        # If most sources have stopped they never pass, so two windows' worth of records is a cut too.
        plenty = int(2 * state.sources.records_per_step)
        if not state.sources.records_per_step:
            # Until the rate is known the cuts grow, since each has a cost for every source.
            plenty = max(state.sources.records_read - _READ_BEFORE_GROWING, 0) // 8
        plenty = min(plenty + state.first_cut_rows, _MOST_CUT_ROWS)
        grace_ms = self.settings.grace_s * SECOND_MS
        target_ms = ((state.sources.clock_ms - grace_ms) // WINDOW_MS + 1) * WINDOW_MS + grace_ms
        behind = self.progress_ms() < target_ms
        lacking = max(1, state.sources.majority - len(behind) + int(np.count_nonzero(behind)))
        passing = (times_ms[:plenty] >= target_ms).nonzero()[0]
        if self.held.has_doubts:
            # Reports that will only join the doubtful ones move no source on.
            passing = passing[times_ms[passing] <= state.timeline.newest_ms + _GAP_MS]
        look = 4 * lacking + 16
        while len(passing) >= lacking:
            rows = passing[:look][behind[sources[passing[:look]]]]
            if len(rows) >= lacking and len(firsts := first_sightings(sources[rows])) >= lacking:
                return int(rows[np.partition(firsts, lacking - 1)[lacking - 1]]) + 1
            if look >= len(passing):
                break
            look *= 4
        return plenty if len(times_ms) >= plenty else None

    def _reach_ms(self, times_ms: Floats, gap_ms: float) -> float:
        return self.state.timeline.reach_ms(times_ms, gap_ms, self.state.timeline.believed_ms)

    def _take(self, rows: Ints, tick: Tick | None) -> None:
        mid_file = NO_ROWS
        if len(rows):
            times_ms, sources = self.held.times_ms[rows], self.held.sources[rows]
            oldest_ms = max(self.state.closed_until_ms, self.state.timeline.first_ms - self.pace.horizon_ms)
            is_late = times_ms < oldest_ms
            mid_file = self._note_progress(times_ms, sources, is_late)
            if is_late.any():
                self._note_late(rows[is_late])
                rows, sources = rows[~is_late], sources[~is_late]
            self.sources.note_usable(sources)
            self._windows.accept(rows)
        self._advance_clock(rows)
        awaits_sites = self._may_be_one_site or self._start_up.is_in_first_files
        if tick and tick.kind in ("idle", "end"):
            self._close_before(tick.time_ms + 1, forced=True)
        elif self.state.sources.clock_ms > NEVER and not awaits_sites:
            is_complete = tick is not None and tick.kind == "due"
            watermark_ms = self._watermark_ms(rows, NO_ROWS if is_complete else mid_file, is_complete)
            self._close_before(watermark_ms // WINDOW_MS * WINDOW_MS, forced=False)

    def _advance_clock(self, rows: Ints) -> None:
        """Each step of the clock also updates how far out of order the reports usually are."""
        state, before_ms = self.state, self.state.sources.clock_ms
        late_share = state.late_reports / max(1, state.sources.records_read - state.sources.read_at_step)
        if self.sources.advance_clock(self.progress_ms(), WINDOW_MS, self._start_up.is_on):
            state.late_steps = state.late_steps + 1 if late_share > _TOLERATED_LATE_SHARE else 0
            state.late_reports = 0
            if state.disorder_ms and len(rows):
                faded_ms = state.disorder_ms * 0.5 ** ((state.sources.clock_ms - before_ms) / HOUR_MS)
                oldest_ms = float(np.quantile(self.held.times_ms[rows], 0.01))
                state.disorder_ms = max(faded_ms, before_ms - oldest_ms)
            self.note_step(rows)

    def _note_progress(self, times_ms: Floats, sources: Ints, is_late: Flags) -> Ints:
        """Returns the sources that may be part-way through a file, whose rows need not be in time order."""
        columns, lead_ms = self.sources.columns, self.state.sources.lead_ms
        leads_ms = np.full(len(times_ms), lead_ms)
        if self._start_up.is_on and len(times_ms) > 3:
            # One cut of a thin feed can hold many files. Three reports in a row are no stray.
            runs_ms = np.minimum(np.minimum(times_ms[:-3], times_ms[1:-2]), times_ms[2:-1])
            leads_ms[3:] = np.maximum(np.maximum.accumulate(runs_ms), lead_ms)
        lagging = (times_ms < leads_ms - self._grace_ms).nonzero()[0]
        # Only a source's newest reports tell its delay. Strays and a file that is sent again do not.
        news = lagging[times_ms[lagging] > columns.latest_ms[sources[lagging]]]
        news = news[times_ms[news] > lead_ms - LONGEST_DELAY_MS]
        recent = ~is_late | (times_ms > lead_ms - LONGEST_DELAY_MS) if is_late.any() else slice(None)
        np.maximum.at(columns.latest_ms, sources[recent], times_ms[recent])
        np.copyto(columns.first_ms, columns.latest_ms, where=columns.first_ms == NEVER)
        if len(news):
            if self.state.first_lead_ms == NEVER:
                self.state.first_lead_ms = float(leads_ms[news[0]])
            self.sources.learn_delays(sources[news], leads_ms[news] - times_ms[news], self._start_up.is_on)
        return sources if self.state.sources.common_delay_ms else sources[lagging[~is_late[lagging]]]

    def _note_late(self, rows: Ints) -> None:
        state, held = self.state, self.held
        self.refusals.add(rows, LATE)
        self.sources.set_aside(held.sources[rows])
        disorder_ms = self.progress_ms()[held.sources[rows]] - held.times_ms[rows]
        disorder_ms = disorder_ms[(disorder_ms > self._grace_ms) & (disorder_ms < LONGEST_DELAY_MS)]
        state.late_reports += len(disorder_ms)
        if state.late_steps >= _LATE_STEPS_FOR_HABIT and len(disorder_ms):
            state.disorder_ms = max(state.disorder_ms, float(np.quantile(disorder_ms, 0.99)))

    def _given_up_ms(self, delays_ms: Floats | float) -> Floats | float:
        """A source with such a delay should have delivered everything up to this time."""
        return self.state.sources.clock_ms - self._grace_ms - _DELAY_MARGIN * delays_ms

    def _watermark_ms(self, rows: Ints, mid_file: Ints, is_complete: bool) -> float:
        """The time up to which every source has delivered or is overdue."""
        state, columns = self.state.sources, self.sources.columns
        watermark_ms = state.clock_ms - (0 if is_complete else self._grace_ms)
        if columns.usual_delay_ms.any():
            delays_ms = self.sources.allowed_delays_ms()
            passed_ms = columns.latest_ms.copy()
            passed_ms[mid_file] = NEVER
            # A source that has missed several of its deliveries is no longer waited for.
            slow = (delays_ms > self._grace_ms / 2) & (columns.latest_ms > self._given_up_ms(4 * delays_ms))
            passed_ms = np.maximum(passed_ms, self._given_up_ms(delays_ms))
            watermark_ms = float(passed_ms[slow].min(initial=watermark_ms))
        return min(watermark_ms, self._stalled_on_air_ms(rows, watermark_ms // WINDOW_MS * WINDOW_MS))

    def _stalled_on_air_ms(self, rows: Ints, watermark_ms: float) -> float:
        """How far busy cells got that have stopped reporting but are still heard as neighbours.

        A dead cell is heard by nobody, so these are alive and their feed has begun to trail.
        """
        state, columns = self.state.sources, self.sources.columns
        stalled = columns.latest_ms < watermark_ms - SECOND_MS
        stalled &= columns.latest_ms > state.clock_ms - _ON_AIR_WAIT_MS
        if self.stream != "mdt" or not stalled.any():
            return np.inf
        shares = columns.records / max(float(columns.records.sum()), 1e-9)
        busy = (stalled & (shares * state.records_per_step >= _BUSY_REPORTS_PER_WINDOW)).nonzero()[0]
        if shares[busy].sum() < _ON_AIR_SHARE:
            return np.inf
        newest = rows[self.held.times_ms[rows] > columns.latest_ms[busy].max() + 3 * SECOND_MS]
        heard = self.sources.find(self.held.frame["n1_cell_id"].gather(newest))
        busy = busy[self.sources.count(heard[heard >= 0])[busy] > 0]
        return float(columns.latest_ms[busy].min()) if shares[busy].sum() >= _ON_AIR_SHARE else np.inf

    def _close_before(self, until_ms: float, forced: bool) -> None:
        state = self.state
        for start_ms in sorted(start_ms for start_ms in state.open_windows if start_ms < until_ms):
            self._windows.close(start_ms, self._unknown(start_ms + WINDOW_MS))
        if not (forced or self._start_up.is_on):
            state.closed_until_ms = max(state.closed_until_ms, until_ms)

    def _unknown(self, end_ms: int) -> tuple[str, ...]:
        """Cells whose reports are being set aside, or are behind by no more than they have been before."""
        columns = self.sources.columns
        if not (columns.longest_delay_ms.any() or columns.set_aside.any()):
            return ()
        away_ms = self.state.sources.clock_ms - columns.latest_ms
        has_been = away_ms <= _DELAY_MARGIN * columns.longest_delay_ms + self._grace_ms
        behind = (columns.latest_ms < end_ms - WINDOW_MS / 2) & (columns.longest_delay_ms > 0) & has_been
        return self.sources.names(behind | ((columns.set_aside > 0) & (columns.latest_ms < end_ms)))

    def _make_windows(self) -> None:
        self._windows.give_out(self.output)

    def _in_second_hour(self, rows: Ints) -> Ints:
        return rows[self.held.times_ms[rows] < self.state.timeline.newest_ms - HOUR_MS / 2]

    def _held_positions(self) -> dict[str, Ints]:
        positions, (waiting, moved) = super()._held_positions(), self._windows.positions()
        return positions | {"waiting": waiting, "moved": np.concatenate([positions["moved"], moved])}

    def _restored(self) -> HeldRecords:
        held = super()._restored()
        if len(held.waiting):
            self._windows.store(held.waiting, self.output)
            held.waiting = NO_ROWS
            held.drop_finished()
        return held

    def _backlog(self) -> Backlog:
        state, held, idle_s = self.state, self.held, self.settings.idle_s
        has_pending = bool(len(held.pending))
        if has_pending or not state.open_windows:
            return Backlog(has_pending)
        # As far as most cells are, so that one whose clock runs ahead makes nobody late.
        latest_ms = self.progress_ms()
        until_ms = int(latest_ms[latest_ms <= state.sources.lead_ms + 4 * WINDOW_MS].max(initial=0))
        if min(state.open_windows) > until_ms:
            return Backlog()
        slowest_ms = max(state.sources.common_delay_ms, float(self.sources.columns.usual_delay_ms.max()))
        patience_s = idle_s + 2 * slowest_ms / SECOND_MS * (slowest_ms > self._grace_ms / 2)
        if self._start_up.is_in_first_files:
            patience_s = max(patience_s, LONGEST_FIRST_FILE_MS / SECOND_MS)
        if self._may_be_one_site and until_ms - state.timeline.first_ms > SECOND_MS:
            return Backlog()
        return Backlog(False, until_ms, patience_s)

    def backlog(self) -> Backlog:
        backlog, clock_ms = super().backlog(), self.state.sources.clock_ms
        if clock_ms > NEVER and self._may_be_one_site and backlog.flowing_until_ms is None:
            until_ms = max(clock_ms - self._grace_ms - WINDOW_MS, min(self.state.open_windows, default=0))
            return replace(backlog, flowing_until_ms=int(until_ms))
        return backlog
