"""Hourly counters of cells that keep their traffic while their service gets worse for some hours.

Healthy cells have what makes real ones hard to judge: bursts of failures from one handset, means that follow
where a few users sit, crowded evenings, cells that were always bad, and a repair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import DAY_MS, HOUR_MS, epoch_ms
from ranwatch.core.records import canonical
from ranwatch.producers.simulator.layout import SECTORS, hexagonal
from ranwatch.producers.simulator.simulation import Batch, Scenario, Simulation, alert_check, expected_event

START_MS = epoch_ms("2026-03-02T00:00:00Z")
_DAILY_CYCLE = np.interp(np.arange(24), [0, 4, 8, 17, 21, 24], [0.4, 0.12, 0.55, 0.75, 1, 0.4])
_FIRST_FAULT_DAY = 5
_HOURS_TO_FIND = 3
_BUSY_USERS = 8
_CHRONIC_EVERY = 15
_CELL_DAYS_PER_LOOKALIKE = 150
"""Now and then a few users lower a healthy cell's CQI as far and as long as a planted fault does."""
# The counter that a symptom changes, what it is counted among, the rate, and the share that fails.
_FAILURES = {
    "accessibility": ("rrc_successes", "rrc_successes", "rrc_success_rate", -0.05),
    "retainability": ("bearer_drops", "bearer_releases", "drop_rate", 0.015),
    "mobility": ("handover_successes", "handover_successes", "handover_success_rate", -0.15),
}
SYMPTOMS = (*_FAILURES, "throughput", "quality", "interference", "congestion")


@dataclass(frozen=True)
class PlantedDegradation:
    """One symptom in one cell. At strength 1, 5% of set-ups, 1.5% of bearers or 15% of handovers fail,
    throughput is a quarter, CQI is 3 lower, interference is 10 dB higher, or the cell is full."""

    cell: str
    symptom: str
    start_ms: int
    end_ms: int
    strength: float = 1.0


def degraded(records: pl.DataFrame, faults: Sequence[PlantedDegradation], seed: int = 0) -> pl.DataFrame:
    """The same rows with the faults in them. They may hold counts or rates, simulated or real."""
    random = np.random.default_rng(seed)
    times_ms = records["time_ms"].to_numpy()
    for symptom in sorted({fault.symptom for fault in faults}):
        strength = np.zeros(records.height)
        for fault in (one for one in faults if one.symptom == symptom):
            during = (times_ms >= fault.start_ms) & (times_ms < fault.end_ms)
            strength[during & (records["cell_id"] == fault.cell).to_numpy()] = fault.strength
        records = records.with_columns(_worse(records, symptom, strength, random))
    return records


def _worse(
    records: pl.DataFrame, symptom: str, strength: Floats, random: np.random.Generator
) -> list[pl.Expr]:
    size = pl.Series(strength)
    if symptom in _FAILURES:
        counter, among, rate, share = _FAILURES[symptom]
        failing = np.minimum(abs(share) * strength, 1)
        if counter not in records:
            return [(pl.col(rate) + pl.Series(np.sign(share) * failing)).clip(0, 1)]
        failed = random.binomial(records[among].fill_null(0).cast(pl.Int64).to_numpy(), failing)
        return [pl.col(counter) + pl.Series(np.sign(share) * failed)]
    throughput = pl.col("dl_throughput")
    return {
        "throughput": [throughput / pl.Series(4**strength)],
        "quality": [(pl.col("cqi") - 3 * size).clip(1)],
        "interference": [pl.col("ul_interference_dbm") + 10 * size],
        "congestion": [
            pl.when(size > 0).then(0.99).otherwise("dl_prb_use").alias("dl_prb_use"),
            pl.when(size > 0).then(throughput.clip(0, 1)).otherwise(throughput).alias("dl_throughput"),
        ],
    }[symptom]


