from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import MINUTE_MS, SECOND_MS
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.handover_outages.monitor import HandoverOutageMonitor, HandoverState
from tests.counters.timeline import BUSY, at, during, fault, feed, name, of, outage, story

INTO_BUSY = of(BUSY, column="target_cell_id")


def fast_feed(seed, *faults):
    """Five minutes of 10 s counters, each as full as a quarter of an hour at noon."""
    slow = feed("handovers", 0.32, *faults, seed=seed, period_s=900, start="2026-01-05T09:00:00Z")
    rows = slow.rows.with_columns(time_ms=at(0, 9) + (pl.col("time_ms") - at(0, 9)) // 90)
    return replace(slow, rows=rows)


@pytest.mark.parametrize("seed", range(4))
def test_fast_counters_need_two_minutes_of_history(seed):
    dies_ms = at(0, 9) + 120 * SECOND_MS
    assert fast_feed(seed, fault(BUSY, 0, 12, 9)).story() == outage(BUSY, dies_ms + 20 * SECOND_MS)


def test_a_cell_that_is_fed_by_a_dead_one_is_not_blamed():
    counters = feed("handovers", 4, fault(BUSY, 3, 12, 4))
    indoors = (
        counters.rows.filter(of(BUSY, column="source_cell_id"))
        .group_by("time_ms")
        .agg(
            pl.col("source_cell_id").first(),
            pl.lit("indoors").alias("target_cell_id"),
            pl.col("attempts", "successes").sum(),
        )
    )
    rows = pl.concat([counters.rows, indoors]).sort("time_ms")
    assert replace(counters, rows=rows).story() == outage(BUSY, at(3, 13), at(3, 18))


def test_a_late_neighbouring_region_does_not_make_a_border_cell_look_dead():
    counters = feed("handovers", 4)
    across = (
        counters.rows.filter(INTO_BUSY)
        .group_by("time_ms")
        .agg(
            pl.lit("abroad").alias("source_cell_id"),
            pl.col("target_cell_id").first(),
            pl.col("attempts", "successes").sum() * 20,
        )
    )
    abroad = pl.DataFrame({"cell_id": ["abroad"], "region": ["east"]})
    cells = pl.concat([counters.cells.with_columns(region=pl.lit("west")), abroad], how="diagonal")
    rows = pl.concat([counters.rows, across.filter(~during(3, 12, 2))]).sort("time_ms")
    assert replace(counters, rows=rows, cells=cells).run().firing() == []


def test_a_cell_into_which_handovers_fail_is_one_outage():
    finished = feed("handovers", 2, fault(BUSY, 1, 12, 4, "handovers_fail")).run()
    assert story(finished) == outage(BUSY, at(1, 14), at(1, 18))
    evidence = finished.firing()[0]["evidence"]
    assert evidence["successes"] / evidence["attempts"] < 0.2 < 0.95 < evidence["usual_success_rate"]


def test_a_relation_whose_success_rate_collapses_is_a_minor_alert():
    relation = INTO_BUSY & of(BUSY + 1, column="source_cell_id")
    counters = feed("handovers", 2).setting(relation & (during(1, 8, 1) | during(1, 12, 4)), successes=0)
    finished = counters.run()
    assert story(finished) == outage(BUSY + 1, at(1, 14), at(1, 18), "handover_failures")
    (alert,) = finished.firing("handover_failures")
    assert (alert["severity"], alert["evidence"]["targets"]) == ("minor", [name(BUSY)])


def test_a_relation_that_was_always_poor_and_missing_successes_raise_nothing():
    counters = feed("handovers", 2).setting(INTO_BUSY, successes=pl.col("attempts") // 5)
    assert counters.setting(during(1, 12, 6), successes=None).story() == []


def test_one_corrected_row_of_a_short_period_leaves_the_rest_of_its_hour_alone():
    rows, monitor = (
        feed("handovers", 0.1, period_s=900).rows,
        HandoverOutageMonitor(Settings(), HandoverState()),
    )
    quarters = [
        Window(time_ms, time_ms + 15 * MINUTE_MS, part)
        for (time_ms,), part in rows.group_by("time_ms", maintain_order=True)
    ]
    for window in quarters:
        monitor.learn_history(window)
    hourly = monitor.state.cells.traffic.history.hourly.values
    before = hourly.copy()
    correction = quarters[0].records.head(1).with_columns(pl.col("attempts") + 1)
    monitor.learn_history(replace(quarters[0], records=correction))
    assert np.nansum(before) > 0 and hourly == pytest.approx(before, abs=0.5, nan_ok=True)
