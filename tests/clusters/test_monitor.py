from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.cluster_feeds import inside, windows
from ranwatch.core.calendar import DAY_MS, HOUR_MS
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.clusters.monitor import ClusterMonitor
from ranwatch.monitors.clusters.network import HandoverNetwork
from ranwatch.monitors.clusters.state import ClusterState
from ranwatch.producers.simulator.scenarios.clusters import town
from ranwatch.streams.state_codec import decode_state, encode_state
from tests.clusters.towns import cliques, day, groups, handovers, inventory, monitor_after
from tests.harness import run

PERIOD_MS = 6 * HOUR_MS
TWO_TOWNS = pl.concat([cliques("abcd", "wxyz"), handovers(("d", "w", 10))])


def test_one_period_is_enough_with_no_inventory():
    monitor = monitor_after(replace(day(0, TWO_TOWNS), end_ms=10_000))
    assert groups(monitor) == ["abcd", "wxyz"]
    assert monitor.current()["a"] == {"cell_id": "a", "cluster": monitor.view()["cells"]["a"]}
    gauges = {gauge.name: gauge.value for gauge in monitor.status().gauges}
    assert gauges["clusters"] == 2
    assert gauges["cluster_inside_ratio"] == pytest.approx(24_000 / 24_010)


def test_cells_of_one_sector_stay_together():
    cells = inventory(cell_id="abcdwxyz", sector_id=["1", None, None, None, "1", None, None, None])
    clusters = monitor_after(day(0, TWO_TOWNS, cells), count=2).view()["cells"]
    assert clusters["a"] == clusters["w"] and clusters["b"] != clusters["x"]


def test_sector_ids_that_every_site_reuses_do_not_join_sites():
    cells = inventory(cell_id="abcdwxyz", site_id="AABBWWYY", sector_id="12121212")
    assert groups(monitor_after(day(0, TWO_TOWNS, cells))) == ["abcd", "wxyz"]


def test_a_cell_without_handovers_joins_the_cells_near_it():
    latitudes = [*(50 + np.arange(10) / 1000), *(51 + np.arange(10) / 1000)]
    cells = inventory(cell_id="abcdefghijqrstuvwxyz", latitude=latitudes, longitude=[8.0] * 20)
    assert groups(monitor_after(day(0, TWO_TOWNS, cells), count=2)) == ["abcdefghij", "qrstuvwxyz"]


def test_clusters_hold_only_the_regions_own_cells():
    cells = inventory(cell_id="abcdewx", region=["north"] * 5 + ["south"] * 2)
    # The inventory knows neither f nor g, but this region's feed reports f's handovers.
    records = pl.concat([cliques("abcdwx"), handovers(("f", "a", 50), ("a", "g", 50))])
    tables = monitor_after(day(0, records, cells, region="north")).tables()
    assert "".join(tables["clusters"]["cell_id"]) == "abcdef"
    assert set(tables["compensation_neighbours"]["cell_id"]) == set("abcdf")
    assert "w" in tables["compensation_neighbours"]["neighbour_id"]


def test_new_cells_join_at_once_and_retired_ones_leave_without_an_alert():
    monitor = monitor_after(day(0, TWO_TOWNS))
    before = monitor.view()["cells"]
    assessment = monitor.assess(day(1, cliques("abce", "wxyz"), inventory(retired="d", cell_id="a")))
    assert assessment.changed and not assessment.findings
    assert monitor.view()["cells"] == {cell: before.get(cell, before["a"]) for cell in "abcewxyz"}
    assert not monitor.assess(day(2, cliques("abce", "wxyz"), inventory(retired="d", cell_id="a"))).changed


def test_cells_that_vanish_from_the_feed_are_forgotten():
    monitor = monitor_after(day(0, cliques("abcde", "wxyz")), *(day(n, TWO_TOWNS) for n in range(1, 36)))
    assert groups(monitor) == ["abcd", "wxyz"]
    assert "e" not in monitor.state.network.cells["cell_id"]


@pytest.mark.parametrize("in_maintenance", ["", "d"])
def test_a_cell_follows_its_handovers_unless_it_is_under_maintenance(in_maintenance):
    monitor = monitor_after(day(0, cliques("abcde", "xyz")), count=2)
    before = monitor.view()["cells"]
    later = (day(n, cliques("abce", "dxyz"), in_maintenance=frozenset(in_maintenance)) for n in range(1, 15))
    findings = [finding for window in later for finding in monitor.assess(window).findings]
    assert [finding.cells for finding in findings] == ([] if in_maintenance else [("d",)])
    assert monitor.view()["cells"] == before | ({} if in_maintenance else {"d": before["x"]})


def test_rows_reach_their_relations_while_cells_and_relations_come_and_go():
    first = [("m", "n", 1), ("n", "m", 2), ("m", "m", 9), ("x", "m", 4)]
    later = [("n", "m", 8), ("a", "n", 16), ("m", "m", 9), ("a", "n", 32), ("m", "n", 64), ("n", "a", 128)]
    network = HandoverNetwork()
    network.learn(day(0, handovers(*first)))
    network.learn(day(1, handovers(*later)))
    network.graph.listed[-1] = 0
    network.forget()
    network.learn(day(2, handovers(*later)))
    ids, graph = network.cells["cell_id"], network.graph
    assert list(zip(ids[graph.source], ids[graph.target], graph.attempts, strict=True)) == [
        ("a", "n", 96),
        ("m", "n", 129),
        ("n", "a", 256),
        ("n", "m", 18),
    ]


def test_a_wrapped_counter_is_ignored():
    records = pl.concat([TWO_TOWNS, handovers(("a", "z", 2.0**32 - 1), ("b", "y", 1e300))])
    assert groups(monitor_after(day(0, records))) == ["abcd", "wxyz"]


