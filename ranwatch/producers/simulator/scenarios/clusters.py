"""Weeks of handover counters in a town whose traffic stays as it is, or gains a road."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from ranwatch.core.calendar import DAY_MS, HOUR_MS, Calendar, epoch_ms
from ranwatch.core.records import canonical
from ranwatch.producers.simulator.counter_network import HANDOVER_SUCCESS, CounterNetwork
from ranwatch.producers.simulator.simulation import Batch, Simulation, alert_check, expected_event

START_MS = epoch_ms("2026-03-02T00:00:00Z")
# Handovers an hour from each cell along the road to the next, over those of an average cell.
ROAD_LOAD = 3.0
_FOLLOWED_WITHIN_MS = 14 * DAY_MS


def town(
    seed: int, cells: int = 300, days: float = 30, road_day: int | None = None, period_ms: int = HOUR_MS
) -> Simulation:
    """A month of hourly handovers among 300 cells, with no change: the clusters should stay."""
    network = CounterNetwork(seed, cells, Calendar())
    times_ms = range(START_MS, START_MS + round(days * DAY_MS), period_ms)
    batches = network.batches(times_ms, streams=["handovers"])
    truth: dict[str, Any] = {"checks": [alert_check("clusters_changed", [])]}
    if road_day is not None:
        opens_ms, road = START_MS + road_day * DAY_MS, _road(network)
        batches = _with_road(batches, network, road, opens_ms)
        # Any cell may move once the road is open, and none before.
        span_ms = (opens_ms, opens_ms + _FOLLOWED_WITHIN_MS, times_ms.stop)
        events = [expected_event(cell, *span_ms) for cell in network.cells["cell_id"]]
        truth["checks"] = [alert_check("clusters_changed", events, find_at_least=1)]
        truth["road"] = network.cells["cell_id"].gather(road).to_list()
    return Simulation(_planned(network.cells), START_MS, times_ms.stop, batches, truth)


def _planned(cells: pl.DataFrame) -> pl.DataFrame:
    """One carrier, PCIs in order, and four tracking areas drawn with a ruler."""
    north, east = (pl.col(name) > pl.col(name).median() for name in ("latitude", "longitude"))
    plan = cells.with_columns(earfcn=1300, pci=pl.int_range(pl.len()) % 504, tac=101 + 2 * north + east)
    return canonical("cells", plan)


def _road(network: CounterNetwork) -> np.ndarray:
    """The cells that serve a straight road across town, in order: one for each site."""
    random = np.random.default_rng([network.seed, 1])
    places = network.cells.select("latitude", "longitude").to_numpy()
    places = (places - places.min(axis=0)) / np.ptp(places, axis=0) - 0.5
    angle = random.uniform(0, np.pi)
    points = np.linspace(-0.45, 0.45, 400)[:, None] * [np.cos(angle), np.sin(angle)]
    serving = np.linalg.norm(points[:, None] - places, axis=2).argmin(axis=1)
    return np.array(list(dict.fromkeys(serving.tolist())))


def _with_road(
    batches: Iterator[Batch], network: CounterNetwork, road: np.ndarray, opens_ms: int
) -> Iterator[Batch]:
    random, ids = np.random.default_rng([network.seed, 2]), network.cells["cell_id"]
    source, target = np.r_[road[:-1], road[1:]], np.r_[road[1:], road[:-1]]
    relations = pl.DataFrame({"source_cell_id": ids.gather(source), "target_cell_id": ids.gather(target)})
    keys = "time_ms", *relations.columns
    for batch in batches:
        usual = batch["handovers"]
        load = usual.filter(pl.col("time_ms") >= opens_ms).group_by("time_ms").agg(pl.sum("attempts"))
        driven = load.join(relations, how="cross").sort(keys)
        attempts = random.poisson(driven["attempts"].to_numpy() * ROAD_LOAD / len(ids))
        driven = driven.with_columns(attempts=attempts, successes=random.binomial(attempts, HANDOVER_SUCCESS))
        both = pl.concat([usual, canonical("handovers", driven)])
        yield {"handovers": both.group_by(keys).sum().sort(keys)}


def new_road(seed: int) -> Simulation:
    """The same month, but a busy road opens on day 10: the clusters should follow it."""
    return town(seed, road_day=10)


SCENARIOS = {"clusters-steady": town, "clusters-new-road": new_road}
