"""Windows of reports, on feeds as they really arrive. Times are seconds from the start."""

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import DAY_MS, Calendar, epoch_ms
from ranwatch.core.inventory import Inventory
from ranwatch.streams.windows import sampling
from ranwatch.streams.windows.reports import ReportWindower
from tests.engine.feeds import CELLS, SECONDS, START_MS, Bench, periods, reports

YEAR_S = 365 * 86_400
NUMBER = pl.col("cell_id").str.slice(1).cast(pl.Int64)


def in_files(phases_s, every_s=60):
    """When a report arrives if each three cells upload a file at their own phase."""
    phase_s = (NUMBER // 3).replace_strict(dict(enumerate(phases_s)), return_dtype=pl.Float64)
    return phase_s + ((SECONDS - phase_s) // every_s + 1) * every_s + 1


def test_a_prompt_feeds_window_closes_with_the_record_by_which_most_cells_pass_its_grace_period():
    bench = Bench("mdt").feed(reports(range(10))).feed(reports([10], CELLS[:5]))
    assert bench.spans == []
    assert bench.feed(reports([10], CELLS[5:6])).spans == [(0, 5000, 50)]


def test_a_dead_cell_holds_no_window_up_and_is_not_unknown():
    bench = Bench("mdt").feed(reports(range(60))).feed(reports(range(60, 71), CELLS[1:]))
    assert (bench.spans[-1], bench.seen.unknown) == ((60_000, 5000, 45), [])


def test_the_first_second_of_a_large_feed_takes_few_cuts(monkeypatch):
    cuts, take = [], ReportWindower._take
    monkeypatch.setattr(ReportWindower, "_take", lambda *given: cuts.append(take(*given)))
    bench = Bench("mdt").feed(reports([0], [f"c{number}" for number in range(30_000)]))
    assert len(cuts) < 100
    assert bench.finish().spans == [(0, 5000, 30_000)]


def test_a_late_record_is_told_apart_within_its_batch():
    straggler = reports([4.5], ["c0"])
    bench = Bench("mdt").feed(
        pl.concat([reports(range(10)), straggler, reports([10]), straggler.with_columns(rsrp=-90.0)])
    )
    assert bench.finish().spans[0] == (0, 5000, 51)
    assert bench.counts == {"accepted": 111, "late": 1}
    assert bench.reasons == ["late: its window had closed"]


@pytest.mark.parametrize("listed", [True, False], ids=["inventory", "no inventory"])
@pytest.mark.parametrize("every_s", [60, 900])
@pytest.mark.parametrize("phases", [(0.1, 0.4, 0.6, 0.9), (0.5, 0.5, 0.52, 0.54), (0.9, 0.05, 0.1, 0.15)])
def test_files_from_each_site_lose_nothing(phases, every_s, listed):
    rows = reports(np.arange(0, 6 * every_s, every_s / 120))
    bench = Bench("mdt", None if listed else Inventory())
    bench.arrive(rows, in_files(np.multiply(phases, every_s), every_s))
    assert bench.spans[-1][0] >= 3.5 * every_s * 1000
    assert bench.finish().counts == {"accepted": rows.height}
    assert "feed_silent" not in {event["kind"] for event in bench.alerts}


@pytest.mark.parametrize("phases_s", [[87, 852], [76, 460, 560, 841], [533, 704]], ids=str)
def test_the_first_files_of_sites_that_come_minutes_apart_are_not_late(phases_s):
    began_s = (NUMBER // 3).replace_strict(dict(enumerate(phases_s)))
    rows = reports(range(0, 3600, 9), [f"c{number}" for number in range(3 * len(phases_s))])
    rows = rows.filter(began_s <= SECONDS)
    bench = Bench("mdt", Inventory()).arrive(rows, in_files(phases_s, 900))
    assert bench.spans[-1][0] > 2_700_000
    assert bench.finish().counts == {"accepted": rows.height}


def test_a_lone_sites_files_are_judged_from_the_second_on():
    bench = Bench("mdt", Inventory()).arrive(reports(range(240), CELLS[:3]), in_files([0], 120))
    assert bench.wait_until(245).spans[-1][0] >= 225_000


@pytest.mark.parametrize(("cell_count", "wait_s"), [(21, 10), (12, 80)])
def test_a_single_file_of_several_unlisted_sites_is_judged_soon(cell_count, wait_s):
    rows = reports(range(200), [f"c{number}" for number in range(cell_count)])
    bench = Bench("mdt", Inventory()).arrive(rows, pl.lit(200)).wait_until(200 + wait_s)
    assert bench.spans[-1][0] >= 185_000


def test_two_sites_that_take_turns_lose_nothing():
    rows = reports(range(400), CELLS[:6])
    bench = Bench("mdt", Inventory()).arrive(rows, in_files([20, 22])).finish()
    assert bench.counts == {"accepted": rows.height}


def test_one_file_for_all_cells_is_judged_at_once_and_keeps_the_window_that_it_splits():
    rows = reports(range(600))
    bench = Bench("mdt").arrive(rows.filter(SECONDS < 302), in_files([2] * 4)).wait_until(310)
    assert bench.spans[-1][0] == 295_000
    assert bench.arrive(rows.filter(SECONDS >= 302), in_files([2] * 4)).finish().counts["late"] <= 60


def test_files_that_are_not_in_time_order_lose_next_to_nothing():
    rows = reports(np.arange(0, 900, 0.5)).sample(fraction=1, shuffle=True, seed=0)
    bench = Bench("mdt").arrive(rows, in_files([10, 25, 40, 55])).finish()
    assert bench.counts["accepted"] >= 0.99 * rows.height


def test_an_exporter_that_trails_and_misses_a_stretch_is_not_late_for_good():
    rows = reports(range(600)).filter((NUMBER < 6) | ~SECONDS.is_between(200, 260))
    bench = Bench("mdt").arrive(rows, SECONDS + 12 * (NUMBER >= 6)).finish()
    assert bench.counts.get("late", 0) <= 40


def test_a_site_that_begins_to_trail_is_waited_for_while_its_neighbours_hear_it():
    rows = reports(np.arange(0, 200, 0.5)).with_columns(n1_cell_id=pl.format("c{}", (NUMBER + 5) % 10))
    bench = Bench("mdt").arrive(rows, SECONDS + 30 * ((NUMBER < 3) & (SECONDS > 80))).finish()
    assert bench.counts == {"accepted": rows.height}


def test_a_site_that_has_been_late_before_is_unknown_and_not_absent():
    rows = reports(range(400))
    away = (NUMBER < 2) & (SECONDS.is_between(100, 140) | SECONDS.is_between(300, 325))
    bench = Bench("mdt").arrive(
        rows.filter(~away | (SECONDS == 101)), pl.when(away).then(139).otherwise(SECONDS)
    )
    unknown = dict(bench.seen.unknown)
    assert 110_000 not in unknown
    assert unknown[310_000] == ["c0", "c1"]


def test_stray_old_reports_and_a_resent_file_do_not_slow_a_prompt_feed():
    bench = (
        Bench("mdt").feed(reports(range(300))).feed(reports(range(100, 160))).feed(reports(range(300, 321)))
    )
    assert bench.spans[-1][0] == 310_000
    assert bench.counts["late"] == 600


def test_reports_that_are_always_out_of_order_lengthen_the_wait():
    rows = reports(np.arange(0, 900, 0.25))
    delays_s = pl.Series(np.random.default_rng(0).uniform(0, 40, rows.height))
    bench = Bench("mdt").arrive(rows, SECONDS + delays_s).finish()
    assert bench.counts["accepted"] >= 0.97 * rows.height


@pytest.mark.parametrize("ahead_s", [30, 8 * 3600, 10 * YEAR_S])
def test_a_cell_with_a_wrong_clock_makes_nobody_late(ahead_s):
    bench = Bench("mdt")
    for second in range(60):
        bench.feed(pl.concat([reports([second + ahead_s], ["wrong"]), reports([second])]))
    assert bench.spans[-1][0] >= 45_000
    bench.finish()
    assert "late" not in bench.counts
    assert sum(row[2] != "wrong" for *_, rows in bench.windows for row in rows) == 600
    assert sum(bench.counts.values()) == 660


@pytest.mark.parametrize("cells", [CELLS[:3], CELLS], ids=["one site", "all"])
@pytest.mark.parametrize("length_s", [10, 300])
def test_a_file_dated_a_year_ahead_costs_no_other_report(cells, length_s):
    sound = reports(range(100)), reports(range(100, 200))
    bench = Bench("mdt").feed(
        pl.concat([sound[0], reports(range(YEAR_S, YEAR_S + length_s), cells), sound[1]])
    )
    assert [span for span in bench.finish().spans if span[0] >= 110_000] == [
        (start_ms, 5000, 50) for start_ms in range(110_000, 200_000, 5000)
    ]


def test_a_jump_that_most_cells_make_is_real():
    bench = Bench("mdt").feed(reports([*range(20), *range(86400, 86500)]))
    assert bench.spans[-1][0] == 86_485_000
    assert bench.finish().counts == {"accepted": 1200}


def test_a_feed_that_began_with_a_wrong_clock_recovers_without_an_operator():
    bench = Bench("mdt").arrive(reports(range(30 * 86_400, 30 * 86_400 + 600)), SECONDS - 30 * 86_400)
    assert bench.arrive(reports(range(600, 1200)), SECONDS).spans[-1][0] == 1_185_000


def test_local_times_go_on_through_the_repeated_hour():
    first_s = (epoch_ms("2026-10-25T00:50:00Z") - START_MS) // 1000
    written = [
        second - 3600 * (first_s + 600 <= second < first_s + 4200)
        for second in range(first_s, first_s + 4800, 2)
    ]
    bench = Bench("mdt", Inventory(pl.DataFrame({"cell_id": CELLS}), calendar=Calendar("Europe/Helsinki")))
    bench.feed(reports(written[:400])).restart().feed(reports(written[400:])).finish()
    assert (bench.counts, bench.alerts, len(bench.spans)) == ({"accepted": 24_000}, [], 960)


def test_much_lateness_is_one_alert_with_the_reason():
    bench = Bench("mdt").feed(reports(range(300))).feed(reports(range(200))).feed(reports(range(300, 600)))
    changes = [event[1:3] for event in bench.timeline if event[1] != "updated"]
    assert changes == [("firing", "feed_late"), ("resolved", "feed_late")]
    assert "its window had closed" in bench.alerts[0]["summary"]


def test_too_many_waiting_reports_are_sampled_by_user_alike_in_any_batches(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_WAITING_REPORTS", 3000)
    rows = reports(np.arange(0, 300, 0.1)).with_columns(ue_id=(pl.int_range(pl.len()) % 400).cast(pl.String))
    rows = rows.sort(in_files([10, 25, 40, 55]), maintain_order=True)
    whole, pieces, most_waiting = Bench("mdt").feed(rows).finish(), Bench("mdt"), 0
    for number, piece in enumerate(rows.iter_slices(700)):
        pieces.feed(piece)
        if number % 9 == 0:
            pieces.restart()
        most_waiting = max(
            most_waiting, len(pieces.engine.save().regions["default"].windower.held.of("waiting"))
        )
    assert (pieces.finish().windows, pieces.counts) == (whole.windows, {"accepted": rows.height})
    assert min(whole.seen.shares) <= 0.5
    assert most_waiting < 4500
    for (*_, kept), share in zip(whole.windows, whole.seen.shares, strict=True):
        assert len(kept) == pytest.approx(500 * share, rel=0.4)


def test_the_end_of_an_old_trace_leaves_a_live_feed_open():
    bench = Bench("mdt").feed(reports(range(1000, 1022))).tick("end", 200_000).feed(reports([1021.5]))
    assert "late" not in bench.finish().counts


def test_a_quiet_prompt_feed_has_its_last_windows_closed_after_the_idle_time():
    bench = Bench("mdt").arrive(reports(range(33)), SECONDS).wait_until(36.9)
    assert bench.spans[-1][0] == 20_000
    assert bench.wait_until(37.1).counts == {"accepted": 330}


def test_a_small_unlisted_region_starts_once_it_has_flowed_for_a_while():
    bench = Bench("mdt", Inventory()).arrive(reports(range(120), CELLS[:3]), SECONDS)
    assert bench.spans[-1][0] == 105_000


def test_a_small_unlisted_feed_that_begins_with_a_backlog_is_not_taken_for_a_file():
    bench = Bench("mdt", Inventory()).arrive(reports(range(400), CELLS[:3]), SECONDS.clip(280))
    assert bench.spans[-1][0] == 385_000


@pytest.mark.parametrize(("stream", "make", "step_s"), [("mdt", reports, 1), ("kpis", periods, 3600)])
def test_direct_records_that_still_wait_behind_forwarded_ones_outlast_a_restart(stream, make, step_s):
    forwarded, direct = make(range(20)), make(range(20, 40))
    bench = Bench(stream).feed(forwarded.with_columns(_via=1)).feed(direct)
    bench = bench.tick("forwarded", 19_000 * step_s).restart()
    assert bench.region.windower.backlog().forwarded_ms[0] == START_MS + 20_000 * step_s
    assert bench.finish().counts == {"accepted": forwarded.height + direct.height}


def test_forwarded_records_are_put_back_in_order():
    bench = Bench("mdt").feed(reports(range(30), CELLS[:8]).with_columns(_via=1))
    bench.feed(reports(range(12), CELLS[8:]).with_columns(_via=2))
    assert bench.spans == []
    _, slowest_ms, _ = bench.region.windower.backlog().forwarded_ms
    assert bench.tick("forwarded", slowest_ms - START_MS).spans == [(0, 5000, 50)]


def test_guests_are_judged_but_not_counted():
    bench = (
        Bench("mdt").feed(reports([0], ["a"])).feed(reports([0], ["b"]).with_columns(_guest=True)).finish()
    )
    assert (bench.spans, bench.counts) == ([(0, 5000, 2)], {"accepted": 1})


def test_windows_still_close_after_most_cells_have_stopped():
    bench = Bench("mdt").feed(reports(range(60))).feed(reports(range(60, 400), CELLS[:2]))
    assert bench.spans[-1][0] >= 380_000


def test_a_gap_that_the_wall_clock_vouches_for_is_no_jump():
    bench = Bench("mdt").arrive(reports([*range(60), *range(DAY_MS // 1000, DAY_MS // 1000 + 8)]), SECONDS)
    assert bench.wait_until(DAY_MS // 1000 + 20).counts == {"accepted": 680}


def test_short_bursts_far_apart_are_judged_as_they_come():
    bench = Bench("mdt").feed(reports([900 * burst + second for burst in range(20) for second in range(4)]))
    assert len(bench.spans) >= 14
    assert bench.finish().counts == {"accepted": 800}


@pytest.mark.parametrize("cells", [CELLS[:3], CELLS], ids=["one site", "all"])
@pytest.mark.parametrize("ahead_s", [150, 400])
@pytest.mark.parametrize("delivery", ["full speed", "prompt", "one file", "files"])
def test_a_file_dated_minutes_ahead_makes_no_true_report_late(cells, ahead_s, delivery):
    rows, wrong = reports(range(800)), reports(range(240 + ahead_s, 300 + ahead_s), cells)
    at_s = {"one file": in_files([0] * 4), "files": in_files([0, 15, 30, 45])}.get(delivery, SECONDS)
    both = [rows.with_columns(_at=at_s * 1.0), wrong.with_columns(rsrp=-50.0, _at=302.5)]
    both, bench = pl.concat(both).sort("_at", maintain_order=True), Bench("mdt")
    bench.feed(both) if delivery == "full speed" else bench.arrive(both, pl.col("_at"))
    judged = [row[7] for *_, kept in bench.finish().windows for row in kept]
    assert (judged.count(-100), bench.counts.get("late")) == (rows.height, None)
    if delivery == "prompt" or (delivery != "full speed" and ahead_s == 400):
        assert bench.counts["rejected"] == wrong.height


def test_a_prompt_feed_is_judged_as_soon_as_ever_after_a_short_gap():
    bench = Bench("mdt").arrive(reports([*range(60), *range(100, 131)]), SECONDS)
    assert bench.spans[-1][0] == 120_000


def test_a_cell_whose_clock_stays_wrong_takes_nobodys_grace_period():
    rows = reports(np.arange(0, 120, 0.25))
    delays_s = pl.Series(np.random.default_rng(0).uniform(0, 4, rows.height))
    wrong = reports(range(YEAR_S + 30, YEAR_S + 120), ["wrong"]).with_columns(_at=SECONDS - YEAR_S)
    both = pl.concat([rows.with_columns(_at=SECONDS + delays_s), wrong])
    assert Bench("mdt").arrive(both, pl.col("_at")).finish().counts == {"accepted": 4800, "rejected": 90}


def test_bursts_after_short_gaps_are_judged_before_a_jump():
    rows = reports([first + second for first in (0, 120, 240, 86_400) for second in range(90)])
    assert Bench("mdt").feed(rows).finish().counts == {"accepted": rows.height}


def drive(seconds, phones):
    """Phones that pass a cell every 20 s."""
    rows = reports(seconds, phones).rename({"cell_id": "ue_id"})
    return rows.with_columns(cell_id=pl.format("c{}", (SECONDS // 20 % 10).cast(pl.Int64)))


@pytest.mark.parametrize(
    ("phones", "is_missed"), [([None], False), (CELLS[:3], False), (CELLS, True)], ids=["no id", "3", "10"]
)
def test_a_drive_test_may_pause_but_a_networks_reports_may_not(phones, is_missed):
    bench = Bench("mdt").feed(drive([*range(300), *range(600, 900), *range(9000, 9300)], phones)).finish()
    assert ("feed_silent" in {event["kind"] for event in bench.alerts}) == is_missed


def test_a_probe_that_has_run_for_a_day_is_missed():
    bench = Bench("mdt").feed(drive([*range(0, 87_000, 55), *range(90_000, 90_300)], ["probe"])).finish()
    assert [event[1:3] for event in bench.timeline] == [
        ("firing", "feed_silent"),
        ("resolved", "feed_silent"),
    ]