def degradation_simulation(seed: int, cells: int = 90, days: int = 14, faults: int = 21) -> Simulation:
    """Two weeks of hourly counters from 90 cells, with failed set-ups, drops and other faults."""
    random = np.random.default_rng(seed)
    inventory = hexagonal(ceil(cells / SECTORS), seed=seed).inventory().head(cells)
    peak_users = random.lognormal(np.log(20), 1, cells).clip(0.3, 150)
    ordinary = np.arange(cells) % _CHRONIC_EVERY < _CHRONIC_EVERY - 1
    eligible = np.flatnonzero(ordinary & (peak_users * _DAILY_CYCLE[9] > _BUSY_USERS) & (peak_users < 80))
    ids, planted, events = inventory["cell_id"], [], []
    # Each fault is in a busy cell of its own, and begins in the daytime.
    for number, cell in enumerate(random.permutation(eligible)[:faults].tolist()):
        hour = int(random.integers(_FIRST_FAULT_DAY, days) * 24 + random.integers(9, 18))
        start_ms, symptom = START_MS + hour * HOUR_MS, SYMPTOMS[number % len(SYMPTOMS)]
        deadline_ms = start_ms + _HOURS_TO_FIND * HOUR_MS
        end_ms = start_ms + int(random.integers(4, 13)) * HOUR_MS
        planted.append(PlantedDegradation(ids[cell], symptom, start_ms, end_ms))
        events.append(expected_event(ids[cell], start_ms, deadline_ms, end_ms, symptom=symptom))
    batches: Iterator[Batch] = (
        {"kpis": canonical("kpis", degraded(records, planted, seed + day))}
        for day, records in enumerate(_healthy_days(random, ids, peak_users, ordinary, days))
    )
    found, lookalikes = int(0.95 * len(events)), ceil(cells * days / _CELL_DAYS_PER_LOOKALIKE)
    check = alert_check("degradation", events, find_at_least=found, others_at_most=lookalikes)
    return Simulation(inventory, START_MS, START_MS + days * DAY_MS, batches, {"checks": [check]})


def _healthy_days(
    random: np.random.Generator, ids: pl.Series, peak_users: Floats, ordinary: np.ndarray, days: int
) -> Iterator[pl.DataFrame]:
    count = len(ids)
    shape = (24, count)
    usual_cqi, noise_floor_dbm = random.normal(11, 1.2, count), random.normal(-116, 1.5, count)
    failure_rates = random.lognormal(np.log([[0.001], [0.001], [0.0005], [0.004]]), 0.7, (4, count))
    failure_rates[0, ~ordinary] = 0.06
    for day in range(days):
        if day == days // 2:
            failure_rates[0, np.flatnonzero(~ordinary)[::2]] = 0.001
        users = (
            peak_users
            * _DAILY_CYCLE[:, None]
            * random.lognormal(0, 0.15, shape)
            * random.lognormal(0, 0.1, count)
        )
        # The same few users stay for hours.
        luck = np.repeat(random.standard_t(6, (6, count)), 4, axis=0) / np.sqrt(users + 0.2)
        cqi = (usual_cqi + 1.2 * luck + random.normal(0, 0.25, shape)).clip(1, 15)
        load = -np.expm1(-users * random.lognormal(0, 0.2, shape) / 55)
        throughput = 45 * np.exp(0.15 * (cqi - 11) + 0.2 * luck + random.normal(0, 0.15, shape)) * (1 - load)
        attempts = random.poisson(users * np.array([150, 220, 220, 40])[:, None, None])
        bursts = random.geometric(0.15, attempts.shape) * (random.random(attempts.shape) < 0.02)
        rates = failure_rates[:, None] * random.lognormal(0, 0.4, attempts.shape)
        failures = np.minimum(random.binomial(attempts, rates.clip(0, 1)) + bursts, attempts)
        volume = users * random.lognormal(np.log(110), 0.3, shape)
        columns = {
            "users": users,
            "dl_volume": volume,
            "ul_volume": volume * random.lognormal(np.log(0.1), 0.2, shape),
            "availability": np.ones(shape),
            "rrc_attempts": attempts[0],
            "rrc_successes": attempts[0] - failures[0],
            "bearer_attempts": attempts[1],
            "bearer_successes": attempts[1] - failures[1],
            "bearer_releases": attempts[2],
            "bearer_drops": failures[2],
            "handover_attempts": attempts[3],
            "handover_successes": attempts[3] - failures[3],
            "dl_throughput": throughput,
            "ul_throughput": 4 * np.exp(0.3 * luck + random.normal(0, 0.2, shape)) * (1 - load / 2),
            "dl_prb_use": load,
            "ul_prb_use": load / 2,
            "cqi": cqi,
            "ul_interference_dbm": noise_floor_dbm + 4 * load + random.normal(0, 0.7, shape),
        }
        yield pl.DataFrame(
            {
                "time_ms": START_MS + day * DAY_MS + np.arange(24).repeat(count) * HOUR_MS,
                "cell_id": ids.gather(np.tile(np.arange(count), 24)),
                **{name: values.ravel().astype(float) for name, values in columns.items()},
            }
        )


SCENARIOS: dict[str, Scenario] = {"degradations": degradation_simulation}
