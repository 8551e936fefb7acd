"""Three brokers, of which one is lost part-way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import polars as pl
import pytest

from benchmarks.deployment import Deployment, running_kafka
from benchmarks.programs import wait_for
from tests.cluster.feeds import kpi_days, replayed
from tests.harness import transitions

pytestmark = pytest.mark.long

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
}


def test_losing_one_of_three_brokers_loses_and_repeats_nothing(tmp_path):
    days = kpi_days()[:10]
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        controller = stack.enter_context(running_kafka(folders[0], REPLICATED))
        others = list(
            pool.map(lambda one: stack.enter_context(running_kafka(one, REPLICATED, controller)), folders[1:])
        )
        addresses = ",".join(broker.address for broker in (*others, controller))
        deployment = stack.enter_context(Deployment(addresses, tmp_path, monitors="kpi_outages"))
        admin = stack.enter_context(closing(deployment.broker.admin()))
        wait_for(lambda: len(admin.describe_cluster()["brokers"]) == 3, "three brokers")
        # With a region on each partition, every broker leads records and checkpoints that are in use.
        regions = ["north", "south", "east", "west", "centre", "coast"]
        names = days[0]["cell_id"].unique().sort()
        cells = pl.DataFrame({"cell_id": names, "region": sorted(regions * (len(names) // len(regions)))})
        with deployment.publisher() as publisher:
            worker = deployment.start_worker()
            publisher.send("cells", cells)
            publisher.send("kpis", pl.concat(days[:8]))
            publisher.flush()
            wait_for(lambda: deployment.values("alerts"), "the first alert")
            (topic,) = admin.describe_topics([deployment.broker.topic("kpis")])
            assert {len(one["replica_nodes"]) for one in topic["partitions"]} == {3}
            assert others[0].port in {one["leader_id"] for one in topic["partitions"]}
            publisher.send("kpis", days[8])
            others[0].stop()
            publisher.send("kpis", days[9])
            publisher.mark_end()
        wait_for(lambda: worker.records(outcome="accepted") == sum(map(len, days)), "every record")
        assert worker.records() == sum(map(len, days)) and worker.get("/healthz") is not None
        expected = replayed({"kpis": pl.concat(days)}, cells, monitors=["kpi_outages"])
        wait_for(lambda: len(transitions(deployment.values("alerts"))) >= len(expected), "every alert")
        worker.stop()
        assert transitions(deployment.values("alerts")) == expected
