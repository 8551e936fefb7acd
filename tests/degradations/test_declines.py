"""Cells that get worse so slowly that their baselines follow."""

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import DAY_MS, HOUR_MS
from tests.degradations.feeds import HOUR, USUAL, at, between, new_driver, steady, watch

FIRST_DAY, DAYS = 14, 120


def declining(kpi, last, period_ms=DAY_MS, days=DAYS + 30):
    """The first of two cells goes evenly from its usual value to this one, with a daily swing and noise."""
    rows = steady(2, FIRST_DAY + days, period_ms)
    hours = rows.select(HOUR).to_series().to_numpy()
    share = ((hours / 24 - FIRST_DAY) / DAYS).clip(0, 1) * (rows["cell_id"] == "00A").to_numpy()
    share += 0.05 * np.sin(2 * np.pi * hours / 24) * (share > 0.05)
    share += np.random.default_rng(1).uniform(0, 0.03, len(share))
    return rows.with_columns(pl.Series(kpi, USUAL[kpi] + share * (last - USUAL[kpi])))


@pytest.mark.parametrize(
    ("kpi", "last", "period_ms"),
    [
        ("rrc_success_rate", 0.94, DAY_MS),
        ("drop_rate", 0.02, DAY_MS),
        ("ul_interference_dbm", -100, DAY_MS),
        ("cqi", 6, HOUR_MS),
    ],
)
def test_a_decline_to_a_bad_level_is_one_alert_that_names_the_level_before(kpi, last, period_ms):
    driver = watch(declining(kpi, last, period_ms), period_ms)
    (alert,) = driver.alerts
    assert alert.finding.cells == ("00A",) and alert.resolved_ms is None
    assert alert.finding.since_ms < at(24 * (FIRST_DAY + DAYS))
    assert "before a slow decline" in alert.finding.summary
    assert abs(alert.finding.evidence["expected"] - USUAL[kpi]) < 0.05 * abs(last - USUAL[kpi])
    assert driver.monitor.tables()["chronic_cells"]["cell_id", "kpi"].rows() == [("00A", kpi)]


@pytest.mark.parametrize(("kpi", "last"), [("cqi", 8), ("rrc_success_rate", 0.985), ("dl_throughput", 9)])
def test_a_decline_to_a_level_that_is_still_good_raises_nothing(kpi, last):
    assert not watch(declining(kpi, last), DAY_MS).alerts


def test_a_repair_resolves_it():
    rows = pl.concat([declining("cqi", 6), steady(2, 200, DAY_MS).filter(HOUR >= 24 * 164)])
    (alert,) = watch(rows, DAY_MS).alerts
    assert alert.ended_ms == at(24 * 164)


def test_once_dismissed_it_does_not_come_back():
    rows, driver = declining("cqi", 6, days=DAYS + 90), new_driver()
    (alert,) = driver.feed(between(rows, 0, 24 * 150, DAY_MS)).alerts
    driver.monitor.dismiss(["00A"], alert.finding.since_ms, at(24 * 150))
    (alert,) = driver.feed(between(rows, 24 * 150, 9999, DAY_MS)).alerts
    assert alert.resolved_ms