def test_a_window_with_no_row_that_counts_teaches_nothing():
    monitor = monitor_after(day(0, TWO_TOWNS, in_maintenance=frozenset("abcdwxyz")))
    assert groups(monitor) == []
    monitor.assess(day(1, TWO_TOWNS))
    assert groups(monitor) == ["abcd", "wxyz"]


def test_no_attempts_at_all_still_give_clusters():
    monitor = monitor_after(day(0, cliques("abcd", attempts=0)), day(8, cliques("abcd", attempts=0)))
    assert monitor.tables()["clusters"].height == 4


def test_a_changed_count_applies_to_a_saved_state():
    saved = encode_state(monitor_after(day(0, cliques("abc", "def", "uvw", "xyz")), count=2).state)
    monitor = ClusterMonitor(Settings(clusters={"count": 4}), decode_state(saved, ClusterState))
    (finding,) = monitor.assess(day(1, handovers(("a", "b", 1)))).findings
    assert groups(monitor) == ["abc", "def", "uvw", "xyz"]
    assert (finding.evidence["trigger"], finding.evidence["moved_cells"]) == ("settings", 6)


@pytest.mark.parametrize(
    ("options", "remedy"), [({"count": 9}, "only 4 clusters"), ({"method": "location"}, "latitude")]
)
def test_settings_that_cannot_be_met_are_explained(options, remedy):
    assert remedy in monitor_after(day(0, TWO_TOWNS), **options).status().note


def test_advice_comes_from_the_graph_before_the_outage():
    usual = handovers(("a", "b", 60, 20), ("a", "c", 40, 40), ("b", "a", 80), ("d", "a", 20), ("b", "c", 500))
    sick = handovers(("a", "d", 5000, 5000), ("a", "c", 900, 0))
    hours = [Window(n * HOUR_MS, (n + 1) * HOUR_MS, usual if n < 40 else sick) for n in range(46)]
    monitor = monitor_after(*hours)
    assert monitor.adviser().advise(["a"], 40 * HOUR_MS) == {
        "compensation_neighbours": [
            {"cell_id": "b", "share": 0.7},
            {"cell_id": "c", "share": 0.2},
            {"cell_id": "d", "share": 0.1},
        ],
        "offload_neighbours": [{"cell_id": "c", "share": 0.667}, {"cell_id": "b", "share": 0.333}],
    }
    together = monitor.adviser().advise(["a", "b"], 40 * HOUR_MS)
    assert [entry["cell_id"] for entry in together["compensation_neighbours"]] == ["c", "d"]
    assert monitor.adviser().advise(["unknown"], 0) == {}


def test_an_adviser_does_not_change_with_its_monitor():
    monitor = monitor_after(day(0, TWO_TOWNS))
    adviser = monitor.adviser()
    advice = adviser.advise(["a"], 9 * DAY_MS)
    monitor.assess(day(1, handovers(("a", "b", 9000), ("a", "0", 9000))))
    assert adviser.advise(["a"], 9 * DAY_MS) == advice != monitor.adviser().advise(["a"], 9 * DAY_MS)


@pytest.mark.parametrize("method", ["partition", "location"])
def test_under_two_percent_of_cells_move_in_a_steady_month(method):
    month = run(town(5, cells=150, period_ms=PERIOD_MS), monitors=["clusters"], clusters={"method": method})
    assert sum(len(alert["cells"]) for alert in month.firing("clusters_changed")) < 0.02 * 150


def test_bursts_on_single_relations_seldom_move_cells():
    random = np.random.default_rng(1)

    def bursty(window):
        attempts = window.records["attempts"].to_numpy() * random.gamma(0.02, 50, window.records.height)
        return replace(window, records=window.records.with_columns(attempts=attempts.round()))

    monitor = monitor_after(*map(bursty, windows(town(1, cells=150, days=16), HOUR_MS)))
    # The clusters of the first day rest on few bursts, and may need mending.
    assert monitor.state.changes <= 2 and len(groups(monitor)) > 1


def test_the_clusters_follow_a_new_road_within_two_periods():
    simulation = town(6, cells=150, days=24, road_day=10, period_ms=PERIOD_MS)
    given = list(windows(simulation, PERIOD_MS))
    opened, monitor = given[40:], monitor_after(*given[:40])
    before = monitor.tables()["clusters"]
    findings = [finding for window in opened for finding in monitor.assess(window).findings]
    after, traffic = monitor.tables()["clusters"], pl.concat(window.records for window in opened)
    fresh = monitor_after(day(0, traffic, given[0].cells), count=after["cluster"].n_unique())
    stale, followed, best = (inside(traffic, table) for table in (before, after, fresh.tables()["clusters"]))
    assert best - stale > 0.02
    assert followed - stale > 0.8 * (best - stale)

    assert (findings[0].severity, findings[0].evidence["trigger"]) == ("info", "drift")
    assert findings[0].since_ms <= opened[0].start_ms + 3 * DAY_MS
    assert all(finding.evidence["gain"] > 0 for finding in findings)
    moved = before.join(after, ["cell_id", "cluster"], "anti")["cell_id"]
    assert set(moved) <= {cell for finding in findings for cell in finding.cells}
    assert len(moved) < 0.2 * 150


@pytest.mark.parametrize(("count", "goal"), [(5, 0.95), (10, 0.92), (20, 0.865)])
def test_the_real_graph(score, shared, count, goal):
    out = score("handover-clusters", f"clusters.count={count}")
    records = pl.read_csv(shared / "data" / "traces" / "handover-clusters" / "handovers.csv")
    assert inside(records, pl.read_csv(out / "clusters.csv")) > goal
