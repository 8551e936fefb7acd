"""Weeks of KPIs and handover counters, with night sleep, a holiday, a clock change and planted faults."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranwatch.core.calendar import DAY_MS, HOUR_MS, SECOND_MS, Calendar, epoch_ms
from ranwatch.core.records import Stream
from ranwatch.producers.simulator.counter_network import CounterFault, CounterNetwork
from ranwatch.producers.simulator.layout import SECTORS
from ranwatch.producers.simulator.simulation import Scenario, Simulation, alert_check, expected_event

START = "2026-03-16T00:00:00+02:00"
"""A Monday. Summer time begins on the 14th day, and the 19th is Good Friday."""
CALENDAR = Calendar("Europe/Helsinki", ("FI",))
LEARNING_DAYS = 4
FAULT_HOURS = 5


def counter_simulation(
    seed: int,
    cells: int = 60,
    days: float = 21,
    *,
    faults: int | Sequence[CounterFault] = 6,
    period_s: int = 3600,
    streams: Sequence[Stream] = ("kpis", "handovers"),
    extra_kpis: int = 0,
    regions: int = 1,
    start: str = START,
    calendar: Calendar = CALENDAR,
) -> Simulation:
    """Three weeks of hourly KPIs and handover counters from 60 cells, with six faults.

    `faults` is a list, or how many to plant after the fourth day. Four KPIs come before `extra_kpis`.
    """
    network = CounterNetwork(seed, cells, calendar, regions)
    start_ms = epoch_ms(start)
    times_ms = range(start_ms, start_ms + round(days * DAY_MS), period_s * SECOND_MS)
    planted = _plant(network, times_ms, faults) if isinstance(faults, int) else faults
    checks = [_check(network, planted, stream, times_ms.step) for stream in streams]
    return Simulation(
        cells=network.cells,
        start_ms=start_ms,
        end_ms=times_ms.stop,
        batches=network.batches(times_ms, planted, streams, extra_kpis),
        truth={"checks": checks},
        settings={"timezone": calendar.timezone, "holidays": list(calendar.holidays)},
    )


def _plant(network: CounterNetwork, times_ms: range, count: int) -> list[CounterFault]:
    """In turn a dead cell, a cell left with 15% of its users and a dead site, each at a site of its own."""
    random = np.random.default_rng([network.seed, count])
    whole_sites = network.ordinary[: len(network.ordinary) // SECTORS * SECTORS].reshape(-1, SECTORS)
    days = range(LEARNING_DAYS, (times_ms.stop - times_ms.start) // DAY_MS)
    sites = random.permutation(np.flatnonzero(whole_sites.all(axis=1)))[: count if days else 0]
    faults = []
    for number, site in enumerate(sites.tolist()):
        start_ms = times_ms.start + int(random.choice(days) * DAY_MS + random.integers(9, 17) * HOUR_MS)
        sectors = range(SECTORS) if number % 3 == 2 else [int(random.integers(SECTORS))]
        cells = tuple(site * SECTORS + sector for sector in sectors)
        left = 0.15 if number % 3 == 1 else 0.0
        faults.append(CounterFault(cells, start_ms, start_ms + FAULT_HOURS * HOUR_MS, traffic_left=left))
    return faults


def _check(
    network: CounterNetwork, faults: Sequence[CounterFault], stream: Stream, period_ms: int
) -> dict[str, Any]:
    invisible = "handovers_fail" if stream == "kpis" else "stalled"
    ids, allowed_ms = network.cells["cell_id"], 2 * max(period_ms, HOUR_MS)
    events = [
        expected_event(ids[cell], fault.start_ms, fault.start_ms + allowed_ms, fault.end_ms + period_ms)
        for fault in faults
        if fault.kind != invisible
        for cell in fault.cells
    ]
    return alert_check("outage", events, source=stream)


def counters_healthy(seed: int) -> Simulation:
    """The same weeks with night sleep, a holiday and a clock change, but no fault."""
    return counter_simulation(seed, faults=0)


def counters_region(seed: int) -> Simulation:
    """A week of hourly counters from 5,000 cells with 25 KPIs, with 30 faults."""
    return counter_simulation(seed, cells=5000, days=7, faults=30, extra_kpis=21)


SCENARIOS: dict[str, Scenario] = {
    "counters": counter_simulation,
    "counters-healthy": counters_healthy,
    "counters-region": counters_region,
}
