"""The commands, start-up included, at three sizes; and `replay` beside River's Half-Space Trees."""

import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from river.anomaly import HalfSpaceTrees

from benchmarks.service import feed, options_parser
from ranwatch.records import DATA_STREAMS, NEIGHBOURS
from ranwatch.streams.json_lines import with_iso_times
from tests.programs import RANWATCH

FEATURES = ["rsrp", "rsrq", "sinr", "phr", *(f"{n}_{name}" for n in NEIGHBOURS for name in ("rsrp", "rsrq"))]


def measured(*arguments):
    """CPU-seconds and peak megabytes of one command."""
    # Through a fresh process, since a child inherits the peak memory of a large parent.
    command = ["sh", "-c", '"$@" >/dev/null 2>&1 & wait $!', "sh", RANWATCH, *map(str, arguments)]
    with subprocess.Popen(command) as shell:
        peak_mb = 0
        while not (done := os.wait4(shell.pid, os.WNOHANG))[0]:
            peak_mb = max(peak_mb, _child_peak_mb(shell.pid))
            time.sleep(0.05)
    assert done[1] == 0, arguments
    return done[2].ru_utime + done[2].ru_stime, peak_mb


def _child_peak_mb(pid):
    try:
        child = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
        return int(Path(f"/proc/{child}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return 0


def half_space_trees_rate(rows):
    sample = rows[:30_000].select(FEATURES).fill_null(strategy="min")
    trees = HalfSpaceTrees(seed=0, limits={one.name: (one.min(), one.max()) for one in sample})
    records, started_s = sample.to_dicts(), time.process_time()
    for record in records:
        trees.score_one(record)
        trees.learn_one(record)
    return len(records) / (time.process_time() - started_s)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--streams", nargs="+", default=DATA_STREAMS)
    parser.add_argument(
        "--sizes",
        nargs="+",
        default=["60:200000", "60:2000000", "5000:2000000", "50000:2000000"],
        metavar="CELLS:RECORDS",
    )
    options = parser.parse_args()
    print(f"--help: {min(measured('--help')[0] for _ in range(5)):.2f} CPU-s")
    for stream in options.streams:
        for size in options.sizes:
            cell_count, count = map(int, size.split(":"))
            cells, rows = feed(stream, cell_count, count, options.seed)
            with TemporaryDirectory() as folder:
                trace = Path(folder)
                with_iso_times(cells).write_csv(trace / "cells.csv")
                with_iso_times(rows).write_csv(trace / f"{stream}.csv")
                used_s, peak_mb = measured("replay", trace, "--out", trace / "out")
                import_s, _ = measured(
                    "import", trace / f"{stream}.csv", "--stream", stream, "--out", trace / "imported"
                )
            rate = rows.height / used_s
            peer = f", {rate / half_space_trees_rate(rows):.0f} x Half-Space Trees" if stream == "mdt" else ""
            print(
                f"{stream:9} {cell_count:6,} cells {rows.height:9,} records: replay {used_s:5.1f} CPU-s "
                f"({rate:,.0f} a second{peer}), {peak_mb:,.0f} MB; import {import_s:.1f} CPU-s",
                flush=True,
            )


if __name__ == "__main__":
    main()
