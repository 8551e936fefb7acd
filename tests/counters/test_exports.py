"""What real exports hold: reported downtime, energy saving, blank rows, totals and other columns."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import HOUR_MS, epoch_ms
from tests.counters.timeline import BUSY, QUIET, SITE, at, during, fault, feed, name, of, outage, story
from tests.counters.windows import hourly_windows, new_monitor

HOUR = pl.col("time_ms") // HOUR_MS % 24
OFF = {"users": 0, "dl_volume": 0, "ul_volume": 0}


def with_columns(counters, *kept, **columns):
    return replace(counters, rows=counters.rows.select("time_ms", "cell_id", *kept, **columns))


def severities(counters):
    return [alert["severity"] for alert in counters.run().alerts if alert["state"] != "resolved"]


@pytest.mark.parametrize(("availability", "found"), [(0.75, True), (0.8, False)])
def test_a_quarter_of_a_period_down_is_an_outage_on_the_first_day(availability, found):
    finished = feed("kpis", 1).setting(of(BUSY) & during(0, 10, 1), availability=availability).run()
    assert story(finished) == outage(BUSY, at(0, 11), at(0, 13)) * found
    assert [alert["evidence"]["duration_s"] for alert in finished.alerts[1:]] == [900] * found


@pytest.mark.parametrize("column", ["energy_saving_seconds", "locked_seconds"])
@pytest.mark.parametrize("availability", [0, 1])
def test_downtime_on_purpose_is_no_outage(column, availability):
    counters = feed("kpis", 4)
    counters = replace(counters, rows=counters.rows.with_columns(pl.lit(0.0).alias(column)))
    counters = counters.setting(~pl.col("availability").cast(bool), **{column: 3600})
    off = OFF | {"availability": availability, column: 3600}
    assert counters.setting(of(BUSY) & during(3, 12, 4), **off).story() == []


def test_a_new_nightly_switch_off_pages_nobody_and_is_learnt():
    nights = of(BUSY) & (pl.col("time_ms") > at(3)) & HOUR.is_between(1, 4)
    assert severities(feed("kpis", 7).setting(nights, availability=0, **OFF)) == ["info", "info"]


def test_a_whole_site_that_is_down_at_night_is_no_energy_saving():
    counters = feed("kpis", 4).setting(of(*SITE) & during(3, 1, 4), availability=0, **OFF)
    (alert,) = counters.run().firing()
    assert (alert["severity"], alert["evidence"]["cause"]) == ("critical", "site out of service")


def test_downtime_at_night_that_is_too_short_for_sleep_is_an_outage():
    counters = feed("kpis", 4).setting(of(BUSY) & during(3, 1, 1), availability=0.4)
    assert severities(counters) == ["info", "major"]


def test_a_silent_carrier_pages_only_once_its_sector_has_covered_for_six_hours():
    counters = feed("kpis", 4, fault(BUSY, 3, 10, 9))
    cells = counters.cells.with_columns(sector_id=pl.when(of(BUSY, BUSY + 1)).then(pl.lit("north")))
    fired, raised, *_ = replace(counters, cells=cells).run().alerts
    assert (fired["severity"], raised["severity"], epoch_ms(raised["time"])) == (
        "info",
        "critical",
        at(3, 17),
    )


def test_a_carrier_that_sleeps_by_load_at_any_hour_raises_nothing():
    random = np.random.default_rng(0)
    naps = [
        fault(BUSY, day, hour, random.integers(1, 4)) for day in range(10) for hour in random.choice(21, 2)
    ]
    assert feed("kpis", 10, *naps).story() == []


def test_blank_rows_are_like_absent_rows():
    blank = dict.fromkeys([*OFF, "availability"])
    finished = feed("kpis", 2).setting(of(BUSY) & during(1, 12, 4), **blank).run()
    assert story(finished) == outage(BUSY, at(1, 14), at(1, 18))


def test_users_rounded_to_zero_while_data_flows_are_no_outage():
    counters = feed("kpis", 5).setting(of(BUSY), users=1, dl_volume=100, ul_volume=10)
    assert counters.setting(of(BUSY) & during(4, 10, 8), users=0, dl_volume=40, ul_volume=4).story() == []


def test_set_ups_that_lead_to_no_users_and_no_data_are_no_service():
    counters = with_columns(feed("kpis", 4, fault(BUSY, 3, 12, 4)), *OFF, rrc_successes=pl.lit(900.0))
    assert counters.story() == outage(BUSY, at(3, 13), at(3, 18))


def test_a_cell_with_only_erlangs_is_watched():
    erlangs = {"TCH Traffic (Erl)": pl.when(of(*SITE)).then("users")}
    counters = with_columns(
        feed("kpis", 4, fault(BUSY, 3, 12, 4)), users=pl.when(~of(*SITE)).then("users"), **erlangs
    )
    assert counters.story() == outage(BUSY, at(3, 13), at(3, 18))


@pytest.mark.parametrize("resets", [pl.col("time_ms") >= at(4, 3), pl.col("time_ms") // (24 * HOUR_MS)])
def test_a_running_total_is_differenced_across_its_resets(resets):
    total = pl.col("dl_volume").cum_sum().over("cell_id", resets)
    counters = with_columns(feed("kpis", 5, fault(BUSY, 4, 12, 4)), dl_volume=total)
    assert counters.story() == outage(BUSY, at(4, 13), at(4, 18))


def test_a_quiet_cell_that_dies_is_found_within_a_day_and_is_not_critical():
    counters = feed("kpis", 10)
    steady = 0.8 * np.random.default_rng(0).lognormal(0, 0.5, counters.rows.height)
    counters = counters.setting(of(QUIET), users=pl.Series(steady), dl_volume=9, ul_volume=1)
    (alert,) = counters.setting(of(QUIET) & during(8, 10, 99), **OFF).run().firing()
    assert (alert["cells"], alert["severity"], epoch_ms(alert["since"])) == (
        [name(QUIET)],
        "minor",
        at(8, 10),
    )
    assert epoch_ms(alert["time"]) <= at(8, 18)
    assert 0.4 < alert["evidence"]["users_affected"] < 1.5


def test_an_office_that_is_emptier_on_its_first_weekend_than_on_any_night_raises_nothing():
    counters = feed("kpis", 6)
    users = pl.when(HOUR.is_between(7, 17)).then(20.0).otherwise(1.2) * pl.when(during(5, 0, 24)).then(
        0.15
    ).otherwise(1)
    assert counters.setting(of(QUIET), users=users, dl_volume=90 * users, ul_volume=9 * users).story() == []


def test_a_daily_row_is_judged_on_its_day():
    counters = feed("kpis", 12, fault(BUSY, 10, 0, 24, left=0.05), period_s=86_400)
    assert counters.story()[:1] == outage(BUSY, at(11))


def test_a_summary_has_no_exponent():
    counters = with_columns(feed("kpis", 4, fault(BUSY, 3, 12, 4)), dl_volume=pl.col("dl_volume") * 1e6)
    (alert,) = counters.run().firing()
    assert re.search(r"about [\d,]{12,} were expected", alert["summary"])
    assert "users_affected" not in alert["evidence"]


def test_cells_that_cannot_be_judged_say_why_and_readings_show_what_was_expected():
    counters = feed("kpis", 3.5).setting(of(0), **dict.fromkeys(OFF)).without(of(1) & during(0, 0, 60))
    monitor = new_monitor("kpis")
    *_, last = map(monitor.assess, hourly_windows(counters))
    reasons = dict(monitor.status().unjudged.rows())
    assert "No column" in reasons[name(0)]
    assert "not known yet" in reasons[name(1)]
    assert name(BUSY) not in reasons
    users, availability = last.readings
    row = users.cell_ids.index_of(name(BUSY))
    assert (users.kpi, availability.kpi) == ("users", "availability")
    assert users.observed[row] == counters.rows.filter(of(BUSY))["users"][-1]
    assert users.expected[row] == pytest.approx(users.observed[row], rel=0.5)


def test_a_column_of_traffic_may_join_an_export_in_the_middle_of_a_batch():
    """The windows before it close together with those that have it."""
    later = pl.when(pl.col("time_ms") >= at(2, 5)).then("dl_volume")
    counters = with_columns(feed("kpis", 5, fault(BUSY, 4, 12, 3)), erlangs="users", payload=later)
    assert counters.story() == outage(BUSY, at(4, 13), at(4, 17))
