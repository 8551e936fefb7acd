"""Mobility groups: scale, projection against a refit, and accuracy beside the paper's pipeline.

python -m benchmarks.mobility [scale] [projection] [accuracy] [--seed N]
"""

import argparse
import resource
from dataclasses import dataclass, field
from time import process_time
from unittest.mock import patch

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.preprocessing import normalize
from tensorly.decomposition import parafac
from threadpoolctl import threadpool_limits

from benchmarks import mobility_feeds as feeds
from benchmarks.programs import SHARED
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.models.mobility import clustering, decomposition, membership
from ranwatch.models.mobility.entries import NONE
from ranwatch.monitors.mobility.grouping import GroupingStep
from ranwatch.monitors.mobility.monitor import MobilityMonitor
from ranwatch.producers.simulator.scenarios.mobility import mobility_groups
from ranwatch.streams.replay import Replay
from ranwatch.streams.state_codec import encode_state

SIZES = ((20_000, 501, 90), (2_000, 5_001, 90), (2_000, 51, 90), (200, 60, 180))
"""Users, cells and seconds. The largest comes first, since only a process's peak memory can be read."""
TRACES = ("sinr-three-groups", "sinr-with-static", "sinr-five-groups")
COPIES = 8
TOWNS = 20


@dataclass
class Stopwatch:
    laps_s: list = field(default_factory=list)

    def around(self, function):
        def timed(*arguments, **options):
            started_s = process_time()
            result = function(*arguments, **options)
            self.laps_s.append(process_time() - started_s)
            return result

        return timed


def scale(seed):
    print(
        "users   cells  × real time  µs/record: engine  monitor  state MB  ARI   peak MB with the simulator"
    )
    for users, cells, duration_s in SIZES:
        simulation = mobility_groups(seed, users=users, cells=cells, duration_s=duration_s)
        replay = Replay(Settings(monitors=["mobility"]), Inventory(simulation.cells))
        engine, own, records = Stopwatch(), Stopwatch(), 0
        with patch.object(MobilityMonitor, "assess", own.around(MobilityMonitor.assess)):
            for batch in simulation.batches:
                records += len(batch["sinr"])
                engine.around(replay.feed_together)(batch)
            engine.around(replay.finish)()
        monitor = replay.monitor("mobility", "default")
        index, _ = feeds.accuracy(feeds.truth_of(simulation), feeds.groups_of(monitor))
        print(
            f"{users:6} {cells:6} {duration_s / sum(engine.laps_s):12.1f}"
            f" {1e6 * sum(engine.laps_s) / records:18.2f} {1e6 * sum(own.laps_s) / records:8.2f}"
            f" {len(encode_state(monitor.state)) / 1e6:9.1f}  {index:.3f}"
            f" {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}"
        )


def projection(seed):
    simulation = mobility_groups(seed, users=2000, cells=30, sizes=(40, 100), duration_s=150)
    truth, monitor = feeds.truth_of(simulation), feeds.new_monitor()
    whole, model, rows = Stopwatch(), Stopwatch(), []
    for window in feeds.windows_of(feeds.records_of(simulation)):
        fits = feeds.gauge(monitor, "refits")
        with patch.object(GroupingStep, "_propose", model.around(GroupingStep._propose)):
            whole.around(monitor.assess)(window)
        if monitor.status().learnt == 1 and feeds.gauge(monitor, "refits") == fits:
            refit_s, refitted = _refit_whole_window(monitor)
            found = (feeds.groups_of(monitor), refitted, paper_pipeline(dense_window(monitor)))
            indices = [feeds.accuracy(truth, groups)[0] for groups in found]
            rows.append((model.laps_s[-1], whole.laps_s[-1], refit_s, *indices))
    model_s, whole_s, refit_s, *indices = np.mean(rows, axis=0)
    print(f"2,000 users and 30 cells; means of the {len(rows)} full windows that had no refit")
    ours, refitted, paper = indices
    for name, cost_s, index in (
        ("TensorLy's refit of the window", refit_s, refitted),
        ("a step by projection", model_s, ours),
        ("the whole step, from raw reports", whole_s, ours),
    ):
        print(f"{name:33} {1e3 * cost_s:6.1f} ms  1/{refit_s / cost_s:<4.0f} ARI {index:.3f}")
    print(f"the paper's pipeline{'':32}ARI {paper:.3f}")


