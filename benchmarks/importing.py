"""Importing large 3GPP performance files in both layouts, beside bare lxml passes over them."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.usage import cost_of

CELLS_PER_NODE = 12
GROUPS = 4
COUNTERS_PER_GROUP = 50
BARE_PASS = """
import sys
from lxml import etree
for _, element in etree.iterparse(sys.argv[1], tag=sys.argv[2] or None):
    element.clear()
"""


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
    for name, (cpu_s, peak_mb) in costs.items():
        print(f"  {name:24}{cpu_s:8.1f}{megabytes / cpu_s:8.1f}{peak_mb:9.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the files' sizes, 1 GB and 150 MB")
    scale = parser.parse_args().scale
    compare("r", 1000 * scale)
    compare("measResults", 150 * scale)


if __name__ == "__main__":
    main()
