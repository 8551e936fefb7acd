"""What is normal for each cell: its usual level, and how bad it gets on its bad days.

Each day keeps two figures for an indicator, its mean and its worst period. Order statistics over two weeks
of those ignore a fault of a day or two, and take in a habit, such as a crowded evening, within days.
They would also follow a slow decline to any depth, so each cell's best level is remembered too.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.degradations.days import DAYS, Days
from ranwatch.monitors.degradations.indicators import CHRONIC, COUNT, DAYS_NEEDED, FLOOR, MARGIN, RATES, STEP

_LEAST_WEIGHT = np.where(np.arange(COUNT) < RATES.stop, 0.02, 0.5)[:, None]
"""A day counts if its periods are worth this many hours of a busy cell. A rate needs about 100 attempts."""
_TOLERATED_DAYS = 28
_DAYS_FOR_BEST = 7
_STEPS_OF_DECLINE = 1.5
"""So far under its best, a cell is well past the limit, and its alert lasts through its better hours."""
_CELLS_AT_ONCE = 512


class Baselines(Columns):
    """Badness by indicator and cell. Days are ordinals of local dates, and each cell has its own."""

    days: Days = msgspec.field(default_factory=Days)
    fitted_on: Ints = column(np.int32, 0)
    put_off: Flags = column(np.bool_, False, COUNT)
    """The entry was frozen at the last fit, and is fitted once its trouble has passed."""
    days_known: Ints = column(np.int8, 0, COUNT)
    usual: Floats = column(np.float32, np.nan, COUNT)
    bad_day: Floats = column(np.float32, np.nan, COUNT)
    """The worst period of a day that is worse than three days in four."""
    limit: Floats = column(np.float32, np.nan, COUNT)
    """Periods worse than this are evidence of a degradation. NaN until enough is known."""
    tolerated: Floats = column(np.float32, np.nan, COUNT)
    """A level that has been accepted as normal."""
    tolerated_until: Ints = column(np.int32, 0)
    best: Floats = column(np.float32, np.nan, COUNT)
    """The best usual level since a decline was last reported or a level was accepted."""
    decline: Floats = column(np.float32, 0, COUNT)
    """Above 0 once it has slid to a level that is bad in itself. `usual` and `bad_day` leave this out."""

    def fit(self, cells: Ints, day: int, frozen: Flags) -> None:
        """Works the limits out from the days before this one. `frozen` entries keep what they have."""
        for start in range(0, len(cells), _CELLS_AT_ONCE):
            part = slice(start, start + _CELLS_AT_ONCE)
            self._fit(cells[part], day, frozen[:, part])

    def tolerate(self, cells: Ints, badness: Floats) -> None:
        """Takes these levels, shape (indicators, cells) with NaN for none, as normal for some weeks."""
        self.tolerated[:, cells] = np.fmax(self.tolerated[:, cells], badness)
        self.best[:, cells] = np.where(np.isnan(badness), self.best[:, cells], np.nan)
        self.tolerated_until[cells] = self.days.dates(cells).max(axis=0) + _TOLERATED_DAYS
        self.limit[:, cells] = np.maximum(self.limit[:, cells], np.fmax(badness + MARGIN, -np.inf))

    def note_opened(self, cells: Ints, opened: Flags) -> None:
        """A decline is reported once, and then counts from the level that it has reached."""
        is_reported = opened & (self.decline[:, cells] > 0)
        self.best[:, cells] = np.where(is_reported, np.nan, self.best[:, cells])

    def worst_between(self, cells: Ints, first_day: int, last_day: int) -> Floats:
        dates, (weights, _, worsts) = self.days.dates(cells)[:, None], self.days.figures(cells)
        chosen = (dates >= first_day) & (dates <= last_day) & (weights > 0)
        return np.fmax.reduce(np.where(chosen, worsts, np.nan)).astype(np.float32)

    def _fit(self, cells: Ints, day: int, frozen: Flags) -> None:
        dates, (weights, means, worsts) = self.days.dates(cells), self.days.figures(cells)
        # Days after this one were misdated, and would keep their slots for good.
        if dates.max() > day + 1:
            self.days.forget_after(cells, day + 1)
        counts = ((dates < day) & (dates > day - DAYS))[:, None] & (weights >= _LEAST_WEIGHT)
        known = counts.sum(axis=0)
        means, worsts = np.where(counts, means, np.nan), np.where(counts, worsts, np.nan)
        usual = _ranked(means, (known - 1) // 2)
        # A market day or a Sunday crowd comes once a week.
        weekly = np.minimum(worsts[(day - 7) % DAYS], worsts[(day - 14) % DAYS])
        bad_day = np.fmax(_ranked(worsts, known - 1 - known // 4), weekly)

        expired = cells[self.tolerated_until[cells] < day]
        self.tolerated[:, expired] = np.nan
        # A few days show only a part of what a cell does.
        caution = 1 + 1 / np.maximum(known, 1, dtype=np.float32)
        over_habit = np.fmax(bad_day + caution**2 * MARGIN, self.tolerated[:, cells] + MARGIN)
        limit = np.maximum(usual + caution * STEP, over_habit)
        best = np.fmin(self.best[:, cells], np.where(known >= _DAYS_FOR_BEST, usual, np.nan))
        has_slid = (usual > np.maximum(best + _STEPS_OF_DECLINE * STEP, CHRONIC)) & (known >= _DAYS_FOR_BEST)
        decline = np.where(has_slid, usual - best, 0)
        limit = np.maximum(np.where(has_slid, best + STEP, limit), FLOOR)
        limit[known < DAYS_NEEDED] = np.nan

        # After a long fault or a gap in the feed, what was known before stands until there is enough again.
        keep = frozen | ((known < DAYS_NEEDED) & ~np.isnan(self.limit[:, cells]))
        for array, new in (
            (self.usual, usual - decline),
            (self.bad_day, bad_day - decline),
            (self.best, best),
            (self.decline, decline),
            (self.limit, limit),
            (self.days_known, known),
        ):
            array[:, cells] = np.where(keep, array[:, cells], new)
        self.fitted_on[cells], self.put_off[:, cells] = day, frozen


def _ranked(values: Floats, rank: Ints) -> Floats:
    """The value at this rank along the first axis, counted from the lowest. NaN where there are none."""
    ordered = values.reshape(len(values), -1).T.copy()
    ordered.sort()
    return ordered[np.arange(len(ordered)), np.maximum(rank, 0).ravel()].reshape(rank.shape)
