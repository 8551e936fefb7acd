"""Three weeks of each cell's traffic, by local hour.

The hours of an outage are set aside: they are no part of what is usual, unless they recur. They are stored as
negative numbers, `-1 - traffic`, which spares a second array of this size.
"""

from typing import TypeVar

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.compiled import jitable, kernel
from ranwatch.core.halves import NO_SLOT, Halves, put_value, slot_of, value_at, value_in
from ranwatch.core.ring import Ring
from ranwatch.core.table import Field, Record, Table
from ranwatch.models.medians import insert_in_order, median_of_known
from ranwatch.monitors.counters.period import DAYS_KEPT, Period, hour_at

HOURS_KEPT = 24 * DAYS_KEPT
DAYS_TO_JUDGE = 2
MOST_TRAFFIC = 60_000.0
"""What float16 can hold."""
ROUTINE_SHARE = 0.75
_Stored = TypeVar("_Stored", Floats, float)


class TrafficHistory(Table):
    """Mean traffic by local hour and cell."""

    hourly: Ring = msgspec.field(default_factory=lambda: Ring.of(HOURS_KEPT, dtype=np.float16))

    accepted = Field[Floats](np.float32, np.nan, 24)
    """By hour of the day: traffic that an operator has called normal."""
    accepted_until_hour = Field[Ints](np.int32, 0)

    def learn(self, period: Period, cells: Ints, traffic: Floats) -> None:
        """NaN changes nothing."""
        _learn_cells(self.hourly.as_halves(period.hours), period, cells, traffic.astype(np.float64))

    def accept(self, cells: Ints, hours: Ints) -> None:
        """Take what the cells did in these hours as normal at that time of day, for three weeks."""
        self.accepted[cells[self.accepted_until_hour[cells] < hours[-1]]] = np.nan
        stored = self.hourly.get(hours, cells)
        np.fmin.at(self.accepted, (cells, (hours % 24)[:, None]), as_it_was(stored))
        self.accepted_until_hour[cells] = hours[-1] + HOURS_KEPT

    def share_of_peak(self, period: Period, cells: Ints, usual: Floats) -> Floats:
        """`usual` over the traffic of the cell's busiest hour of the day, as a median of the past week."""
        week = self.hourly.get(period.hour - 24 * np.arange(1, 8)[:, None] + np.arange(-12, 12), cells)
        peak = np.fmax.reduce(median_of_known(np.where(week < 0, np.nan, week)))
        shares: Floats = usual / (peak + 1e-9)
        return shares

    def days_learnt(self, cells: Ints) -> float:
        """Of the median cell, from a sample of the cells."""
        sample = self.hourly.values[:, cells[:: 1 + len(cells) // 50]]
        return float(np.median((sample == sample).sum(axis=0))) / 24 if len(cells) else 0.0


@kernel
def _learn_cells(hourly: Halves, period: Period, cells: Ints, traffic: Floats) -> None:
    for row, cell in enumerate(cells):
        learn_traffic(hourly, period, cell, traffic[row])


@jitable
def learn_traffic(hourly: Halves, period: Period, cell: int, traffic: float) -> None:
    """NaN changes nothing. Short periods are averaged over their hour."""
    if not traffic >= 0:
        return
    mean = min(traffic, MOST_TRAFFIC)
    before = as_it_was(value_at(hourly, period.hour, cell)) if period.share_of_hour < 1 else np.nan
    if before >= 0:
        mean = before + period.share_of_hour * (mean - before)
    for hour in range(period.first_hour, period.last_hour + 1):
        put_value(hourly, hour, cell, mean)


@jitable
def set_aside(hourly: Halves, period: Period, cell: int, since_ms: int) -> None:
    """Marks the cell's hours from then to the end of this period as an outage."""
    for hour in range(max(hour_at(period, since_ms), period.hour - HOURS_KEPT), period.last_hour + 1):
        put_value(hourly, hour, cell, -1 - as_it_was(value_at(hourly, hour, cell)))


@jitable
def as_it_was(stored: _Stored) -> _Stored:
    """The traffic, whether its hour is set aside or not."""
    return np.maximum(stored, -1 - stored)


@jitable
def is_accepted(history: Record, period: Period, traffic: float) -> bool:
    return period.hour <= history.accepted_until_hour and 2 * traffic >= history.accepted[period.hour % 24]


@jitable
def find_earlier_days(slots: Ints, hourly: Halves, period: Period) -> tuple[Ints, Ints]:
    """Where the history holds this hour: of days like today, and of all days. Both are parts of `slots`."""
    count = like_count = 0
    for like_today in (True, False):
        for day in range(DAYS_KEPT - 1):
            slots[count] = slot_of(hourly, period.hour - 24 * (day + 1))
            count += slots[count] != NO_SLOT and period.like_today[day] == like_today
        like_count = count if like_today else like_count
    return slots[:like_count], slots[:count]


@jitable
def usual_traffic(hourly: Halves, days: tuple[Ints, Ints], cell: int, room: Floats) -> tuple[float, bool]:
    """The median of this hour on days like today, and whether the cell is then empty as a rule.

    With too few such days, the other days stand in. NaN where too little is known. `days` is from
    `find_earlier_days`, and `room` is for sorting.
    """
    usual, known_days, empty_days = _median(hourly, days[0], cell, room)
    if known_days >= DAYS_TO_JUDGE:
        return usual, empty_days >= ROUTINE_SHARE * known_days
    on_any_day, known_days, _ = _median(hourly, days[1], cell, room)
    if known_days < DAYS_TO_JUDGE:
        return np.nan, False
    usual = np.fmin(on_any_day, usual)
    return usual, usual == 0


@jitable
def _median(hourly: Halves, slots: Ints, cell: int, ordered: Floats) -> tuple[float, int, int]:
    """Also the number of days on which it is known, and of the empty ones."""
    days = empty_days = 0
    for slot in slots:
        traffic = value_in(hourly, slot, cell)
        if traffic >= 0:
            insert_in_order(ordered, days, traffic)
            days += 1
            empty_days += traffic == 0
    return (ordered[(days - 1) // 2] + ordered[days // 2]) / 2 if days else np.nan, days, empty_days
