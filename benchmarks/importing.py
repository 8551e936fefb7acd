"""Importing a file for each of many nodes and two large files, beside bare lxml; and adding to a trace."""

import gzip
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
import polars as pl

from benchmarks.exports import START_MS
from benchmarks.node_files import NodeFiles
from benchmarks.service import options_parser, workplace
from benchmarks.usage import RANWATCH, cost_of, cpu_s, peak_mb

CELLS_PER_NODE = 12
GROUPS = 4
COUNTERS_PER_GROUP = 50
BARE_PASS = """
import sys
from lxml import etree
for _, element in etree.iterparse(sys.argv[1], tag=sys.argv[2] or None):
    element.clear()
"""
BARE_PARSE = """
import gzip, pathlib, sys, time
from lxml import etree
started_s = time.process_time()
for path in pathlib.Path(sys.argv[1]).glob("*.gz"):
    etree.parse(gzip.open(path))
print(time.process_time() - started_s)
"""


def compare_nodes(options) -> None:
    template, name = NodeFiles(options.seed).text("NODE", START_MS, np.full(6, 9.0)), b"NODE"
    if options.like:
        template, name = gzip.decompress(options.like.read_bytes()), options.node.encode()
    count = round(1000 * options.scale)
    with workplace(options) as (broker, folder):
        nodes, later = folder / "nodes", folder / "later"
        for place, text in ((nodes, template), (later, template.replace(b":15:00", b":30:00"))):
            place.mkdir()
            for n in range(count):
                (place / f"A{n}.xml.gz").write_bytes(gzip.compress(text.replace(name, b"node%d" % n), 1))
        bare_s = float(subprocess.check_output([sys.executable, "-c", BARE_PARSE, nodes]))
        costs = {"ranwatch import": cost_of("import", nodes, "--out", folder / "trace")}
        costs |= costs_of_watching(nodes, later, count, broker)
    print(f"{f'{count:,} files of {len(template) // 1000} kB':26}{'CPU-s':>8}{'x lxml':>8}{'peak MB':>9}")
    print(f"  {'lxml, without start-up':24}{bare_s:8.1f}")
    for label, (spent_s, memory_mb) in costs.items():
        print(f"  {label:24}{spent_s:8.1f}{spent_s / bare_s:8.1f}{memory_mb:9.0f}", flush=True)


def costs_of_watching(nodes: Path, later: Path, count: int, broker: str) -> dict[str, tuple[float, float]]:
    """Until the broker has the first period, with start-up and new topics; and then for the next period."""
    command = [RANWATCH, "publish", "--watch", nodes, "--broker", broker, "--set", "imports.settle_s=0"]
    own_topics = os.environ | {"RANWATCH_KAFKA__PREFIX": f"bench-{uuid4().hex[:8]}"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=own_topics) as watcher:
        try:
            first_s = cpu_s_once_sent(watcher, count)
            later.rename(nodes / "later")
            next_s = cpu_s_once_sent(watcher, count) - first_s
            memory_mb = peak_mb(watcher)
            return {
                "--watch, from its start": (first_s, memory_mb),
                "--watch, next period": (next_s, memory_mb),
            }
        finally:
            watcher.terminate()


def cpu_s_once_sent(watcher, count: int) -> float:
    for line in watcher.stderr:
        if ": sent " in line:
            more = line.partition(" and ")[2].partition(" more")[0]
            if not (count := count - 1 - int(more.replace(",", "") or 0)):
                return cpu_s(watcher)
    raise RuntimeError("the watcher ended before it had sent every file")


