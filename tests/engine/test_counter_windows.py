"""Windows of KPIs and handover counters, on feeds as they really arrive."""

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, Calendar, epoch_ms
from ranwatch.core.inventory import Inventory
from ranwatch.streams.windows import sources
from tests.engine.feeds import CELLS, SECONDS, START_MS, Bench, handovers, periods

YEAR_H = 365 * 24
NUMBER = pl.col("^(source_)?cell_id$").str.slice(1).cast(pl.Int64)
ON_TIME = SECONDS + 3600 + 60 * NUMBER


def judged(bench):
    """Each row's hour and cell."""
    return sorted(((row[0] - START_MS) / HOUR_MS, row[1]) for *_, rows in bench.windows for row in rows)


def all_of(hours, cells=CELLS):
    return [(hour, cell) for hour in hours for cell in cells]


@pytest.mark.parametrize("period_ms", [1000, 10_000, 15 * MINUTE_MS, 3 * HOUR_MS, DAY_MS])
def test_the_period_of_counters_is_learnt_despite_jitter(period_ms):
    rows = periods(range(20), period_ms=period_ms)
    jitter_ms = np.random.default_rng(0).integers(0, period_ms // 200, rows.height)
    bench = Bench().feed(rows.with_columns(pl.col("time_ms") + jitter_ms)).finish()
    assert ([count for *_, count in bench.spans], bench.seen.missing) == ([10] * 20, [])
    assert bench.spans[-1][1] == pytest.approx(period_ms, rel=0.005)


def test_a_change_of_period_is_followed_both_ways():
    quarters = [10 + quarter / 4 for quarter in range(40)]
    bench = Bench().feed(periods([*range(10), *quarters, *range(20, 30)])).finish()
    assert ([count for *_, count in bench.spans], bench.seen.missing) == ([10] * 60, [])
    assert [bench.spans[index][1] // MINUTE_MS for index in (5, 11, 49, 59)] == [60, 15, 15, 60]


def test_days_that_daylight_saving_shortens_or_lengthens_stay_one_window_each():
    hours = [*range(0, 240, 24), *range(239, 480, 24), *range(504, 600, 24)]
    assert [span[1:] for span in Bench().feed(periods(hours)).finish().spans] == [(DAY_MS, 10)] * len(hours)


def test_a_row_is_judged_within_seconds_wherever_the_other_cells_are():
    bench = Bench().arrive(periods(range(10)), ON_TIME).arrive(periods([10], ["c0"]), 11 * 3600)
    assert bench.wait_until(11 * 3600 + 1).spans[-1] == (10 * HOUR_MS, HOUR_MS, 1)


def test_rows_that_never_pause_are_still_judged_within_seconds():
    cells = [f"c{number}" for number in range(200)]
    bench = Bench().arrive(periods(range(3), cells), SECONDS + 3600 + NUMBER / 10)
    assert max(count for *_, count in bench.spans) <= 32
    assert bench.seen.missing == []


def test_cells_with_different_periods_are_all_judged_at_their_own():
    quick, slow = periods(np.arange(0, 12, 0.25), CELLS[:6]), periods(range(12), CELLS[6:])
    rows = pl.concat([quick, slow])
    bench = Bench().arrive(rows, SECONDS + pl.when(NUMBER < 6).then(930).otherwise(3660)).finish()
    assert {span[1:] for span in bench.spans if span[0]} == {(15 * MINUTE_MS, 6), (HOUR_MS, 4)}
    assert (len(judged(bench)), bench.seen.missing, bench.alerts) == (rows.height, [], [])


def test_an_exporter_that_misses_a_period_is_missing_once_and_goes_on():
    rows = periods(range(20)).filter((NUMBER < 5) | (SECONDS != 10 * 3600))
    bench = Bench().arrive(rows, SECONDS + 3600 + 12 * (NUMBER >= 5)).finish()
    assert (len(judged(bench)), bench.counts) == (195, {"accepted": 195})
    assert bench.seen.missing in ([], [(10 * HOUR_MS, CELLS[5:])])


def test_a_cell_whose_rows_stop_is_missing_for_each_period_and_soon():
    rows = pl.concat([periods(range(10)), periods(range(10, 13), CELLS[1:])])
    expected = [(hour * HOUR_MS, ["c0"]) for hour in (10, 11, 12)]
    assert Bench().feed(rows).finish().seen.missing == expected
    assert Bench().arrive(rows, ON_TIME).wait_until(13 * 3600 + 900).seen.missing == expected


def test_a_cell_that_is_always_late_is_missing_only_when_it_is_later_than_ever():
    rows = pl.concat([periods(range(20)), periods(range(20, 24), CELLS[1:])])
    bench = Bench().arrive(rows, ON_TIME + 2 * 3600 * (NUMBER == 0)).wait_until(24 * 3600 + 900)
    assert bench.seen.missing in ([(20 * HOUR_MS, ["c0"])], [(20 * HOUR_MS, ["c0"]), (21 * HOUR_MS, ["c0"])])
    assert judged(bench)[:200] == all_of(range(20))


def test_nobody_is_missing_from_periods_that_nobody_delivered():
    assert Bench().feed(periods([*range(10), *range(14, 20)])).finish().seen.missing == []


def test_daily_files_of_hourly_rows_from_each_site_raise_nothing():
    bench = Bench().arrive(periods(range(24 * 6)), (SECONDS // 86_400 + 1) * 86_400 + 1200 * (NUMBER // 3))
    assert (bench.finish().seen.missing, bench.alerts) == ([], [])
    assert judged(bench) == all_of(range(24 * 6))


def test_history_after_the_live_feed_is_accepted_and_learnt_from():
    bench = Bench().arrive(periods([168, 169]), ON_TIME).arrive(periods(range(168)), 170.5 * 3600)
    bench.arrive(periods([170, 171]), ON_TIME).finish()
    assert (bench.counts, bench.alerts, judged(bench)) == ({"accepted": 1720}, [], all_of(range(168, 172)))
    assert [(start_ms // HOUR_MS, len(rows)) for start_ms, _, rows in bench.seen.history] == [
        (hour, 10) for hour in range(168)
    ]


def test_rows_merge_by_column_a_repeat_counts_once_and_the_later_value_stands():
    users, volumes = periods([0], ["a"]), periods([0], ["a"]).rename({"users": "extra"})
    bench = Bench().feed(users).feed(volumes).feed(users).feed(periods([0], ["a"], a=3)).finish()
    assert bench.windows[0][2] == [[START_MS, "a", 3, None, None, None, 10]]
    assert bench.counts == {"accepted": 3, "duplicate": 1}


def test_a_correction_of_a_judged_row_goes_into_the_history_and_a_repeat_does_not():
    bench = Bench().feed(periods(range(12))).tick("due").feed(periods([8], c0=2)).finish()
    assert bench.seen.history == [
        (8 * HOUR_MS, HOUR_MS, [[START_MS + 8 * HOUR_MS, "c0", 2, None, None, None]])
    ]
    assert bench.counts == {"accepted": 121, "duplicate": 9}


def test_columns_that_a_second_exporter_brings_later_are_judged_with_the_first():
    rows = periods(range(10))
    pieces = pl.concat(
        [rows.with_columns(_late=0), rows.rename({"users": "cqi"}).with_columns(_late=1)], how="diagonal"
    )
    bench = Bench().arrive(pieces, SECONDS + 3600 + 900 * pl.col("_late")).finish()
    assert {(row[2], row[-1]) for *_, rows in bench.windows[2:] for row in rows} == {(10, 10)}
    assert (judged(bench), bench.counts) == (all_of(range(10)), {"accepted": 200})


@pytest.mark.parametrize("ticking", [False, True], ids=["full speed", "live"])
@pytest.mark.parametrize("cells", [CELLS[:1], CELLS], ids=["one cell", "all"])
@pytest.mark.parametrize("ahead_h", [24, YEAR_H])
def test_a_misdated_file_costs_only_its_own_rows(ahead_h, cells, ticking):
    bench = Bench()
    for rows, at_s in (
        (periods(range(10)), ON_TIME),
        (periods([9 + ahead_h], cells), 10.5 * 3600),
        (periods(range(10, 40)), ON_TIME),
    ):
        bench.arrive(rows, at_s) if ticking else bench.feed(rows)
    assert (judged(bench.finish()), bench.seen.missing) == (all_of(range(40)), [])
    assert bench.counts == {"accepted": 400, "rejected": len(cells)}


def test_a_misdated_file_of_many_periods_is_forgotten_when_the_feed_goes_on_from_where_it_was():
    bench = Bench().feed(periods([*range(10), *range(YEAR_H, YEAR_H + 24)])).restart()
    assert bench.spans[-1][0] > YEAR_H * HOUR_MS
    assert judged(bench.feed(periods(range(10, 30))).finish()) == all_of(range(30))


def test_a_first_file_that_is_misdated_does_not_stop_the_judging_for_good():
    bench = Bench().arrive(periods([24 * 20]), 0).arrive(periods(range(12)), ON_TIME).finish()
    assert judged(bench)[-50:] == all_of(range(7, 12))


def test_rows_after_a_real_gap_are_judged_at_once():
    bench = Bench().arrive(periods([*range(10), 100]), ON_TIME).wait_until(101 * 3600 + 600)
    assert judged(bench) == all_of([*range(10), 100])


@pytest.mark.parametrize("make", [periods, handovers])
@pytest.mark.parametrize("period_h", [1, 0.25])
def test_local_times_file_by_file_go_on_through_the_repeated_hour(make, period_h):
    change_h = (epoch_ms("2026-10-25T01:00:00Z") - START_MS) / HOUR_MS
    hours = np.arange(change_h - 10, change_h + 5, period_h)
    stream, column = ("kpis", "users") if make is periods else ("handovers", "attempts")
    bench = Bench(stream, Inventory(calendar=Calendar("Europe/Helsinki")))
    for hour in hours:
        written = make([hour - (change_h <= hour < change_h + 1)]).with_columns(pl.lit(hour).alias(column))
        bench.arrive(written, (hour + period_h) * 3600)
    assert (judged(bench.finish()), bench.alerts) == (all_of(hours), [])


def test_windows_still_close_after_most_cells_have_stopped():
    bench = Bench("handovers").feed(handovers(range(10))).feed(handovers(range(10, 120), CELLS[:2]))
    assert bench.spans[-1][0] >= 115 * HOUR_MS


def test_a_period_of_handovers_closes_as_soon_as_every_source_has_delivered_it():
    bench = Bench("handovers").arrive(handovers(range(10)), SECONDS + 3600 + 20 * NUMBER)
    assert bench.spans[-1][0] == 8 * HOUR_MS
    assert bench.wait_until(10 * 3600 + 181).spans[-1] == (9 * HOUR_MS, HOUR_MS, 10)


def test_handovers_wait_for_a_source_that_is_always_late():
    bench = Bench("handovers").arrive(handovers(range(20)), ON_TIME + 3600 * (NUMBER < 3)).finish()
    assert [count for *_, count in bench.spans[4:]] == [10] * 16
    assert bench.counts == {"accepted": 200}


def test_handovers_of_short_periods_are_gathered_into_the_long_ones():
    rows = pl.concat([handovers(np.arange(0, 12, 0.25), CELLS[:6]), handovers(range(12), CELLS[6:])])
    bench = Bench("handovers").arrive(rows, SECONDS + pl.when(NUMBER < 6).then(930).otherwise(3660)).finish()
    assert bench.spans[-6:] == [(hour * HOUR_MS, HOUR_MS, 28) for hour in range(6, 12)]


def test_cells_beyond_the_limit_of_a_region_are_refused(monkeypatch):
    monkeypatch.setattr(sources, "MAX_CELLS_PER_REGION", 8)
    bench = Bench().feed(periods(range(10))).finish()
    assert (bench.counts, judged(bench)) == ({"accepted": 80, "rejected": 20}, all_of(range(10), CELLS[:8]))


def test_ids_that_keep_changing_are_forgotten_and_noted():
    bench = Bench().feed(periods(range(8)))
    for hour in range(8, 100):
        bench.feed(periods([hour], [*CELLS, *(f"{hour}-{number}" for number in range(30))]))
    assert len(bench.region.windower.sources.state.ids) < 600
    assert "came and went" in bench.region.feed_view().note


def test_each_sources_period_delay_and_last_time_are_reported():
    bench = Bench().arrive(periods(range(12)), ON_TIME + 3600 * (NUMBER == 9))
    health = bench.wait_until(13 * 3600 + 600).region.feed_view().sources
    assert (health.period_s, health.heard_until_ms) == ([3600] * 10, [START_MS + 12 * HOUR_MS] * 10)
    assert health.delay_s == pytest.approx([0] * 9 + [3600], rel=0.1)


@pytest.mark.parametrize(("stream", "make"), [("kpis", periods), ("handovers", handovers)])
@pytest.mark.parametrize("ticking", [False, True], ids=["full speed", "live"])
@pytest.mark.parametrize("cells", [CELLS[:3], CELLS], ids=["one site", "all"])
@pytest.mark.parametrize("hours", [[11], [15], [12, 13, 14]], ids=str)
def test_a_file_dated_a_few_periods_ahead_gives_way_to_the_true_rows(stream, make, ticking, cells, hours):
    bench, wrong = Bench(stream), make(hours, cells).with_columns(pl.selectors.float() * 0)
    for rows, at_s in ((make(range(10)), ON_TIME), (wrong, 10.5 * 3600), (make(range(10, 20)), ON_TIME)):
        bench.arrive(rows, at_s) if ticking else bench.feed(rows).restart()
    sound = Bench(stream).feed(make(range(20))).finish()
    judged_rows = [sorted(row for *_, rows in one.finish().windows for row in rows) for one in (bench, sound)]
    assert judged_rows[0] == judged_rows[1]
    assert (bench.seen.missing, bench.seen.history, bench.alerts) == ([], [], [])


def test_the_period_after_a_misdated_one_is_judged_at_once():
    bench = Bench().arrive(periods(range(10)), ON_TIME).arrive(periods([14]), 11 * 3600)
    bench.arrive(periods([11]), ON_TIME).wait_until(12 * 3600 + 600)
    assert judged(bench) == all_of([*range(10), 11])


def test_rows_after_a_short_gap_are_judged_at_once_or_when_the_next_delivery_goes_on_from_them():
    on_time = Bench().arrive(periods([*range(10), 13]), ON_TIME).wait_until(14 * 3600 + 600)
    assert judged(on_time) == all_of([*range(10), 13])
    backlog = Bench().arrive(periods([*range(10), 13]), 14 * 3600).arrive(periods([14]), 15 * 3600)
    assert judged(backlog.wait_until(15 * 3600 + 5)) == all_of([*range(10), 13, 14])


def with_second_exporter(first, second, late_s):
    parts = [first.with_columns(_late=0), second.with_columns(_late=late_s)]
    return pl.concat(parts, how="diagonal").with_columns(_at=ON_TIME + pl.col("_late")).sort("_at")


@pytest.mark.parametrize("ticking", [False, True], ids=["full speed", "live"])
@pytest.mark.parametrize("late_s", [3590, 3700, 7300])
def test_columns_of_an_exporter_that_is_whole_periods_behind_are_judged_too(late_s, ticking):
    rows = periods(range(9))
    both, bench = with_second_exporter(rows, rows.rename({"users": "cqi"}), late_s), Bench()
    bench.arrive(both, pl.col("_at")) if ticking else bench.feed(both[:135]).restart().feed(both[135:])
    later = [row for start_ms, _, kept in bench.finish().windows if start_ms >= 5 * HOUR_MS for row in kept]
    assert {(row[2], row[-1]) for row in later} == {(10, 10)}
    assert (judged(bench), bench.seen.missing, bench.alerts) == (all_of(range(9)), [], [])


def test_rows_stop_waiting_for_an_exporter_that_has_stopped():
    both = with_second_exporter(periods(range(13)), periods(range(10)).rename({"users": "cqi"}), 3700)
    assert judged(Bench().arrive(both, pl.col("_at")).wait_until(13 * 3600 + 600)) == all_of(range(13))


def test_no_row_waits_for_corrections_or_for_another_exporters_history():
    rows = periods(range(12))
    corrected = with_second_exporter(rows, rows[:-20].with_columns(users=11.0), 3700)
    assert judged(Bench().arrive(corrected, pl.col("_at")).wait_until(12 * 3600 + 600)) == all_of(range(12))
    bench = Bench().arrive(rows[:-10], ON_TIME).arrive(rows[:-20].rename({"users": "cqi"}), 11.5 * 3600)
    assert judged(bench.arrive(rows[-10:], ON_TIME).wait_until(12 * 3600 + 600)) == all_of(range(12))


@pytest.mark.parametrize(("stream", "make"), [("kpis", periods), ("handovers", handovers)])
def test_a_repeat_is_known_after_an_upgrade_of_polars(stream, make, upgrade_polars):
    cells = CELLS[1:]  # So the handovers' target is no source.
    bench = Bench(stream).feed(make(range(10), cells))
    upgrade_polars()
    bench.restart().feed(make([6, 10], cells)).finish()
    assert (bench.counts, bench.seen.history) == ({"accepted": 99, "duplicate": 9}, [])
