"""What both monitors make of faults, feeds and calendars, through the real engine."""

from dataclasses import replace

import polars as pl
import pytest

from ranwatch.core.calendar import HOUR_MS, Calendar, epoch_ms
from ranwatch.producers.simulator.counter_network import CounterFault
from tests.counters.timeline import (
    BUSY,
    CELLS,
    MONITORS,
    OFFICE,
    QUIET,
    SITE,
    SLEEPER,
    at,
    during,
    fault,
    feed,
    name,
    of,
    outage,
    story,
)

pytestmark = pytest.mark.parametrize("stream", MONITORS)


def maintenance(day, hour, hours, **scope):
    return pl.DataFrame({"start_ms": [at(day, hour)], "end_ms": [at(day, hour + hours)], **scope})


def test_a_dead_cell_is_found_in_one_period_on_the_fourth_day(stream):
    assert feed(stream, 4, fault(BUSY, 3, 12, 4)).story() == outage(BUSY, at(3, 13), at(3, 18))


def test_a_sick_cell_is_found_in_two_periods(stream):
    # In its first week a cell has shown too little of its ways, and it often takes a third period.
    finished = feed(stream, 9, fault(BUSY, 8, 12, 4, left=0.15)).run()
    assert story(finished) == outage(BUSY, at(8, 14), at(8, 18))
    (alert,) = finished.firing()
    assert (alert["severity"], epoch_ms(alert["since"])) == ("critical", at(8, 12))
    evidence = alert["evidence"]
    assert 0.05 < evidence["observed"] / evidence["expected"] < 0.3
    assert evidence["z_scores"]["since_start"] > 4
    assert evidence["history"]["time_ms"][-1] == at(8, 13)


@pytest.mark.parametrize("monday", ["2026-03-23T00:00:00+02:00", "2026-10-19T00:00:00+03:00"])
def test_a_clock_change_raises_nothing_and_shifts_no_baseline(stream, monday):
    calendar = Calendar("Europe/Helsinki")
    shift_hours = -1 if "+02" in monday else 1
    wakes_ms = epoch_ms(monday) + (7 * 24 + 6 + shift_hours) * HOUR_MS
    oversleeps = CounterFault((SLEEPER,), wakes_ms, wakes_ms + 7 * HOUR_MS)
    counters = feed(stream, 9, oversleeps, start=monday, calendar=calendar)
    # Only its KPIs tell that the cell has switched on, and so cannot still be asleep.
    delay_hours = 1 if stream == "kpis" else 5
    expected = outage(SLEEPER, wakes_ms + delay_hours * HOUR_MS, wakes_ms + 9 * HOUR_MS)
    assert counters.story(timezone=calendar.timezone) == expected


def test_a_file_sent_twice_counts_once(stream):
    once = feed(stream, 4, fault(BUSY, 3, 12, 4, left=0.15))
    rows = pl.concat([once.rows, once.rows.filter(during(3, 11, 2))]).sort("time_ms", maintain_order=True)
    twice = replace(once, rows=rows).run()
    assert twice.counts(stream)["duplicate"] == rows.height - once.rows.height
    assert twice.firing()
    assert twice.alerts == once.run().alerts