def write_performance_file(path: Path, size_bytes: float, layout: str) -> None:
    """One period of as many nodes as fill the size."""
    random = np.random.default_rng(0)
    places = range(1, COUNTERS_PER_GROUP + 1)
    results = "".join(f'        <r p="{p}">%d</r>\n' for p in places)
    if layout == "measResults":
        results = f"        <measResults>{' '.join(['%d'] * COUNTERS_PER_GROUP)}</measResults>\n"
    node = '  <measData>\n    <managedElement localDn="MeContext=NODE"/>\n'
    for group in range(GROUPS):
        node += '    <measInfo>\n      <granPeriod duration="PT900S" endTime="2026-03-02T08:15:00Z"/>\n'
        if layout == "measResults":
            node += f"      <measTypes>{' '.join(f'pmGroup{group}Counter{p}' for p in places)}</measTypes>\n"
        else:
            node += "".join(f'      <measType p="{p}">pmGroup{group}Counter{p}</measType>\n' for p in places)
        for cell in range(CELLS_PER_NODE):
            name = f"ManagedElement=NODE,ENodeBFunction=1,EUtranCellFDD=NODE_{cell}"
            node += f'      <measValue measObjLdn="{name}">\n{results}      </measValue>\n'
        node += "    </measInfo>\n"
    node += "  </measData>\n"
    with path.open("w") as file:
        file.write(
            '<measCollecFile xmlns="http://www.3gpp.org/ftp/specs/archive/32_series/32.435#measCollec">\n'
        )
        number = 0
        while file.tell() < size_bytes:
            values = random.lognormal(4, 3, CELLS_PER_NODE * GROUPS * COUNTERS_PER_GROUP).astype(int)
            file.write(node.replace("NODE", f"site{number}") % tuple(values.tolist()))
            number += 1
        file.write("</measCollecFile>\n")


def compare(layout: str, megabytes: float) -> None:
    with TemporaryDirectory() as folder:
        path = Path(folder, "counters.xml")
        write_performance_file(path, megabytes * 1e6, layout)
        costs = {
            "ranwatch import": cost_of("import", path, "--out", Path(folder, "trace")),
            "lxml, every element": cost_of("-c", BARE_PASS, path, "", program=sys.executable),
            "lxml, measValue only": cost_of("-c", BARE_PASS, path, "{*}measValue", program=sys.executable),
        }
    print(f"{f'{megabytes:g} MB of <{layout}>':26}{'CPU-s':>8}{'MB/s':>8}{'peak MB':>9}")
    for name, (spent_s, memory_mb) in costs.items():
        print(f"  {name:24}{spent_s:8.1f}{megabytes / spent_s:8.1f}{memory_mb:9.0f}", flush=True)


def compare_adding(days: int) -> None:
    random = np.random.default_rng(0)
    hours = pl.DataFrame({"hour": range(24)}).join(pl.DataFrame({"cell_id": range(2000)}), how="cross")
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{day}.csv") for day in range(days + 1)]
        for day, path in enumerate(paths):
            rows = hours.select(time=START_MS // 1000 + 3600 * (24 * day + pl.col("hour")), cell_id="cell_id")
            counts = {f"pm{n}": random.lognormal(4, 2, rows.height).astype(int) for n in range(25)}
            rows.with_columns(**counts).write_csv(path)
        cost_of("import", *paths[:-1], "--out", Path(folder, "long"))
        new_s, long_s = (
            cost_of("import", paths[-1], "--out", Path(folder, out))[0] for out in ("new", "long")
        )
    print(
        f"A day of {hours.height:,} rows: {new_s:.1f} CPU-s into a new trace, {long_s:.1f} after {days} days"
    )


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the sizes: 1,000 nodes, 1 GB and 150 MB")
    parser.add_argument("--only", choices=["nodes", "large", "adding"])
    parser.add_argument("--like", type=Path, help="a real node's gzipped file, to copy for each node")
    parser.add_argument("--node", default="NODE", help="the name of the node in that file")
    options = parser.parse_args()
    if options.only in (None, "nodes"):
        compare_nodes(options)
    if options.only in (None, "large"):
        compare("r", 1000 * options.scale)
        compare("measResults", 150 * options.scale)
    if options.only in (None, "adding"):
        compare_adding(30)


if __name__ == "__main__":
    main()
