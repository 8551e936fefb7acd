"""`ranwatch replay` on files, as users run it."""

import json

import numpy as np
import polars as pl
import pytest

from benchmarks.programs import ranwatch
from ranwatch.console.exporters.replay_folder import spreadsheet_safe
from ranwatch.core.errors import InputError
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.producers.trace.reader import Trace
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.producers.trace.writer import TraceWriter
from ranwatch.streams.routing import with_regions
from tests.engine.feeds import periods

MDT = """time,ue_id,cell_id,rsrp,rsrq
2026-03-02T08:00:30Z,1,007,-100,-10
2026-03-02T08:00:00Z,1,007,-100,99
2026-03-02T08:00:30Z,1,007,-100,-10
2026-03-02T08:00:01Z,2,007,114,-10

2099-03-02T08:00:00Z,2,007,-100,-10
2026-03-02T08:00:02Z,2,,-100,-10
2036-03-02T08:00:00Z,2,007,-100,-10
"""


def test_every_row_is_accounted_for_with_its_file_line_and_reason(tmp_path):
    (tmp_path / "mdt.csv").write_text(MDT)
    done = ranwatch("replay", tmp_path, "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["streams"] == {"mdt": {"read": 7, "accepted": 2, "duplicate": 1, "late": 0, "rejected": 4}}
    assert summary["blanked_values"] == {"mdt": 1}
    rejected = pl.read_ndjson(tmp_path / "out" / "rejected.jsonl")
    assert rejected["file", "line"].rows() == [("mdt.csv", line) for line in (5, 7, 8, 9)]
    assert [reason.split()[0] for reason in rejected["reason"]] == ["rsrp", "time", "cell_id", "time"]
    assert "mdt.csv, line 5: rsrp 114" in done.stderr
    assert "still learning" in done.stderr
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, [], "no records"),
        ({"mdt.jsonl": "{}\n"}, [], "mdt.jsonl, line 1: time is missing"),
        ({"mdt.csv": MDT}, ["--set", "clusters.cout=3"], "clusters.cout: there is no such setting"),
        ({"mdt.csv": MDT, "ranwatch.toml": "timezone = 'Mars'"}, [], "not a time zone"),
        ({"mdt.csv": MDT, "trace.json": '{"format_version": 99}'}, [], "newer ranwatch"),
    ],
)
def test_unusable_input_is_one_line_and_status_2(tmp_path, files, options, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (line,) = ranwatch("replay", tmp_path, *options, status=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_each_format_reads_as_what_the_writer_wrote(tmp_path, ending):
    rows = canonical("kpis", periods(range(3), ["007", "1e3", 'a,"b'])).with_columns(extra=pl.lit(1.5))
    with TraceWriter(tmp_path) as writer:
        writer.append("kpis", rows[:3].drop("extra"))
        writer.append("kpis", rows[3:])
    written = pl.read_csv(tmp_path / "kpis.csv.gz", schema_overrides={"cell_id": pl.String})
    (tmp_path / "kpis.csv.gz").unlink()
    getattr(written, f"write_{ending.replace('jsonl', 'ndjson')}")(tmp_path / f"kpis.{ending}")
    read = pl.concat(Trace(tmp_path, Settings()).records("kpis")).drop("_line")
    assert read.equals(rows.with_columns(extra=pl.Series([None] * 3 + [1.5] * 6)))


def test_a_failed_write_leaves_the_trace_as_it_was(tmp_path):
    (tmp_path / "mdt.csv").write_text(MDT)
    with pytest.raises(InputError), TraceWriter(tmp_path) as writer:
        writer.append("mdt", canonical("mdt"))
        raise InputError
    assert [path.name for path in tmp_path.iterdir()] == ["mdt.csv"]


@pytest.mark.parametrize("spread", [1, 50, 10**6])
def test_sorting_on_disk_is_a_stable_sort(spread):
    rows = pl.DataFrame({"time_ms": np.random.default_rng(0).integers(0, spread, 20_000)}).with_row_index()
    wide = rows.with_columns(pl.lit(0, pl.Int8).alias(f"c{number}") for number in range(900))
    pieces = list(in_time_order(wide.iter_slices(1500), in_memory_bytes=2_000_000))
    assert pl.concat(pieces)["index", "time_ms"].equals(rows.sort("time_ms", "index"))
    assert len(pieces) > 1


def test_text_that_a_spreadsheet_would_run_is_guarded():
    table = pl.DataFrame({"=name": ["=1+1", "-5", "@x", "a=b", None]})
    assert spreadsheet_safe(table).to_dict(as_series=False) == {"'=name": ["'=1+1", "-5", "'@x", "a=b", None]}


def test_a_neighbour_that_a_table_names_by_pci_is_found(tmp_path):
    (tmp_path / "cells.csv").write_text(
        "cell_id,pci,earfcn,latitude,longitude\na,1,100,60,24\nb,7,100,60.01,24\n"
    )
    (tmp_path / "mdt.csv").write_text("time,cell_id,rsrp,n1_pci,n1_rsrp\n0,a,-90,7,-95\n")
    trace = Trace(tmp_path, Settings())
    (records,) = trace.records("mdt")
    assert with_regions("mdt", records, trace.inventory.latest)["n1_cell_id"].to_list() == ["b"]
