"""What ordinary brokers and producers do must neither stop nor mislead a worker."""

import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import msgspec
import polars as pl
import pytest
from kafka import KafkaProducer
from kafka.admin import ConfigResource

from benchmarks.programs import ranwatch, wait_for
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.errors import InputError
from ranwatch.core.records import canonical
from ranwatch.formats.json_lines import encode_lines
from ranwatch.streams.alerts import Alert
from ranwatch.streams.kafka.checkpoints import Checkpoint, CheckpointManifest, pack
from ranwatch.streams.kafka.outbox import OutboxMessage
from ranwatch.streams.kafka.topics import ensure_topics, home_partition
from tests.cluster.feeds import kpi_days, replayed
from tests.examples.sleeping_cells import example
from tests.harness import transitions

VERSION_1 = Path(__file__).parent.parent / "stored" / "version-1"
KPI_OUTAGES = ["kpi_outages"]


def configs_of(deployment, name):
    topic = deployment.broker.topic(name)
    with closing(deployment.broker.admin()) as admin:
        found = admin.describe_configs([ConfigResource("TOPIC", topic)], config_filter="all")
        return {key: one["value"] for key, one in found["topic"][topic].items()}


def set_configs(deployment, name, configs):
    with closing(deployment.broker.admin()) as admin:
        admin.alter_configs([ConfigResource("TOPIC", deployment.broker.topic(name), configs)])
    wait_for(lambda: configs.items() <= configs_of(deployment, name).items(), "the topic's new settings")


def store_checkpoint(deployment, engine, data, format_version):
    ensure_topics(deployment.broker)
    deployment.produce("checkpoints", data, f"{engine}/0/0".encode(), 0)
    manifest = CheckpointManifest(0, 1, engine, 0, 1, 0, 0, crc32(data), format_version)
    deployment.produce("manifests", msgspec.json.encode(manifest), f"{engine}/0".encode(), 0)


def test_no_output_blocks_a_partition_and_one_that_is_stuck_is_unhealthy(deployment):
    deployment.assignments |= {"kafka.partitions": 1, "monitors": "kpi_outages", "kafka.checkpoint_s": 0.1}
    for name in ("alerts", "rejected"):
        deployment.assignments[f"kafka.topics.{name}.max.message.bytes"] = 1_048_588
    cells, now = [f"cell-{number:05}" for number in range(12_000)], datetime(2026, 1, 1, tzinfo=UTC)
    evidence = {"cells": {cell: {"observed": 0, "note": "x" * 80} for cell in cells}, "z": 9}
    alert = Alert("big", "firing", "outage", "kpis", now, now, "north", cells, "critical", "Down.", evidence)
    outbox = [
        OutboxMessage("alerts", "big", msgspec.json.encode(alert), b"1"),
        OutboxMessage(
            "rejected", "kpis", json.dumps({"reason": "old", "record": "x" * 9_000_000}).encode(), b"2"
        ),
    ]
    store_checkpoint(deployment, "kpis", pack(Checkpoint(outbox=outbox)), format_version=2)
    bad = {"time": '"' * 3_200_000, "cell_id": "7"}
    deployment.produce("kpis", json.dumps(bad).encode())
    days = kpi_days()
    with deployment.publisher() as publisher:
        publisher.send("kpis", pl.concat(days[:8]))
        publisher.flush()
        worker = deployment.start_worker()
        wait_for(lambda: len(deployment.values("rejected")) == 2, "both rejections")
        assert worker.get("/healthz") is not None

        set_configs(deployment, "checkpoints", {"max.message.bytes": "1000"})
        publisher.send("kpis", days[8])
        publisher.mark_end()
        wait_for(lambda: worker.get("/healthz") is None, "the worker to be unhealthy")
        assert "set max.message.bytes=1000000 or more" in worker.log.read_text()
        set_configs(deployment, "checkpoints", {"max.message.bytes": "1048588"})
    wait_for(lambda: worker.records(outcome="accepted") == sum(map(len, days[:9])), "every record")
    wait_for(lambda: worker.get("/healthz") is not None, "the worker to be healthy again")
    worker.stop()
    big, *others = deployment.values("alerts")
    assert (big["cells"], big["evidence"]["z"], big["evidence"]["cut_short"]) == (cells, 9, True)
    assert transitions(others) == replayed({"kpis": pl.concat(days[:9])}, monitors=KPI_OUTAGES)


