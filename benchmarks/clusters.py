"""Cell clusters: quality beside the paper and METIS alone, stability, scale and throughput.

python -m benchmarks.clusters [alpha] [quality] [relations] [stability] [scale] [throughput] [--seed N]
"""

import argparse
import resource
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from benchmarks.cluster_feeds import inside, windows
from ranwatch.core.calendar import DAY_MS, HOUR_MS, SECOND_MS
from ranwatch.core.inventory import Cells
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.models.clusters.metis import balanced_cut
from ranwatch.models.clusters.missing import likely_missing
from ranwatch.models.clusters.sectors import crossing
from ranwatch.monitors.base import Window
from ranwatch.monitors.clusters import methods
from ranwatch.monitors.clusters.monitor import ClusterMonitor
from ranwatch.monitors.clusters.network import HandoverNetwork
from ranwatch.monitors.clusters.settings import ClusterSettings
from ranwatch.monitors.clusters.state import ClusterState
from ranwatch.producers.simulator.scenarios.clusters import town
from ranwatch.producers.trace.reader import Trace
from ranwatch.streams.state_codec import encode_state

COUNTS = (5, 10, 20)
REAL = Path(__file__).resolve().parents[2] / "shared" / "data" / "traces" / "handover-clusters"


def sectors_of(cells, records):
    network = HandoverNetwork()
    network.learn(Window(0, DAY_MS, records, cells=Cells(cells)))
    return network.sectors(network.graph.attempts)[1]


def real_sectors():
    if not REAL.is_dir():
        print("skipped: the real graph is not at ../shared")
        return None
    trace = Trace(REAL, Settings())
    return sectors_of(trace.cells, pl.concat(trace.records("handovers")))


def figures(sectors, labels):
    share = 1 - sectors.crossing_share(labels)
    return f"{share:7.1%} ({sectors.spread(labels):4.1f})"


def mean_distance_km(sectors, labels):
    apart_km = np.linalg.norm(sectors.place_km[:, None] - sectors.place_km, axis=2)
    return apart_km[np.triu(labels[:, None] == labels, 1)].mean()


def alpha(seed):
    """The paper's figures on the real graph: share inside (deviation of size), distance within clusters."""
    if not (sectors := real_sectors()):
        return
    print("alpha", *(f"{f'K = {count}':>23}" for count in COUNTS))
    for value in (0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95):
        options = ClusterSettings(method="location", alpha=value)
        found = [methods.clustered(sectors, count, options) for count in COUNTS]
        print(
            f"{value:5}",
            *(f"{figures(sectors, one)} {mean_distance_km(sectors, one):5.2f} km" for one in found),
        )


def quality(seed):
    """Share inside (deviation of size) on the real graph. METIS: the best of 30 runs with no tiny cluster."""
    if not (sectors := real_sectors()):
        return
    unmapped = replace(sectors, place_km=np.full_like(sectors.place_km, np.nan))
    print(" K", *(f"{name:>14}" for name in ("distance", "location", "METIS", "partition", "no coordinates")))
    for count in COUNTS:
        found = [
            methods.clustered(sectors, count, ClusterSettings(method=name))
            for name in ("distance", "location")
        ]
        cuts = [
            balanced_cut(sectors.handovers, sectors.cells, count, run, 0.1 * (1 + run % 6))
            for run in range(30)
        ]
        usable = [
            cut
            for cut in cuts
            if np.bincount(cut, minlength=count).min() > 1 and sectors.spread(cut) <= sectors.spread(found[1])
        ]
        found.append(min(usable, key=lambda cut: crossing(sectors.handovers, cut)))
        found += [methods.clustered(graph, count, ClusterSettings()) for graph in (sectors, unmapped)]
        print(f"{count:2}", *(figures(sectors, labels) for labels in found))


