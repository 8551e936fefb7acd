"""Small-cell towns in which groups drive along roads, among lone movers and users at rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats
from ranwatch.producers.simulator.channel import receive
from ranwatch.producers.simulator.layout import SECTORS, hexagonal
from ranwatch.producers.simulator.network import Network
from ranwatch.producers.simulator.radio import START_MS
from ranwatch.producers.simulator.reports import AUDIBLE_SINR_DB, rounded
from ranwatch.producers.simulator.roads import BLOCK_M, OnRoads, drive, turn_off
from ranwatch.producers.simulator.simulation import Batch, Scenario, Simulation

_BATCH_MS = 5000
_ACTIVITY = 0.9
_SPACING_M = 200
_REPORTED_CELLS = 6
_SPEEDS_M_S = (8, 14)
_CONVOY_M = 40.0
_ROAD_WIDTH_M = 10.0
_LEAST_ARI = 0.75
"""Routes are random, so two parties may share a road for a minute, and are then one group to any observer."""


@dataclass(frozen=True)
class Party:
    """Users who travel together."""

    size: int
    arrives_s: float = 0
    leaves_s: float = np.inf
    follows: int | None = None
    """The place in the list of an earlier party, with which this one travels until `parts_s`."""
    parts_s: float = np.inf


def road_traffic(
    seed: int,
    parties: Sequence[Party],
    *,
    static: int = 0,
    lone: int = 0,
    cells: int = 57,
    duration_s: float = 120,
    period_s: float = 1.0,
) -> Simulation:
    """Any parties on a network of any size. The truth is each user's group at the end."""
    random = np.random.default_rng([seed, 4])
    network = hexagonal(ceil(cells / SECTORS), _SPACING_M, seed=seed)
    network = replace(network, shadowing_db=6.0, shadowing_correlation_m=25.0)
    everyone = [*parties, *[Party(1)] * (lone + static)]
    party = np.repeat(np.arange(len(everyone)), [each.size for each in everyone])
    movement = _journeys(everyone, party, len(everyone) - static, network, duration_s, random)
    stays_s = np.array([(each.arrives_s, each.leaves_s) for each in everyone])[party]
    user_ids = pl.Series([f"ue-{number + 1}" for number in random.permutation(len(party))])

    leaders = [
        n if each.follows is None or each.parts_s < duration_s else each.follows
        for n, each in enumerate(parties)
    ]
    names = [f"party-{leader + 1}" for leader in leaders] + ["ungrouped"] * lone + ["static"] * static
    truth = {
        user: names[n] for user, n in zip(user_ids, party, strict=True) if everyone[n].leaves_s >= duration_s
    }
    end_ms = START_MS + round(1000 * duration_s)
    times_ms = np.arange(START_MS, end_ms, round(1000 * period_s))
    batches = _reports(network, movement, user_ids, stays_s, times_ms, random)
    check = {"groups": {"ari_at_least": _LEAST_ARI, "users": truth}}
    return Simulation(network.inventory(), START_MS, end_ms, batches, {"checks": [check]})


def _journeys(
    parties: Sequence[Party],
    party: np.ndarray,
    moving: int,
    network: Network,
    duration_s: float,
    random: np.random.Generator,
) -> OnRoads:
    count = len(parties)
    radius_m = max(1.5 * BLOCK_M, 0.5 * network.spacing_m * len(network.sites_m) ** 0.5)
    blocks = ceil(duration_s * _SPEEDS_M_S[1] / BLOCK_M) + 3
    places = np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count)) * radius_m / BLOCK_M
    starts = np.column_stack([places.real, places.imag]).astype(np.intp)
    routes = drive(starts, random.integers(4, size=count), blocks, radius_m, random)
    speed_m_s = random.uniform(*_SPEEDS_M_S, count) * (np.arange(count) < moving)
    head_start_m = random.uniform(0, BLOCK_M, count)
    for n, each in enumerate(parties):
        if (leader := each.follows) is not None:
            routes[n], speed_m_s[n], head_start_m[n] = routes[leader], speed_m_s[leader], head_start_m[leader]
            fork = int(min((head_start_m[n] + each.parts_s * speed_m_s[n]) / BLOCK_M, blocks - 1))
            routes[n, fork:] = turn_off(routes[n, fork:], radius_m, random)
    return OnRoads(
        routes[party],
        speed_m_s[party],
        head_start_m[party] + random.uniform(0, _CONVOY_M, len(party)),
        random.uniform(-0.5, 0.5, (len(party), 2))
        * np.where(party < moving, _ROAD_WIDTH_M, BLOCK_M)[:, None],
    )


def _reports(
    network: Network,
    movement: OnRoads,
    user_ids: pl.Series,
    stays_s: Floats,
    times_ms: np.ndarray,
    random: np.random.Generator,
) -> Iterator[Batch]:
    carrier, unserved = np.zeros(movement.count, np.intp), np.full(movement.count, -1)
    for batch_ms in np.split(times_ms, np.flatnonzero(np.diff(times_ms // _BATCH_MS)) + 1):
        elapsed_s = (batch_ms - START_MS) / 1000
        channel = receive(
            network, movement.positions_m(elapsed_s), carrier, unserved, None, _ACTIVITY, random
        )
        sinr_db = channel.sinr_db(channel.rsrp_dbm, channel.wideband_mw[..., None])
        best = np.argsort(-sinr_db, axis=2)[..., :_REPORTED_CELLS]
        present = (stays_s[:, 0] <= elapsed_s[:, None]) & (elapsed_s[:, None] < stays_s[:, 1])
        step, user, place = np.nonzero(np.broadcast_to(present[..., None], best.shape))
        slot = best[step, user, place]
        columns = {
            "time_ms": batch_ms[step],
            "ue_id": user_ids.gather(user),
            "cell_id": network.cell_ids.gather(channel.cells[user, slot]),
            "sinr_db": rounded(sinr_db[step, user, slot], 0.5, AUDIBLE_SINR_DB, 40),
        }
        if len(step):
            yield {"sinr": pl.DataFrame(columns)}


def mobility_groups(
    seed: int, *, users: int = 200, cells: int = 57, sizes: tuple[int, int] = (4, 16), duration_s: float = 120
) -> Simulation:
    """Groups drive through a small-cell town; a fifth of the users are at rest and a tenth move alone."""
    random = np.random.default_rng(seed)
    drawn = random.integers(sizes[0], sizes[1] + 1, users)
    drawn = drawn[np.cumsum(drawn) <= 0.7 * users]
    parties, lone = [Party(size) for size in drawn.tolist()], users // 10
    static = users - lone - int(drawn.sum())
    return road_traffic(seed, parties, static=static, lone=lone, cells=cells, duration_s=duration_s)


def mobility_changes(seed: int) -> Simulation:
    """A crowd of 50 sets out at 100 s and splits in two at 200 s; one half is gone at 360 s."""
    crowd = [Party(26, arrives_s=100), Party(24, arrives_s=100, leaves_s=360, follows=0, parts_s=200)]
    return road_traffic(seed, [*crowd, Party(6), Party(5)], static=10, lone=4, cells=111, duration_s=480)


SCENARIOS: dict[str, Scenario] = {"mobility-groups": mobility_groups, "mobility-changes": mobility_changes}
