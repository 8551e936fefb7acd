import gzip
import json

import numpy as np
import pytest

from ranwatch.core.calendar import Calendar
from ranwatch.core.errors import InputError
from ranwatch.formats.validate import validate
from ranwatch.formats.vendors import counters
from ranwatch.formats.vendors.names import load_names
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.ves import ves_records
from ranwatch.formats.xml_files import blocks, tags
from ranwatch.monitors.registry import load_settings
from ranwatch.producers.importers import counter_files
from tests.importing.files import OMES, START_MS, group, imported, performance_file, ves_event, written

SMALL = performance_file({"n": [group(["a", "b"], {"Cell=north": [1, 2]})]})


@pytest.mark.parametrize("listed", [False, True])
def test_missing_and_suspect_values_are_not_zero(tmp_path, listed):
    objects = {"Cell=A": [1, "NIL", "4,,7"], "Cell=B": ["NULL", 0, "5,6,8"], "Cell=C": [9, 9, 9, "suspect"]}
    text = performance_file({"n": [group(["a", "b", "v"], objects, listed=listed)]})
    kpis = imported(tmp_path, gzip.compress(text.encode()))["kpis"]
    assert kpis["time_ms", "cell_id", "a", "b", "v[0]", "v[1]", "v[2]"].rows() == [
        (START_MS, "A", 1, None, 4, None, 7),
        (START_MS, "B", None, 0, 5, 6, 8),
        (START_MS, "C", None, None, None, None, None),
    ]


@pytest.mark.parametrize(
    "respelt",
    [
        lambda text: text.replace("<", "<m:").replace("<m:/", "</m:").replace("xmlns", "xmlns:m"),
        lambda text: text.replace('"', "'").replace("><", ">\r\n\t<"),
        lambda text: text.replace(">1<", "><![CDATA[ 1 ]]><").replace("<r", '<!-- <r p="1">9</r> --><r'),
        lambda text: text.replace('<r p="1"', '<r  x="3" p="1" ').replace(' xmlns="urn:measCollec"', ""),
        lambda text: ('<?xml version="1.0" encoding="UTF-16"?>' + text).encode("utf-16"),
        lambda text: (
            "\ufeff" + text.replace("measCollecFile", "measDataFile").replace("managedElement", "measEntity")
        ),
    ],
)
def test_any_spelling_of_the_xml_reads_the_same(tmp_path, respelt):
    assert imported(tmp_path, respelt(SMALL))["kpis"]["cell_id", "a", "b"].rows() == [("north", 1, 2)]


UNTIDY = """
<?xml version="1.0" encoding="{}"?><?style a="<r p='1'>"?>
<!DOCTYPE measCollecFile [<!ELEMENT r ANY><!-- ]> it's --><!ATTLIST r x CDATA "]>">]>
<measCollecFile><fileHeader><fileSender localDn='Åre'/></fileHeader><measData><managedElement/>
<measInfo><granPeriod endTime="2026-03-02T08:15:00Z"
  duration = "PT900S" /><measType p="1">a&amp;b</measType><measType p="2"><![CDATA[<b>&amp;]]></measType>
<!-- <measValue measObjLdn="gone"><r p="1">9</r></measValue>
--><measValue x=' measObjLdn=">' measObjLdn="A>&#66;!?"><r p="2">1<!---->2</r><r p="1">&#51;</r></measValue>
<measValue measObjLdn="empty"/><measValue measObjLdn="Cell=1"><r p="1"/>7 > 6<r p="2">4</r ></measValue>
</measInfo></measData></measCollecFile><!-- > -->"""


