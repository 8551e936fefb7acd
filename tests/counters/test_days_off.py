from datetime import date, timedelta

import numpy as np
import pytest

from ranwatch.core.calendar import DAY_MS, HOUR_MS, Calendar, epoch_ms
from ranwatch.monitors.days_off import DaysOff

MONDAY = date(2026, 1, 5)


def taught(days, off, order=list):
    """Thirty cells, of which four serve offices. `off` holds the days, from 0, on which those are empty."""
    days_off, random, cells = DaysOff(), np.random.default_rng(0), np.arange(30)
    for day in [*order(range(days)), days]:
        for hour in (10, 14):
            start_ms = epoch_ms("2026-01-05T00:00Z") + day * DAY_MS + hour * HOUR_MS
            users = 20 * random.lognormal(0, 0.2, 30) * np.where((cells < 4) & (day in off), 0.15, 1)
            days_off.observe(Calendar().local_hour(start_ms), HOUR_MS, cells, users)
    return days_off


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("weekend", [[5, 6], [4, 5], [4], []])
def test_the_weekend_is_learnt_in_a_week(weekend, order):
    assert taught(7, weekend, order).weekend == weekend


def test_a_holiday_that_no_calendar_lists_is_learnt():
    off = {day for day in range(21) if day % 7 in (4, 5)} | {15}
    days_off = taught(21, off)
    assert {day for day in range(21) if days_off.is_day_off(MONDAY + timedelta(day), Calendar())} == off


@pytest.mark.parametrize(("holidays", "off"), [(("SA",), [4, 5]), (("FI",), [1, 5, 6]), ((), [])])
def test_a_country_gives_its_weekend_and_none_is_assumed(holidays, off):
    week = MONDAY.toordinal() + np.arange(7)
    assert DaysOff().among(week, Calendar(holidays=holidays)).nonzero()[0].tolist() == off
