"""A real console with a month of history: its rebuild, its memory, and how soon its pages open.

Needs Java, Maven and chromium. With the defaults it writes some 3 GB to the temporary folder.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import msgspec
import numpy as np
import polars as pl
from playwright.sync_api import Page, sync_playwright

from benchmarks.deployment import Deployment
from benchmarks.service import options_parser, workplace
from benchmarks.usage import cpu_s, peak_mb
from ops.kafka.launch import free_port
from ranwatch.core.calendar import HOUR_MS, iso, moment
from ranwatch.core.records import canonical
from ranwatch.monitors.base import Readings
from ranwatch.streams.alerts import Alert
from ranwatch.streams.history import history_messages
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import inventory_entries
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import ensure_topics
from ranwatch.streams.reports import FeedView, MonitorView, SourceHealth

KPIS = ("users", "availability", "dl_volume", "cqi", "dl_throughput", "drop_rate", "dl_prb_use", "ul_volume")
REGION_SIZE = 2_000
START_MS = 1_772_409_600_000
Entry = tuple[str, str, bytes]
"""A topic, a key and a value."""


def present(cells: int, hours: int) -> Iterator[Entry]:
    """The inventory, the workers' views, and an outage in one cell of ten, nearly all of them over."""
    number, end_ms = np.arange(cells), START_MS + hours * HOUR_MS
    site, side = number // 3, int(np.sqrt(cells / 3)) + 1
    names = {"cell_id": number, "site_id": site, "region": number // REGION_SIZE}
    places = {
        "latitude": 60 + site // side * 0.01,
        "longitude": 25 + site % side * 0.02,
        "azimuth": number % 3 * 120,
    }
    table = pl.DataFrame(names | places).with_columns(
        pl.format(f"{name.removesuffix('_id')}-{{}}", name).alias(name) for name in names
    )
    yield from (("cells", *entry) for entry in inventory_entries("cells", canonical("cells", table)))
    for (region,), members in table.partition_by("region", as_dict=True).items():
        ids = members["cell_id"].to_list()
        sources = SourceHealth(ids, *([value] * len(ids) for value in (3600, 0, end_ms, 0, False)))
        feed = FeedView("kpis", region, {"accepted": len(ids) * hours}, ended=True, sources=sources)
        yield "feeds", f"{region}/kpis", msgspec.json.encode(feed)
        for monitor in ("kpi_outages", "degradations"):
            view = MonitorView(region, monitor, "kpis", 1, watermark_ms=end_ms, judged=ids)
            yield "views", f"{region}/{monitor}", msgspec.json.encode(view)
    failing = table.sample(cells // 10, shuffle=True, seed=0).select("cell_id", "region").rows()
    for index, (cell, region) in enumerate(failing):
        since_ms = START_MS + hours * index // len(failing) * HOUR_MS
        until_ms = since_ms + 3 * HOUR_MS
        life = [("firing", since_ms + HOUR_MS, {}), ("resolved", until_ms, {"until": iso(until_ms)})]
        for state, time_ms, evidence in life[: 1 + (until_ms < end_ms)]:
            times = moment(time_ms), moment(since_ms)
            event = Alert(
                cell, state, "outage", "kpis", *times, region, [cell], "critical", "Dead.", evidence
            )
            yield "alerts", cell, msgspec.json.encode(event)


def history(cells: int, hours: int, kpis: int) -> Iterator[Entry]:
    """Random values, which no compression helps."""
    random, ids = np.random.default_rng(0), pl.Series([f"cell-{number}" for number in range(cells)])
    for start_ms in range(START_MS, START_MS + hours * HOUR_MS, HOUR_MS):
        readings = [Readings(kpi, ids, *random.random((2, cells), np.float32)) for kpi in KPIS[:kpis]]
        timed = [(start_ms, start_ms + HOUR_MS, one) for one in readings]
        yield from (("history", "", value) for value in history_messages(timed))


def publish(broker: Broker, cells: int, hours: int, kpis: int) -> None:
    ensure_topics(broker)
    with closing(Sender(broker)) as sender:
        for entries in (present(cells, hours), history(cells, hours, kpis)):
            for entry in entries:
                sender.send(*entry)
        sender.flush()


def wait_for_history(url: str, console: subprocess.Popen[bytes], kpis: int) -> None:
    whole = msgspec.json.encode({"kpis": sorted(KPIS[:kpis]), "note": ""})
    while console.poll() is None:
        time.sleep(3)
        with suppress(OSError), urlopen(f"{url}changes") as answer:
            if whole in answer.read():
                return
    sys.exit("The console stopped.")


def measure_pages(
    page: Page, url: str, console: subprocess.Popen[bytes], cells: int
) -> dict[str, np.ndarray]:
    """By page, the seconds to open it: on the wall clock, of the browser's CPU and of the console's."""
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.set_default_timeout(120_000)

    def clocks() -> np.ndarray:
        metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
        return np.array([time.perf_counter(), metrics["TaskDuration"], cpu_s(console)])

    def opened(address: str, shown: str) -> np.ndarray:
        before = clocks()
        # A new document counts the browser's time from zero.
        before[1] *= address.startswith("#")
        page.goto(url + address)
        page.wait_for_function("(shown) => document.querySelector(shown)", arg=shown)
        return clocks() - before

    timings = {"Loading the map": opened("", "#legend button")}
    chosen = np.random.default_rng(1).choice(cells, 9, replace=False)
    pages = [
        opened(f"#cell=cell-{n}&span=30d", f"#page:has([href*='site-{n // 3}&']) figure") for n in chosen
    ]
    return timings | {
        "A cell's page, median of 9": np.median(pages, axis=0),
        "A cell's page, slowest": np.max(pages, axis=0),
        "A site's page": opened("#site=site-7&span=30d", "#page [aria-label*='of cell-21,']"),
        "Worst cells over 30 days": opened("#tab=worst&span=30d", "[aria-label='Worst cells']"),
        "A cell's page, loaded from a link": opened("?link#cell=cell-5&span=30d", "#page figure"),
    }


def measure(address: str, cells: int, hours: int, kpis: int) -> tuple[dict[str, np.ndarray], float, float]:
    """The timings as `measure_pages` gives them, the console's peak megabytes, and its gigabytes on disk."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    with TemporaryDirectory() as folder, Deployment(address, Path(folder)) as deployment:
        publish(deployment.broker, cells, hours, kpis)
        started_s = time.perf_counter()
        console, _ = deployment.start("console", f"--port={port}", f"--set=console.history_dir={folder}")
        wait_for_history(url, console, kpis)
        timings = {"Rebuilding the history": np.array([time.perf_counter() - started_s, 0, cpu_s(console)])}
        size_gb = Path(folder, "history.duckdb").stat().st_size / 1e9
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            return timings | measure_pages(page, url, console, cells), peak_mb(console), size_gb


def main() -> None:
    parser = options_parser(__doc__)
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--kpis", type=int, default=4, choices=range(1, len(KPIS) + 1))
    options = parser.parse_args()
    if not all(map(shutil.which, ("chromium", "java", "mvn"))):
        print("Skipped: install chromium, Java and Maven.")
        return
    with workplace(options) as (address, _):
        timings, memory_mb, size_gb = measure(address, options.cells, 24 * options.days, options.kpis)
    print(f"{'':34}", *(f"{name:>12}" for name in ("wall, s", "browser, s", "console, s")))
    for name, seconds in timings.items():
        print(f"{name:34}", *(f"{one:12.2f}" for one in seconds))
    print(f"The console's peak memory is {memory_mb:.0f} MB, and its history takes {size_gb:.2f} GB of disk")


if __name__ == "__main__":
    main()
