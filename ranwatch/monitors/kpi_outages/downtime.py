"""The test for a cell that says that it was down, or whose rows are blank or missing."""

from enum import IntEnum

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip, has_any
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS
from ranwatch.core.columns import Columns, column
from ranwatch.core.ring import Ring
from ranwatch.monitors.counters.period import NIGHT_HOURS, Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.traffic import LONGEST_SLEEP_MS

OUTAGE_SHARE = 0.25
DAYS = 8
"""Enough to see last week's days off."""
_WHOLE_SHARE = 0.9
_EVIDENCE_NEEDED = 12.0
_LEAST_ROW_LOSS = 0.001
"""At this rate two blank rows in a row are proof. A feed that drops more rows needs longer runs."""
_MISSING_PERIODS = 3
"""Files are often a period or two late."""
_SHORTEST_SLEEP_MS = 2 * HOUR_MS
_PATIENCE_MS = 15 * MINUTE_MS
"""For rows to come back. A restart takes less."""


class Sign(IntEnum):
    """How a cell's downtime showed in its latest period."""

    REPORTED = 0
    BLANK_ROW = 1
    NO_ROW = 2


class DowntimeTest(Columns):
    """Each cell's run of downtime, and the downtime that is its habit."""

    runs: Runs = msgspec.field(default_factory=Runs)
    hourly: Ring = msgspec.field(default_factory=lambda: Ring.of(24 * (DAYS + 1), dtype=np.float16))
    """The share of each local hour for which the cell was down or absent."""
    sign: Ints = column(np.int8, Sign.REPORTED)
    share: Floats = column(np.float32, 0)
    """Of the latest period."""
    unfamiliar: Flags = column(np.bool_, False)
    """Nothing is known yet of the cell at the hour of the run's latest period."""
    may_be_asleep: Flags = column(np.bool_, False)
    """Its run was last told as possible energy saving."""
    too_short_for_sleep: Flags = column(np.bool_, False)
    """It has just come back from such a run, sooner than a night's sleep would end."""
    row_loss: Floats = column(np.float32, 0)
    """The share of its rows that follow a gap which raised no alarm."""
    rows: Floats = column(np.float32, 0)

    def judge(self, period: Period, cells: Ints, shares: Floats, sign: Sign) -> None:
        """Update the runs and their alarms. `shares` of the period are down."""
        runs, down = self.runs, shares >= OUTAGE_SHARE
        in_run = runs.periods[cells] > 0
        if sign is Sign.REPORTED:
            self._learn_row_loss(cells, in_run)
        if has_any(down):
            down[down] = self._beyond_habit(period, cells[down], shares[down])
        self.too_short_for_sleep[cells], latest = False, shares
        if has_any(in_run):
            brief = self._end_runs(period, cells, shares, in_run & ~down)
            latest = np.where(brief & ~down, self.share[cells], shares)
        self.share[cells], self.sign[cells] = latest, sign.value
        if has_any(down):
            self._extend_runs(period, cells[down], shares[down], sign)
            # An outage of days is no habit, but a cell may be locked for the whole of every weekend.
            old = down & (period.start_ms - runs.since_ms[cells] >= LONGEST_SLEEP_MS) & ~runs.dismissed[cells]
            shares = np.where(old & (not period.day_off), 0, shares)
        self.learn(period, cells, shares)

    def learn(self, period: Period, cells: Ints, shares: Floats) -> None:
        """An hour of short periods keeps the worst of them."""
        for hour in period.hours:
            if (held := self.hourly.slot(hour)) is not None:
                held[cells] = np.fmax(held[cells], shares) if period.share_of_hour < 1 else shares

    def accept(self, cells: Ints, hours: Ints) -> None:
        """Make the downtime of the first of these hours a habit, as if the two days before had had it too."""
        for hour in hours[: LONGEST_SLEEP_MS // HOUR_MS].tolist():
            for days in (1, 2):
                self.hourly.put(hour - 24 * days, cells, self.hourly.get(np.array(hour), cells))

    def note_late_rows(self, period: Period, cells: Ints) -> None:
        """Rows that were missing have come after all, so the feed was late and the cells were not gone."""
        runs = self.runs
        absent = (runs.periods[cells] > 0) & (self.sign[cells] == Sign.NO_ROW) & ~runs.alarmed[cells]
        runs.end(cells[absent & (runs.since_ms[cells] <= period.start_ms)])

    def _beyond_habit(self, period: Period, cells: Ints, shares: Floats) -> Flags:
        shifts = np.array([0, -1, 1] if period.at_night else [0])
        past = self.hourly.get(period.earlier_hours(DAYS)[:, None] + shifts, cells)
        past = np.fmax.reduce(past, axis=1) + 0 * past[:, 0]
        # A new habit shows in two nights or three days. An old one is the lower median of days like today.
        habit = np.fmax(past[: 2 if period.at_night else 3].min(axis=0), 0)
        alike = np.sort(np.vstack([past[period.like_today[:DAYS]], past[:1] * np.nan]), axis=0)
        days = (alike >= 0).sum(axis=0)
        median = alike[(days - 1) >> 1, np.arange(len(cells))]
        known = (past >= 0).sum(axis=0)
        if period.at_night:
            # A first night counts, since nothing speaks against it.
            habit = np.fmax(habit, np.where(known == 1, np.fmax.reduce(past), 0))
        habit = np.fmax(habit, np.where(days >= 2, median, np.where(known >= 2, np.fmin.reduce(past), 0)))
        if period.is_long:
            # Until the cell is known, it may have spent this row's night hours asleep.
            night = np.mean([hour % 24 in NIGHT_HOURS for hour in period.hours])
            habit = np.where(known < 2, np.where(shares <= night, shares, 0), habit)
        self.unfamiliar[cells] = known == 0
        beyond: Flags = shares - habit >= OUTAGE_SHARE - 1e-3
        # An outage goes on through the hours at which the cell would be off anyway.
        return beyond | (self.runs.alarmed[cells] & ~self.may_be_asleep[cells] & (shares >= _WHOLE_SHARE))

    def _end_runs(self, period: Period, cells: Ints, shares: Floats, back: Flags) -> Flags:
        """Returns the cells whose alarm stays for one more period, to be told as an outage after all."""
        runs = self.runs
        brief = runs.alarmed[cells] & self.may_be_asleep[cells] & (self.sign[cells] == Sign.REPORTED)
        brief &= (shares < _WHOLE_SHARE) & (runs.until_ms[cells] - runs.since_ms[cells] < _SHORTEST_SLEEP_MS)
        self.too_short_for_sleep[cells], over = brief, back & ~brief
        # A cell that comes back early in a period was down until then.
        last = over & (shares > 0) & (shares < OUTAGE_SHARE) & (self.share[cells] >= _WHOLE_SHARE)
        runs.until_ms[cells[last]] = period.start_ms + shares[last] * period.length_ms
        runs.end(cells[over])
        return brief

    def _extend_runs(self, period: Period, cells: Ints, shares: Floats, sign: Sign) -> None:
        runs = self.runs
        if sign is Sign.REPORTED:
            runs.extend(cells, _EVIDENCE_NEEDED, period)
            runs.until_ms[cells] = period.start_ms + np.round(shares * period.length_ms / 1000) * 1000
            runs.raise_alarms(cells)
            return
        region_loss = float(self.row_loss.sum() / max(1, np.count_nonzero(self.rows)))
        runs.extend(
            cells, -np.log(np.maximum(self.row_loss[cells], max(_LEAST_ROW_LOSS, region_loss))), period
        )
        proven = runs.evidence[cells] >= _EVIDENCE_NEEDED / (2 if period.is_long else 1)
        proven &= period.end_ms - runs.since_ms[cells] >= _PATIENCE_MS
        # A cell that sent a row or two may have been a test, or a mistyped id.
        proven &= self.rows[cells] >= _MISSING_PERIODS
        if sign is Sign.NO_ROW:
            proven &= runs.periods[cells] >= _MISSING_PERIODS
        runs.raise_alarms(cells[proven])

    def _learn_row_loss(self, cells: Ints, in_run: Flags) -> None:
        self.rows[cells] += 1
        row_loss = self.row_loss[cells]
        if has_any(in_run) or has_any(row_loss):
            lost = in_run & (self.sign[cells] != Sign.REPORTED) & ~self.runs.alarmed[cells]
            self.row_loss[cells] += clip(1 / self.rows[cells], 0.005, 0.05) * (lost - row_loss)
