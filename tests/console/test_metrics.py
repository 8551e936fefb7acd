import subprocess
from dataclasses import replace

import polars as pl
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.programs import require
from benchmarks.scrape import network
from ranwatch.console.exporters.console_metrics import MAX_LISTED_INCIDENTS, ConsoleCollector
from ranwatch.console.exporters.metrics import SnapshotCollector
from ranwatch.console.web.state import PageState
from ranwatch.core.inventory import Inventory
from ranwatch.monitors.base import Status
from ranwatch.streams.reports import MonitorReport, MonitorView, Snapshot
from tests.console.samples import NOON_S, event, grid

AWKWARD = ["<script>", "=1+1", 'a"b\\c\nd', "东区"]


def samples(text, name=None):
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return [sample for sample in found if name in (None, sample.name)]


def scraped(collector):
    return generate_latest(collector).decode()


def console_of(cells, events, unjudged=()):
    state, judged = PageState(), [cell for cell in cells.table["cell_id"] if cell not in unjudged]
    state.set_inventory(Inventory(cells.table))
    state.set_monitor(MonitorView("north", "sleeping_cells", "mdt", 1, judged=judged))
    state.add_events(events)
    return scraped(ConsoleCollector(state))


def report(region, scores):
    frame = pl.DataFrame({"cell_id": list(scores), "score": list(scores.values())})
    return MonitorReport(region, "sleeping_cells", "mdt", Status(1, cell_scores=frame), 5_000, 0, {}, False)


def test_50000_cells_give_under_10000_series_with_the_worst_among_them():
    snapshot, _ = network(50_000, regions=25)
    worker = scraped(SnapshotCollector(lambda: snapshot))
    outages = [
        event(f"a{n}", cells=[str(10 * n + one) for one in range(10)], at_s=NOON_S - 100 * n)
        for n in range(500)
    ]
    console = console_of(grid(list(map(str, range(50_000))), list(map(str, range(25)))), outages)
    assert len(samples(console, "ranwatch_incident_start_timestamp_seconds")) == MAX_LISTED_INCIDENTS
    assert len(samples(worker + console)) < 10_000
    scores = pl.concat(one.status.cell_scores for one in snapshot.monitors if one.monitor == "sleeping_cells")
    worst = set(scores.top_k(10, by="score")["cell_id"])
    assert worst <= {sample.labels["cell_id"] for sample in samples(worker, "ranwatch_cell_outage_score")}
    assert {sample.value for sample in samples(console, "ranwatch_cell_state")} == {2}
    counts = samples(console, "ranwatch_cells")
    assert sum(sample.value for sample in counts if sample.labels["state"] == "outage") == 5_000
    assert sum(sample.value for sample in counts) == 50_000


def test_a_lost_region_leaves_no_series():
    snapshots = [Snapshot(monitors=[report("north", {"a": 1.0}), report("south", {"b": 1.0})])]
    collector = SnapshotCollector(lambda: snapshots[-1])
    assert "south" in scraped(collector)
    snapshots.append(replace(snapshots[0], monitors=snapshots[0].monitors[:1]))
    assert "south" not in scraped(collector) and "north" in scraped(collector)


def test_any_cell_name_survives_and_promtool_is_content():
    scores = dict.fromkeys(AWKWARD, 2.0) | {"unknown": float("nan")}
    text = scraped(SnapshotCollector(lambda: Snapshot(monitors=[report("north", scores)])))
    text += console_of(grid(AWKWARD), [event(cells=["not in the inventory"])])
    assert {sample.labels["cell_id"] for sample in samples(text, "ranwatch_cell_outage_score")} == {*AWKWARD}
    states = {sample.labels["cell_id"]: sample.value for sample in samples(text, "ranwatch_cell_state")}
    assert states == dict.fromkeys(AWKWARD, 0) | {"not in the inventory": 2}
    subprocess.run([require("promtool", "prometheus"), "check", "metrics"], input=text.encode(), check=True)


def test_two_streams_are_one_incident_and_an_unjudged_cell_is_not_ok():
    events = [event(evidence={"users_affected": 12}), event("a2", source="kpis")]
    text = console_of(grid(["c1", "c2", "c3"]), events, unjudged={"c1", "c2"})
    assert sum(sample.value for sample in samples(text, "ranwatch_open_incidents")) == 1
    assert [sample.value for sample in samples(text, "ranwatch_affected_users")] == [12]
    (listed,) = samples(text, "ranwatch_incident_start_timestamp_seconds")
    assert (listed.labels["place"], listed.value) == ("cell c1", NOON_S - 5)
    states = {sample.labels["cell_id"]: sample.value for sample in samples(text, "ranwatch_cell_state")}
    assert states == {"c1": 2, "c2": -1, "c3": 0}
