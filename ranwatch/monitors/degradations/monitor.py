"""The course of a window: measure its rows, judge them against each cell's limits, group, and learn."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints, has_any
from ranwatch.core.calendar import DAY_MS, Calendar
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Assessment, Finding, Gauge, Json, Monitor, Readings, Status, Window
from ranwatch.monitors.degradations import reports
from ranwatch.monitors.degradations.days import DAYS
from ranwatch.monitors.degradations.episodes import MUTED
from ranwatch.monitors.degradations.findings import finding
from ranwatch.monitors.degradations.grouping import Grouper
from ranwatch.monitors.degradations.indicators import CHRONIC, COUNT, INDICATORS
from ranwatch.monitors.degradations.measures import JUDGED_COLUMNS, Measures, measure
from ranwatch.monitors.degradations.scores import indicator_scores
from ranwatch.monitors.degradations.settings import DegradationSettings
from ranwatch.monitors.degradations.span import Span
from ranwatch.monitors.degradations.state import DegradationState, Trouble
from ranwatch.monitors.degradations.thresholds import threshold_scores, threshold_values
from ranwatch.monitors.roster import CellRoster

_REGIONAL_GROWTH = 1.25
_CHRONIC_IN_VIEW = 500


class DegradationMonitor(Monitor[DegradationState, DegradationSettings]):
    """Reports cells whose set-ups, drops, handovers, throughput, quality or load have become worse."""

    name = "degradations"
    stream = "kpis"
    settings_type = DegradationSettings
    state_type = DegradationState
    resolve_after = 1

    def __init__(self, settings: Settings, state: DegradationState) -> None:
        super().__init__(settings, state)
        self._roster = CellRoster(state)
        self._grouper = Grouper(state, self._roster)
        self._columns = JUDGED_COLUMNS | {threshold.kpi for threshold in self.settings.thresholds}
        self._follow_thresholds()

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state = self.state
        state.has_had_rows = True
        state.timezone = window.calendar.timezone
        if len(self._roster.review(window)):
            self._grouper.recount()
        rows, cells = self._admit(window)
        readings = self._judge(window, rows, cells) if len(cells) else []
        if not state.to_report:
            return Assessment(readings=readings)
        findings, ended_ms = self._report(window)
        return Assessment(findings, ended_ms.keys(), ended_ms=ended_ms, readings=readings)

    def learn_history(self, window: Window) -> None:
        if window.records.is_empty():
            return
        state, span = self.state, Span.of(window)
        rows, cells = self._admit(window)
        if not len(cells):
            return
        today = state.baselines.fitted_on[cells]
        in_reach = (today == 0) | (np.abs(span.day - today) < DAYS)
        rows = np.arange(window.records.height)[rows][in_reach]
        self._learn(span, cells[in_reach], measure(window, rows), is_history=True)
        state.has_new_history[cells[in_reach & (span.day < today)]] = True

    def dismiss(self, cells: Sequence[str], start_ms: int, end_ms: int) -> None:
        numbers, episodes = self._roster.numbers_of(cells), self.state.episodes
        overlaps = (episodes.since_ms[:, numbers] < end_ms) & (episodes.until_ms[:, numbers] > start_ms)
        calendar = Calendar(self.state.timezone)
        latest_ms = int(self.state.heard_until_ms[numbers].max(initial=0))
        first_day, last_day = (calendar.local_hour(min(ms, latest_ms)) // 24 for ms in (start_ms, end_ms - 1))
        self.state.baselines.tolerate(
            numbers, self.state.baselines.worst_between(numbers, first_day, last_day)
        )
        self._accept(numbers, overlaps)

    def status(self) -> Status:
        state = self.state
        note = self._roster.note
        unseen = [one.kpi for one in self.settings.thresholds if one.key not in state.thresholds_with_values]
        if state.has_had_rows and unseen:
            note = f"No values of {', '.join(unseen)} have come. Check the name in degradations.thresholds."
        elif state.has_had_rows and not state.has_kpis.any() and not self.settings.thresholds:
            note = "Degradations need success rates, drops, throughput, CQI, interference or PRB use."
        always, at_times = reports.is_chronic(state)
        counts = {
            "degraded_cells": ("Cells with an open degradation.", state.episodes.is_open),
            "chronic_cells": (
                "Cells that are usually bad, and so listed without an alert.",
                always | at_times,
            ),
        }
        gauges = [Gauge(name, text, int(flags.any(axis=0).sum())) for name, (text, flags) in counts.items()]
        judged, unjudged = reports.coverage(state, self._roster.in_use)
        return Status(reports.learnt(state), note, gauges, unjudged=unjudged, judged=judged)

    def tables(self) -> Mapping[str, pl.DataFrame]:
        return {"chronic_cells": reports.chronic_cells(self.state)} if self.state.has_kpis.any() else {}

    def view(self) -> Json:
        if not self.state.has_kpis.any():
            return {}
        chronic = reports.chronic_cells(self.state)
        return {
            "chronic": chronic.head(_CHRONIC_IN_VIEW).to_dicts(),
            "chronic_cells": chronic["cell_id"].n_unique(),
        }

    def _follow_thresholds(self) -> None:
        """Gives each threshold its row of episodes, also if the settings differ from the saved state's."""
        state, keys = self.state, [threshold.key for threshold in self.settings.thresholds]
        if keys != state.threshold_keys:
            old_row = {key: row for row, key in enumerate(state.threshold_keys, COUNT)}
            rows = [*range(COUNT), *(old_row.get(key, -1) for key in keys)]
            state.episodes.select_rows(rows)
            for trouble in state.troubles.values():
                trouble.rows = [row for row, old in enumerate(rows) if old in trouble.rows]
            state.threshold_keys = keys
            self._grouper.recount()

    def _admit(self, window: Window) -> tuple[Ints | slice, Ints]:
        """The rows to use and their cells. None while the feed has had no column that is judged here."""
        if not self._roster.number_of and self._columns.isdisjoint(window.records.columns):
            return slice(0), np.zeros(0, np.intp)
        cells = self._roster.admit(window)
        usable = cells >= 0
        if window.in_maintenance:
            usable &= ~np.isin(cells, self._roster.numbers_of(window.in_maintenance))
        return np.flatnonzero(usable) if has_any(~usable) else slice(None), cells[usable]

    def _judge(self, window: Window, rows: Ints | slice, cells: Ints) -> list[Readings]:
        state, episodes, baselines = self.state, self.state.episodes, self.state.baselines
        span = Span.of(window)
        self._fit_limits(cells, span)
        measures, was_open = measure(window, rows), episodes.is_open.take(cells, axis=1)
        scores = indicator_scores(measures, baselines, cells, was_open[:COUNT], span.hours)
        state.judged_until_ms[cells[~np.isnan(scores).all(axis=0)]] = window.end_ms
        observed = measures.observed
        if thresholds := self.settings.thresholds:
            values = threshold_values(thresholds, window, rows, measures)
            scores = np.vstack([scores, threshold_scores(thresholds, values, was_open[COUNT:])])
            observed = np.vstack([observed, values])
            state.thresholds_with_values = [
                key
                for key, own in zip(state.threshold_keys, values, strict=True)
                if key in state.thresholds_with_values or not np.isnan(own).all()
            ]

        heard_ms = state.heard_until_ms[cells]
        episodes.advance(cells, scores, heard_ms, span)
        state.heard_until_ms[cells], state.period_ms[cells] = window.end_ms, window.length_ms
        usual = baselines.usual.take(cells, axis=1)
        present = np.flatnonzero(~np.isnan(measures.observed).all(axis=1)).tolist()
        expected = measures.in_own_units(usual, present)
        episodes.note_bad_periods(cells, scores, measures, usual, observed, expected)

        is_open = episodes.is_open.take(cells, axis=1)
        if has_any(was_open) or has_any(is_open) or state.waiting:
            self._group(cells, was_open, is_open, cells[heard_ms < window.end_ms], window)
        self._learn(span, cells, measures, is_history=False)
        ids = window.records.get_column("cell_id")
        ids = ids if isinstance(rows, slice) else ids.gather(rows)
        return [Readings(INDICATORS[row].kpi, ids, observed[row], expected[row]) for row in present]

    def _fit_limits(self, cells: Ints, span: Span) -> None:
        """Fits the limits of cells whose day is new, whose history has grown, or whose trouble has passed."""
        state, day = self.state, span.day
        due = (state.baselines.fitted_on[cells] != day) | state.has_new_history[cells]
        put_off = state.baselines.put_off.take(cells, axis=1)
        if has_any(put_off):
            due |= (put_off & ~state.episodes.are_under_way(cells)).any(axis=0)
        cells = cells[due]
        if not len(cells):
            return
        state.has_new_history[cells] = False
        episodes = state.episodes
        is_open = episodes.is_open[:COUNT, cells]
        if is_open.any():
            lasted = (
                span.start_ms - episodes.since_ms[:COUNT, cells] >= self.settings.new_normal_days * DAY_MS
            )
            settled = is_open & lasted & (episodes.peak[:COUNT, cells] <= CHRONIC)
            if (some := settled.any(axis=0)).any():
                self._accept(cells[some], settled[:, some])
        # A fault must not raise its own limit.
        state.baselines.fit(cells, day, episodes.are_under_way(cells))

    def _group(
        self, cells: Ints, was_open: Flags, is_open: Flags, with_new_period: Ints, window: Window
    ) -> None:
        state = self.state
        opened, closed = is_open & ~was_open, was_open & ~is_open
        if has_any(opened):
            state.baselines.note_opened(cells, opened[:COUNT])
        if has_any(closed):
            rows, columns = closed.nonzero()
            self._grouper.release(rows, cells[columns])
        if has_any(opened) or state.waiting:
            overdue = np.intersect1d(with_new_period, state.waiting) if state.waiting else cells[:0]
            self._grouper.assign(cells[opened.any(axis=0)], overdue, window)
        numbers = state.episodes.alert.take(cells[is_open.any(axis=0)], axis=1)
        state.to_report += set(numbers[numbers > 0].tolist())

    def _learn(self, span: Span, cells: Ints, measures: Measures, is_history: bool) -> None:
        state, day = self.state, span.day
        state.baselines.days.learn(cells, span, is_history, measures, state.episodes)
        state.has_kpis[cells] |= ~np.isnan(measures.observed).all(axis=0)
        first = state.first_day[cells]
        state.first_day[cells] = np.where(first > 0, np.minimum(first, day), day)

    def _accept(self, cells: Ints, chosen: Flags) -> None:
        """Closes the chosen episodes, shape (rows, cells), and takes their levels as normal."""
        episodes = self.state.episodes
        self.state.baselines.tolerate(cells, np.where(chosen[:COUNT], episodes.peak[:COUNT, cells], np.nan))
        rows, columns = np.nonzero(chosen)
        own = cells[columns]
        self._grouper.release(rows, own)
        episodes.evidence[rows, own] = np.where((rows >= COUNT) & episodes.is_open[rows, own], MUTED, 0)
        episodes.is_open[rows, own] = False

    def _report(self, window: Window) -> tuple[list[Finding], dict[str, int]]:
        """The findings of the troubles that have news, and the ends of those that are over."""
        state, findings, ended_ms = self.state, [], {}
        for number in sorted(set(state.to_report)):
            trouble = state.troubles[number]
            if not trouble.open_episodes:
                ended_ms[trouble.subject] = trouble.ended_ms or window.start_ms
                del state.troubles[number]
            elif self._is_due(trouble, window):
                findings.append(self._finding(number, trouble))
                trouble.reported_ms, trouble.reported_episodes = window.end_ms, trouble.open_episodes
        state.to_report = []
        return findings, ended_ms

    def _is_due(self, trouble: Trouble, window: Window) -> bool:
        """A region-wide alert lists many cells, so it is not written anew for each site that reports."""
        has_grown = trouble.open_episodes >= _REGIONAL_GROWTH * trouble.reported_episodes
        is_small = trouble.reported_episodes < trouble.open_episodes <= 100
        return not trouble.is_regional or window.end_ms > trouble.reported_ms or has_grown or is_small

    def _finding(self, number: int, trouble: Trouble) -> Finding:
        cells = np.array(sorted(set(trouble.cells)))
        own = self.state.episodes.alert.take(cells, axis=1) == number
        if has_any(has_left := ~own.any(axis=0)):
            cells, own = cells[~has_left], own[:, ~has_left]
        trouble.cells = cells.tolist()
        names, has_slid = self._roster.names(cells), self.state.baselines.decline[:, cells] > 0
        return finding(trouble, cells, names, own, has_slid, self.state.episodes, self.settings.thresholds)
