"""Importing into a trace that has records."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from ranwatch.cli.import_files import _files_in
from ranwatch.producers.trace.reader import Trace
from tests.importing.files import imported, written

FIRST = "time,cell_id,users,a\n3600,A,1,2\n"


def test_a_daily_import_neither_reads_nor_rewrites_the_days_before(tmp_path, monkeypatch):
    trace = imported(tmp_path, FIRST, "time,source,target,attempts\n1,A,B,3\n").trace
    before = (trace / "kpis.csv.gz").read_bytes()
    with monkeypatch.context() as patched:
        patched.setattr(Trace, "records", None)
        imported(tmp_path, "time,cell_id,a\n0,B,4\n", out=trace)
        imported(tmp_path, "time,source,target,attempts\n2,C,B,3\n", out=trace)
        done = imported(tmp_path, "a,time,cell_id,users\n5,3600,A,6\n", out=trace)
    assert (trace / "kpis.csv.gz").read_bytes().startswith(before)
    assert done["kpis"]["cell_id", "users", "a"].rows() == [("B", None, 4), ("A", 1, 2), ("A", 6, 5)]
    assert "  pattern changes, from kpis: 2 cells" in done.report.coverage
    assert "  outages and clusters, from handovers: 2 cells" in done.report.coverage


def test_imports_at_the_same_time_lose_nothing(tmp_path):
    trace = imported(tmp_path, FIRST).trace
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda cell: imported(tmp_path, FIRST.replace("A", cell), out=trace), "BCD"))
    assert sorted(done[0]["kpis"]["cell_id"]) == list("ABCD")


def test_a_new_column_keeps_the_old_records_first(tmp_path):
    trace = imported(tmp_path, FIRST).trace
    imported(tmp_path, "time,cell_id,b\n3600,A,7\n", out=trace)
    kpis = imported(tmp_path, "time,cell_id,b,a\n3600,A,8,9\n", out=trace)["kpis"]
    assert kpis["users", "a", "b"].rows() == [(1, 2, None), (None, None, 7), (None, 9, 8)]


@pytest.mark.parametrize("notes", [None, b"", b"\x81\xa4kpis\x01"])
def test_a_file_that_someone_changed_is_read_again(tmp_path, notes):
    trace = imported(tmp_path, FIRST).trace
    written(trace / "kpis.csv.gz", gzip.compress(b"time,cell_id,a,users\n0,X,3,4\n0,Y,5,6"))
    if notes is not None:
        written(trace / ".import-notes", notes)
    done = imported(tmp_path, FIRST, out=trace)
    assert done["kpis"]["users", "a"].rows() == [(4, 3), (6, 5), (1, 2)]
    assert "  outages, from kpis: 3 cells" in done.report.coverage


def test_the_spelling_of_an_export_is_not_applied_to_the_trace(tmp_path):
    settings = ["imports.decimal=comma", "imports.encoding=cp1252"]
    for number, kpi in enumerate("ab"):
        texts = f"time;cell_id;{kpi}\n{number};Å;1,234\n", f"cell_id;latitude\nÅ{number};60,125\n"
        exports = (text.encode("cp1252") for text in texts)
        done = imported(tmp_path, *exports, out=tmp_path / "trace", settings=settings)
    assert done["kpis"]["cell_id", "a", "b"].rows() == [("Å", 1.234, None), ("Å", None, 1.234)]
    assert done["cells"]["cell_id", "latitude"].rows() == [("Å0", 60.125), ("Å1", 60.125)]


def test_no_copy_of_a_hand_made_file_is_overwritten(tmp_path):
    (trace := tmp_path / "trace").mkdir()
    written(trace / "cells.csv.before-import-2", "older")
    for _ in range(2):
        written(trace / "cells.csv", "cell_id,remark\nA,mast leans\n")
        imported(tmp_path, "cell_id,pci\nB,3\n", out=trace)
    assert (trace / "cells.csv.before-import-2").read_text() == "older"
    assert len(list(trace.glob("*.before-import-*"))) == 3


def test_the_folders_inside_a_folder_are_named_as_left_out(tmp_path, capsys):
    (tmp_path / "node7").mkdir()
    file = written(tmp_path / "a.csv", FIRST)
    assert _files_in(tmp_path) == [file] and "Left out: the folders 'node7'" in capsys.readouterr().err
