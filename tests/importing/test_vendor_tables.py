from datetime import date, time

import pytest
import xlsxwriter

from benchmarks.programs import ranwatch
from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.producers.trace.reader import Trace
from tests.importing.files import START_MS, imported, written

AT = "2026-03-02 08:00"


def test_names_and_units_are_recognised_and_reported(tmp_path):
    header = "Start Time,Period(min),eNodeB ID,Cell Name,DL Traffic Volume (GB),"
    header += "L.Cell.Avail.Dur(s),availPrbDl,Note"
    done = imported(tmp_path, f"{header}\n{AT},60,7,A,1.5,1800,-1,ok\n{AT},60,7,B,NIL,3600,40,ok\n")
    kpis = done["kpis"].drop("users", "ul_volume")
    assert kpis.columns == ["time_ms", "cell_id", "dl_volume", "availability", "availPrbDl"]
    assert kpis.rows() == [(START_MS, "A", 1500, 0.5, None), (START_MS, "B", None, 1, 40)]
    assert "dl_volume = 'DL Traffic Volume (GB)', in gb" in done.text
    assert "left out: the columns 'Note'" in done.text


def test_maps_give_constants_joins_parts_sums_and_units(tmp_path):
    text = 'pair,site,path,x2,s1,bits\n"to=9, from=1",S,a/b/c,3,4,8000\n'
    maps = {"time": f"const:{AT}", "source_cell_id": "{site}-{pair:from}", "target_cell_id": "{path:2}"}
    handovers = imported(tmp_path, text, maps=maps | {"attempts": "{x2}+{s1}"})["handovers"]
    assert handovers.rows() == [(START_MS, "S-1", "b", 7, None)]
    maps = {"time": f"const:{AT}", "cell_id": "site", "dl_volume": "bits @kbit", "ratio": "{x2}/{s1}"}
    assert imported(tmp_path, text, maps=maps)["kpis"]["dl_volume", "ratio"].rows() == [(1, 0.75)]


def test_unknown_columns_are_listed_with_the_map_to_add(tmp_path):
    with pytest.raises(InputError, match=r"Found 'Zeit', 'Zelle'.*--map time=COLUMN --map cell_id=COLUMN"):
        imported(tmp_path, f"Zeit,Zelle\n{AT},A\n", stream="kpis")
    with pytest.raises(InputError, match="no such column"):
        imported(tmp_path, f"time,Zelle\n{AT},A\n", stream="kpis", maps={"cell_id": "Zele"})


def test_own_names_come_from_a_file(tmp_path):
    names = written(tmp_path / "names.toml", '[fields]\ntime = ["Zeit"]\n[streams.kpis]\ncell_id = ["Zelle"]')
    done = imported(tmp_path, f"Zeit,Zelle,users\n{AT},A,2\n", settings=[f"imports.names_file={names}"])
    assert done["kpis"]["time_ms", "cell_id"].rows() == [(START_MS, "A")]


def test_a_packed_chinese_export_needs_no_map(tmp_path):
    text = f'开始时间,小区,平均用户数 (无)\n{AT},"本地小区标识=0, 小区名称=北京朝阳-1",5\n'
    assert imported(tmp_path, text.encode("gb18030"))["kpis"]["cell_id", "users"].rows() == [
        ("北京朝阳-1", 5)
    ]


def test_local_cell_numbers_are_joined_to_their_node(tmp_path):
    kpis = imported(tmp_path, f"time,eNodeB ID,Cell ID,users\n{AT},7,1,2\n{AT},8,1,3\n")["kpis"]
    assert kpis["cell_id"].to_list() == ["7-1", "8-1"]
    for numbers, ids in (("11", ["N-1", "S-1"]), ("12", ["1", "2"])):
        cells = imported(tmp_path, "Site,Cell ID,pci\nN,{},5\nS,{},6\n".format(*numbers))["cells"]
        assert cells["cell_id"].to_list() == ids