def relations(seed):
    """Missing relations: 2% of the real graph's pairs with over 5% of a cell's handovers are hidden."""
    if not real_sectors():
        return
    network, trace = HandoverNetwork(), Trace(REAL, Settings())
    network.learn(Window(0, DAY_MS, pl.concat(trace.records("handovers"))))
    source, target, attempts = (
        network.graph.source,
        network.graph.target,
        network.graph.attempts.astype(float),
    )
    cells, random = network.cells.height, np.random.default_rng(seed)
    key, pair = source * cells + target, np.minimum(source, target) * cells + np.maximum(source, target)
    strong = np.flatnonzero(attempts > np.maximum(100, 0.05 * np.bincount(source, attempts)[source]))
    print("hidden      found  rows  rows with none hidden")
    for name, unit in (("one way", key), ("both ways", pair)):
        found, rows = [], []
        for _ in range(20):
            chosen = random.choice(strong, len(strong) // 50, replace=False)
            kept = ~np.isin(unit, unit[chosen])
            start, end, *_ = likely_missing(source[kept], target[kept], attempts[kept], cells)
            found.append(np.isin(key[chosen], start * cells + end).mean())
            rows.append(len(start))
        usual = len(likely_missing(source, target, attempts, cells)[0])
        print(f"{name:10} {np.mean(found):6.0%} {np.mean(rows):5.0f} {usual:22}")


def stability(seed):
    """A month, steady or with a road that opens on day 10. Shares are of day 24's handovers."""
    print("cells  road  changes  moved  day-10 clusters  day-24 clusters  from nothing")
    for cells, road_day in ((300, None), (300, 10), (3000, None), (3000, 10)):
        simulation = town(seed, cells, road_day=road_day, period_ms=6 * HOUR_MS)
        monitor, clusters, last_day = ClusterMonitor(Settings(), ClusterState()), {}, []
        for window in windows(simulation, 6 * HOUR_MS):
            monitor.assess(window)
            day = (window.end_ms - simulation.start_ms) / DAY_MS
            clusters[day] = monitor.state.network.cluster
            last_day += [window.records] * (23 < day <= 24)
        records, state = pl.concat(last_day), monitor.state
        fresh = methods.clustered(sectors_of(simulation.cells, records), state.made.count, ClusterSettings())
        ids = state.network.cells.select("cell_id")
        shares = [
            inside(records, ids.with_columns(cluster=one)) for one in (clusters[10], clusters[24], fresh)
        ]
        print(
            f"{cells:5} {'yes' if road_day else 'no':>5} {state.changes:8} {state.moved_cells / cells:6.1%}",
            *(f"{share:15.1%}" for share in shares),
        )


def country(seed, cells=50_000, neighbours=20):
    """Towns of all sizes, with handovers that differ by orders of magnitude as real ones do."""
    random = np.random.default_rng(seed)
    towns = random.uniform(0, 300, (150, 2))
    weight = random.pareto(1.5, len(towns)) + 1
    home = random.choice(len(towns), cells, p=weight / weight.sum())
    km = towns[home] + random.normal(size=(cells, 2)) * random.choice([3, 15], (cells, 1), p=[0.7, 0.3])
    target = KDTree(km).query(km, neighbours + 1)[1][:, 1:]
    usual = 500 * np.exp(-np.arange(neighbours) / 4) * random.lognormal(0, 1.2, target.shape)
    ids = "cell-" + pl.Series(np.arange(cells)).cast(pl.String)
    inventory = pl.DataFrame({"cell_id": ids, "latitude": km[:, 0] / 111, "longitude": km[:, 1] / 111})
    relations = {
        "source_cell_id": ids.gather(np.arange(cells).repeat(neighbours)),
        "target_cell_id": ids.gather(target.ravel()),
        "attempts": 1 + random.poisson(usual.ravel()),
    }
    return Cells(inventory), canonical("handovers", pl.DataFrame(relations))


def scale(seed):
    """CPU-seconds for a whole window, with the first clustering and with a scheduled one. Run it first."""
    print(" cells  relations  method         K  first  scheduled  inside  deviation  peak MB  state MB")
    for cells, options in (
        (5_000, {}),
        (50_000, {}),
        (50_000, {"count": 1000}),
        (50_000, {"count": 1000, "method": "location"}),
    ):
        inventory, records = country(seed, cells)
        monitor, seconds = ClusterMonitor(Settings(clusters=options), ClusterState()), []
        for week in range(2):
            started_s = process_time()
            monitor.assess(Window(week * 7 * DAY_MS, (week + 1) * 7 * DAY_MS, records, cells=inventory))
            seconds.append(process_time() - started_s)
        made, peak_mb = monitor.state.made, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{cells:6} {records.height:10} {monitor.settings.method:>9} {made.count:7}",
            f"{seconds[0]:6.1f}",
            f"{seconds[1]:10.1f} {monitor.view()['inside_share']:7.1%} {made.spread:10.1f} {peak_mb:8.0f}",
            f"{len(encode_state(monitor.state)) / 1e6:9.1f}",
        )


def throughput(seed):
    """The monitor's CPU time, with all of its clustering."""
    print("cells  period  windows  records  µs per record")
    for cells, period_ms, count in (
        (60, 10 * SECOND_MS, 8640),
        (60, HOUR_MS, 720),
        (5000, 10 * SECOND_MS, 720),
        (5000, HOUR_MS, 192),
    ):
        simulation = town(seed, cells, days=count * period_ms / DAY_MS, period_ms=period_ms)
        monitor, laps = ClusterMonitor(Settings(), ClusterState()), []
        for window in windows(simulation, period_ms):
            started_s = process_time()
            monitor.assess(window)
            laps.append((1e6 * (process_time() - started_s), window.records.height))
        spent_us, records = np.array(laps).T
        print(
            f"{cells:5} {period_ms // 1000:5} s {count:8} {records.sum():8.0f}",
            f"{spent_us.sum() / records.sum():14.2f}",
        )


def main():
    parts = {part.__name__: part for part in (scale, alpha, quality, relations, stability, throughput)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part {', '.join(unknown)}")
    import sklearn.cluster  # noqa: F401  (so that no figure includes the import)

    with threadpool_limits(1):
        for name in arguments.parts or parts:
            print(f"\n{parts[name].__doc__}")
            parts[name](arguments.seed)


if __name__ == "__main__":
    main()
