"""Time and size of a scrape, beside prometheus-client's usual way of one labelled gauge per cell."""

import argparse
from datetime import UTC, datetime
from statistics import median
from time import perf_counter
from urllib.request import urlopen

import numpy as np
import polars as pl
import prometheus_client
from prometheus_client.registry import Collector

from ranwatch.console.exporters.console_metrics import ConsoleCollector
from ranwatch.console.exporters.metrics import SnapshotCollector
from ranwatch.console.server import serve, service_routes
from ranwatch.console.web.state import PageState
from ranwatch.core.inventory import Inventory
from ranwatch.monitors.base import Gauge, Status
from ranwatch.monitors.registry import installed
from ranwatch.streams.alerts import Alert
from ranwatch.streams.reports import MonitorReport, Snapshot

SCORING = ("sleeping_cells", "kpi_outages", "handover_outages")
GAUGES_PER_MONITOR = 15


def network(cells: int, regions: int) -> tuple[Snapshot, PageState]:
    """One worker with every region and monitor, and a console with a tenth of the cells in an outage."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "cell_id": [f"cell-{number}" for number in range(cells)],
            "region": [f"region-{number % regions}" for number in range(cells)],
            "latitude": random.uniform(60, 62, cells),
            "longitude": random.uniform(22, 26, cells),
            "score": random.normal(size=cells),
        }
    )
    gauges = [Gauge(f"example_{number}", "An example.", 1) for number in range(GAUGES_PER_MONITOR)]
    monitors = [
        MonitorReport(
            str(region),
            entry.name,
            entry.stream,
            Status(1, "", gauges, members if entry.name in SCORING else None),
            watermark_ms=0,
            failures=0,
            open_alerts={("outage", "critical"): 1},
            silent=False,
        )
        for (region,), members in table.partition_by("region", as_dict=True).items()
        for entry in installed().values()
    ]
    state, now = PageState(), datetime.now(UTC)
    state.set_inventory(Inventory(table))
    out = table.select("cell_id", "region").head(cells // 10).iter_rows()
    state.add_events(
        [
            Alert(cell, "firing", "outage", "mdt", now, now, region, [cell], "major", "", {})
            for cell, region in out
        ]
    )
    return Snapshot(monitors=monitors), state


def gauge_per_cell(snapshot: Snapshot) -> Collector:
    gauge = prometheus_client.Gauge("score", "A score.", ["region", "monitor", "cell_id"], registry=None)
    for report in snapshot.monitors:
        if report.status.cell_scores is not None:
            for cell, score in report.status.cell_scores.select("cell_id", "score").iter_rows():
                gauge.labels(report.region, report.monitor, cell).set(score)
    return gauge


def scrape(collector: Collector, repeats: int = 3) -> tuple[float, int]:
    """The median wall time of a scrape over HTTP, and its number of series."""
    with serve("127.0.0.1", 0, service_routes([collector], lambda: True, lambda: True)) as port:
        times_s = []
        for _ in range(repeats):
            started_s = perf_counter()
            with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
                lines = response.read().splitlines()
            times_s.append(perf_counter() - started_s)
    return median(times_s), sum(not line.startswith(b"#") for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--region-size", type=int, default=2_000)
    options = parser.parse_args()
    print(f"{'cells':>8} {'regions':>8}  {'scrape of':18} {'seconds':>8} {'series':>8}")
    for cells in options.cells:
        regions = max(1, cells // options.region_size)
        snapshot, state = network(cells, regions)
        collectors = {
            "worker": SnapshotCollector(lambda snapshot=snapshot: snapshot),
            "console": ConsoleCollector(state),
            "a gauge per cell": gauge_per_cell(snapshot),
        }
        for name, collector in collectors.items():
            seconds, series = scrape(collector)
            print(f"{cells:8,} {regions:8}  {name:18} {seconds:8.3f} {series:8,}")


if __name__ == "__main__":
    main()
