"""How time and memory grow: each job on a small input, a usual one, and one ten times that.

Times include start-up. "Growth" leaves it out: it is what the large input costs beyond the small one, for
each unit of input, over the same for the usual one. So 1 is linear, and 10 is quadratic.
"""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from benchmarks import exports, incidents, page
from benchmarks.deployment import Deployment
from benchmarks.programs import wait_for
from benchmarks.service import feed, options_parser, workplace, write_trace
from benchmarks.usage import cost_of
from ranwatch.core.calendar import HOUR_MS
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import INCIDENTS_KEY

SCALES = (0.02, 1, 10)
REPLAY = "import ranwatch, sys; ranwatch.replay(sys.argv[1]).write_report(sys.argv[1] + '/report.html')"
REPLAY_OF_FRAMES = """
import pathlib, sys, polars, ranwatch
ranwatch.replay(**{path.stem: polars.read_csv(path) for path in pathlib.Path(sys.argv[1]).glob("*.csv")})
"""


def replay_costs(stream, cells, records, seed, program=REPLAY):
    with TemporaryDirectory() as folder:
        write_trace(folder, stream, *feed(stream, cells, records, seed))
        return {"": cost_of("-c", program, folder, program=sys.executable)}


def import_costs(write, rows):
    with TemporaryDirectory() as folder:
        (files := Path(folder, "files")).mkdir()
        write(files, rows)
        return {"": cost_of("import", files, "--out", Path(folder, "trace"))}


def command_costs(address, folder, cells):
    """A year in which each cell has failed once, as two streams show it. A worker has caught up on it."""
    sites, random = cells // 3, np.random.default_rng(0)
    starts_ms = np.sort(incidents.START_MS + random.integers(365 * 24, size=cells) * HOUR_MS).tolist()
    events = [
        one for at_ms in starts_ms for one in incidents.outage(int(random.integers(sites)), "A", at_ms, 3)
    ]
    events += incidents.outage(0, "ABC", starts_ms[-1] + 24 * HOUR_MS, None)
    with Deployment(address, folder) as deployment:
        with deployment.publisher() as publisher, closing(Sender(deployment.broker, partitions=1)) as sender:
            publisher.send("cells", incidents.network(sites).latest.table)
            for event in events:
                sender.send("alerts", event.id, msgspec.json.encode(event))
            sender.flush()
        deployment.start_worker()
        wait_for(lambda: _has_written_incidents(deployment), "the incident topic", 900)
        commands = {
            "incidents": ["incidents"],
            "incidents --open": ["incidents", "--open"],
            "ack": ["ack", events[-1].id],
            "dismiss": ["dismiss", events[-1].id],
            "maintenance --for": ["maintenance", "--site", "1", "--for", "2h"],
            "maintenance --list": ["maintenance", "--list"],
        }
        return {name: cost_of(*words, *deployment.options) for name, words in commands.items()}


def _has_written_incidents(deployment):
    return any(message.key == INCIDENTS_KEY.encode() for message in deployment.messages("manifests"))


def page_costs(address, cells):
    """A week of four KPIs. The time is the browser's and the console's, and the memory the console's."""
    timings, memory_mb, _ = page.measure(address, cells, 7 * 24, 4)
    return {name: (seconds[1:].sum(), memory_mb) for name, seconds in timings.items()}


def compare(title, usual, unit, costs_at):
    """`costs_at` takes a size, and gives CPU-seconds and peak megabytes by task."""
    sizes = [round(usual * scale) for scale in SCALES]
    costs = [costs_at(size) for size in sizes]
    for task in costs[0]:
        spent_s, memory_mb = np.transpose([one[task] for one in costs])
        per_unit_s = (spent_s[1:] - spent_s[0]) / np.subtract(sizes[1:], sizes[0])
        # A smaller difference is lost in the noise of starting up.
        growth = f"{per_unit_s[1] / per_unit_s[0]:.1f}" if spent_s[1] > 1.15 * spent_s[0] else "-"
        figures = [
            *(f"{one:8.2f}" for one in spent_s),
            f"{growth:>8}",
            *(f"{one:8,.0f}" for one in memory_mb),
        ]
        print(f"{f'{title} {task}'.strip():52}{f'{usual:,} {unit}':>18}", *figures, sep="", flush=True)


def main():
    parser = options_parser(__doc__)
    parts = ["replay", "import", "commands", "page"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    headings = ("small", "usual", "x 10", "growth", "MB", "MB", "MB")
    print(
        f"{'CPU-seconds and peak memory':52}{'usual input':>18}", *(f"{one:>8}" for one in headings), sep=""
    )
    if "replay" in options.only:
        week, day = 7 * 24, 60 * 24
        seed = options.seed
        compare(
            "replay and report, a week of KPIs",
            500,
            "cells",
            lambda n: replay_costs("kpis", n, n * week, seed),
        )
        compare(
            "replay of frames, KPIs of 60 cells",
            30,
            "days",
            lambda n: replay_costs("kpis", 60, n * day, seed, REPLAY_OF_FRAMES),
        )
        compare(
            "replay and report, MDT of 60 cells",
            200_000,
            "reports",
            lambda n: replay_costs("mdt", 60, n, seed),
        )
    if "import" in options.only:
        for name, (write, rows) in exports.WRITERS.items():
            compare(f"import, {name}", rows, "rows", partial(import_costs, write))
    if {"commands", "page"} & set(options.only):
        with workplace(options) as (address, folder):
            if "page" in options.only:
                compare("page:", 1_500, "cells", partial(page_costs, address))
            if "commands" in options.only:
                compare("", 5_000, "cells", partial(command_costs, address, folder))


if __name__ == "__main__":
    main()
