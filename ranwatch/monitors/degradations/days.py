"""Each cell's last days: an indicator's mean and its worst period, which a correction can change.

All periods of two weeks would take too much memory, so a replaced value cannot be subtracted from its day.
Instead a day keeps a few periods one by one: the worst of each third of the day, the worst correction, and
samples at three fixed times. A correction replaces its period among those, and the day's figures are worked
out anew from them, unless they still agree. A day without corrections is exact.
"""

from math import isinf, isnan, sqrt

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.columns import Columns
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.halves import from_half, to_half
from ranwatch.core.table import Field, Record, Records, Table
from ranwatch.monitors.degradations.episodes import Episodes
from ranwatch.monitors.degradations.indicators import CHRONIC, COUNT, FIRST_THROUGHPUT, NOISE
from ranwatch.monitors.degradations.measures import Measures
from ranwatch.monitors.degradations.span import Span

DAYS = 15
"""Today and the two weeks before it."""
_LEARNS_FROM_EPISODE_MS = DAY_MS
"""So trouble that comes every evening becomes a habit, and one long fault does not."""
_DAILY_FROM_HOURS = 20
_CHANCE_DEVIATIONS = 1.5

_THIRD_MINUTES = 8 * 60
_SAMPLE_MINUTES = (10 * 60, 15 * 60, 20 * 60)
"""Cells are busy then, and busy periods weigh most in a day's mean."""
_OF_CORRECTIONS = 3
"""The place of the worst correction, after the worst periods of the thirds."""
_TICK_MINUTES = 6
"""So a time of day fits in a byte."""
_CODE_STEP = np.maximum(NOISE / 2, 1 / 127)
"""A kept badness is a byte that counts such steps from `CHRONIC`."""
_NO_CODE = -128


class Day(Table):
    """One day of each cell."""

    date = Field[Ints](np.int32, 0)
    """An ordinal. Cells differ in it, since their rows come at different times."""
    halves = Field[Ints](np.uint16, 0, 3, COUNT)
    """The weight in hours of a busy cell, the mean and the worst, as the bits of float16."""
    quarters = Field[Ints](np.uint8, 0, 12)
    """A bit for each quarter of an hour that has had a row."""
    latest_minute = Field[Ints](np.int16, -1, COUNT)
    """Of the periods that had a value. Columns may come apart, and periods may be under a quarter."""
    samples = Field[Ints](np.int8, _NO_CODE, COUNT, len(_SAMPLE_MINUTES))
    worsts = Field[Ints](np.int8, _NO_CODE, COUNT, _OF_CORRECTIONS + 1)
    worst_ticks = Field[Ints](np.uint8, 0, COUNT, _OF_CORRECTIONS + 1)


class Days(Columns):
    """A day's slot is its ordinal modulo `DAYS`."""

    slots: list[Day] = msgspec.field(default_factory=lambda: [Day() for _ in range(DAYS)])

    def learn(
        self, cells: Ints, span: Span, is_history: bool, measures: Measures, episodes: Episodes
    ) -> None:
        """Takes one period into its day, in any order."""
        values = measures.observed, measures.badness, measures.variance
        days = self.slots[span.day % DAYS].records
        _learn(days, cells, span, is_history, *values, episodes.is_open, episodes.since_ms)

    def dates(self, cells: Ints | slice = slice(None)) -> Ints:
        """Shape (days, cells)."""
        return np.array([slot.date[cells] for slot in self.slots])

    def figures(self, cells: Ints) -> Floats:
        """The weights, means and worsts, each of shape (days, indicators, cells)."""
        halves = np.array([slot.halves[cells] for slot in self.slots])
        return halves.view(np.float16).transpose(2, 0, 3, 1).astype(np.float32, order="C")

    def forget_after(self, cells: Ints, day: int) -> None:
        for slot in self.slots:
            slot.date[cells[slot.date[cells] > day]] = 0

    def _parts(self) -> list[Columns]:
        return list(self.slots)


