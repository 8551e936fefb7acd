"""The test for a cell that says that it was down, or whose rows are blank or missing."""

from enum import IntEnum
from math import isnan, log

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, clip
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.halves import Halves, put_value, value_at
from ranwatch.core.ring import Ring
from ranwatch.core.table import Field, Record, Records, Table
from ranwatch.models.medians import insert_in_order
from ranwatch.monitors.counters.low_periods import LONGEST_SLEEP_MS
from ranwatch.monitors.counters.period import NIGHT_HOURS, Period
from ranwatch.monitors.counters.runs import Runs, end_run, extend_run, raise_alarm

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


class DowntimeTest(Table):
    """Each cell's run of downtime, and the downtime that is its habit."""

    runs: Runs = msgspec.field(default_factory=Runs)
    hourly: Ring = msgspec.field(default_factory=lambda: Ring.of(24 * (DAYS + 1), dtype=np.float16))
    """The share of each local hour for which the cell was down or absent."""

    share = Field[Floats](np.float32, 0)
    """Of the latest period."""
    row_loss = Field[Floats](np.float32, 0)
    """The share of its rows that follow a gap which raised no alarm."""
    rows = Field[Floats](np.float32, 0)
    sign = Field[Ints](np.int8, Sign.REPORTED)
    unfamiliar = Field[Flags](np.bool_, False)
    """Nothing is known yet of the cell at the hour of the run's latest period."""
    may_be_asleep = Field[Flags](np.bool_, False)
    """Its run was last told as possible energy saving."""
    too_short_for_sleep = Field[Flags](np.bool_, False)
    """It has just come back from such a run, sooner than a night's sleep would end."""

    def judge(self, period: Period, cells: Ints, shares: Floats, sign: Sign) -> None:
        """Update the runs and their alarms. `shares` of the period are down, and NaN is none."""
        region_loss = 0.0
        if sign is not Sign.REPORTED:
            region_loss = float(self.row_loss.sum() / max(1, np.count_nonzero(self.rows)))
        past = self.hourly.as_halves(period.hours), np.empty(DAYS)
        _judge_cells(cells, shares, int(sign), region_loss, period, self.records, self.runs.records, *past)

    def learn(self, period: Period, cells: Ints, shares: Floats) -> None:
        _learn_cells(self.hourly.as_halves(period.hours), period, cells, shares)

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


@kernel
def _judge_cells(
    cells: Ints,
    shares: Floats,
    sign: int,
    region_loss: float,
    period: Period,
    tests: Records,
    runs: Records,
    hourly: Halves,
    room: Floats,
) -> None:
    for row, cell in enumerate(cells):
        test, run, share = tests[cell], runs[cell], np.fmax(shares[row], 0.0)
        if sign == Sign.REPORTED:
            test.rows += 1
            follows_loss = run.periods > 0 and test.sign != Sign.REPORTED and not run.alarmed
            test.row_loss += clip(1 / test.rows, 0.005, 0.05) * (follows_loss - test.row_loss)
        is_down = False
        if share >= OUTAGE_SHARE:
            habit, test.unfamiliar = _habit(hourly, period, cell, share, room)
            # An outage goes on through the hours at which the cell would be off anyway.
            goes_on = run.alarmed and not test.may_be_asleep and share >= _WHOLE_SHARE
            is_down = goes_on or share - habit >= OUTAGE_SHARE - 1e-3
        # Such an alarm stays for one more period, to be told as an outage after all.
        test.too_short_for_sleep = _is_too_short_for_sleep(test, run, share)
        to_learn = share
        if is_down:
            _extend(test, run, share, sign, region_loss, period)
            # An outage of days is no habit, but a cell may be locked for the whole of every weekend.
            if period.start_ms - run.since_ms >= LONGEST_SLEEP_MS and not (run.dismissed or period.day_off):
                to_learn = 0.0
        elif test.too_short_for_sleep:
            share = test.share
        elif run.periods > 0:
            # A cell that comes back early in a period was down until then.
            if 0 < share < OUTAGE_SHARE and test.share >= _WHOLE_SHARE:
                run.until_ms = period.start_ms + share * period.length_ms
            end_run(run)
        test.share, test.sign = share, sign
        _learn(hourly, period, cell, to_learn)


@kernel
def _learn_cells(hourly: Halves, period: Period, cells: Ints, shares: Floats) -> None:
    for row, cell in enumerate(cells):
        _learn(hourly, period, cell, shares[row])


@jitable
def _learn(hourly: Halves, period: Period, cell: int, share: float) -> None:
    """An hour of short periods keeps the worst of them."""
    if period.share_of_hour < 1:
        share = np.fmax(share, value_at(hourly, period.hour, cell))
    for hour in range(period.first_hour, period.last_hour + 1):
        put_value(hourly, hour, cell, share)


@jitable
def _is_too_short_for_sleep(test: Record, run: Record, share: float) -> bool:
    was_asleep = run.alarmed and test.may_be_asleep and test.sign == Sign.REPORTED
    return was_asleep and share < _WHOLE_SHARE and run.until_ms - run.since_ms < _SHORTEST_SLEEP_MS


@jitable
def _extend(test: Record, run: Record, share: float, sign: int, region_loss: float, period: Period) -> None:
    if sign == Sign.REPORTED:
        extend_run(run, _EVIDENCE_NEEDED, period)
        run.until_ms = period.start_ms + round(share * period.length_ms / SECOND_MS) * SECOND_MS
        raise_alarm(run)
        return
    extend_run(run, -log(max(test.row_loss, _LEAST_ROW_LOSS, region_loss)), period)
    if (
        run.evidence >= _EVIDENCE_NEEDED / (2 if period.is_long else 1)
        and period.end_ms - run.since_ms >= _PATIENCE_MS
        # A cell that sent a row or two may have been a test, or a mistyped id.
        and test.rows >= _MISSING_PERIODS
        and (sign == Sign.BLANK_ROW or run.periods >= _MISSING_PERIODS)
    ):
        raise_alarm(run)


@jitable
def _habit(hourly: Halves, period: Period, cell: int, share: float, alike: Floats) -> tuple[float, bool]:
    """The share of this hour for which the cell is down as a rule, and whether nothing is known of it.

    A new habit shows in two nights or three days. An old one is the lower median of days like today.
    """
    days = days_alike = 0
    new_habit = least = 1.0
    for day in range(DAYS):
        hour = period.hour - 24 * (day + 1)
        down = value_at(hourly, hour, cell)
        if period.at_night and down >= 0:
            down = np.fmax(down, np.fmax(value_at(hourly, hour - 1, cell), value_at(hourly, hour + 1, cell)))
        if day < (2 if period.at_night else 3):
            new_habit = 0.0 if isnan(down) else min(new_habit, down)
        if down >= 0:
            days, least = days + 1, min(least, down)
            if period.like_today[day]:
                insert_in_order(alike, days_alike, down)
                days_alike += 1
    if period.is_long and days < 2:
        # Until the cell is known, it may have spent this row's night hours asleep.
        return share if share <= _night_share(period) else 0.0, days == 0
    if days_alike >= 2:
        return max(new_habit, alike[(days_alike - 1) // 2]), False
    # A first night counts, since nothing speaks against it.
    if days >= (1 if period.at_night else 2):
        return max(new_habit, least), False
    return 0.0, days == 0


@jitable
def _night_share(period: Period) -> float:
    night_hours = 0
    for hour in range(period.first_hour, period.last_hour + 1):
        night_hours += hour % 24 in NIGHT_HOURS
    return night_hours / (period.last_hour + 1 - period.first_hour)
