"""Whether advice holds up alerts: `ranwatch replay` of a mass outage, with and without the planner.

python -m benchmarks.planner_alert_delay [--cells 5000] [--dead-share 0.4] [--seed 0]
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.programs import RANWATCH
from benchmarks.usage import cost_until_exit, cpu_s
from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.layout import SECTORS
from ranwatch.producers.simulator.radio import Timing
from ranwatch.producers.simulator.saving import save
from ranwatch.producers.simulator.scenarios.outages import large_network

FAULT_S, DURATION_S = 120, 180


def write_trace(folder, options):
    """Whole sites die, picked at random. Returns the number of dead cells."""
    shape = {"seed": options.seed, "streams": ["mdt"], "timing": Timing(DURATION_S, step_s=5)}
    sites = large_network(options.cells, **shape).cells["cell_id"].to_numpy().reshape(-1, SECTORS)
    dead = np.random.default_rng(options.seed).permutation(sites)[: round(options.dead_share * len(sites))]
    faults = [Fault(cell, FAULT_S) for cell in dead.ravel()]
    save(large_network(options.cells, users_per_cell=8, faults=faults, **shape), folder, {}, lambda *_: None)
    return dead.size


def replay(folder, *settings):
    """Its CPU time when each cell was first named, the number of plans, and its CPU time in all."""
    command, named_s, plans = [RANWATCH, "replay", folder, *settings], {}, set()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    for event in map(json.loads, process.stdout):
        if event["kind"] == "outage":
            named_s = dict.fromkeys(event["cells"], cpu_s(process)) | named_s
            plans |= {event["id"]} if "advice" in event["evidence"] else set()
    return sorted(named_s.values()), len(plans), cost_until_exit(process)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=5000)
    parser.add_argument("--dead-share", type=float, default=0.4)
    parser.add_argument("--seed", type=int, default=0)
    with TemporaryDirectory() as folder:
        print(f"{write_trace(Path(folder), parser.parse_args()):,} cells dead.")
        print("CPU seconds until so many of those found were named, and until the exit:")
        print("planner   first     50%     90%     all    exit  cells named  plans")
        for name, settings in (("off", ("--set", "monitors=sleeping_cells")), ("on", ())):
            named_s, plans, exit_s = replay(folder, *settings)
            times = "".join(f"{time_s:8.1f}" for time_s in (*np.quantile(named_s, [0, 0.5, 0.9, 1]), exit_s))
            print(f"{name:7}{times} {len(named_s):12} {plans:6}")
