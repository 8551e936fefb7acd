from dataclasses import replace

import polars as pl
import pytest

from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.clusters.monitor import ClusterMonitor
from ranwatch.monitors.clusters.state import ClusterState
from ranwatch.streams.state_codec import decode_state, encode_state
from tests.clusters.towns import both_ways, cliques, day, groups, handovers, inventory, monitor_after

# Cell d exchanges 300 handovers with a, most of which it counts itself, and 200 with w.
TOWNS = pl.concat(
    [cliques("abc", "wxyz"), handovers(("d", "a", 290), ("a", "d", 10)), both_ways(("d", "w", 100))]
)
OF_D = pl.col("source_cell_id") == "d"


def shares_of_d(monitor):
    table = monitor.tables()["compensation_neighbours"].filter(cell_id="d")
    return dict(table.select("neighbour_id", "share").iter_rows())


@pytest.mark.parametrize(("unknown", "expected"), [("d", ["abcde", "wxy"]), ("", ["abce", "dwxy"])])
def test_a_cell_whose_feed_is_behind_stays_in_its_cluster(unknown, expected):
    towns = pl.concat([cliques("abce", "wxy"), handovers(("d", "a", 2900), ("w", "d", 1000))])
    later = (day(n, towns.remove(OF_D), unknown=frozenset(unknown)) for n in range(3, 16))
    monitor = monitor_after(*(day(n, towns) for n in range(3)), *later, count=2)
    assert groups(monitor) == expected and monitor.state.changes == (not unknown)


@pytest.mark.parametrize("copies", [1, 3])
def test_rows_that_are_always_late_weigh_as_prompt_ones_however_often_they_come(copies):
    monitor = monitor_after(count=2)
    for number in range(10):
        assert not monitor.assess(day(number, TOWNS.remove(OF_D), unknown=frozenset("d"))).findings
        for _ in range(copies):
            monitor.learn_history(day(number, TOWNS.filter(OF_D)))
    assert shares_of_d(monitor) == pytest.approx({"a": 0.6, "w": 0.4}, abs=0.01)
    assert groups(monitor) == ["abcd", "wxyz"]


def test_a_single_period_that_comes_in_pieces_gives_the_clusters_of_the_whole():
    monitor = monitor_after(replace(day(0, TOWNS.head(8)), end_ms=HOUR_MS), count=2)
    for piece in TOWNS.slice(8).iter_slices(3):
        monitor.learn_history(day(0, piece))
    saved = encode_state(monitor.state)
    assert groups(monitor) == ["abcd", "wxyz"] and shares_of_d(monitor) == {"a": 0.6, "w": 0.4}
    assert encode_state(monitor.state) == saved


def test_history_published_after_the_live_feed_began_mends_the_clusters_silently():
    def hour(number, records):
        return Window(number * HOUR_MS, (number + 1) * HOUR_MS, records)

    night = both_ways(
        ("a", "b", 1), ("b", "c", 1), ("w", "x", 1), ("x", "y", 1), ("y", "z", 1), ("d", "w", 1)
    )
    monitor = monitor_after(hour(100, night), count=2)
    assert groups(monitor) == ["abc", "dwxyz"]
    for number in range(100):
        monitor.learn_history(hour(number, TOWNS))
    assessment = monitor.assess(hour(101, night))
    assert assessment.changed and not assessment.findings
    assert monitor.current()["d"]["cluster"] == monitor.current()["a"]["cluster"]


def test_the_view_lists_each_cluster_and_stays_small():
    view = monitor_after(day(0, TOWNS), count=2).view()
    assert [entry["size"] for entry in view["clusters"]] == [4, 4]
    assert view["clusters"][view["cells"]["a"]]["inside_share"] == pytest.approx(6300 / 6400, abs=1e-4)
    assert view["neighbours"]["d"] == [["a", 0.6], ["w", 0.4]]
    long_ids = TOWNS.with_columns(pl.col("source_cell_id", "target_cell_id") + "-" * 100_000)
    view = monitor_after(replace(day(0, TOWNS), records=long_ids), count=2).view()
    assert not view["neighbours"]
    assert 0 < len(view["cells"]) < 5 and sum(entry["size"] for entry in view["clusters"]) == 8


def test_the_number_of_clusters_is_chosen_again_when_the_rest_of_the_first_period_comes():
    towns = cliques(*([f"{town}{cell}" for cell in range(12)] for town in "abcdef"))
    early = pl.col("source_cell_id") < "c"
    cells = inventory(cell_id=towns["source_cell_id"].unique())
    monitor = monitor_after(day(0, towns.filter(early), cells))
    assert len(groups(monitor)) < 6
    monitor.learn_history(day(0, towns.remove(early), cells))
    assert not monitor.assess(day(1, towns, cells)).findings
    assert len(groups(monitor)) == 6


def counts_of(monitor):
    network = monitor.state.network
    return [*network.attempts, *network.failures, *network.covered_ms]


@pytest.mark.parametrize("periods_per_window", [1, 4])
@pytest.mark.parametrize("wrong_attempts", [0, 1e6])
def test_a_corrected_row_takes_the_place_of_the_first(periods_per_window, wrong_attempts):
    period_ms = HOUR_MS // periods_per_window
    towns = TOWNS.with_columns(successes=0.9 * pl.col("attempts"))
    rows = pl.concat(
        towns.with_columns(time_ms=pl.lit(at, pl.Int64)) for at in range(0, 40 * HOUR_MS, period_ms)
    )
    spoilt = OF_D & (pl.col("target_cell_id") == "w") & (pl.col("time_ms") == 30 * HOUR_MS)
    wrong = rows.with_columns(attempts=pl.when(spoilt).then(wrong_attempts).otherwise("attempts"))

    def after(records):
        hours = records.group_by(pl.col("time_ms") // HOUR_MS * HOUR_MS, maintain_order=True)
        return monitor_after(*(Window(at, at + HOUR_MS, part) for (at,), part in hours), count=2)

    monitor, right = after(wrong), after(rows)
    assert counts_of(monitor) != pytest.approx(counts_of(right), rel=1e-3)
    for attempts in (5000.0, 100.0):
        correction = rows.filter(spoilt).with_columns(attempts=attempts, successes=pl.lit(None, pl.Float64))
        monitor.learn_history(Window(30 * HOUR_MS, 30 * HOUR_MS + period_ms, correction))
    assert counts_of(monitor) == pytest.approx(counts_of(right), rel=1e-3)
    assert monitor.state.network.graph.dispersion < 10


def test_a_correction_finds_its_row_after_an_upgrade_of_polars(upgrade_polars):
    right = TOWNS.with_columns(time_ms=pl.lit(0, pl.Int64))
    wrong = right.with_columns(attempts=pl.when(OF_D).then(9000.0).otherwise("attempts"))
    saved = encode_state(monitor_after(day(0, wrong), count=2).state)
    upgrade_polars()
    monitor = ClusterMonitor(Settings(clusters={"count": 2}), decode_state(saved, ClusterState))
    monitor.learn_history(day(0, right.filter(OF_D)))
    assert counts_of(monitor) == pytest.approx(counts_of(monitor_after(day(0, right), count=2)))