def test_records_of_aborted_transactions_never_count(deployment, tmp_path):
    deployment.assignments |= {"kafka.partitions": 1, "monitors": "kpi_outages"}
    days, topic = kpi_days()[:9], deployment.broker.topic("kpis")
    worker = deployment.start_worker().wait_until_ready()
    producer = deployment.transactional_producer()

    def send(rows, finish):
        producer.begin_transaction()
        producer.send(topic, encode_lines(rows), b"default").get()
        finish()

    for day in days:
        send(day, producer.commit_transaction)
        outage = day.with_columns(pl.col("time_ms") + DAY_MS, pl.col("users", "^.l_volume$") * 0)
        send(outage, producer.abort_transaction)
    sent = sum(map(len, days))
    wait_for(lambda: worker.records() >= sent, "every record")
    wait_for(lambda: not worker.metric("ranwatch_lag_messages"), "the last marker")
    assert worker.records() == worker.records(outcome="accepted") == sent
    worker.stop()
    assert transitions(deployment.values("alerts")) == replayed(
        {"kpis": pl.concat(days)}, monitors=KPI_OUTAGES
    )
    assert len([row for row in deployment.values("kpis") if "_tick" not in row]) == sent


def test_topics_that_an_early_message_created_are_mended(deployment, caplog):
    with closing(KafkaProducer(bootstrap_servers=deployment.address)) as early:
        for name, key in [("mdt", None), ("cells", b"7"), ("maintenance", None), ("alerts", None)]:
            early.send(deployment.broker.topic(name), b"{}", key).get()
    assert ensure_topics(deployment.broker) == 3
    wait_for(lambda: configs_of(deployment, "alerts")["retention.ms"] == "-1", "the new settings")
    assert configs_of(deployment, "mdt")["max.message.bytes"] == "8388608"
    assert wait_for(lambda: configs_of(deployment, "cells")["cleanup.policy"] == "compact", "compaction")
    # Compaction would delete its entry without a key.
    wait_for(lambda: configs_of(deployment, "maintenance")["retention.ms"] == "-1", "endless retention")
    assert configs_of(deployment, "maintenance")["cleanup.policy"] == "delete"
    assert f"{deployment.broker.topic('mdt')} now has 3 partitions" in caplog.text
    caplog.clear()
    ensure_topics(deployment.broker)
    assert not caplog.text

    set_configs(deployment, "mdt", {"cleanup.policy": "compact"})
    with pytest.raises(InputError, match=r"mdt is compacted.*cleanup.policy=delete"):
        ensure_topics(deployment.broker)


def test_topic_settings_suit_managed_brokers_and_can_be_overridden(deployment):
    deployment.assignments |= {
        "kafka.topics.all.retention.bytes": 12345678,
        "kafka.topics.views.segment.ms": "",
    }
    ensure_topics(deployment.broker)
    cells = configs_of(deployment, "cells")
    assert int(cells["segment.bytes"]) >= 52_428_800 and int(cells["max.message.bytes"]) <= 8_388_608
    assert cells["retention.bytes"] == "12345678"
    assert configs_of(deployment, "views")["segment.ms"] == str(7 * DAY_MS)
    deployment.assignments["kafka.topics.alerts.retention.ms"] = DAY_MS
    ensure_topics(deployment.broker)
    wait_for(lambda: configs_of(deployment, "alerts")["retention.ms"] == str(DAY_MS), "the override")
    deployment.assignments["kafka.topics.alert.retention.ms"] = DAY_MS
    with pytest.raises(InputError, match=r"kafka.topics.alert: expected"):
        ensure_topics(deployment.broker)


def test_regions_follow_the_partition_count_with_their_open_alerts_and_windows(deployment, tmp_path):
    deployment.assignments |= {"kafka.partitions": 2, "monitors": "kpi_outages", "feed.idle_s": 600}
    regions = ["north", "south", "east", "west"]
    for old, new in [(2, 3), (3, 5)]:
        assert any(home_partition(region, old) != home_partition(region, new) for region in regions)
    one = pl.concat(kpi_days()[:10])
    copies = [
        one.with_columns(cell_id=region + pl.col("cell_id"), region=pl.lit(region)) for region in regions
    ]
    rows = pl.concat(copies).sort("time_ms", maintain_order=True)
    cells, rows = canonical("cells", rows["cell_id", "region"].unique()), rows.drop("region")
    expected = replayed({"kpis": rows}, cells, monitors=KPI_OUTAGES)
    # Each cut is in the middle of a period, while cells are down.
    per_hour = rows.height // 240
    first, second, third = (int(hour * per_hour) for hour in (7 * 24 + 13.5, 8 * 24 + 13.5, 9 * 24 + 13.5))

    def publish(part, is_last=False):
        with deployment.publisher() as publisher:
            publisher.send("cells", cells)
            publisher.send("kpis", part)
            if is_last:
                publisher.mark_end()

    publish(rows[:first])
    worker = deployment.start_worker()
    opened = wait_for(lambda: deployment.values("alerts"), "open alerts")
    assert "resolved" not in {event["state"] for event in opened}
    deployment.raise_partitions(3)
    wait_for(lambda: worker.log.read_text().count("passed its regions on") == 2, "the move")
    publish(rows[first:second])
    wait_for(lambda: worker.records() >= second - 2 * per_hour, "the next day")
    worker.stop()

    # This time no worker runs, and records wait under both counts.
    publish(rows[second:third])
    deployment.raise_partitions(5)
    publish(rows[third:], is_last=True)
    worker = deployment.start_worker()
    wait_for(lambda: worker.records(outcome="accepted") == rows.height, "every record")
    series = [line.rpartition(" ")[0] for line in worker.get("/metrics").splitlines() if line[0] != "#"]
    assert len(series) == len(set(series))
    assert worker.records() == rows.height and not worker.metric("ranwatch_incidents_total")
    worker.stop()
    assert transitions(deployment.values("alerts")) == expected
    deployment.run("record", "--out", tmp_path / "recording", "--no-follow")
    again = ranwatch("replay", tmp_path / "recording", "--set", "monitors=kpi_outages")
    assert transitions(map(json.loads, again.stdout.splitlines())) == expected


