"""The parts of the worker that need no broker."""

import json
import struct
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import msgspec
import numpy as np
import polars as pl
import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from aiokafka.structs import TopicPartition
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.formats.times import LATEST_MS
from ranwatch.formats.validate import Checked
from ranwatch.monitors.base import Readings
from ranwatch.monitors.registry import installed
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import Engine
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.history import history_frame, history_messages, read_history_message
from ranwatch.streams.kafka import faust_internals
from ranwatch.streams.kafka.checkpoints import Checkpoint, pack, unpack
from ranwatch.streams.kafka.messages import decode_messages
from ranwatch.streams.kafka.oversize import fitted
from ranwatch.streams.kafka.parcels import merge_parcels, split_into_parcels
from ranwatch.streams.kafka.topics import home_partition
from ranwatch.streams.reports import FeedView, MonitorView, SourceHealth
from ranwatch.streams.windows.closed import Tick
from tests.cluster.feeds import kpi_days
from tests.examples.sleeping_cells import example

LIMIT_BYTES = 50_000
NAMES = [f"cell-{number}" for number in range(20_000)]


def test_the_import_fails_if_a_private_name_is_gone():
    code = "import aiokafka.conn as c; del c.READER_LIMIT; import ranwatch.streams.kafka.faust_internals"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: aiokafka.conn has no READER_LIMIT" in done.stderr


@pytest.mark.parametrize("name", ["_renamed_method", "_renamed_attribute"])
def test_methods_and_attributes_of_instances_are_both_checked(name):
    class Base:
        def __init__(self):
            self._attribute = 1

    class Library(Base):
        def _method(self): ...

    faust_internals.require_names([(Library, "_method _attribute")])
    with pytest.raises(ImportError, match=name):
        faust_internals.require_names([(Library, name)])


def batch_at(offset, producer_id, value=None, commits=None):
    """A batch of one record as it is in the log: a value, or the marker that ends a transaction."""
    builder = DefaultRecordBatchBuilder(2, 0, producer_id >= 0, producer_id, 0, 0, 1 << 20)
    builder.append(0, 0, None if commits is None else struct.pack(">hh", 0, commits), value, [])
    data = bytearray(builder.build())
    data[:8] = struct.pack(">q", offset)
    if commits is not None:
        data[22] |= 0x20
        data[17:21] = struct.pack(">I", crc32c(bytes(data[21:])))
    return bytes(data)


def fetch_of(data, first=0, aborted=()):
    records = faust_internals._CheckedBatches(data)
    return faust_internals._WholeFetch(TopicPartition("t", 0), records, aborted, first, None, None, True, 1)


def legacy_batch_at(offset, value):
    builder = LegacyRecordBatchBuilder(1, 0, 1 << 20)
    builder.append(offset, 0, None, value, [])
    return bytes(builder.build())


@pytest.mark.parametrize("batch", [legacy_batch_at, lambda offset, value: batch_at(offset, -1, value)])
def test_a_fetch_refuses_a_corrupt_batch_and_leaves_one_that_is_cut_short(batch):
    log = batch(0, b"one") + batch(1, b"two") + batch(2, b"cut")[:-1]
    (event,) = fetch_of(log)
    assert [one.value for messages, _ in event.value.pieces() for one in messages] == [b"one", b"two"]
    with pytest.raises(CorruptRecordException):
        list(fetch_of(log.replace(b"two", b"bad")))


@pytest.mark.parametrize(
    ("first", "stop", "values"),
    [(0, 8, [b"plain", b"other", b"retried"]), (3, 5, []), (5, 8, [b"retried"])],
)
def test_a_whole_fetch_leaves_out_aborted_transactions_and_moves_past_them(first, stop, values):
    log = [
        batch_at(0, 7, b"aborted"),
        batch_at(1, -1, b"plain"),
        batch_at(2, 8, b"other"),
        batch_at(3, 7, b"aborted too"),
        batch_at(4, 7, commits=False),
        batch_at(5, 7, b"retried"),
        batch_at(6, 7, commits=True),
        batch_at(7, 8, commits=True),
    ]
    fetch = fetch_of(b"".join(log[first:stop]), first, [(7, 0)] if first <= 4 else [])
    (event,) = fetch
    ((messages, next_offset),) = event.value.pieces()
    assert [message.value for message in messages] == values
    assert next_offset == fetch.next_fetch_offset == stop


