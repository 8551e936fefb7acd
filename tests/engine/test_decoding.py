import json
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.core.calendar import Calendar, epoch_ms
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DATA_STREAMS, SCHEMAS
from ranwatch.core.settings import Settings
from ranwatch.formats import json_lines
from ranwatch.formats.times import LATEST_MS, to_epoch_ms
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import Engine, monitors_by_stream
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, decode_messages
from ranwatch.streams.windows.closed import Tick

REPORT = {"time": "2026-03-02T08:00:00Z", "cell_id": "007", "rsrp": -100}
TIME_MS = epoch_ms(REPORT["time"])


def decode(stream, *values, keys=None, inventory=None):
    encoded = [
        value if value is None or isinstance(value, bytes) else json.dumps(value).encode() for value in values
    ]
    messages = [
        SimpleNamespace(offset=2 * n, key=keys and keys[n], value=value) for n, value in enumerate(encoded)
    ]
    return decode_messages(stream, messages, inventory or Inventory())


@pytest.mark.parametrize(
    "written",
    [
        REPORT | {"time": TIME_MS / 1000},
        REPORT | {"time": str(TIME_MS // 1000)},
        REPORT | {"time": "2026-03-02T10:00:00.000+02:00"},
        REPORT | {"time": "2026-03-02 13:30+0530"},
        REPORT | {"time": "2026-03-02 08:00:00"},
        REPORT | {"time": "20260302T080000Z"},
        REPORT | {"time": "2026-03-02 08:00:00.000Z"},
        REPORT | {"rsrp": " -100.0", "rsrq": "", "vendor": {"any": ["thing"]}},
        {key.upper(): value for key, value in REPORT.items()},
        json.dumps(REPORT, indent=2).encode(),
        b"\n" + json.dumps(REPORT).encode() + b"\r\n\n",
    ],
)
@pytest.mark.parametrize("others", [0, 2])
def test_a_record_reads_the_same_however_it_is_spelt(written, others):
    checked = decode("mdt", *[REPORT] * others, written)
    assert checked.records["time_ms", "cell_id", "rsrp", "rsrq"].rows() == [(TIME_MS, "007", -100, None)] * (
        others + 1
    )
    assert (checked.rejected.height, checked.blanked) == (0, 0)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (REPORT | {"rsrp": 114}, "rsrp 114"),
        (REPORT | {"rsrp": "NaN"}, "rsrp NaN is not a number from -160 to -20"),
        (REPORT | {"time": "2099-01-01T00:00:00Z"}, "time 2099-01-01T00:00:00Z is not a time"),
        (REPORT | {"time": TIME_MS}, "epoch seconds"),
        (REPORT | {"cell_id": ""}, "cell_id is missing"),
        (REPORT | {"cell_id": "x" * 2000}, "at most 1024 bytes"),
        ({"cell_id": "1", "rsrp": -100}, "time is missing"),
        (b'{"time": ', "not a usable JSON object"),
        (b"[1, 2]", "not a usable JSON object"),
        (b"\xff\xfe", "not a usable JSON object"),
        (b'{"rsrp": 1e999}', "not a usable JSON object"),
        pytest.param(
            b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "not a usable JSON object", id="deep"
        ),
    ],
)
def test_a_bad_record_is_rejected_with_its_place_and_its_batch_goes_on(bad, reason):
    good = json.dumps(REPORT).encode()
    checked = decode(
        "mdt", REPORT, b"\n".join([good, bad if isinstance(bad, bytes) else json.dumps(bad).encode(), good])
    )
    assert checked.records.height == 3
    assert checked.rejected["_position"].to_list() == [2 * LINES_PER_OFFSET + 1]
    assert reason in checked.rejected["_reason"][0]


def test_a_bad_optional_value_goes_missing_and_is_counted():
    checked = decode(
        "mdt", REPORT | {"rsrq": 99, "trigger": "RLF", "ue_id": 12}, REPORT | {"sinr": "n/a", "trigger": "?"}
    )
    assert checked.records["rsrq", "sinr", "trigger", "ue_id"].rows() == [
        (None, None, "rlf", "12"),
        (None,) * 4,
    ]
    assert checked.blanked == 3


