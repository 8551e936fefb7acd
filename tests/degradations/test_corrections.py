"""Rows that come again with other values."""

import numpy as np
import polars as pl
import pytest

from benchmarks.kpi_feeds import windows_of
from ranwatch.core.calendar import HOUR_MS, MINUTE_MS
from tests.degradations.feeds import HOUR, at, new_driver, spoilt, steady

PERIODS = pytest.mark.parametrize("period_ms", [HOUR_MS, 15 * MINUTE_MS], ids=["hours", "quarters"])
LEARNT = 4 * 24
OF_DAY = HOUR % 24


def after(first, *corrections, then, period_ms=HOUR_MS):
    """A driver that got four days, then their corrections, and then the rest of the feed."""
    driver = new_driver().feed(windows_of(first.filter(HOUR < LEARNT), period_ms))
    for rows in corrections:
        for window in windows_of(rows.filter(HOUR < LEARNT), period_ms):
            driver.monitor.learn_history(window)
    return driver.restored().feed(windows_of(then.filter(HOUR >= LEARNT), period_ms))


def fired(driver):
    return [(alert.cell, alert.fired_ms) for alert in driver.alerts]


@PERIODS
@pytest.mark.parametrize("hours", [(0, 23), (9, 15), (3, 3)], ids=["all", "daytime", "one"])
def test_bad_values_that_were_corrected_hide_no_fault(period_ms, hours):
    right, when = spoilt(steady(days=5, period_ms=period_ms), 106, drop_rate=0.02), OF_DAY.is_between(*hours)
    wrong = spoilt(right, 0, LEARNT, when=when, drop_rate=0.2)
    driver = after(wrong, right.filter(when), then=right, period_ms=period_ms)
    assert fired(driver) == [("00A", at(108))]
    assert driver.monitor.tables()["chronic_cells"].is_empty()
    assert not after(wrong, then=right, period_ms=period_ms).alerts


@PERIODS
def test_a_backlog_that_was_too_good_twice_leaves_the_usual_level_of_its_third_sending(period_ms):
    right = steady(days=5, period_ms=period_ms)
    wrong = [right.with_columns(pl.col("dl_throughput") * factor) for factor in (1000, 8)]
    driver = after(*wrong, right, then=right, period_ms=period_ms)
    assert not driver.alerts
    tidy = after(right, then=right, period_ms=period_ms).monitor.state.baselines
    for name in ("usual", "limit"):
        assert getattr(driver.monitor.state.baselines, name) == pytest.approx(getattr(tidy, name), 0.04, 0.01)


@PERIODS
@pytest.mark.parametrize("corrected", ["the last hour", "all", "all twice"])
def test_corrections_keep_a_habit_of_the_evening(period_ms, corrected):
    busy = steady(days=5, period_ms=period_ms, users=200)
    right = spoilt(busy, 0, 999, when=OF_DAY.is_between(17, 19), drop_rate=0.03)
    rising = right.with_columns(drop_rate=0.2 + OF_DAY / 100)
    sendings = {
        "the last hour": [right, right.filter(OF_DAY == 23).with_columns(drop_rate=0.002)],
        "all": [rising, right],
        "all twice": [right, rising, right],
    }
    then = spoilt(right, 106, 3, drop_rate=0.1)
    (alert,) = after(*sendings[corrected], then=then, period_ms=period_ms).alerts
    assert alert.finding.since_ms == at(106)
    assert not after(*sendings[corrected], then=right, period_ms=period_ms).alerts


def test_a_null_corrects_nothing_and_an_outage_takes_its_values_back():
    right = spoilt(steady(days=5, availability=1), 106, drop_rate=0.02)
    wrong = spoilt(right, 0, LEARNT, when=OF_DAY == 3, drop_rate=0.2)
    again = wrong.filter(OF_DAY == 3)
    assert not after(wrong, spoilt(again, 0, LEARNT, drop_rate=None), then=right).alerts
    assert fired(after(wrong, again.with_columns(availability=0.1), then=right)) == [("00A", at(108))]


@PERIODS
def test_days_that_first_came_as_an_outage_count_once_corrected(period_ms):
    right = spoilt(steady(days=5, period_ms=period_ms, availability=1), 106, cqi=7)
    driver = after(right.with_columns(availability=0.0), right, then=right, period_ms=period_ms)
    assert fired(driver) == [("00A", at(108))]


def test_sending_a_thin_day_again_adds_no_volume():
    rows = steady(days=5).select("time_ms", "cell_id", rrc_attempts=2.0, rrc_successes=2.0)
    status = after(rows, rows, rows, then=rows).monitor.status()
    assert status.unjudged.height == 3


@pytest.mark.parametrize("period_ms", [HOUR_MS, 5 * MINUTE_MS])
def test_stragglers_and_columns_that_come_apart_are_no_corrections(period_ms):
    rows = steady(days=5, period_ms=period_ms).filter(HOUR <= LEARNT)
    late = (12 if period_ms == HOUR_MS else 23) == OF_DAY
    first = rows.drop("cqi").filter(~late)
    rest = rows.drop("cqi").filter(late), rows.select("time_ms", "cell_id", "users", "cqi")
    driver, tidy = (after(*parts, then=rows, period_ms=period_ms) for parts in ([first, *rest], [rows]))
    assert np.allclose(driver.monitor.state.baselines.usual, tidy.monitor.state.baselines.usual, 2e-3)
