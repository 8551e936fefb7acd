"""Small networks, and ways to feed them to the monitor."""

import numpy as np
import polars as pl

from ranwatch.core.calendar import DAY_MS
from ranwatch.core.inventory import Cells
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.models.clusters.sectors import Sectors
from ranwatch.monitors.base import Window
from ranwatch.monitors.clusters.monitor import ClusterMonitor
from ranwatch.monitors.clusters.state import ClusterState


def handovers(*rows):
    """Rows of source, target, attempts and optionally successes."""
    names = "source_cell_id", "target_cell_id", "attempts", "successes"
    return canonical("handovers", pl.DataFrame([dict(zip(names, row, strict=False)) for row in rows]))


def both_ways(*rows):
    return handovers(*rows, *((target, source, *counts) for source, target, *counts in rows))


def cliques(*groups, attempts=1000):
    """Each group is a string of one-letter cells that all exchange handovers."""
    return handovers(*((a, b, attempts) for group in groups for a in group for b in group if a != b))


def inventory(retired=(), **columns):
    return Cells(pl.DataFrame({name: list(values) for name, values in columns.items()}), retired)


def day(number, records, cells=None, **more):
    return Window(number * DAY_MS, (number + 1) * DAY_MS, records, cells=cells or Cells(), **more)


def monitor_after(*given, **options):
    monitor = ClusterMonitor(Settings(clusters=options), ClusterState())
    for window in given:
        monitor.assess(window)
    return monitor


def groups(monitor):
    table = monitor.tables()["clusters"]
    return sorted("".join(part["cell_id"]) for part in table.partition_by("cluster"))


def scattered(seed, count, most_cells=1):
    """Sectors in three towns, whose handovers differ by orders of magnitude."""
    random = np.random.default_rng(seed)
    place_km = random.uniform(0, 10, (3, 2))[random.integers(3, size=count)] + random.normal(size=(count, 2))
    apart_km = np.linalg.norm(place_km[:, None] - place_km, axis=2)
    target = apart_km.argsort(axis=1)[:, 1:7]
    source = np.arange(count).repeat(target.shape[1])
    attempts = np.ceil(random.lognormal(5, 2, len(source)))
    sector = np.r_[np.arange(count), np.arange(count).repeat(random.integers(most_cells, size=count))]
    return Sectors.of_cells(sector, place_km[sector], source, target.ravel(), attempts)