@pytest.mark.parametrize(
    ("encoding", "block_bytes"), [("UTF-8", 1), ("UTF-8", 10**6), ("ISO-8859-1", 50), ("UTF-16", 101)]
)
def test_untidy_xml_reads_the_same_wherever_it_is_cut(tmp_path, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", block_bytes)
    text = UNTIDY.format(encoding).replace("\n", "\r\n")
    content = text.lstrip().encode(encoding) if block_bytes != 10**6 else text.encode()
    rows = imported(tmp_path, content)["kpis"]["cell_id", "a&b", "<b>&amp;"].rows()
    assert rows == [("A>B!?", 3, 12), ("empty", None, None), ("Åre-1", None, 4)]


@pytest.mark.parametrize("block_bytes", [100, 10**6])
@pytest.mark.parametrize(
    ("sound", "damaged", "cause"),
    [
        ('<r p="2">4', '<r p="3">4', "line 9: a result has a p that no"),
        ('<r p="2">4', "<r>4", "line 9: a counter or result needs a number as its p"),
        ('<r p="2">4', '<r p="2>4', "line 9: not valid XML"),
        (">4<", ">&four;<", "line 9: not valid XML: Entity 'four' not defined"),
        ("7 > 6", "<x:y/>", "line 9: not valid XML: Namespace prefix x"),
        ('"empty"/>', '"empty"/><r p="1"/>', "line 9: a result stands outside any measValue"),
        (">4<", f">{'4,' * 2000}<", "line 9: a vector has more"),
        ("<managedElement/>", "", "line 4: measData has no managedElement"),
        ("<granPeriod", "<other", "line 5: measInfo has no granPeriod"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named_by_its_line(tmp_path, monkeypatch, block_bytes, sound, damaged, cause):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", block_bytes)
    with pytest.raises(InputError, match=f"file1, {cause}"):
        imported(tmp_path, SMALL, UNTIDY.format("UTF-8").replace(sound, damaged))


@pytest.mark.parametrize("text", [SMALL, OMES], ids=["performance", "omes"])
def test_the_file_that_a_doctype_names_is_not_opened(tmp_path, text):
    named = written(tmp_path / "named.dtd", "<!this would be refused")
    assert imported(tmp_path, f'<!DOCTYPE x SYSTEM "{named}">{text}')["kpis"].height == 1


@pytest.mark.parametrize("feed_bytes", [997, 20_000])
def test_where_the_stream_is_cut_does_not_matter(tmp_path, monkeypatch, feed_bytes):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", feed_bytes)
    monkeypatch.setattr(counter_files, "_BATCH_VALUES", 1500)
    values = np.random.default_rng(feed_bytes).integers(0, 999, (8, 2, 30, 3))
    nodes = {
        f"n{node}": [
            group(
                ["a", "b", "c"],
                {f"Cell=c{node}.{cell}": row.tolist() for cell, row in enumerate(values[node, hour])},
                end=f"2026-03-02T0{hour}:15:00Z",
                listed=node % 2,
            )
            for hour in range(2)
        ]
        for node in range(8)
    }
    kpis = imported(tmp_path, performance_file(nodes))["kpis"]
    assert kpis["a", "b", "c"].rows() == list(map(tuple, values.swapaxes(0, 1).reshape(-1, 3).tolist()))


def test_a_counter_repeated_per_job_counts_once(tmp_path):
    jobs = [group(["a"], {"Cell=A": [value]}) for value in (5, 5, 6)]
    hourly = group(["a"], {"Cell=A": [20]}, end="2026-03-02T09:00:00Z", duration="PT1H")
    kpis = imported(tmp_path, performance_file({"n": [hourly, *jobs]}))["kpis"]
    assert kpis["a", "a #2"].rows() == [(5, 6)]


def test_a_short_period_costs_no_other_period(tmp_path):
    groups = [group(["a"], {"Cell=A": [1]}), group(["a"], {"Cell=A": [2]}, "2026-03-02T08:25:00Z", "PT10M")]
    assert imported(tmp_path, performance_file({"n": groups}))["kpis"]["a"].to_list() == [1, 2]


def test_relations_become_handovers_and_totals_are_not_added_to_parts(tmp_path):
    names = ["HO.OutAttTarget.sum", "HO.OutAttTarget.Radio", "HO.OutAttTarget.Load", "HO.OutSuccTarget.Radio"]
    relations = {
        "EUtranCellFDD=A,EUtranRelation=B": [10, 7, 3, 6],
        "EUtranCellFDD=A,EUtranRelation=C": ["NIL", 4, 1, "NIL"],
        "EUtranCellFDD=A,EUtranRelation=D": [1, 1, 0, 1, "suspect"],
    }
    text = performance_file({"n": [group(names, relations)] * 2 + [group(["a"], {"EUtranCellFDD=A": [1]})]})
    both = imported(tmp_path, text)
    assert both["handovers"].drop("time_ms").rows() == [("A", "B", 10, 6), ("A", "C", 5, None)]
    assert both["kpis"]["cell_id"].to_list() == ["A"]
    only_kpis = imported(tmp_path, text, stream="kpis")
    assert only_kpis["handovers"].is_empty() and "belong in handovers" in only_kpis.text


def test_vendors_counters_come_in_the_same_units(tmp_path):
    ericsson = ["pmRrcConnLevSum", "pmRrcConnLevSamp", "pmPdcpVolDlDrb", "pmCellDowntimeAuto"]
    huawei = ["L.Traffic.User.Avg", "L.Thrp.bits.DL", "L.Cell.Avail.Dur"]
    first = performance_file({"e": [group(ericsson, {"EUtranCellFDD=E": [540, 180, 16_000, 90]})]})
    second = performance_file({"h": [group(huawei, {"h/Cell:Cell Name=H, eNodeB ID=5": [3, 16e6, 810]})]})
    kpis = imported(tmp_path, first, second)["kpis"].sort("cell_id")
    assert kpis["cell_id"].to_list() == ["E", "H"]
    assert kpis["users", "dl_volume", "availability"].rows() == [pytest.approx((3, 2, 0.9))] * 2


def test_maps_name_cells_and_counters(tmp_path):
    maps = {"cell_id": "{node}/{object:Cell}", "users": "{a}+{b}"}
    assert imported(tmp_path, SMALL, maps=maps, only=("B*",))["kpis"].drop_nulls("users")[
        "cell_id", "users", "b"
    ].rows() == [("n/north", 3, 2)]


@pytest.mark.parametrize("text", [SMALL, "time,cell_id,a\n1,A,8\n"], ids=["xml", "csv"])
def test_a_mistyped_unit_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="its units are"):
        imported(tmp_path, text, stream="kpis", maps={"dl_volume": "a @kbps"})


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("007", ("n-007", None)),
        ("10896", ("10896", None)),
        ("ManagedElement=g1,GNBCUCPFunction=1,NRCellCU=2,NRCellRelation=3", ("g1-NR-2", "g1-NR-3")),
        ("PLMN-PLMN/MRBTS-9/LNBTS-2/LNCEL-11/MCC-262/MNC-03/ECI-513", ("2-11", "2-1")),
        ("x/NCell:Local Cell ID=1, Cell Name=A, eNodeB ID=7, Cell ID=48", ("A", "7-48")),
        ("ManagedElement=m,ENodeBFunction=1", None),
        ("NRCellDU=A,Slice=4", None),
        ("ManagedElement=1,ENodeBFunction=1,EUtranCellFDD=2", ("n-2", None)),
        ("ManagedElement=e,EUtranCellFDD=1,GUtranCellRelation=1", ("e-1", "e-NR-1")),
        ("MRBTS-7/NRBTS-7/NRCELL-1", ("7-NR-1", None)),
        ("PLMN-PLMN/MRBTS-7/LNBTS-7/LNCEL-1/PLMN-PLMN/MCC-001/MNC-01", ("7-1", None)),
        ("PLMN-PLMN/MRBTS-7/EQM-1/RMOD-1", None),
        ("g/NRDUCELL:gNodeB Function Name=g, NR DU Cell ID=9, NR DU Cell Name=N9, Cell ID=9", ("N9", None)),
        ("rnc/UCELL:Label=U1, CellID=4001", ("U1", None)),
        ("ManagedElement=7,CUEUtranCellFDDLTE=1", ("n-1", None)),
        ("ManagedElement=e,ExternalEUtranCellFDD=1", None),
        ("x/Board:Cabinet No.=0, Slot No.=7", None),
    ],
)
def test_distinguished_names(name, cells):
    found = ObjectNames(load_names()).cell_of("", "n", name)
    assert (found and found[:2]) == cells


def test_a_time_without_a_zone_is_local(tmp_path):
    done = imported(tmp_path, SMALL.replace("08:15:00Z", "10:15:00"), settings=["timezone=Europe/Helsinki"])
    assert done["kpis"]["time_ms"].to_list() == [START_MS]


def test_the_trace_keeps_the_calendar_that_was_given(tmp_path):
    trace = imported(tmp_path, SMALL, settings=["timezone=Europe/Helsinki", "holidays=FI"]).trace
    assert load_settings([trace / "ranwatch.toml"], []).calendar == Calendar("Europe/Helsinki", ("FI",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL[:-30], "line 3: not valid XML"),
        (SMALL.replace('<r p="2"', '<r p="7"'), "line 3: a result has a p that no measType has"),
        (SMALL.replace("PT900S", "soon"), "the duration 'soon'"),
        (SMALL.replace("measObjLdn", "name"), "no measObjLdn"),
        (performance_file({"n": [group(["a", "b"], {"c": [1]}, listed=True)]}), "1 measResults for 2"),
        ("<html></html>", "not a 3GPP performance file"),
    ],
)
def test_invalid_files_are_refused_with_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text)


