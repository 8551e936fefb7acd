"""Importing into a trace that has records."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from ranwatch.cli.import_files import _files_in
from ranwatch.core.errors import InputError
from ranwatch.producers.trace.reader import Trace
from tests.importing.files import MDC, imported, written, zipped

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


EXPORT = "Start Time,End Time,cell_id,users\n02.03.2026 08:00,02.03.2026 09:00,A,1\n"
DMY, HELSINKI = "imports.date_order=dmy", "timezone=Europe/Helsinki"


def content_of(trace):
    return {path.name: path.read_bytes() for path in trace.iterdir()}


@pytest.mark.parametrize(
    ("content", "correction"),
    [
        (EXPORT, {"settings": [DMY, HELSINKI]}),
        (EXPORT, {"settings": ["imports.date_order=mdy"]}),
        (EXPORT, {"settings": [DMY], "maps": {"time": "End Time"}}),
        (zipped({"a.csv": EXPORT}), {"settings": [DMY, HELSINKI]}),
        (MDC.replace("+0200", ""), {"settings": [HELSINKI]}),
    ],
    ids=["zone", "date order", "end", "archive", "counters"],
)
def test_a_file_is_not_added_again_at_other_times(tmp_path, content, correction):
    trace = imported(tmp_path, content, settings=[DMY]).trace
    assert "Check" not in imported(tmp_path, content, out=trace, settings=[DMY]).text
    before = content_of(trace)
    with pytest.raises(InputError, match=r"already has this file.* in UTC.*into a new trace"):
        imported(tmp_path, content, out=trace, **correction)
    assert content_of(trace) == before
    (trace / "kpis.csv.gz").unlink()
    assert imported(tmp_path, content, out=trace, **correction)["kpis"].height


@pytest.mark.parametrize("content", [FIRST, "time,cell_id,users\n2026-03-02T08:00Z,A,1\n", MDC], ids=len)
def test_another_zone_is_harmless_for_times_that_have_their_own(tmp_path, content):
    trace = imported(tmp_path, content).trace
    assert "Check" not in imported(tmp_path, content, out=trace, settings=[HELSINKI]).text


def test_a_possible_second_copy_is_named(tmp_path):
    trace = imported(tmp_path, EXPORT, settings=[DMY]).trace
    renamed = imported(tmp_path, EXPORT, out=trace, maps={"cell_id": "x-{cell_id}"})
    assert "was imported before with other times or cell ids" in renamed.text
    longer = imported(tmp_path, EXPORT + "03.03.2026 08:00,,A,2\n", out=trace, settings=[HELSINKI])
    assert "('Start Time' in UTC, dmy) and not as now ('Start Time' in Europe/Helsinki, dmy)" in longer.text


def day(date, kpis="a,b,c"):
    return f"time,cell_id,{kpis}\n{date} 00:00,A{',1' * len(kpis.split(','))}\n"


def dates_of(done):
    return done["kpis"]["time_ms"].cast(pl.Datetime("ms")).dt.strftime("%F").to_list()


def test_the_date_order_of_one_file_holds_for_others_of_its_kind(tmp_path):
    trace = imported(tmp_path, day("12/01/2026"), day("12/22/2026")).trace
    done = imported(tmp_path, day("1/4/2027", "a,b,c,d"), out=trace)
    assert dates_of(done) == ["2026-12-01", "2026-12-22", "2027-01-04"] and "dates are mdy" in done.text
    for other in (day("04.01.2027"), day("04/01/27"), day("04/01/2027", "x,y,z")):
        with pytest.raises(InputError, match="may have the day or the month first; add --date-order"):
            imported(tmp_path, other, out=trace)
    assert dates_of(imported(tmp_path, day("22/01/2027"), out=trace))[-1] == "2027-01-22"
    with pytest.raises(InputError, match="other files like this one differ in that; add --date-order"):
        imported(tmp_path, day("02/03/2027"), out=trace)


def test_a_date_that_reads_the_same_in_both_orders_settles_nothing(tmp_path):
    trace = imported(tmp_path, day("01/01/2027")).trace
    with pytest.raises(InputError, match="may have the day or the month first"):
        imported(tmp_path, day("01/02/2027"), day("02/02/2027"), out=trace)


def test_no_user_id_outlasts_the_file_of_its_reports(tmp_path):
    reports = "time,ue_id,cell_id,rsrp\n" + "".join(f"{n},phone-{n},A,-90\n" for n in range(3))
    done = imported(tmp_path, reports)
    assert "3 phone(s)" in "".join(imported(tmp_path, FIRST, out=done.trace).report.coverage)
    ids = done["mdt"]["ue_id"].to_list()
    (done.trace / "mdt.csv.gz").unlink()
    assert not any(one.encode() in path.read_bytes() for one in ids for path in done.trace.iterdir())
