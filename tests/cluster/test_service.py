"""Regions, time and slow monitors in a running service."""

import json
import sys
from contextlib import closing

import polars as pl
import pytest

from benchmarks.programs import free_port, ranwatch, wait_for
from ranwatch.formats.json_lines import encode_lines
from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.radio import Timing
from ranwatch.producers.simulator.scenarios.counters import counter_simulation
from ranwatch.producers.simulator.scenarios.outages import large_network
from tests.engine.feeds import periods
from tests.examples.patterns import example as pattern_example
from tests.harness import run, simulation_of, transitions

pytestmark = pytest.mark.long

# A patterns monitor whose first window takes until the file $GO exists.
STUCK_WORKER = """
import os, threading, time
from ranwatch.cli.main import main
from ranwatch.monitors.patterns import PatternMonitor

def stuck(monitor, window, assess=PatternMonitor.assess):
    is_rehearsal = threading.current_thread() is threading.main_thread()
    while not (is_rehearsal or os.path.exists(os.environ["GO"])):
        time.sleep(0.05)
    return assess(monitor, window)

PatternMonitor.assess = stuck
main()
"""


def bordering(regions):
    """A network with a fault in the cell that, of three regions, has most handovers from the others."""
    options = {"seed": 5, "streams": ["mdt", "handovers"], "users_per_cell": 12, "speed_kmh": 30}
    probe = large_network(57, regions=3, timing=Timing(60), **options)
    region_of = dict(probe.cells.select("cell_id", "region").rows())
    counters = pl.concat(batch["handovers"] for batch in probe.batches if "handovers" in batch)
    crossing = counters.filter(
        pl.col("source_cell_id").replace(region_of) != pl.col("target_cell_id").replace(region_of)
    )
    cell = (
        crossing.group_by("target_cell_id")
        .agg(pl.sum("attempts"))
        .sort("attempts", "target_cell_id")["target_cell_id"][-1]
    )
    return (
        large_network(57, regions=regions, timing=Timing(230), faults=[Fault(cell, 160)], **options),
        cell,
        region_of[cell],
    )


def test_a_border_cell_is_found_as_fast_as_if_there_were_no_border():
    (split, cell, region), (whole, *_) = bordering(3), bordering(1)
    monitors = ["sleeping_cells", "handover_outages"]
    found, unsplit = (run(one, monitors=monitors).firing() for one in (split, whole))
    assert {(event["source"], *event["cells"], event["region"]) for event in found} == {
        ("mdt", cell, region),
        ("handovers", cell, region),
    }
    assert [(event["source"], event["time"]) for event in found] == [
        (event["source"], event["time"]) for event in unsplit
    ]


@pytest.mark.parametrize("worker_count", [1, 2])
def test_records_without_keys_reach_their_regions_and_borders_on_any_number_of_workers(
    deployment, worker_count
):
    simulation, *_ = bordering(3)
    rows = pl.concat(batch["mdt"] for batch in simulation.batches)
    expected = transitions(
        run(simulation_of({"mdt": rows}, simulation.cells), monitors=["sleeping_cells"]).alerts
    )
    assert expected
    deployment.assignments["monitors"] = "sleeping_cells"
    with deployment.publisher() as publisher:
        publisher.send("cells", simulation.cells)
    workers = [deployment.start_worker() for _ in range(worker_count)]
    wait_for(
        lambda: all("Assigned" in worker.log.read_text() and worker.get("/readyz") for worker in workers),
        "the workers",
    )
    with closing(deployment.broker.producer()) as producer:
        for number, piece in enumerate(rows.iter_slices(400)):
            producer.send(deployment.broker.topic("mdt"), encode_lines(piece), partition=number % 3).get()
    wait_for(lambda: sum(worker.records() for worker in workers) >= rows.height, "every record")
    assert sum(worker.records(outcome="accepted") for worker in workers) == rows.height
    assert wait_for(lambda: transitions(deployment.values("alerts")), "the alert") == expected


def test_outage_alerts_flow_while_the_patterns_monitor_is_busy(deployment, tmp_path):
    simulation = counter_simulation(2, 30, 10, faults=3, streams=["kpis"])
    worker = deployment.start_worker(
        program=(sys.executable, "-c", STUCK_WORKER), env={"GO": str(tmp_path / "go")}
    )
    with deployment.publisher(per_message=30) as publisher:
        for batch in simulation.batches:
            publisher.send("kpis", batch["kpis"])
        publisher.mark_end()
    wait_for(lambda: any(event["kind"] == "outage" for event in deployment.values("alerts")), "an outage")
    assert deployment.values("patterns") == []
    (tmp_path / "go").touch()
    wait_for(lambda: deployment.values("patterns"), "the patterns")
    worker.stop()


def test_a_restored_worker_gives_the_pattern_labels_of_one_that_never_stopped(deployment):
    simulation = pattern_example()
    rows = pl.concat((batch["kpis"] for batch in simulation.batches), how="diagonal")
    expected = run(simulation_of({"kpis": rows}), **simulation.settings).monitor("patterns").current()
    deployment.assignments |= {"feed.idle_s": 600, **simulation.settings}
    with deployment.publisher() as publisher:
        publisher.send("kpis", rows[: rows.height // 2 + 7])
        publisher.flush()
        worker = deployment.start_worker()
        wait_for(lambda: deployment.values("patterns"), "the first patterns")
        worker.stop()
        publisher.send("kpis", rows[rows.height // 2 + 7 :])
        publisher.mark_end()
    deployment.start_worker()

    def labels():
        latest = {message.key.decode(): message.value for message in deployment.messages("patterns")}
        return {key.removeprefix("default/"): json.loads(value) for key, value in latest.items() if value}

    wanted = json.loads(json.dumps({key: {"region": "default", **entry} for key, entry in expected.items()}))
    wait_for(lambda: labels() == wanted, "the same labels")


def test_an_idle_period_is_judged_and_longer_silence_is_one_alert(deployment):
    deployment.assignments |= {"feed.idle_s": 0.5, "feed.silent_after_s": 2}
    worker = deployment.start_worker()
    with deployment.publisher() as publisher:
        publisher.send("kpis", periods(range(12)))
        publisher.flush()
        wait_for(lambda: worker.records(outcome="accepted") == 120, "the last hour to be judged")
        wait_for(lambda: deployment.values("alerts"), "the silence")
        publisher.send("kpis", periods([12]))
        publisher.mark_end()
    events = wait_for(lambda: len(found := deployment.values("alerts")) > 1 and found, "the feed's return")
    assert [(event["kind"], event["state"]) for event in events] == [
        ("feed_silent", "firing"),
        ("feed_silent", "resolved"),
    ]


def test_a_worker_writes_nothing_into_its_working_directory(deployment):
    before = set(deployment.folder.iterdir())
    worker = deployment.start_worker().wait_until_ready()
    assert set(deployment.folder.iterdir()) - before == {worker.log}


def test_an_unreachable_broker_is_one_line():
    address = f"127.0.0.1:{free_port()}"
    (line,) = ranwatch("worker", "--broker", address, status=2).stderr.splitlines()
    assert address in line
