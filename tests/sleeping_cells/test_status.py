import numpy as np
import polars as pl

from ranwatch.monitors.sleeping_cells.heat_map import heat_map
from ranwatch.producers.simulator.faults import Fault
from tests.sleeping_cells.feeds import CELL, LOCATION, NEIGHBOUR_COLUMNS, at, town, watch


def monitor_after(reports):
    return watch(reports).monitor("sleeping_cells")


def test_it_shows_that_it_is_still_learning():
    assert 0 < monitor_after(town().filter(pl.col("time_ms") < at(20))).status().learnt < 1
    assert monitor_after(town()).status().learnt == 1


def test_scores_and_gauges_single_out_the_dead_cell():
    status = monitor_after(town(Fault(CELL, 150))).status()
    assert status.cell_scores.filter(pl.col("score") > 5)["cell_id"].to_list() == [CELL]
    gauges = {gauge.name: gauge.value for gauge in status.gauges}
    assert (gauges["mdt_cells"], gauges["mdt_cells_out"], gauges["mdt_located_ratio"]) == (21, 1, 1)
    assert status.note == ""


def test_a_feed_with_neither_locations_nor_neighbours_is_told_what_to_add():
    monitor = monitor_after(town().drop(*LOCATION, *NEIGHBOUR_COLUMNS))
    assert "add latitude and longitude" in monitor.status().note
    assert monitor.view() == {}


def test_the_view_covers_the_reports():
    heat = monitor_after(town()).view()["heat"]
    assert len(heat["latitude"]) == len(heat["longitude"]) == len(heat["share"]) > 10
    assert abs(np.mean(heat["latitude"]) - town()["latitude"].mean()) < 0.005


def test_the_heat_map_puts_failures_where_they_were_and_hides_a_lone_report():
    mapped = np.array([[60.17, 24.94, 1]] * 10 + [[60.19, 24.90, 0]] * 10 + [[60.3, 25.3, 1]])
    heat = heat_map(mapped)
    shown = sorted(zip(heat["latitude"], heat["longitude"], heat["share"], strict=True))
    np.testing.assert_allclose(shown, [mapped[0], mapped[10]], atol=0.001)


def test_a_feed_of_link_failures_alone_raises_nothing():
    result = watch(town().with_columns(trigger=pl.lit("rlf")))
    assert result.alerts == []
    assert result.monitor("sleeping_cells").status().learnt == 0


def test_identical_reports_at_the_ends_of_the_earth():
    reports = pl.DataFrame({"time_ms": at(0) + 20 * np.arange(8000)}).with_columns(
        cell_id=pl.lit("1"), rsrp=-160, latitude=90, longitude=-180, earfcn=1e300
    )
    result = watch(reports)
    assert result.alerts == []
    assert len(result.monitor("sleeping_cells").view()["heat"]["share"]) == 1