def test_entities_are_refused_and_not_read(tmp_path):
    (tmp_path / "secret").write_text("4711")
    declared = f'<!DOCTYPE measCollecFile [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(InputError, match="declares XML entities"):
        imported(tmp_path, declared + SMALL.replace(">1<", ">&e;<"))


RESULTS = {"NRCellDU=1": [{"sValue": "2.5"}, {"iValue": 16}, {"isNull": "true"}, {"rValue": 0.5}]}
EVENT = ves_event(["RRC.ConnMean", "DRB.PdcpSduVolumeDL", "x", "y"], RESULTS)


def test_ves_reads_the_same_from_files_and_messages(tmp_path):
    expected = [(START_MS, "gnb7-NR-1", 2.5, 2, 0.5)]
    columns = ["time_ms", "cell_id", "users", "dl_volume", "y"]
    event = json.loads(EVENT)
    for text in (
        EVENT,
        json.dumps(event, indent=2),
        json.dumps({"eventList": [event["event"]]}),
        f"[{EVENT}]",
    ):
        assert validate("kpis", ves_records(text.encode()), "UTC").records[columns].rows() == expected
        assert imported(tmp_path, text)["kpis"][columns].rows() == expected


def test_a_bad_event_among_lines_is_named(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*'fault'"):
        imported(tmp_path, "\n".join([EVENT, ves_event([], {}, domain="fault"), EVENT]))


@pytest.mark.parametrize(
    "message",
    [EVENT[:-5], EVENT.replace('"p": 4', '"p": 9'), '{"commonEventHeader": 1}', '{"x":' + "[" * 100_000],
    ids=["cut", "p", "bare", "deep"],
)
def test_an_invalid_ves_message_says_why(message):
    with pytest.raises(ValueError, match="VES"):
        ves_records(message.encode())


def test_vectors_without_room_are_skipped_but_still_make_totals(tmp_path, monkeypatch):
    monkeypatch.setattr(tags, "_TABLE_BYTES", 1)
    monkeypatch.setattr(counter_files, "_BATCH_VALUES", 1)
    monkeypatch.setattr(counters, "_COLUMNS_WITH_BINS", 3)
    names = ["a", "kept", "crowded", "RRC.ConnMean"]
    files = [performance_file({node: [group(names, {"Cell=1": [1, "2,3", "4,5", "6,7"]})]}) for node in "xyz"]
    kpis = imported(tmp_path, *files)["kpis"]
    assert kpis["a", "kept[1]", "users"].rows() == [(1, 3, 13)] * 3 and "crowded[0]" not in kpis
