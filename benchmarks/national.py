"""A national network from files to incidents: a watcher, a broker, a worker and a console.

Each node drops a gzipped counter file for each period, and the files of a period land evenly over some
minutes. The next period follows as soon as all is quiet. In the last, the first file and the last each show
a dead node, and the rest of its quarter of an hour is reckoned from what the processes use once idle.
"""

import time
from contextlib import suppress
from random import Random
from urllib.request import urlopen

import numpy as np
import polars as pl

from benchmarks.deployment import Deployment
from benchmarks.node_files import CELL_SUFFIXES, PERIOD_MS, PERIOD_S, NodeFiles
from benchmarks.programs import free_port, wait_for
from benchmarks.service import options_parser, workplace
from benchmarks.usage import cpu_s, peak_mb
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.records import canonical

START_MS = 1_772_712_000_000
"""Noon on a Thursday."""
IDLE_S = 30
QUIET_S = 25
"""By then the watcher has stopped gathering files into lots."""
SETTLED_S = 125
"""A worker saves what it has judged within two minutes."""
PATIENCE_S = 1800


class Network:
    """Nodes on a square grid, whose cells have a daily cycle."""

    def __init__(self, nodes, region_nodes, seed):
        self.nodes = [f"node{number}" for number in range(nodes)]
        self._random, self._files = np.random.default_rng(seed), NodeFiles(seed)
        self._usual_users = self._random.lognormal(3, 0.5, (nodes, len(CELL_SUFFIXES)))
        node, side = np.repeat(np.arange(nodes), len(CELL_SUFFIXES)), int(np.sqrt(nodes)) + 1
        self.cells = pl.DataFrame(
            {
                "cell_id": [f"{name}-{suffix}" for name in self.nodes for suffix in CELL_SUFFIXES],
                "region": [f"region{number}" for number in node // region_nodes],
                "latitude": 60 + node // side * 0.01,
                "longitude": 25 + node % side * 0.02,
            }
        )

    def users(self, time_ms):
        """Shape (nodes, cells of a node)."""
        cycle = 1 - 0.6 * np.cos(2 * np.pi * (time_ms / HOUR_MS - 3) / 24)
        return self._usual_users * cycle * self._random.lognormal(0, 0.1, self._usual_users.shape)

    def past_hour(self, time_ms):
        """Only the KPIs that outages are judged by, at the rates that the files have."""
        users = self.users(time_ms).ravel().round(2)
        kpis = {"users": users, "dl_volume": 200 * users, "ul_volume": 20 * users, "availability": 1.0}
        return pl.DataFrame({"time_ms": time_ms, "cell_id": self.cells["cell_id"], **kpis}).cast(
            {"time_ms": pl.Int64}
        )

    def write_period(self, folder, period, dead):
        """Gives the files, under hidden names, in the order of their nodes."""
        start_ms, paths = START_MS + period * PERIOD_MS, []
        for node, users in zip(self.nodes, self.users(start_ms), strict=True):
            paths.append(folder / f".A{period}_{node}.xml.gz")
            down_s = PERIOD_S * (node in dead)
            paths[-1].write_bytes(self._files.gzipped(node, start_ms, users * (not down_s), down_s))
        return paths


class Stack:
    """The three processes, with a browser's polling of the console."""

    def __init__(self, deployment, folder):
        self.deployment, self._port, self._expected = deployment, free_port(), 0
        self.worker = deployment.start_worker().wait_until_ready()
        self.processes = {
            "watcher": deployment.start("publish", "--watch", folder)[0],
            "worker": self.worker.process,
            "console": deployment.start("console", "--port", self._port)[0],
        }

    def cpu_s(self):
        return np.array([cpu_s(process) for process in self.processes.values()])

    def wait_for_rows(self, more):
        self._expected += more
        deadline_s = time.monotonic() + PATIENCE_S
        while (accepted := self.worker.records(stream="kpis", outcome="accepted")) < self._expected:
            assert time.monotonic() < deadline_s, f"only {accepted:,.0f} of {self._expected:,} rows came"
            assert all(process.poll() is None for process in self.processes.values()), "a process ended"
            time.sleep(5)

    def seconds_to_incident(self, path, node):
        """From the file's landing until the console lists the incident."""

        def is_listed():
            with (
                suppress(OSError),
                urlopen(f"http://127.0.0.1:{self._port}/incidents?cell={node}-1") as answer,
            ):
                return b'"outage"' in answer.read()

        started_s = time.monotonic()
        land([path], 0)
        wait_for(is_listed, f"the incident of {node}", PATIENCE_S)
        return time.monotonic() - started_s


def land(paths, spread_s):
    started_s = time.monotonic()
    for number, path in enumerate(paths):
        time.sleep(max(started_s + spread_s * number / len(paths) - time.monotonic(), 0))
        path.rename(path.with_name(path.name.removeprefix(".")))


def show(label, figures, digits=1):
    print(f"{label:44}", *(f"{figure:9,.{digits}f}" for figure in (*figures, sum(figures))), flush=True)


def warm(stack, network, days):
    """The inventory lacks the sites, which the watcher then adds from the first files."""
    with stack.deployment.publisher() as publisher:
        publisher.send("cells", canonical("cells", network.cells))
        for hour in range(-24 * days, 0):
            publisher.send("kpis", network.past_hour(START_MS + hour * HOUR_MS))
    stack.wait_for_rows(24 * days * network.cells.height)


def measure(stack, network, folder, options):
    warm(stack, network, options.history_days)
    print(f"{'CPU-seconds':44}", *(f"{name:>9}" for name in (*stack.processes, "in all")))
    show(f"Start-up and {options.history_days} days of history", stack.cpu_s())
    first, last = network.nodes[0], network.nodes[-1]
    delays_s = {}
    for period in range(options.periods):
        has_outages = period == options.periods - 1
        paths = network.write_period(folder, period, (first, last) if has_outages else ())
        started_s, before = time.monotonic(), stack.cpu_s()
        if has_outages:
            delays_s["first"] = stack.seconds_to_incident(paths.pop(0), first)
        held_back = paths.pop() if has_outages else None
        Random(options.seed + period).shuffle(paths)
        land(paths, options.spread_s)
        stack.wait_for_rows(network.cells.height - has_outages * len(CELL_SUFFIXES))
        time.sleep(QUIET_S)
        if has_outages:
            delays_s["last"] = stack.seconds_to_incident(held_back, last)
            time.sleep(SETTLED_S)
        busy_s, used = time.monotonic() - started_s, stack.cpu_s() - before
        show(f"Period {period + 1}, over {busy_s:.0f} s", used)
    before = stack.cpu_s()
    time.sleep(IDLE_S)
    idle = (stack.cpu_s() - before) / IDLE_S * max(PERIOD_S - busy_s, 0)
    show(f"Idle for the rest of it, from {IDLE_S} s", idle)
    show("A whole period", used + idle)
    show("Peak memory, MB", [peak_mb(process) for process in stack.processes.values()], 0)
    for place, delay_s in delays_s.items():
        print(f"From file to incident, as the {place} file of its period: {delay_s:.1f} s")
    incidents = [one for one in stack.deployment.incidents().values() if one["severity"] != "info"]
    others = [one["summary"] for one in incidents if not {first, last} & set(one["sites"])]
    print(f"Other incidents: {len(others)}", *others[:5], sep="\n  ")


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--region-nodes", type=int, default=500, help="the nodes in a region")
    parser.add_argument("--periods", type=int, default=2)
    parser.add_argument("--spread-s", type=float, default=180, help="over which a period's files land")
    parser.add_argument("--history-days", type=int, default=3, help="of four hourly KPIs, sent first")
    options = parser.parse_args()
    network = Network(options.nodes, options.region_nodes, options.seed)
    with workplace(options) as (broker, folder), Deployment(broker, folder) as deployment:
        # All other settings are the defaults.
        deployment.assignments = {"kafka.prefix": deployment.assignments["kafka.prefix"]}
        (incoming := folder / "incoming").mkdir()
        print(f"{options.nodes:,} nodes, {network.cells.height:,} cells")
        try:
            measure(Stack(deployment, incoming), network, incoming, options)
        finally:
            for log in sorted(folder.glob("*-*.log")):
                warnings = [line for line in log.read_text().splitlines() if "warning" in line.lower()]
                print(*(f"{log.name}: {line}\n" for line in warnings[:5]), sep="", end="")


if __name__ == "__main__":
    main()
