"""Macro networks in which cells fail."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from ranwatch.core.records import DATA_STREAMS, Stream
from ranwatch.producers.simulator.faults import AnyFault, Fault
from ranwatch.producers.simulator.layout import SECTORS, hexagonal
from ranwatch.producers.simulator.movement import Crowd, Standing, Wandering
from ranwatch.producers.simulator.radio import START_MS, Timing, simulate
from ranwatch.producers.simulator.roads import BLOCK_M, OnRoads, drive
from ranwatch.producers.simulator.simulation import Scenario, Simulation

INNER_SITES = 7


def sleeping_cell(
    seed: int, *, duration_s: float = 240, fault_s: float | None = 150, users: int = 420, speed_kmh: float = 3
) -> Simulation:
    """19 rural sites with walking users around the inner seven; one sector loses 50 dB after 150 s."""
    network = hexagonal(19, 1750, seed=seed, penetration_db=15)
    cell_id = network.cell_ids[int(np.random.default_rng(seed).integers(INNER_SITES * SECTORS))]
    crowd = Crowd(Wandering(network, users, speed_kmh, seed=seed, sites=INNER_SITES))
    timing = Timing(duration_s, step_s=0.5, batch_s=20)
    faults = [] if fault_s is None else [Fault(cell_id, fault_s, loss_db=50)]
    return simulate(network, [crowd], timing, seed=seed, faults=faults, streams=["mdt"])


def healthy(seed: int) -> Simulation:
    """The network of sleeping-cell for ten minutes, without a fault."""
    return sleeping_cell(seed, duration_s=600, fault_s=None)


def city(
    seed: int,
    *,
    duration_s: float = 600,
    start_ms: int = START_MS,
    streams: Sequence[Stream] = DATA_STREAMS,
    further_faults: Sequence[AnyFault] = (),
) -> Simulation:
    """A town on two carriers with all four streams; one cell dies and recovers, and another loses 12 dB."""
    # Steep tilts and thick walls, so that a dead cell leaves users without service whom tilting wins back.
    network = hexagonal(INNER_SITES, 600, seed=seed, carriers=2, tilt_deg=15, penetration_db=25)
    random = np.random.default_rng(seed)
    dead = network.cell_ids[int(random.integers(SECTORS))]
    # On the other carrier, so that the two faults do not blur each other.
    sick = network.cell_ids[
        SECTORS + int(random.integers(SECTORS)) + 2 * SECTORS * int(random.integers(1, 7))
    ]
    crowds = [
        Crowd(Wandering(network, 900, 3, seed=seed)),
        Crowd(Wandering(network, 300, 30, seed=seed)),
        Crowd(_buses(duration_s, random), tracked=True),
        Crowd(Standing(Wandering(network, 6, seed=seed).places_m), tracked=True),
    ]
    faults = [Fault(dead, 150, 330), Fault(sick, 400, loss_db=12, deadline_s=60)]
    faults = [fault for fault in faults if fault.start_s < duration_s]
    timing = Timing(duration_s, kpi_period_s=30, start_ms=start_ms)
    return simulate(network, crowds, timing, seed=seed, faults=[*faults, *further_faults], streams=streams)


def _buses(duration_s: float, random: np.random.Generator) -> OnRoads:
    """Three, which set out from different parts of the town."""
    speed_m_s = np.array([8.0, 10.0, 12.0])
    blocks = ceil(duration_s * speed_m_s.max() / BLOCK_M) + 2
    routes = drive(np.array([[-4, -2], [4, -2], [0, 4]]), random.integers(4, size=3), blocks, 600, random)
    bus = np.repeat(np.arange(3), [10, 8, 6])
    return OnRoads(
        routes[bus], speed_m_s[bus], random.uniform(0, 12, len(bus)), random.uniform(-1, 1, (len(bus), 2))
    )


def large_network(
    cells: int,
    *,
    seed: int = 0,
    regions: int = 1,
    carriers: int = 1,
    streams: Sequence[Stream] = DATA_STREAMS,
    timing: Timing = Timing(60),  # noqa: B008 (it is frozen)
    users_per_cell: float = 10,
    tracked_share: float = 0.02,
    speed_kmh: float = 10,
    faults: Sequence[Fault] = (),
) -> Simulation:
    """An urban network of any size, rounded up to whole sites, for benchmarks and tests."""
    network = hexagonal(ceil(cells / (SECTORS * carriers)), seed=seed, carriers=carriers, regions=regions)
    users = round(users_per_cell * len(network.site))
    tracked = round(tracked_share * users)
    crowds = [
        Crowd(Wandering(network, users - tracked, speed_kmh, seed=seed)),
        Crowd(Wandering(network, tracked, speed_kmh, seed=seed + 1), tracked=True),
    ]
    return simulate(network, crowds, timing, seed=seed, faults=faults, streams=streams)


SCENARIOS: dict[str, Scenario] = {"sleeping-cell": sleeping_cell, "healthy": healthy, "city": city}