def test_keys_that_are_cell_ids_make_no_regions(deployment):
    deployment.assignments |= {"monitors": "kpi_outages", "feed.idle_s": 1}
    rows = kpi_days()[0].head(96)
    worker = deployment.start_worker().wait_until_ready()
    with closing(deployment.broker.producer()) as producer:
        for cell, line in zip(rows["cell_id"], encode_lines(rows).splitlines(), strict=True):
            producer.send(deployment.broker.topic("kpis"), line, cell.encode())
        producer.flush()
    wait_for(lambda: worker.records(outcome="accepted") == rows.height, "every record")
    wait_for(lambda: deployment.values("views"), "the views")
    worker.stop()
    assert {view["region"] for view in deployment.values("views")} == {"default"}


def test_two_vendors_with_1100_counters_each_lose_no_row(deployment):
    deployment.assignments |= {"monitors": "kpi_outages", "feed.idle_s": 1}
    rows = [
        {"time": 1_767_571_200 + 3600 * hour, "cell_id": vendor} | {f"{vendor}{n}": n for n in range(1100)}
        for hour in range(3)
        for vendor in "ab"
    ]
    ensure_topics(deployment.broker)
    deployment.produce("kpis", "\n".join(map(json.dumps, rows)).encode(), b"default")
    worker = deployment.start_worker().wait_until_ready()
    wait_for(lambda: worker.records() == len(rows), "every record")
    assert worker.records(outcome="accepted") == len(rows)


def test_cell_ids_that_change_every_hour_are_told_and_raise_no_outage(deployment):
    deployment.assignments |= {"feed.idle_s": 1}
    steady = pl.concat(kpi_days()[:4])
    passing = steady.with_columns(cell_id=pl.format("{}@{}", "cell_id", "time_ms"))
    rows = pl.concat([steady, passing]).sort("time_ms")
    with deployment.publisher() as publisher:
        publisher.send("kpis", rows)
        publisher.mark_end()
    worker = deployment.start_worker().wait_until_ready()
    wait_for(lambda: worker.records(outcome="accepted") == rows.height, "every record")
    wait_for(lambda: "cell ids came and went" in json.dumps(deployment.values("feeds")), "the note")
    worker.stop()
    assert deployment.values("alerts") == []


def test_an_alert_that_is_open_in_a_checkpoint_of_format_1_resolves_under_its_id(deployment):
    deployment.assignments |= {"kafka.partitions": 1, "monitors": "sleeping_cells"}
    (alert_id,) = json.loads((VERSION_1 / "expected.json").read_text())["sleeping_cells"]["open_alerts"]
    store_checkpoint(deployment, "mdt", (VERSION_1 / "sleeping_cells.checkpoint").read_bytes(), 1)
    rows = pl.read_parquet(VERSION_1 / "sleeping_cells.parquet")
    # The stored positions are line numbers in the first message.
    log = b"\n" * rows["_position"][0] + encode_lines(rows.drop("_position", "_region"))
    deployment.produce("mdt", log, b"default")
    healthy = pl.concat(batch["mdt"] for batch in example().batches)
    healthy = healthy.with_columns(pl.col("time_ms") - pl.min("time_ms")).filter(pl.col("time_ms") < 100_000)
    with deployment.publisher() as publisher:
        publisher.send("mdt", healthy.with_columns(pl.col("time_ms") + rows["time_ms"].max() + 1))
        publisher.mark_end()
    worker = deployment.start_worker()
    sent = rows["_position"][-1] + 1 + healthy.height
    wait_for(lambda: worker.records(outcome="accepted") == sent, "every record")
    assert not worker.metric("ranwatch_incidents_total")
    worker.stop()
    events = [event for event in deployment.values("alerts") if event["state"] != "updated"]
    assert [(event["id"], event["state"]) for event in events] == [(alert_id, "resolved")]
