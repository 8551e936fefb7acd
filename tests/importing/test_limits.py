import gzip
import io
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.core.errors import InputError
from ranwatch.formats import archives
from ranwatch.formats.ves import ves_records
from tests.importing.files import (
    MDC,
    MRO,
    OMES,
    TRACE,
    group,
    imported,
    performance_file,
    tarred,
    ves_event,
    zipped,
)


def far_corner():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "time")
        sheet.write(1_000_000, 16_000, 1)
    return content.getvalue()


def wide(columns):
    return "time,cell_id" + "".join(f",k{n}" for n in range(columns)) + "\n1,A" + ",1" * columns + "\n"


OVERSIZED = {
    "8 MB": lambda: gzip.compress(b"time,cell_id\n" + b"x" * 13_000_000, 1),
    "500 times": lambda: gzip.compress(b"time,cell_id,a\n1,A,1\n") + gzip.compress(b"\n" * 1_000_000) * 100,
    "2,000 KPI columns": lambda: wide(2100),
    "4,000 columns": lambda: wide(5000),
    "2,000 KPI columns; choose some, as": lambda: performance_file(
        {"n": [group([f"k{n}" for n in range(2100)], {"A": [1] * 2100})]}
    ),
    "2,000 values": lambda: performance_file({"n": [group(["v"], {"A": ["1," * 3000]})]}),
    "depth": lambda: "<measCollecFile>" + "<a>" * 400_000,
    "depth is over": lambda: f"<measCollecFile>{'<a>' * 300}{'</a>' * 300}</measCollecFile>",
    "an element is larger": lambda: "<measCollecFile><measData>" + f"<x>{'a' * 1000}</x>" * 9000,
    "nested too deeply": lambda: '{"a":' * 100_000,
    "20,000,000 cells": far_corner,
    "without a whole <mv>": lambda: "<mdc><mv>" + f"<r>{'1' * 1000}</r>" * 9000,
    "without a whole <PMMOResult>": lambda: "<OMeS>" + f"<x>{'1' * 1000}</x>" * 9000,
    "50,000 counters": lambda: "<mdc><md><mi>" + "<mt>a</mt>" * 50_001,
    "line 1: more than the limit of 4,000": lambda: (
        f"<bulkPmMrDataFile><measurement><smr>{'a ' * 5000}</smr>"
    ),
    "declares XML entities": lambda: '<!DOCTYPE OMeS [<!ENTITY a "b">]><OMeS>&a;</OMeS>',
    "unpacks to over the limit": lambda: zipped({"a": b"\n" * 21_000_000}),
    "0: unpacks to over": lambda: zipped(dict.fromkeys("0123456789", gzip.compress(b"\n" * 9_000_000))),
    "nested deeper": lambda: zipped({"a": zipped({"b": tarred({"c": zipped({"d": "time"})})})}),
    "header is larger": lambda: tarred({"a" * 200_000: "time"}),
    "cut short": lambda: gzip.compress(wide(5).encode())[:-9],
}


@pytest.mark.parametrize("cause", OVERSIZED)
def test_input_past_a_limit_is_refused(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, OVERSIZED[cause]())


def test_the_limit_on_file_size_counts_unpacked_bytes(tmp_path):
    with pytest.raises(InputError, match="max_file_gb"):
        imported(
            tmp_path,
            gzip.compress(b"time,cell_id\n" + b"1,A\n" * 9000),
            settings=["imports.max_file_gb=1e-5"],
        )


def test_the_files_of_an_archive_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    with pytest.raises(InputError, match="3 files in an archive"):
        imported(tmp_path, tarred({"a": MDC, "b": zipped({"c": MDC, "d": MDC})}))


def test_two_vendors_may_have_more_columns_than_one_record(tmp_path):
    nodes = {one: [group([f"{one}{n}" for n in range(1100)], {one: [1] * 1100}, listed=True)] for one in "ab"}
    assert imported(tmp_path, performance_file(nodes))["kpis"]["a0", "b1099"].rows() == [(1, None), (None, 1)]


def typed(write):
    write(
        pl.DataFrame({"time": [1, 2], "cell_id": ["A", "B"], "users": [0.5, None]}), content := io.BytesIO()
    )
    return content.getvalue()


EVENT = ves_event(["a", "b"], {"Cell=A": [{"sValue": "1,2"}, {"iValue": 3}]}).encode()
SOUND = [
    b'Title\nDate;Time;Cell Name;Cell Avail;x\n13.01.2026;10:00;"A";99,5;1\n14.01.2026;11:00;B;-;2\n',
    b"time,imsi,cell_id,rsrp,n4_pci,n4_rsrp\n1,7,A,-90,3,-99\n2,8,B,-91,,\n",
    b'{"time": 1, "source": "A", "target": "B", "attempts": 3}\n{"time": 2, "source": "B", "x": [1]}\n',
    performance_file(
        {
            "n": [
                group(["a", "b"], {"Cell=A": [1, "2,3", "suspect"], "B": [4, 5]}, listed=one)
                for one in (0, 1)
            ]
        }
    ).encode(),
    EVENT,
    *map(str.encode, [MDC, OMES, MRO, TRACE]),
    zipped({"a": MDC}),
    gzip.decompress(tarred({"a": OMES}))[:1536],
    typed(pl.DataFrame.write_parquet),
    typed(pl.DataFrame.write_excel),
]
SCRAPS = st.sampled_from(
    [b"", b'"', b"\n", b",", b"-", b"9" * 12, b"\0", b"\xff", b"1e999", b"{}", b"<r/>", b"*"]
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), SCRAPS), min_size=1, max_size=3)


def damaged(content, edits):
    for share, removed, added in edits:
        at = int(share * len(content))
        content = content[:at] + added + content[at + removed :]
    return content


@settings(max_examples=100)
@given(st.sampled_from(range(len(SOUND))), EDITS)
def test_a_damaged_file_imports_or_is_refused_by_name(tmp_path_factory, number, edits):
    try:
        done = imported(tmp_path_factory.mktemp("damaged"), damaged(SOUND[number], edits))
    except InputError as error:
        assert "file0" in str(error)
    else:
        assert all(
            done[stream].height == count
            for stream, count in done.report.accepted.items()
            if stream != "cells"
        )


@settings(max_examples=100)
@given(EDITS)
def test_a_damaged_ves_message_gives_records_or_a_value_error(edits):
    with suppress(ValueError):
        assert {"time", "cell_id"} <= set(ves_records(damaged(EVENT, edits)).columns)


@pytest.mark.parametrize("at", [3, 12, 40, -6, -2], ids=["flags", "codes", "data", "checksum", "size"])
def test_damaged_gzip_is_refused(tmp_path, at):
    packed = bytearray(gzip.compress(wide(50).encode(), mtime=0))
    packed[at] ^= 0xFF
    with pytest.raises(InputError, match="gzip data is cut short or damaged"):
        imported(tmp_path, bytes(packed))
