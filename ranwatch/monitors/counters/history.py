"""Three weeks of each cell's traffic, by local hour.

The hours of an outage are set aside: they are no part of what is usual, unless they recur. They are stored as
negative numbers, `-1 - traffic`, which spares a second array of this size.
"""

from functools import cached_property

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.columns import Columns, column
from ranwatch.core.ring import Ring
from ranwatch.models.medians import median_and_count, median_of_known
from ranwatch.monitors.counters.habits import HOURS_AT_ONCE, SUMMARY, Summaries, summarise
from ranwatch.monitors.counters.period import DAYS_KEPT, NIGHT_HOURS, Period

HOURS_KEPT = 24 * DAYS_KEPT
DAYS_TO_JUDGE = 2
MOST_TRAFFIC = 60_000.0
"""What float16 can hold."""
ROUTINE_SHARE = 0.75
_HABIT_DAYS, _HABIT_NIGHTS = 3, 2
"""What raised an alert and passed on so many days or nights of a week is the cell's habit."""
_SPARE_SUMMARIES = 16
_HOURS_TOO_RECENT = 2


class _SummaryCache:
    """By cell. It is not saved, so a summary must be dropped when the hours that it was made of change."""

    def __init__(self, cell_count: int) -> None:
        self.summaries = np.empty(cell_count, SUMMARY)
        self.keys = np.zeros(cell_count, np.int64)
        """What each summary was made for, or 0."""
        self.wanted = np.zeros(cell_count, np.bool_)
        """The cell's summary has been asked for since it was made."""
        self.until_hour = 0
        """No summary holds this hour or a later one."""