@kernel
def _learn(
    days: Records,
    cells: Ints,
    span: Span,
    is_history: bool,
    observed: Floats,
    badnesses: Floats,
    variances: Floats,
    is_open: Flags,
    since_ms: Ints,
) -> None:
    for place, cell in enumerate(cells):
        day = days[cell]
        if day.date > span.day:
            continue
        is_new_day, day.date = day.date < span.day, span.day
        had_row = _note_row(day, span.minute // 15, is_new_day) and is_history
        for row in range(COUNT):
            badness, variance = float(badnesses[row, place]), variances[row, place]
            # A count of no attempts has no rate and an infinite variance, and replaces a value too.
            is_given = not isnan(observed[row, place]) or isinf(variance)
            if is_new_day or (is_given and span.hours >= _DAILY_FROM_HOURS):
                _clear(day, row)
            if is_open[row, cell] and span.start_ms - since_ms[row, cell] >= _LEARNS_FROM_EPISODE_MS:
                badness = np.nan
            if is_given:
                _take_value(day, row, span, badness, variance, had_row)


@jitable
def _note_row(day: Record, quarter: int, is_new_day: bool) -> bool:
    """Returns whether this quarter of an hour has had a row before."""
    if is_new_day:
        for byte in range(12):
            day.quarters[byte] = 0
    byte, bit = quarter >> 3, 1 << (quarter & 7)
    had_row: bool = day.quarters[byte] & bit != 0
    day.quarters[byte] |= bit
    return had_row


@jitable
def _take_value(day: Record, row: int, span: Span, badness: float, variance: float, had_row: bool) -> None:
    hours, halves = span.hours, day.halves
    # A period with little volume can look bad by chance, which must not blunt the cell's busy hours.
    own_variance = variance * (1.0 if row < FIRST_THROUGHPUT else min(hours, 1.0))
    surely = badness - _CHANCE_DEVIATIONS * sqrt(own_variance)
    added = hours * NOISE[row, 0] ** 2 / (NOISE[row, 0] ** 2 + variance * min(hours, 1.0))

    is_correction = had_row and span.minute <= day.latest_minute[row]
    day.latest_minute[row] = max(day.latest_minute[row], span.minute)
    sample = _sample_in(span)
    if sample >= 0:
        day.samples[row, sample] = _code(row, badness)
    _keep_if_worst(day, row, span.minute, _code(row, surely), is_correction)
    weight, mean, worst = from_half(halves[0, row]), from_half(halves[1, row]), from_half(halves[2, row])
    if is_correction:
        mean, worst = _corrected(day, row, mean, worst, badness)
        # The first sending may have had no volume. A period stands for a quarter of the day so far.
        least_weight = added * max(day.latest_minute[row] / (4 * 60 * hours), 1.0)
        weight = weight if isnan(badness) else max(weight, least_weight)
        if isnan(mean + worst):
            weight = mean = worst = 0.0
    elif not isnan(badness):
        worst = max(surely, -1000.0) if weight == 0 or surely > worst else worst
        weight += added
        mean += (badness - mean) * added / max(weight, 1e-30)
    halves[0, row], halves[1, row], halves[2, row] = to_half(weight), to_half(mean), to_half(worst)


@jitable
def _sample_in(span: Span) -> int:
    """The sample whose time is in this period, or -1."""
    for sample, minute in enumerate(_SAMPLE_MINUTES):
        if -30 * span.hours <= minute - span.minute < 30 * span.hours:
            return sample
    return -1


@jitable
def _clear(day: Record, row: int) -> None:
    day.latest_minute[row] = -1
    for place in range(3):
        day.halves[place, row], day.samples[row, place] = 0, _NO_CODE
    for place in range(_OF_CORRECTIONS + 1):
        day.worsts[row, place] = _NO_CODE


@jitable
def _code(row: int, badness: float) -> int:
    steps = (badness - CHRONIC[row, 0]) / _CODE_STEP[row, 0]
    return _NO_CODE if isnan(steps) else int(min(max(steps, -127.0), 127.0) + 127.5) - 127


@jitable
def _keep_if_worst(day: Record, row: int, minute: int, code: int, is_correction: bool) -> None:
    third, tick = minute // _THIRD_MINUTES, minute // _TICK_MINUTES
    if code > day.worsts[row, third] or (is_correction and tick == day.worst_ticks[row, third]):
        day.worsts[row, third], day.worst_ticks[row, third] = code, tick
    # While a day is sent again, a wrong value that is still to be replaced hides the right ones in its third.
    # So corrections have a place of their own, which begins anew when they go back in time.
    own = _OF_CORRECTIONS
    if is_correction and (code > day.worsts[row, own] or tick <= day.worst_ticks[row, own]):
        day.worsts[row, own], day.worst_ticks[row, own] = code, tick


@jitable
def _corrected(day: Record, row: int, mean: float, worst: float, badness: float) -> tuple[float, float]:
    """The mean and the worst by the kept periods, or NaN. Without samples, `badness` stands for the mean."""
    count, total, lowest, highest, worst_code = 0, 0, 127, _NO_CODE, _NO_CODE
    for place in range(len(_SAMPLE_MINUTES)):
        code = day.samples[row, place]
        if code != _NO_CODE:
            count, total = count + 1, total + code
            lowest, highest = np.minimum(lowest, code), np.maximum(highest, code)
    for place in range(_OF_CORRECTIONS + 1):
        worst_code = np.maximum(worst_code, day.worsts[row, place])
    zero, step = CHRONIC[row, 0], _CODE_STEP[row, 0]
    median_code = total - lowest - highest if count == 3 else total / max(count, 1)
    kept_mean = zero + median_code * step if count else badness
    kept_worst = np.nan if worst_code == _NO_CODE else zero + worst_code * step
    # Where the two agree, the day's own figures are the finer ones.
    return (
        mean if abs(mean - kept_mean) <= NOISE[row, 0] else kept_mean,
        worst if abs(worst - kept_worst) <= 0.6 * step else kept_worst,
    )