def test_a_late_file_pages_nobody(stream):
    counters = feed(stream, 4)
    column = "cell_id" if stream == "kpis" else "source_cell_id"
    late = during(3, 12, 1) & of(*range(CELLS // 2), column=column)
    finished = replace(counters, rows=counters.rows.sort(pl.col("time_ms") + 3 * HOUR_MS * late)).run()
    assert finished.counts(stream)["accepted"] == counters.rows.height
    assert finished.alerts == []


def test_a_feed_silent_for_a_day_is_one_alert_and_leaves_outages_open(stream):
    counters = feed(stream, 5, fault(BUSY, 3, 10, 30)).without(during(3, 12, 24))
    fired, resolved = outage(BUSY, at(3, 11), at(4, 18))
    assert counters.story() == [fired, *outage([], at(3, 15), at(4, 13), "feed_silent"), resolved]


def test_a_lost_site_is_one_alert_and_its_loaded_neighbours_are_none(stream):
    assert feed(stream, 4, fault(SITE, 3, 12, 4)).story() == outage(SITE, at(3, 13), at(3, 18))


def test_neighbours_of_different_sites_that_fail_together_are_one_alert(stream):
    relations = feed("handovers", 1).rows.filter(of(BUSY, column="target_cell_id"))
    sources = relations.filter(~of(*SITE, column="source_cell_id")).sort("attempts")["source_cell_id"]
    pair = sorted([BUSY, next(cell for cell in range(CELLS) if name(cell) == sources[-1])])
    assert feed(stream, 4, fault(pair, 3, 12, 4)).story() == outage(pair, at(3, 13), at(3, 18))


def test_twenty_zeros_and_then_a_one_prove_nothing(stream):
    counters = feed(stream, 6)
    one = pl.col("time_ms") // HOUR_MS % 21 == 0
    if stream == "kpis":
        counters = counters.setting(of(QUIET), users=one, dl_volume=one, ul_volume=one)
    else:
        inbound = of(QUIET, column="target_cell_id")
        rare = counters.rows.select("time_ms").unique().filter(one)
        rare = rare.with_columns(
            source_cell_id=pl.lit(name(BUSY)), target_cell_id=pl.lit(name(QUIET)), attempts=1.0, successes=1.0
        )
        counters = replace(counters, rows=pl.concat([counters.rows.filter(~inbound), rare]).sort("time_ms"))
    assert counters.story() == []


@pytest.mark.parametrize("scope", [{"cell_id": name(BUSY)}, {"site_id": "S00002"}, {"region": "default"}])
def test_maintenance_that_overruns_alerts_after_its_end(stream, scope):
    counters = feed(stream, 4, fault(BUSY, 3, 10, 8))
    assert counters.story(maintenance(3, 10, 8, **scope)) == []
    assert counters.story(maintenance(3, 10, 4, **scope)) == outage(BUSY, at(3, 15), at(3, 20))


def test_maintenance_is_not_learnt_as_a_habit(stream):
    counters = feed(stream, 5, *(fault(BUSY, day, 12, 4) for day in (2, 3, 4)))
    windows = pl.concat(maintenance(day, 12, 4, cell_id=name(BUSY)) for day in (2, 3))
    assert counters.story(windows) == outage(BUSY, at(4, 13), at(4, 18))


def test_a_month_long_outage_never_becomes_the_baseline(stream):
    counters = feed(stream, 34, fault(BUSY, 3, 12, 28 * 24), fault(BUSY, 32, 18, 3), cells=9)
    assert counters.story() == outage(BUSY, at(3, 13), at(31, 14)) + outage(BUSY, at(32, 19), at(32, 23))


@pytest.mark.parametrize("holidays", [["2026-01-14"], []])
def test_empty_offices_on_a_holiday_are_no_fault_but_a_dead_cell_is(stream, holidays):
    counters = feed(stream, 11, fault(BUSY, 9, 12, 4), calendar=Calendar(holidays=("2026-01-14",)))
    assert counters.story(holidays=holidays) == outage(BUSY, at(9, 13), at(9, 18))


def test_an_office_that_falls_to_its_weekend_level_on_a_working_day_is_sick(stream):
    counters = feed(stream, 9, fault(OFFICE, 8, 11, 3, left=0.1))
    assert counters.story() == outage(OFFICE, at(8, 13), at(8, 16))


def test_new_night_sleep_pages_nobody_and_is_learnt_after_two_nights(stream):
    finished = feed(stream, 8, *(fault(BUSY, day, 0, 5) for day in range(3, 8))).run()
    assert [epoch_ms(alert["since"]) for alert in finished.firing()] == [at(3), at(4)]
    assert {alert["severity"] for alert in finished.alerts} == {"info"}


def test_a_cell_that_does_not_wake_from_what_looked_like_sleep_becomes_severe(stream):
    alerts = feed(stream, 4, fault(BUSY, 3, 0, 14)).run().alerts
    assert (alerts[0]["severity"], alerts[-1]["severity"]) == ("info", "critical")
    assert epoch_ms(alerts[1]["time"]) <= at(3, 8)


def test_an_alert_tells_the_true_start_and_duration(stream):
    fired, *_, resolved = feed(stream, 4, fault(BUSY, 3, 12, 4)).run().alerts
    assert (epoch_ms(fired["since"]), resolved["evidence"]["duration_s"]) == (at(3, 12), 4 * 3600)
    assert fired["evidence"]["cause"]


def test_a_friday_weekend_is_learnt_and_its_working_sunday_is_judged(stream):
    counters = feed(stream, 14, fault(OFFICE, 13, 11, 3, left=0.1), calendar=Calendar(holidays=("SA",)))
    finished = counters.run()
    assert story(finished) == outage(OFFICE, at(13, 13), at(13, 16))
    assert finished.monitor(MONITORS[stream]).state.days_off.weekend == [4, 5]


def test_a_shift_of_the_whole_region_by_four_hours_raises_nothing(stream):
    counters = feed(stream, 11)
    if stream == "kpis":
        counters = counters.without(of(SLEEPER))  # Its timer would not move with the people.
    shifted = counters.rows.filter(pl.col("time_ms") >= at(8, -4)).with_columns(
        pl.col("time_ms") + 4 * HOUR_MS
    )
    rows = pl.concat([counters.rows.filter(pl.col("time_ms") < at(8)), shifted])
    assert replace(counters, rows=rows).story() == []


def test_a_new_daily_low_is_learnt_after_three_days_and_hides_no_dead_cell(stream):
    weak_evenings = [fault(BUSY, day, 18, 5, left=0.12) for day in range(7, 15)]
    counters = feed(stream, 16, *weak_evenings, fault(BUSY, 15, 18, 5))
    fired_ms = [time_ms for state, _, time_ms, _ in counters.story() if state == "firing"]
    assert [(time_ms - at(0)) // HOUR_MS // 24 for time_ms in fired_ms] == [7, 8, 9, 15]


def test_added_removed_and_moved_cells_raise_nothing(stream):
    added, removed, moved = 0, BUSY, 12
    counters = feed(
        stream,
        7,
        fault(added, 0, 0, 84, "no_rows"),
        fault(removed, 3, 12, 99, "no_rows"),
        fault(moved, 3, 12, 99, left=0.1),
    )
    assert {cell for alert in counters.run().alerts for cell in alert["cells"]} == {
        name(removed),
        name(moved),
    }
    cells = counters.cells.with_columns(valid_until_ms=pl.when(of(removed)).then(at(3, 12)))
    new_place = cells.filter(of(moved)).with_columns(
        pl.col("latitude") + 0.01, valid_from_ms=pl.lit(at(3, 12), pl.Int64)
    )
    assert replace(counters, cells=pl.concat([cells, new_place])).story() == []


@pytest.mark.parametrize(
    ("period_s", "days", "hour", "hours", "within_hours"),
    [(900, 3.6, 12, 1, 0.25), (4 * 3600, 5, 12, 8, 4), (86_400, 8, 0, 48, 24)],
)
def test_any_period_will_do(stream, period_s, days, hour, hours, within_hours):
    events = feed(stream, days, fault(BUSY, 3, hour, hours), period_s=period_s).story()
    assert events == outage(BUSY, at(3, hour + within_hours), at(3, hour + hours + 2 * period_s / 3600))


def test_status_scores_the_dead_cell_highest(stream):
    learning = feed(stream, 1).run().monitor(MONITORS[stream]).status()
    assert 0 < learning.learnt < 0.5
    status = feed(stream, 3.6, fault(BUSY, 3, 12, 9)).run().monitor(MONITORS[stream]).status()
    assert (status.learnt, status.note) == (1, "")
    worst, second = status.cell_scores.sort("score", descending=True)[:2].rows()
    assert worst[0] == name(BUSY)
    assert worst[1] > 5 > second[1]
    cells = {gauge.labels["state"]: gauge.value for gauge in status.gauges if gauge.labels}
    assert (cells["out"], sum(cells.values())) == (1, CELLS)


def test_an_unlisted_holiday_excuses_no_later_fault(stream):
    sick = fault(OFFICE, 10, 11, 3, left=0.1)
    counters = feed(stream, 11, sick, calendar=Calendar(holidays=("2026-01-14",)))
    assert counters.story() == outage(OFFICE, at(10, 13), at(10, 16))