def test_a_place_of_zero_and_zero_is_unknown_but_the_equator_is_not():
    checked = decode(
        "mdt", REPORT | {"latitude": 0, "longitude": 0}, REPORT | {"latitude": 0, "longitude": 9}
    )
    assert (checked.records["latitude", "longitude"].rows(), checked.blanked) == ([(None, None), (0, 9)], 2)


def test_kpi_columns_that_only_a_later_record_has_are_kept():
    row = {"time": 0, "cell_id": 1, "users": 3}
    checked = decode("kpis", row, row | {"users": None, "Drops": 2})
    assert checked.records["users", "Drops"].rows() == [(3, None), (None, 2)]


@pytest.mark.parametrize("first", [{}, {"Cell_ID": "spelt otherwise"}])
def test_a_neighbour_may_be_named_by_its_pci(first):
    cells = pl.DataFrame({"cell_id": ["007", "a", "b"], "pci": [1, 2, 2], "earfcn": [100, 100, 200]})
    later = [{"n1_pci": 2}, {"n2_pci": "2", "n2_earfcn": 200}, {"n1_pci": 2000}]
    checked = decode("mdt", *(REPORT | one for one in [first, *later]), inventory=Inventory(cells))
    assert checked.records["n1_cell_id", "n2_cell_id"].rows() == [
        (None, None),
        ("a", None),
        (None, "b"),
        (None, None),
    ]
    assert checked.blanked == 1 and checked.records.columns == decode("mdt", REPORT).records.columns


def test_named_kpis_are_checked_where_they_are_given():
    row = {"time": 0, "cell_id": 1}
    checked = decode(
        "kpis", row | {"drop_rate": 0.5, "rrc_attempts": -1}, row | {"drop_rate": 50, "other": -1}
    )
    assert checked.records["drop_rate", "rrc_attempts", "other"].rows() == [
        (0.5, None, None),
        (None, None, -1),
    ]
    assert checked.blanked == 2 and "cqi" not in checked.records


@given(st.binary(max_size=9), st.sampled_from([b"\n", b'"_', b'":nu']), st.binary(max_size=9))
def test_a_text_is_found_wherever_the_blocks_of_a_scan_end(before, text, after):
    data = before + text + after
    with patch.object(json_lines, "_SCANNED_BYTES", 4):
        assert json_lines._count(data, text) == data.count(text)


def counters(prefix, count, value=1):
    return {"time": 0, "cell_id": prefix} | {f"{prefix}{n}": value for n in range(count)}


def test_the_limit_on_columns_applies_to_each_record():
    padded = counters("b", 1100, None) | counters("a", 1100)
    checked = decode("kpis", counters("a", 1100), counters("b", 1100), counters("c", 2001), padded)
    assert checked.records["a0", "b1099"].rows() == [(1, None), (None, 1), (1, None)]
    assert checked.rejected["_reason"].to_list() == [
        "not a usable JSON object: it has more than 2000 columns"
    ]


def test_ever_new_columns_cannot_make_a_batch_as_wide_as_they_like(monkeypatch):
    monkeypatch.setattr(json_lines, "MAX_BATCH_COLUMNS", 2500)
    checked = decode("kpis", *(counters(prefix, 1000) for prefix in "abcda"))
    assert checked.records["cell_id"].to_list() == ["a", "b", "a"]
    assert "over 2500 different columns" in checked.rejected["_reason"][0]


def test_the_key_gives_the_region_and_so_the_zone_of_a_local_time():
    inventory = Inventory(calendars={"east": Calendar("Asia/Tokyo")})
    local = REPORT | {"time": "2026-03-02T08:00:00"}
    checked = decode("mdt", local, local, keys=[b"east", None], inventory=inventory)
    assert checked.records["_region", "time_ms"].rows() == [
        ("east", TIME_MS - 9 * 3_600_000),
        ("default", TIME_MS),
    ]


