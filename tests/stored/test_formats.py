"""What was stored in any released format opens whole."""

import json
from io import BytesIO
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.lib import format as npy

from benchmarks.programs import ranwatch
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.formats.times import LATEST_MS
from ranwatch.formats.validate import Checked
from ranwatch.monitors.registry import installed
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import Engine
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.kafka.checkpoints import CheckpointManifest, unpack, unpack_version_1
from ranwatch.streams.state_codec import encode_state
from ranwatch.streams.windows.closed import Tick
from tests.stored.save_examples import knowledge

pytestmark = pytest.mark.long

FOLDERS = sorted(Path(__file__).parent.glob("version-*"))
STORED = [
    (folder, entry)
    for folder in FOLDERS
    for entry in installed().values()
    if (folder / f"{entry.name}.checkpoint").exists()
]
CHANGED = {
    "timezone": "Asia/Tokyo",
    "feed": {"grace_s": 1},
    "clusters": {"count": 3, "method": "location"},
    "sleeping_cells": {"features": 8},
    "kpi_outages": {"evidence_needed": 9},
}


def field_names(packed, path=""):
    """Of a MessagePack document. Decoding would drop an unknown field silently."""
    if isinstance(packed, msgspec.msgpack.Ext) and bytes(packed.data).startswith(npy.MAGIC_PREFIX):
        names = np.load(BytesIO(packed.data)).dtype.names or ()
        return {path, *(f"{path}.{name}" for name in names if not name.startswith("_padding"))}
    if isinstance(packed, dict):
        return {path}.union(*(field_names(value, f"{path}.{key}") for key, value in packed.items()))
    return (
        {path}.union(*(field_names(value, path) for value in packed)) if isinstance(packed, list) else {path}
    )


@pytest.mark.parametrize("changed", [{}, CHANGED], ids=["same settings", "changed settings"])
@pytest.mark.parametrize(("folder", "entry"), STORED, ids=lambda value: value.name)
def test_a_checkpoint_opens_whole_and_goes_on(folder, entry, changed):
    data = (folder / f"{entry.name}.checkpoint").read_bytes()
    is_first = folder.name == "version-1"
    checkpoint = unpack_version_1(entry.stream, {entry.stream: data}) if is_first else unpack(data)
    engine = Engine(EngineSetup(entry.stream, [entry], Settings(**changed), AdviceBoard()), checkpoint.engine)
    expected, known = json.loads((folder / "expected.json").read_text())[entry.name], knowledge(engine)
    assert known == expected

    (runner,) = engine.runners()
    if not changed:
        stored = msgspec.msgpack.decode(runner.save().monitor)
        assert field_names(stored) <= field_names(msgspec.msgpack.decode(encode_state(runner.monitor.state)))

    rows = pl.read_parquet(folder / f"{entry.name}.parquet")
    engine.feed(Checked(rows, pl.DataFrame(), 0), Inventory(), rows["_position"][-1] + 1)
    engine.tick(runner.region, Tick("end", LATEST_MS), Inventory())
    assert engine.outcomes["accepted"] == rows["_position"][-1] + 1
    assert engine.reports()[0].failures == 0


def test_a_manifest_of_version_1_opens():
    stored = b'{"epoch":1,"sequence":2,"engine":"mdt","slot":0,"chunks":1,'
    stored += b'"first_offset":4,"last_offset":4,"checksum":9,"format_version":1}'
    assert msgspec.json.decode(stored, type=CheckpointManifest) == CheckpointManifest(
        1, 2, "mdt", 0, 1, 4, 4, 9, 1
    )


@pytest.mark.parametrize("name", ["trace", "recording"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_trace_opens_whole(folder, name, tmp_path):
    ranwatch("replay", folder / name, "--out", tmp_path, "--no-report")
    streams = json.loads((tmp_path / "summary.json").read_text())["streams"].values()
    expected = json.loads((folder / "expected.json").read_text())["trace"]
    assert (
        sum(counts["accepted"] for counts in streams) == sum(counts["read"] for counts in streams) == expected
    )
