"""A region's days off: taken from its country if one is named, and learnt from its traffic.

On a day off, offices and schools are empty by day while homes and malls are busier. So the weekend is the
few weekdays whose daytime traffic, cell by cell, is far from the median day's. A holiday that no calendar
lists is another day that looks like that weekend.
"""

from datetime import date

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.calendar import HOUR_MS, Calendar
from ranwatch.core.compiled import kernel
from ranwatch.core.ring import Ring
from ranwatch.models.medians import median_of_known

_DAYS = 28
_SAMPLED_CELLS = 2048
OFFICE_HOURS = range(9, 16)
_LEAST_CONTRAST = 0.1
"""The root mean square of the cells' log ratios to their median day."""
_TIMES_A_WORKING_DAY = 2.0
_LEAST_WITNESSES = 2
"""One cell that was down for a day makes no day off."""


class DaysOff(msgspec.Struct):
    """A field for a monitor's state. Show it every window of counters, live or old."""

    daytime: Ring = msgspec.field(default_factory=lambda: Ring.of(_DAYS, 2))
    """By date and cell, the sum of the traffic in office hours and the number of periods in that sum."""
    weekend: list[int] = msgspec.field(default_factory=list)
    """As learnt, with Monday as 0. Empty until a weekend has been seen."""
    holidays: list[int] = msgspec.field(default_factory=list)
    """The ordinals of recent dates that turned out to be days off."""
    learnt_on: int = 0
    """The ordinal of the date on which those were worked out, or 0 if older rows have come since."""

    def observe(self, local_hour: int, period_ms: int, cells: Ints, traffic: Floats) -> None:
        """`cells` are distinct roster numbers. `traffic` is users, or a volume per hour; NaN if unknown."""
        day, hour = divmod(local_hour, 24)
        self.turn_to(day)
        if hour in OFFICE_HOURS or period_ms > len(OFFICE_HOURS) * HOUR_MS:
            self.add(day, cells, traffic)

    def turn_to(self, day: int) -> None:
        """Rows of this date have come. Learns afresh on a new date, and after older rows."""
        if day == self.learnt_on:
            return
        today = max(day, self.daytime.newest or day)
        if day < today - 1:
            self.learnt_on = 0
        elif self.learnt_on != today:
            self.daytime.slot(today)
            self._learn(today)

    def add(self, day: int, cells: Ints, traffic: Floats) -> None:
        """One period's traffic, from the office hours of the date with this ordinal."""
        sampled = min(cells.max(initial=0) + 1, _SAMPLED_CELLS)
        if sampled > self.daytime.values.shape[-1]:
            self.daytime.rearrange(np.arange(sampled))
        if (sums := self.daytime.slot(day)) is not None:
            _add_up(sums, cells.astype(np.intp), traffic.astype(np.float64))

    def is_day_off(self, day: date, calendar: Calendar) -> bool:
        """False for a weekend that has not been learnt yet, and for an unlisted holiday until it is over."""
        weekend = calendar.weekend(day.year) or self.weekend
        return day.weekday() in weekend or day.toordinal() in self.holidays or calendar.is_holiday(day)

    def among(self, ordinals: Ints, calendar: Calendar) -> Flags:
        """`is_day_off` for several dates."""
        return np.array([self.is_day_off(date.fromordinal(day), calendar) for day in ordinals.tolist()])

    def _learn(self, today: int) -> None:
        self.learnt_on = today
        days = np.arange(today - _DAYS, today)
        sums = self.daytime.get(days, np.arange(self.daytime.values.shape[-1]))
        traffic = sums[:, 0] / sums[:, 1]
        # An empty cell may have been down, and a nearly empty one varies by chance.
        traffic[traffic == 0] = np.nan
        usual = median_of_known(traffic)
        if not has_any(usual > 0):
            return
        small = 0.1 * median_of_known(usual)
        ratios = np.log((traffic + small) / (usual + small))
        weeks = ratios.reshape(-1, 7, len(usual))
        # Of two Fridays one may be a holiday, so a zero breaks the tie in favour of an ordinary day.
        count = np.isfinite(weeks).sum(axis=0, keepdims=True)
        weeks = np.concatenate([weeks, np.where((count > 0) & (count % 2 == 0), 0, np.nan)])
        by_weekday = median_of_known(weeks)[(np.arange(7) - (today - 1)) % 7]
        known = np.isfinite(by_weekday)
        known_cells, filled = known.sum(axis=1), np.where(known, by_weekday, 0)
        squares = np.sort(filled**2)[:, : 1 - _LEAST_WITNESSES]
        contrast = np.sqrt(squares.sum(axis=1) / np.maximum(known_cells, 1))
        bar = max(_LEAST_CONTRAST, _TIMES_A_WORKING_DAY * float(median_of_known(contrast[known_cells > 0])))
        self.weekend, self.holidays = [], []
        if np.count_nonzero(known_cells) > 3 and contrast.max() > bar:
            # The clearest day off shows what one looks like. Saturday is often a milder Sunday.
            clearest = int(contrast.argmax())
            alike = _looks_like(by_weekday, filled[clearest], 0.5) | (contrast > bar)
            beside = sorted([(clearest - 1) % 7, (clearest + 1) % 7], key=lambda day: -contrast[day])
            self.weekend = sorted([clearest, *[day for day in beside if alike[day]][:1]])
            self.holidays = days[_looks_like(ratios, filled[clearest], 0.6)].tolist()


@kernel
def _add_up(sums: Floats, cells: Ints, traffic: Floats) -> None:
    for row, cell in enumerate(cells):
        if 0 <= cell < _SAMPLED_CELLS and traffic[row] >= 0:
            sums[0, cell] = np.fmax(sums[0, cell], 0.0) + traffic[row]
            sums[1, cell] = np.fmax(sums[1, cell], 0.0) + 1


def _looks_like(ratios: Floats, typical: Floats, majority: float) -> Flags:
    """By day: most of the cells that change on a typical day off have changed so, and not one alone."""
    votes = (np.abs(ratios - typical) < np.abs(ratios)) * typical**2
    total = votes.sum(axis=1)
    voters = np.maximum(np.isfinite(ratios) @ typical**2, 0.5 * typical @ typical)
    looks_like: Flags = (total > majority * voters) & (votes.max(axis=1) < 0.7 * total)
    return looks_like
