"""Ends each cell's day, and judges it.

Each cell adds up its own day, which ends with its last period or with a row of a later day. Once most cells
have ended a day the region is reviewed: those cells are judged, and the patterns are trained if it is time.
A cell that ends the day later is judged at once. Only the review costs time in proportion to the region.
"""

from collections.abc import Mapping
from datetime import date

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints, has_any
from ranwatch.core.calendar import HOUR_MS, Calendar
from ranwatch.core.settings import Settings
from ranwatch.models.patterns.arrays import distance, distinct
from ranwatch.models.patterns.daily import MEAN, P5
from ranwatch.monitors.base import Assessment, Json, Monitor, Status, Window
from ranwatch.monitors.patterns import alerts, changes, reports
from ranwatch.monitors.patterns.catalogue import UNLABELLED
from ranwatch.monitors.patterns.history import ALL, WORKING_DAYS
from ranwatch.monitors.patterns.intake import Intake
from ranwatch.monitors.patterns.local_time import LocalPeriod
from ranwatch.monitors.patterns.open_days import MOST_OPEN_DAYS, EndedDays
from ranwatch.monitors.patterns.settings import PatternSettings
from ranwatch.monitors.patterns.state import PatternState
from ranwatch.monitors.patterns.training import PatternTrainer
from ranwatch.monitors.roster import CellRoster

_DAYS_TO_CONFIRM_A_HOLIDAY = 4
"""Until late cells have reported and steps have been judged, a few changed cells can look like a holiday."""
_LONGEST_LAG_DAYS = 30
"""If most cells end a day that is further back than this, the later dates were wrong."""