class TrafficHistory(Columns, dict=True):
    """Mean traffic by local hour and cell."""

    hourly: Ring = msgspec.field(default_factory=lambda: Ring.of(HOURS_KEPT, dtype=np.float16))
    accepted: Floats = column(np.float16, np.nan, 24)
    """By hour of the day: traffic that an operator has called normal."""
    accepted_until_hour: Ints = column(np.int32, 0)

    def learn(self, period: Period, cells: Ints, traffic: Floats) -> None:
        """NaN changes nothing. Short periods are averaged over their hour."""
        known = traffic >= 0
        cells, traffic = cells[known], np.minimum(traffic[known], MOST_TRAFFIC)
        if period.hours[0] < self._cache.until_hour:
            self._cache.keys[cells] = 0
        for hour in period.hours:
            if (held := self.hourly.slot(hour)) is not None:
                if period.share_of_hour < 1:
                    before = _as_it_was(held[cells].astype(np.float32))
                    mean = before + period.share_of_hour * (traffic - before)
                    traffic = np.where(mean >= 0, mean, traffic)
                held[cells] = traffic

    def set_aside(self, cells: Ints, first_hours: Ints, last_hour: int) -> None:
        """Mark each cell's hours from its first to the last as an outage."""
        hours = np.arange(max(first_hours.min(initial=last_hour), last_hour - HOURS_KEPT + 1), last_hour + 1)
        hours = hours[self.hourly.steps[hours % HOURS_KEPT] == hours]
        hour, cell = np.nonzero(hours[:, None] >= first_hours)
        places = hours[hour] % HOURS_KEPT, cells[cell]
        traffic = _as_it_was(self.hourly.values[places])
        self.hourly.values[places] = -1 - traffic
        self._cache.keys[cells] = 0

    def accept(self, cells: Ints, hours: Ints) -> None:
        """Take what the cells did in these hours as normal at that time of day, for three weeks."""
        self.accepted[:, cells[self.accepted_until_hour[cells] < hours[-1]]] = np.nan
        np.fmin.at(self.accepted, ((hours % 24)[:, None], cells), _as_it_was(self.hourly.get(hours, cells)))
        self.accepted_until_hour[cells] = hours[-1] + HOURS_KEPT

    def is_accepted(self, period: Period, cells: Ints, traffic: Floats) -> Flags:
        about_as_much = 2 * traffic >= self.accepted[period.hour % 24, cells]
        return about_as_much & (period.hour <= self.accepted_until_hour[cells])

    def usual(self, period: Period, cells: Ints) -> tuple[Floats, Flags]:
        """The median of this hour on days like today, and whether the cell is then empty as a rule.

        With too few such days, the other days stand in. NaN where too little is known.
        """
        hours = period.earlier_hours()
        traffic = _healthy(self.hourly.get(hours[period.like_today], cells))
        usual, days = median_and_count(traffic)
        # Only a cell whose median is zero can be empty as a rule.
        empty = usual == 0
        if has_any(empty):
            empty &= (traffic == 0).sum(axis=0) >= ROUTINE_SHARE * days
        if len(few := (days < DAYS_TO_JUDGE).nonzero()[0]):
            on_any_day, days = median_and_count(_healthy(self.hourly.get(hours, cells[few])))
            usual[few] = np.where(days >= DAYS_TO_JUDGE, np.fmin(on_any_day, usual[few]), np.nan)
            empty[few] = usual[few] == 0
        return usual, empty

    def habits(self, period: Period, cells: Ints, since_ms: Ints) -> tuple[Summaries, int]:
        """The cells' summaries of the time before `since_ms`, and the period's place among their hours."""
        half = HOURS_AT_ONCE // 2
        place = half if period.is_long else period.hour % HOURS_AT_ONCE
        first_hour, cache = period.hour - place + half - 12, self._cache
        # Once other cells are well ahead, the ring has lost hours that a summary would have held.
        newest_hour = max(self.hourly.newest or 0, first_hour + 23)
        key = hash((first_hour, newest_hour, period.is_long, period.like_today.tobytes()))
        # The last hours are left out, since they may be the start of the same trouble.
        until_hour = first_hour if period.is_long else period.hour - place - _HOURS_TOO_RECENT
        until_hours = np.minimum(period.hour_at(since_ms), until_hour)
        keys = until_hours ^ key
        if has_any(stale := cache.keys[cells] != keys):
            # The cells that were low of late will be again, and a few more cost next to nothing.
            cache.wanted[cells] = False
            others = (cache.wanted & (cache.keys != until_hour ^ key)).nonzero()[0][:_SPARE_SUMMARIES]
            both = np.concatenate([cells[stale], others])
            until_hours = np.concatenate([until_hours[stale], np.full(len(others), until_hour)])
            past = self._days_before(period, first_hour, both, until_hours)
            cache.summaries[both], cache.keys[both] = summarise(*past, period.is_long), until_hours ^ key
            cache.wanted[others], cache.until_hour = False, max(cache.until_hour, until_hour)
        cache.wanted[cells] = True
        return cache.summaries.take(cells), place

    def _days_before(
        self, period: Period, first_hour: int, cells: Ints, until_hours: Ints
    ) -> tuple[Floats, Flags]:
        """The first two arguments of `summarise`: normal traffic, and which hours are on days like today."""
        hours = first_hour - 24 * np.arange(DAYS_KEPT)[:, None] + np.arange(24)
        traffic = self.hourly.get(hours, cells).transpose(2, 0, 1).copy()
        traffic[hours >= until_hours[:, None, None]] = np.nan
        if has_any(aside := traffic < 0):
            # An outage starts with the first of its hours, and counts once however long it lasts.
            starts = aside[:, :8, 1:] & ~aside[:, :8, :-1]
            by_night = np.isin(hours[0, 1:] % 24, list(NIGHT_HOURS))
            habit = starts.any(axis=2).sum(axis=1) >= _HABIT_DAYS
            habit |= starts[..., by_night].any(axis=2).sum(axis=1) >= _HABIT_NIGHTS
            traffic = np.where(aside & ~habit[:, None, None], np.nan, _as_it_was(traffic))
        days_back = np.maximum(period.hour // 24 - hours // 24, 0)
        return traffic, np.concatenate([[True], period.like_today, [False]])[days_back]

    def rearrange(self, entries: Ints) -> None:
        super().rearrange(entries)
        vars(self).pop("_cache", None)

    def reset(self, entries: Ints) -> None:
        super().reset(entries)
        self._cache.keys[entries] = 0

    @cached_property
    def _cache(self) -> _SummaryCache:
        return _SummaryCache(len(self.accepted_until_hour))

    def share_of_peak(self, period: Period, cells: Ints, usual: Floats) -> Floats:
        """`usual` over the traffic of the cell's busiest hour of the day, as a median of the past week."""
        hours = period.earlier_hours(7)[:, None] + np.arange(-12, 12)
        peak = np.fmax.reduce(median_of_known(_healthy(self.hourly.get(hours, cells))))
        shares: Floats = usual / (peak + 1e-9)
        return shares

    def days_learnt(self, cells: Ints) -> float:
        """Of the median cell, from a sample of the cells."""
        sample = self.hourly.values[:, cells[:: 1 + len(cells) // 50]]
        return float(np.median((sample == sample).sum(axis=0))) / 24 if len(cells) else 0.0


def _healthy(stored: Floats) -> Floats:
    """Sets the hours of outages to NaN, in place."""
    stored[stored < 0] = np.nan
    return stored


def _as_it_was(stored: Floats) -> Floats:
    return np.where(stored < 0, -1 - stored, stored)