def test_a_workbook_with_titles_counter_ids_and_other_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "report.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Report", "RSLTE001"])
        book.add_worksheet("Empty")
        for name, cell, availability in (("North", 1001, 100), ("South", 1002, 0.5)):
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "LTE cell report")
            sheet.write_row(3, 1, ["Date", "Time", "LNCEL name", "Cell Avail", "BLER"])
            sheet.write_row(4, 4, ["LTE_5750a", "M8001C1"])
            sheet.write_datetime(5, 1, date(2026, 3, 2), book.add_format({"num_format": "dd/mm/yy"}))
            sheet.write_datetime(5, 2, time(8), book.add_format({"num_format": "hh:mm"}))
            sheet.write_row(5, 3, [cell, availability, 1e-12])
    done = imported(tmp_path, tmp_path / "report.xlsx", stream="kpis")
    assert done["kpis"]["time_ms", "cell_id", "availability", "BLER"].rows() == [
        (START_MS, "1001", 1, 1e-12),
        (START_MS, "1002", 0.5, 1e-12),
    ]
    assert "sheet 'About'" in done.text
    assert imported(tmp_path, tmp_path / "report.xlsx", sheets=("South",))["kpis"].height == 1


@pytest.mark.parametrize(("kind", "expected"), [("lte", (-91, -10, 6.5)), ("nr", (-107, -33.5, 6.5))])
def test_report_indices_when_declared(tmp_path, kind, expected):
    text = f"time,cell_id,rsrp,rsrq,sinr,n1_rsrp\n{AT},A,50,20,60,255\n"
    assert imported(tmp_path, text, indices=kind)["mdt"]["rsrp", "rsrq", "sinr", "n1_rsrp"].rows() == [
        (*expected, None)
    ]
    with pytest.raises(InputError, match="--indices"):
        imported(tmp_path, text)


def test_neighbours_are_found_by_pci_frequency_and_distance(tmp_path):
    cells = [("S", 1, 100, 60), ("near", 5, 100, 60.01), ("far", 5, 100, 60.1), ("other", 5, 200, 60.001)]
    cells += [("twin1", 6, 100, 60.01), ("twin2", 6, 100, 59.989), ("remote", 7, 100, 62)]
    inventory = "cell_id,pci,earfcn,latitude,longitude\n" + "".join(
        f"{','.join(map(str, c))},25\n" for c in cells
    )
    trace = imported(tmp_path, inventory).trace
    asked = [",5,,,", ",5,200,,", ",6,,,", ",7,,,", ",8,,,", ",5,,60.09,25"]
    reports = "time,cell_id,rsrp,n1_pci,n1_earfcn,latitude,longitude\n" + "".join(
        f"{n},S,-90{one}\n" for n, one in enumerate(asked)
    )
    done = imported(tmp_path, reports, out=trace)
    assert done["mdt"]["n1_cell_id"].to_list() == ["near", "other", None, None, None, "far"]
    assert "3 cells of neighbours whose PCI is unknown or ambiguous" in done.text


def test_cells_serve_the_reports_that_follow_them_in_one_import(tmp_path):
    done = imported(tmp_path, "cell_id,pci\nA,1\nB,2\n", "time,cell_id,rsrp,n1_pci\n1,A,-90,2\n")
    assert done["mdt"]["n1_cell_id"].item() == "B"


def test_a_maintenance_plan_needs_no_map(tmp_path):
    text = f"Site Name,Start Time,End Time\nOulu,{AT},2026-03-02 09:00\n"
    trace = Trace(imported(tmp_path, text, stream="maintenance").trace, Settings())
    assert trace.maintenance["site_id", "start_ms", "end_ms"].rows() == [
        ("Oulu", START_MS, START_MS + 3_600_000)
    ]


def test_the_strongest_three_neighbours_are_kept(tmp_path):
    header = ",".join(f"nbCellIdentity_{n},rsrp_nb{n}" for n in range(5))
    mdt = imported(tmp_path, f"time,cell_id,rsrp,{header}\n{AT},S,-80,a,-99,b,-200,c,-85,d,-110,e,-90\n")[
        "mdt"
    ]
    assert mdt["n1_cell_id", "n2_cell_id", "n3_cell_id", "n1_rsrp"].rows() == [("c", "e", "a", -85)]


def test_gnettrack_and_ns3_layouts(tmp_path):
    log = "Timestamp\tNode\tCellID\tNetworkTech\tLevel\tQual\n"
    log += "2026.03.02_08.00.00\t21\t11\t4G\t-81\t-\t\n2026.03.02_08.00.01\t8\t23092\t3G\t-70\t-3\t\n"
    assert imported(tmp_path, log)["mdt"]["time_ms", "cell_id", "rsrp", "rsrq"].rows() == [
        (START_MS, "21-11", -81, None)
    ]
    stats = "% time\tcellId\tIMSI\tRNTI\trsrp\tsinr\n0.2\t1\t2\t0\t1e-12\t100\n"
    assert imported(tmp_path, stats)["mdt"]["time_ms", "rsrp", "sinr"].rows() == [
        pytest.approx((200, -90, 20))
    ]