class PatternMonitor(Monitor[PatternState, PatternSettings]):
    """Groups cells by their working days, and reports a cell that changes its behaviour for good."""

    name = "patterns"
    stream = "kpis"
    slow = True
    topic = "patterns"
    settings_type = PatternSettings
    state_type = PatternState
    resolve_after = 1

    def __init__(self, settings: Settings, state: PatternState) -> None:
        super().__init__(settings, state)
        self._roster = CellRoster(state)
        self._intake = Intake(state, self._roster, self.settings.max_kpis)
        self._trainer = PatternTrainer(state, self.settings)
        self._labels_changed = False
        self._begun: tuple[object, Ints, Flags | slice] | None = None

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state, period = self.state, LocalPeriod.of(window)
        open_changes = state.changes
        self._labels_changed |= bool(len(self._roster.review(window)))
        numbers = self._roster.admit(window)
        # Most windows have the same cells as the one before, whose day has then been begun.
        key = period.day, self._roster.changes, numbers.tobytes()
        if self._begun is None or self._begun[0] != key:
            self._begun = key, *self._begin_day(numbers, period.day, window.calendar)
        _, cells, picked = self._begun
        if len(cells):
            self._intake.add(window, period, numbers, picked)
        if period.is_last:
            self._begun = None
            self._end_days(cells, period.day, window.calendar)
        if state.has_new_history:
            state.days_off.turn_to(period.day)
            self._train_on_history(window.calendar)

        changed, self._labels_changed = self._labels_changed, False
        if state.changes is open_changes:
            return Assessment(changed=changed)
        findings = [alerts.finding(change) for change in state.changes]
        assessed = {change.subject for change in (*open_changes, *state.changes)}
        return Assessment(findings, assessed, changed=changed)

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state, period = self.state, LocalPeriod.of(window)
        cells = self._roster.admit(window)
        if cells.max() < 0:
            return
        history = state.history
        today = np.maximum(history.last_seen[cells], state.day + 1 if state.day else 0)
        usable = (today == 0) | (today - MOST_OPEN_DAYS < period.day) & (period.day <= today + 1)
        usable &= cells >= 0
        self._intake.add(window, period, cells, usable)
        complete = cells[usable][state.open_days.lack_nothing(cells[usable], period)]
        # The live feed ends a cell's present day itself, and any days that stay incomplete.
        is_live = (history.last_seen[complete] == period.day) & (history.last_ended[complete] < period.day)
        if not is_live.all():
            self._remember(state.open_days.end(complete[~is_live], period.day), window.calendar)
            state.has_new_history = True

    def status(self) -> Status:
        state = self.state
        learnt = 1.0 if state.catalogue else min(self._trainer.days_learnt() / self.settings.learn_days, 0.99)
        note = ""
        if state.kpis_left_out:
            note = f"Only {len(state.kpis)} KPIs shape the patterns. Raise patterns.max_kpis to use more."
        elif self._roster.number_of and not state.kpis:
            note = "Patterns need a numeric KPI other than availability. Add some to the feed."
        return Status(learnt, note, reports.gauges(state))

    def current(self) -> Mapping[str, Json]:
        return reports.current(self.state)

    def tables(self) -> Mapping[str, pl.DataFrame]:
        return reports.tables(self.state)

    def view(self) -> Json:
        return reports.view(self.state)

    def _begin_day(self, numbers: Ints, day: int, calendar: Calendar) -> tuple[Ints, Flags | slice]:
        """Ends the cells' earlier days. Returns the known cells, and the rows whose day has not ended."""
        history, is_known = self.state.history, numbers >= 0
        cells = numbers[is_known]
        last_seen = history.last_seen[cells]
        if len(misdated := cells[last_seen > day + 1]):
            history.forget_after(misdated, day)
        if len(misdated) or has_any(last_seen < day):
            self._end_days(cells[last_seen < day], day - 1, calendar)
            history.last_seen[cells] = np.maximum(history.last_seen[cells], day)
            self.state.days_off.turn_to(day)
        is_open = is_known & (history.last_ended[numbers] < day)
        return cells, ALL if is_open.all() else is_open

    def _train_on_history(self, calendar: Calendar) -> None:
        state = self.state
        state.has_new_history = False
        if state.catalogue is not None:
            return
        self._correct_days_off(calendar)
        if self._trainer.is_due():
            latest = state.history.days.max(axis=1)
            state.day = max(state.day, int(np.median(latest[latest > 0])))
            self._trainer.train()
            self._labels_changed = True

    def _end_days(self, cells: Ints, last_day: int, calendar: Calendar) -> None:
        """Ends the cells' open days up to `last_day`, and judges those that the live feed delivered."""
        state, history = self.state, self.state.history
        ended_live = 0
        for day in state.open_days.days_until(last_day):
            if not len(ending := state.open_days.having(cells, day)):
                continue
            live = ending[(history.last_seen[ending] == day) & (history.last_ended[ending] < day)]
            # These cells are a whole day ahead of the others, and cannot wait for them any longer.
            self._judge_waiting(live, calendar)
            whole = self._remember(state.open_days.end(ending, day), calendar)
            history.last_ended[live] = day
            is_whole = np.zeros(len(state.ids), np.bool_)
            is_whole[whole] = True
            history.awaits_judgement[live] |= is_whole[live]
            ended_live = day if len(live) else ended_live
        if not ended_live:
            return
        if state.day - _LONGEST_LAG_DAYS < ended_live <= state.day:
            self._judge_waiting(cells, calendar)
        elif self._most_have_ended(ended_live):
            self._review(ended_live, calendar)

    def _remember(self, ended: EndedDays, calendar: Calendar) -> Ints:
        """Stores the profiles of the cells that had a whole day, and returns those cells."""
        state, history = self.state, self.state.history
        state.days_off.turn_to(ended.day)
        state.days_off.add(ended.day, ended.cells, ended.office_traffic)
        whole = history.whole_days(ended)
        # A backlog from before a cell changed its period says nothing about the cell as it counts now.
        is_latest = ended.day > history.last_ended[ended.cells]
        following = whole & is_latest
        self._labels_changed |= history.follow_period(ended.cells[following], ended.period_ms[following])
        whole &= ~history.has_other_period(ended.cells, ended.period_ms)
        cells, statistics = ended.cells[whole], ended.statistics[whole]
        if not len(cells):
            return cells
        if state.scale.is_lacking(statistics):
            # The days that are still open count too, or the first site to arrive would set the scale.
            state.scale.learn(np.concatenate([statistics, state.open_days.statistics_so_far()]))
        known = ~np.isnan(statistics[:, MEAN]).all(axis=0)
        state.kpi_last_seen[known] = np.maximum(state.kpi_last_seen[known], ended.day)
        # The hours that a cell lost may have been its quietest, as when it sleeps at night.
        lost_hours = np.fmax(ended.delivered_hours, history.usual_hours[ended.cells]) - ended.active_hours
        if has_any(lost_hours):
            statistics[(lost_hours > 1.5 * np.maximum(ended.period_ms / HOUR_MS, 1))[whole], P5] = np.nan
        history.remember(
            cells, state.scale.profiles(statistics), ended.day, self._is_working(ended.day, calendar)
        )
        return cells

    def _most_have_ended(self, day: int) -> bool:
        history = self.state.history
        reporting = np.count_nonzero(np.abs(history.last_seen - day) <= 1)
        return bool(2 * np.count_nonzero(history.last_ended == day) > reporting)

    def _review(self, day: int, calendar: Calendar) -> None:
        state, history = self.state, self.state.history
        state.day = day
        state.changes = [change for change in state.changes if day - change.day < self.settings.alert_days]
        state.regional_bars = {
            earlier: bar for earlier, bar in state.regional_bars.items() if 0 < day - earlier < MOST_OPEN_DAYS
        }
        self._correct_days_off(calendar)
        any_whole = (history.awaits_judgement & (history.last_ended == day)).any()
        self._judge_waiting(np.arange(len(state.ids)), calendar, reviewed_day=day)
        state.open_days.shrink(history.period_ms)
        if any_whole and self._is_working(day, calendar) and self._trainer.is_due():
            self._trainer.train()
            self._labels_changed = True
        if state.catalogue:
            self._labels_changed |= self._trainer.label_newcomers(np.arange(len(state.ids)))

    def _judge_waiting(self, cells: Ints, calendar: Calendar, reviewed_day: int = 0) -> None:
        history = self.state.history
        if not len(cells := cells[history.awaits_judgement[cells]]):
            return
        history.awaits_judgement[cells] = False
        if self.state.catalogue is None:
            return
        days = history.last_ended[cells]
        for day in distinct(days):
            self._judge(cells[days == day], day, calendar, day == reviewed_day)
        if not reviewed_day:
            self._labels_changed |= self._trainer.label_newcomers(cells)

    def _judge(self, cells: Ints, day: int, calendar: Calendar, is_review: bool) -> None:
        state, history, least = self.state, self.state.history, self.settings.least_move
        assert state.catalogue is not None
        space, working = state.catalogue.space, self._is_working(day, calendar)
        cells, profiles = history.profiles_on(cells, day)
        profiles = profiles.astype(np.float32)
        if is_review and working and len(cells):
            self._trainer.watch_for_drift(state.catalogue, profiles)
        labelled = history.patterns[cells] != UNLABELLED
        cells, points = cells[labelled], space.points(profiles[labelled])
        from_anchor = distance(points, space.points(history.anchors[cells]))
        judged = changes.JudgedDay(day, working, cells, points, from_anchor)
        if is_review:
            state.regional_bars[day] = judged.regional_bar()
        bar = state.regional_bars.get(min(day, state.day), 0.0)
        changes.follow(history, space, judged, least, bar)
        moves = changes.lasting_moves(
            history, space, cells, self._trainer.classify, least, self.settings.lasting_days
        )
        if moves is not None and len(moves.cells):
            state.changes = alerts.open_changes(state, space, moves, calendar)
            changes.accept(history, moves)
            self._labels_changed = True

    def _correct_days_off(self, calendar: Calendar) -> None:
        """Without a country, a weekend or a holiday is known to be one only after it has been seen."""
        state = self.state
        for day in distinct(state.history.days[:, :WORKING_DAYS].ravel()):
            if day and not self._is_working(day, calendar):
                state.history.move_to_days_off(day)
                if day <= state.trained_day:
                    state.stale_since = state.stale_since or state.day
                if day <= state.fitted_day:
                    state.fitted_patterns = state.fitted_patterns[:0]

    def _is_working(self, day: int, calendar: Calendar) -> bool:
        days_off = self.state.days_off
        if day > self.state.day - _DAYS_TO_CONFIRM_A_HOLIDAY:
            days_off = msgspec.structs.replace(days_off, holidays=[])
        return not days_off.is_day_off(date.fromordinal(day), calendar)