def _refit_whole_window(monitor):
    """The seconds of `parafac` alone, on its defaults, and the groups that our clustering finds from it."""
    tensor, users, settings = monitor.state.tensor, monitor.state.users, monitor.settings
    cells = np.arange(len(tensor.heard_cells))
    dense = tensor.slices(np.arange(len(users))).dense(cells)
    rank = int(np.clip(decomposition.estimate_rank(dense), settings.min_rank, settings.max_rank))
    watch = Stopwatch()
    _, (_, time_factors, cell_factors) = watch.around(_cp)(dense, rank)
    movers = np.flatnonzero(~users["static"])
    slices = tensor.slices(movers)
    model = decomposition.CpModel(cells, normalize(cell_factors, axis=0), normalize(time_factors, axis=0))
    _, embeddings, _ = decomposition.project(model, slices, new_step=False)
    labels = membership.merge(slices, clustering.find_cores(embeddings, slices.known, "hdbscan", 3))
    proposed = clustering.nearest_group(embeddings, slices.known, labels)
    labels = membership.confirm(slices, labels, proposed, np.zeros(len(movers), bool), 3)
    return watch.laps_s[0], _named(tensor.users.ids.gather(movers), labels)


def dense_window(monitor):
    """The monitor's window as its users and a dense (users, steps, cells) tensor."""
    tensor = monitor.state.tensor
    users = np.flatnonzero(tensor.users.in_use)
    return tensor.users.ids.gather(users), tensor.slices(users).dense(np.arange(len(tensor.heard_cells)))


def paper_pipeline(window):
    """Rank from the singular values, CP of all users, and DBSCAN on their normalised factors."""
    user_ids, dense = window
    _, (user_factors, _, _) = _cp(dense, decomposition.estimate_rank(dense, energy_share=0.9))
    points = normalize(normalize(user_factors, axis=0))
    return _named(user_ids, DBSCAN(clustering.PAPER_EPSILON, min_samples=3).fit_predict(points))


def _cp(dense, rank):
    return parafac(dense, rank, init="random", random_state=0)


def _named(user_ids, labels):
    return {user: "ungrouped" if n == NONE else f"G{n}" for user, n in zip(user_ids, labels, strict=True)}


def _three_ways(records, truth):
    ours, with_dbscan = feeds.watch(records), feeds.watch(records, clustering="dbscan")
    found = feeds.groups_of(ours), feeds.groups_of(with_dbscan), paper_pipeline(dense_window(ours))
    return [feeds.accuracy(truth, groups)[0] for groups in found]


def accuracy(seed):
    references = {}
    if (SHARED / "data").is_dir():
        references = {name: feeds.read_trace(SHARED / "data" / "traces" / name) for name in TRACES}
    else:
        print("The ns-3 traces are left out: there is no reference data at ../shared.")
    rows = {name: _three_ways(*case) for name, case in references.items()}
    towns = [(feeds.records_of(town), feeds.truth_of(town)) for town in map(mobility_groups, range(TOWNS))]
    indices = [_three_ways(*town) for town in towns]
    for summary in (np.mean, np.min):
        rows[f"mobility-groups, {summary.__name__} of {TOWNS}"] = summary(indices, axis=0)
    print(f"{'adjusted Rand index':32}   ours  DBSCAN   paper")
    for name, row in rows.items():
        print(f"{name:32}" + " ".join(f"{index:7.3f}" for index in row))
    for name in feeds.PERTURBATIONS if references else ():
        scores = np.array(
            [
                feeds.perturbed_accuracy(records, truth, name, number)
                for records, truth in references.values()
                for number in range(seed, seed + COPIES)
            ]
        )
        right = np.count_nonzero((scores[:, 0] > 0.9999) & (scores[:, 1] == 0))
        print(f"ns-3, {name:38} {right}/{len(scores)} copies all right, worst ARI {scores[:, 0].min():.3f}")
    for name, (records, _) in {"mobility-groups": towns[0], **references}.items():
        print(f"next cell right in {name}: {_next_cell_share(records):.0%}")


def _next_cell_share(records):
    """Of the forecasts made in the step before a group changed cell."""
    monitor, before, hits = feeds.new_monitor(), {}, []
    for window in feeds.windows_of(records):
        monitor.assess(window)
        now = monitor.current()
        for name in before.keys() & now.keys():
            if before[name]["path"][-1] != now[name]["path"][-1]:
                hits.append(before[name]["next_cell"] == now[name]["path"][-1])
        before = now
    return np.mean(hits)


def main():
    parts = {part.__name__: part for part in (scale, projection, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part named {', '.join(sorted(unknown))}")
    with threadpool_limits(1):
        # Libraries load on first use, which is no part of a step's cost.
        feeds.watch(feeds.records_of(mobility_groups(0, users=40, duration_s=60)))
        for name in options.parts or parts:
            parts[name](options.seed)
            print()


if __name__ == "__main__":
    main()
