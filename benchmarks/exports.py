"""An operator's export in each format that `import` reads. Each writer fills a folder with so many rows."""

import json
import shutil
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from benchmarks.node_files import PERIOD_MS, NodeFiles
from ranwatch.core.calendar import iso

START_MS = 1_773_360_000_000
PERIODS = 20
COUNTERS = ["pmRrcConnLevSum", "pmRrcConnLevSamp", "pmPdcpVolDlDrb", *(f"pmCounter{n}" for n in range(22))]
_CELL = "ManagedElement={0},ENodeBFunction=1,EUtranCellFDD={0}_{1}"


def kpi_table(rows):
    """Twenty periods of 25 counters, for as many cells as that takes."""
    cell, period = np.divmod(np.arange(rows), PERIODS)
    values = np.random.default_rng(0).lognormal(4, 2, (len(COUNTERS), rows)).round(1)
    table = pl.DataFrame({"time": START_MS + period * PERIOD_MS, "node": cell // 3, "cell": cell % 3})
    return table.with_columns(
        pl.col("time").cast(pl.Datetime("ms")),
        pl.format("site{}", "node").alias("node"),
        **{name: pl.Series(column) for name, column in zip(COUNTERS, values, strict=True)},
    ).sort("time", "node")


def report(rows):
    names = {"Start Time": "time", "Cell Name": pl.format("{}_{}", "node", "cell")}
    return kpi_table(rows).select(*COUNTERS, **names)


def nodes_and_periods(rows):
    """The start in ms, the node, and its cells' distinguished names with their values."""
    table = kpi_table(rows).with_columns(pl.col("time").dt.epoch("ms"))
    for (start_ms, node), cells in groupby(table.iter_rows(), itemgetter(0, 1)):
        yield start_ms, node, [(_CELL.format(node, row[2]), row[3:]) for row in cells]


def pmresult(folder, rows):
    name = pl.format("{}/Cell:eNodeB Function Name={}, Cell Name={}_{}", "node", "node", "node", "cell")
    columns = {"Result Time": "time", "Granularity Period": pl.lit(15), "Object Name": name}
    table = kpi_table(rows).select(
        **columns, Reliability=pl.lit("Reliable"), **{one: one for one in COUNTERS}
    )
    table.write_csv(folder / "pmresult.csv")


def node_files(folder, rows):
    files = NodeFiles(0)
    for node in range(rows // 6):
        (folder / f"A{node}.xml.gz").write_bytes(files.gzipped(f"node{node}", START_MS, np.full(6, 9.0)))


def archive(kind):
    def write(folder, rows):
        (members := folder / "members").mkdir()
        node_files(members, rows)
        shutil.make_archive(folder / "files", kind, members)
        shutil.rmtree(members)

    return write


def mdc(folder, rows):
    types, parts = "".join(f"<mt>{name}</mt>" for name in COUNTERS), []
    for start_ms, node, cells in nodes_and_periods(rows):
        parts.append(f"<md><neid><nedn>{node}</nedn></neid><mi><mts>{iso(start_ms + PERIOD_MS)}</mts>")
        parts.append(f"<gp>900</gp>{types}")
        for name, values in cells:
            parts.append(f"<mv><moid>{name}</moid>{''.join(f'<r>{one}</r>' for one in values)}</mv>\n")
        parts.append("</mi></md>")
    (folder / "counters.xml").write_text(f"<mdc>{''.join(parts)}</mdc>")


def omes(folder, rows):
    counters, parts = "".join(f"<{name}>%s</{name}>" for name in COUNTERS), []
    for start_ms, _, cells in nodes_and_periods(rows):
        parts.append(f'<PMSetup interval="15" startTime="{iso(start_ms)}">')
        for name, values in cells:
            target = f"<PMTarget>{counters % values}</PMTarget>"
            parts.append(f"<PMMOResult><MO><DN>{name}</DN></MO>{target}</PMMOResult>\n")
        parts.append("</PMSetup>")
    (folder / "counters.xml").write_text(f"<OMeS>{''.join(parts)}</OMeS>")


def ves(folder, rows):
    with (folder / "events.jsonl").open("w") as file:
        for start_ms, node, cells in nodes_and_periods(rows):
            objects = [
                {
                    "measObjInstId": name,
                    "measResults": [{"p": p, "rValue": v} for p, v in enumerate(values, 1)],
                }
                for name, values in cells
            ]
            info = {"measTypes": {"sMeasTypesList": COUNTERS}, "measValuesList": objects}
            collection = {"granularityPeriod": 900, "measuredEntityDn": node, "measInfoList": [info]}
            header = {"domain": "perf3gpp", "eventId": "1", "eventName": "perf3gpp", "sourceName": node}
            header |= {
                "startEpochMicrosec": start_ms * 1000,
                "lastEpochMicrosec": (start_ms + PERIOD_MS) * 1000,
            }
            event = {"commonEventHeader": header, "perf3gppFields": {"measDataCollection": collection}}
            print(json.dumps({"event": event}), file=file)


def mro(folder, rows):
    reports = "".join(
        f'<object MmeUeS1apId="{n // 20}" TimeStamp="{iso(START_MS + 10 * n)}" id="{n % 3 + 1}">'
        f"<v>{40 + n % 30} 33 1300 25</v><v>{40 + n % 30} 30 1300 11</v></object>\n"
        for n in range(rows)
    )
    names = "<smr>MR.LteScRSRP MR.LteNcRSRP MR.LteNcEarfcn MR.LteNcPci</smr>"
    node = f'<eNB id="7001"><measurement>{names}{reports}</measurement></eNB>'
    (folder / "mro.xml").write_text(f"<bulkPmMrDataFile>{node}</bulkPmMrDataFile>")


def trace_records(folder, rows):
    meas = '<meas name="RSRP" changeTime="{}" targetCell="{}">{}</meas>\n'
    sessions = "".join(
        f'<traceRecSession><ue idType="IMSI" idValue="{user}"/>'
        + "".join(meas.format(n, cell, 30 + n) for n in range(20) for cell in (f"A{user % 50}", "B"))
        + "</traceRecSession>"
        for user in range(rows // 20)
    )
    header = f'<fileHeader><traceCollec beginTime="{iso(START_MS)}"/></fileHeader>'
    (folder / "trace.xml").write_text(f"<traceCollecFile>{header}{sessions}</traceCollecFile>")


def ns3(folder, rows):
    n = np.arange(rows)
    columns = {"% time": n // 100, "cellId": n % 21 + 1, "IMSI": n % 100 + 1, "RNTI": 1}
    table = pl.DataFrame(
        columns | {"rsrp": 1e-13 * (1 + n % 7), "sinr": 1.5 + n % 9, "ComponentCarrierId": 0}
    )
    table.write_csv(folder / "DlRsrpSinrStats.txt", separator="\t")


def site_plan(folder, rows):
    site, sector = np.divmod(np.arange(rows), 3)
    names = {"Cell Name": [f"site{n // 3}_{n % 3}" for n in range(rows)], "Site": site}
    places = {"Latitude": 60 + site // 200 / 100, "Longitude": 25 + site % 200 / 50, "Azimuth": 120 * sector}
    pl.DataFrame(names | places).write_csv(folder / "plan.csv")


def european_csv(folder, rows):
    options = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
    report(rows).write_csv(folder / "report.csv", **options)


WRITERS = {
    "CSV": (lambda folder, rows: report(rows).write_csv(folder / "report.csv"), 40_000),
    "CSV with decimal commas": (european_csv, 40_000),
    "Huawei pmresult": (pmresult, 40_000),
    "Parquet": (lambda folder, rows: report(rows).write_parquet(folder / "report.parquet"), 40_000),
    "xlsx": (lambda folder, rows: report(rows).write_excel(folder / "report.xlsx"), 5_000),
    "JSON Lines": (lambda folder, rows: report(rows).write_ndjson(folder / "report.jsonl"), 10_000),
    "TS 32.435, a file a node": (node_files, 600),
    "zip of those": (archive("zip"), 600),
    "tar.gz of those": (archive("gztar"), 600),
    "TS 32.401": (mdc, 10_000),
    "OMeS": (omes, 10_000),
    "VES": (ves, 10_000),
    "MRO": (mro, 20_000),
    "TS 32.423": (trace_records, 20_000),
    "ns-3": (ns3, 100_000),
    "site plan": (site_plan, 5_000),
}
"""By format: its writer, and the usual number of rows."""