def test_the_hour_that_daylight_saving_repeats_is_kept_twice():
    row = {"time": "2026-10-25 03:00", "cell_id": "a"}
    checked = decode("kpis", row, row, inventory=Inventory(calendar=Calendar("Europe/Helsinki")))
    assert checked.records["time_ms"].to_list() == [
        epoch_ms("2026-10-25T00:00Z"),
        epoch_ms("2026-10-25T01:00Z"),
    ]


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
ODD_KEYS = [
    "_tick",
    "_via",
    "_guest",
    "_region",
    "_line",
    "_position",
    "_problem",
    "time_ms",
    "*",
    "^a.*$",
    "",
    "TIME",
    "commonEventHeader",
]


@st.composite
def odd_messages(draw):
    stream = draw(st.sampled_from(DATA_STREAMS))
    fields = SCHEMAS[stream].fields
    sound = {
        field.name: {"time": 1e9, "text": "a", "number": max(field.low, -100)}[field.kind]
        for field in fields
        if field.required
    }
    changes = st.dictionaries(
        st.sampled_from([*ODD_KEYS, *(field.name for field in fields)]) | st.text(max_size=4),
        ANYTHING,
        max_size=3,
    )
    record = changes.map(lambda changed: json.dumps(sound | changed).encode())
    garbage = st.binary(max_size=20).filter(lambda data: b"\n" not in data)
    return stream, draw(st.lists(record | record | garbage | st.none(), min_size=1, max_size=5))


@settings(max_examples=400)
@given(odd_messages())
def test_no_input_crashes_the_decoder_or_the_engine_or_goes_uncounted(messages):
    stream, values = messages
    engine = Engine(EngineSetup(stream, monitors_by_stream(Settings())[stream], Settings(), AdviceBoard()))
    checked = decode(stream, *values)
    engine.feed(checked, Inventory(), 100 * LINES_PER_OFFSET)
    for region in list(engine.regions):
        engine.tick(region, Tick("end", LATEST_MS), Inventory())
    copies = checked.records["_guest"].sum() if "_guest" in checked.records.columns else 0
    assert engine.outcomes.total() + copies == sum(bool(value and value.strip()) for value in values)
    assert not any(report.failures for report in engine.reports())


@settings(max_examples=200)
@given(odd_messages())
def test_any_input_reads_the_same_beside_a_bad_line(messages):
    """Only a batch without one is read the quick way."""
    stream, values = messages
    alone, beside = decode(stream, *values), decode(stream, *values, b"{")
    filled = [
        {one.name: one.to_list() for one in checked.records if one.null_count() < len(one)}
        for checked in (alone, beside)
    ]
    assert filled[0] == filled[1]
    assert alone.blanked == beside.blanked
    assert alone.rejected["_position"].to_list() == beside.rejected["_position"].to_list()[:-1]


@pytest.mark.parametrize("key", ["RSRQ", " rsrq"])
def test_an_optional_key_is_read_in_any_spelling_on_any_line(key):
    line = '{"time": "2026-03-02T08:00:00Z", "cell_id": "A", "rsrp": -90, "Vendor": 1%s}'
    data = "\n".join([line % "", line % f', "{key}": -11']).encode()
    assert json_lines.decode_lines("mdt", data)["rsrq"].cast(pl.Float64).to_list() == [None, -11]


@pytest.mark.parametrize("odd", ["2026-03-02T10:00:00.25+01:00", "2026-03-02 09:00", "1772442000", "?", None])
def test_times_that_many_rows_share_are_read_as_single_ones_are(odd):
    written = pl.Series(["2026-03-02T08:00:00Z", odd, "2026-03-02T08:15:00Z"], dtype=pl.String)
    rows = np.repeat([0, 1, 2, 0], [4000, 1, 3000, 2])
    assert to_epoch_ms(written[rows], "UTC").to_list() == to_epoch_ms(written, "UTC")[rows].to_list()