@pytest.mark.parametrize(
    ("topic", "value", "shape"),
    [
        (
            "views",
            MonitorView("r", "m", "kpis", 1, view={"a": NAMES}, judged=NAMES, unjudged={"b": NAMES}),
            MonitorView,
        ),
        ("feeds", FeedView("kpis", "r", {"accepted": 1}, sources=SourceHealth(NAMES)), FeedView),
        ("incidents", {"id": "1", "cells": NAMES, "plan": {"changes": NAMES}}, dict),
        ("clusters", {"region": "r", "a": {"b": [["é" * 100_000]]}}, dict),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_value_that_is_too_large_keeps_its_shape_and_says_what_happened(topic, value, shape):
    (part,) = fitted(topic, msgspec.json.encode(value), LIMIT_BYTES)
    shortened = msgspec.json.decode(part, type=shape)
    assert len(part) <= LIMIT_BYTES
    assert shortened["cut_short"] if shape is dict else "too large" in shortened.note


def test_an_alert_gives_up_its_cells_last_and_then_says_how_many_there_were():
    alert = {"id": "1", "cells": NAMES, "summary": "Down.", "evidence": {"each": NAMES, "z": 9}}
    (part,) = fitted("alerts", json.dumps(alert).encode(), LIMIT_BYTES)
    shortened = json.loads(part)
    assert 1000 < len(shortened["cells"]) < shortened["evidence"]["cell_count"] == len(NAMES)
    assert shortened["evidence"]["z"] == 9


def test_rows_that_are_too_many_for_a_message_are_split_and_all_kept():
    noise = np.random.default_rng(0).random(len(NAMES))
    readings = [(0, 60, Readings(kpi, pl.Series(NAMES), noise, noise[::-1])) for kpi in ("users", "drops")]
    rows, (value,) = history_frame(readings), history_messages(readings, most=10**6)
    parts = fitted("history", value, LIMIT_BYTES)
    assert max(map(len, parts)) <= LIMIT_BYTES < len(value)
    read = history_frame([one for part in parts for one in read_history_message(part)])
    assert read.sort("kpi", "cell_id").equals(rows.sort("kpi", "cell_id"))
    lines = rows.write_ndjson().encode().rstrip()
    parts = fitted("kpis", lines, LIMIT_BYTES)
    assert max(map(len, parts)) <= LIMIT_BYTES and b"\n".join(parts) == lines


@pytest.mark.parametrize(
    ("stream", "key", "fields", "region"),
    [
        ("kpis", b"7", {"cell_id": "7"}, "default"),
        ("kpis", b"7", {"cell_id": 7}, "default"),
        ("kpis", b"7", {"cell_id": "8"}, "7"),
        ("kpis", b"7", {"cell_id": "7", "_via": 1}, "7"),
        ("handovers", b"7", {"source_cell_id": "7", "target_cell_id": "8", "attempts": 1}, "default"),
    ],
)
def test_a_key_is_a_region_unless_it_is_the_id_of_the_cell(stream, key, fields, region):
    message = SimpleNamespace(offset=0, key=key, value=json.dumps({"time": 1_772_438_400} | fields).encode())
    assert decode_messages(stream, [message], Inventory()).records["_region"].to_list() == [region]


@cache
def unmoved(monitor):
    """A monitor's setup, its records, and what it makes of them on one partition."""
    entry = installed()[monitor]
    parts = kpi_days()[:9] if entry.stream == "kpis" else [batch["mdt"] for batch in example().batches]
    setup = EngineSetup(entry.stream, [entry], Settings(), AdviceBoard())
    rows = pl.concat(parts).with_columns(_region=pl.lit("north"))
    engine = Engine(setup)
    alerts = feed(engine, rows)[1] + engine.tick("north", Tick("end", LATEST_MS), Inventory()).alerts
    assert alerts
    return setup, rows, alerts


def feed(engine, rows):
    log = rows.with_columns(_position=engine.next_position + np.arange(rows.height))
    output = engine.feed(Checked(log, pl.DataFrame(), 0), Inventory(), engine.next_position + rows.height)
    return log, output.alerts


@settings(max_examples=4)
@pytest.mark.parametrize("monitor", ["kpi_outages", "sleeping_cells"])
@given(share=st.floats(0.1, 0.99), between=st.sampled_from([0, 5, 700]), start=st.sampled_from([0, 1 << 40]))
def test_a_region_that_moves_twice_in_mid_window_gives_the_same_alerts(monitor, share, between, start):
    setup, rows, expected = unmoved(monitor)
    cut = int(share * rows.height)
    engine, carried, alerts, accepted = Engine(setup), {}, [], 0
    for part in (rows[:cut], rows[cut : cut + between]):
        log, found = feed(engine, part)
        alerts, accepted = alerts + found, accepted + engine.outcomes["accepted"]
        home = home_partition("north", 5)
        parcels = split_into_parcels(Checkpoint(engine.save(), carried=carried), home + 1, 5, [log])
        assert not parcels[home + 1].engine.regions
        own = Checkpoint()
        own.engine.next_position = start
        arrived = unpack(pack(merge_parcels(own, [unpack(pack(parcels[home]))])))
        engine, carried = Engine(setup, arrived.engine), arrived.carried
        for records in carried.values():
            engine.regions["north"].windower.refill(records)
    alerts += feed(engine, rows[cut + between :])[1]
    alerts += engine.tick("north", Tick("end", LATEST_MS), Inventory()).alerts
    assert alerts == expected
    assert accepted + engine.outcomes["accepted"] == rows.height