IMSI = "244911234567890"
REPORTS = f"time,IMSI,cell_id,rsrp,MSISDN\n1,{IMSI},A,-90,{IMSI}\n2,{IMSI},A,-200,\n"
REPORTS += f"4,x,{IMSI},A\n{IMSI},A,-90\n3,x,{IMSI},A,-9,9\n"


def test_subscriber_ids_leave_no_trace(tmp_path):
    first, second = (imported(tmp_path, REPORTS) for _ in range(2))
    pseudonym = first["mdt"]["ue_id"].item()
    rejected = (first.trace / "import-rejected.jsonl").read_text()
    assert pseudonym == second["mdt"]["ue_id"].item() and pseudonym in rejected
    assert first.report.rejected == 4
    assert IMSI[3:12] not in first["mdt"].write_csv() + rejected + first.text
    assert IMSI[3:12] not in (first.trace / "cell-ids.json").read_text()


def test_the_key_is_private_and_decides_the_pseudonyms(tmp_path):
    key = tmp_path / "other.key"
    own = imported(tmp_path, REPORTS, settings=[f"imports.key_file={key}"])["mdt"]["ue_id"].item()
    assert own != imported(tmp_path, REPORTS)["mdt"]["ue_id"].item()
    assert key.stat().st_mode & 0o077 == 0
    assert imported(tmp_path, REPORTS, settings=["imports.pseudonyms=false"])["mdt"]["ue_id"].item() == IMSI
    with pytest.raises(InputError, match="inside the trace"):
        imported(tmp_path, REPORTS, out=tmp_path / "t", settings=[f"imports.key_file={tmp_path}/t/key"])


def test_importing_adds_to_a_trace_or_leaves_it_alone(tmp_path):
    trace = imported(tmp_path, "time,cell_id,a\n9,A,1\n").trace
    with pytest.raises(InputError, match="no usable records"):
        imported(tmp_path, "time,cell_id,a\n1,A,7\n", "time,cell_id,a\nnever,A,1\n", out=trace)
    kpis = imported(tmp_path, "time,cell_id,b\n5,A,2\n", out=trace)["kpis"]
    assert kpis["time_ms", "a", "b"].rows() == [(5000, None, 2), (9000, 1, None)]


def test_a_hand_made_file_is_kept_when_rewriting_would_lose_something(tmp_path):
    (trace := tmp_path / "trace").mkdir()
    old = written(trace / "cells.csv", "cell_id,pci,remark\nA,1,on a church\nB,2,\n").read_text()
    assert imported(tmp_path, "cell_id,pci\nB,3\n", out=trace)["cells"]["cell_id", "pci"].rows() == [
        ("A", 1),
        ("B", 3),
    ]
    assert (trace / "cells.csv.before-import-1").read_text() == old


def test_the_command_reports_and_refuses(tmp_path):
    file = written(tmp_path / "export.csv", "Time;Name;Traffic\n01.02.2026 10:00;Ä1;1,5\n")
    arguments = ["import", file, "--stream", "kpis", "--out", tmp_path / "trace", "--map", "cell_id=Name"]
    assert "--date-order" in ranwatch(*arguments, status=2).stderr
    assert not (tmp_path / "trace").exists()
    assert "Added 1 kpis records" in ranwatch(*arguments, "--date-order", "dmy").stdout


def test_a_recognised_column_keeps_its_own_name_too_and_a_mapped_one_does_not(tmp_path):
    text = "time,cell_id,RRC Setup Attempts,Foo\n0,A,100,4\n"
    done = imported(tmp_path, text)
    assert done["kpis"]["rrc_attempts", "RRC Setup Attempts"].rows() == [(100, 100)]
    assert "own names: 'RRC Setup Attempts'\n  1 other KPIs: 'Foo'" in done.text
    kpis = imported(tmp_path, text, maps={"rrc_attempts": "RRC Setup Attempts", "bar": "Foo"})["kpis"]
    assert kpis["rrc_attempts", "bar"].rows() == [(100, 4)]
    assert not {"RRC Setup Attempts", "Foo"} & set(kpis.columns)
