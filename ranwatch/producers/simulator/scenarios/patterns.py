"""Hourly KPIs of six types of cell, some of which change type for good and some for a day or two.

The types, their shares and the 23 KPIs follow "Framework for Behavioral Analysis of Mobile Networks". The
paper gives no values, so each KPI is a simple function of a cell's load and radio conditions.
"""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import DAY_MS, HOUR_MS, Calendar, epoch_ms
from ranwatch.core.records import canonical
from ranwatch.producers.simulator.layout import SECTORS, hexagonal
from ranwatch.producers.simulator.simulation import Batch, Scenario, Simulation, alert_check, expected_event

START_MS = epoch_ms("2026-04-20T00:00:00+02:00")
"""A Monday. The 12th day is the first of May."""
CALENDAR = Calendar("Europe/Madrid", ("ES",))
# Name: cells in the paper, busy-hour users, distance (km), SINR (dB), uplink interference (dB), office share.
_TYPES = {
    "busy and good": (132, 70, 0.5, 17, 3, 0.2),
    "far-reaching": (20, 20, 4.0, 4, 2, 0.1),
    "quiet and interfered": (120, 7, 1.2, 3, 11, 0.1),
    "offices": (36, 30, 0.4, 19, 2, 0.9),
    "busy and wide": (57, 70, 1.8, 8, 6, 0.2),
    "quiet and good": (85, 6, 0.9, 19, 1, 0.2),
}
_TRAITS = np.array([(np.log(users), np.log(km), *rest) for _, users, km, *rest in _TYPES.values()])
_SPREAD_OF_CELLS = np.array([0.25, 0.2, 1.3, 1.0, 0.05])
_SPREAD_OF_DAYS = np.array([0.1, 0.05, 0.5, 0.5, 0.02])
_HOURS = np.arange(24)
_HOME = np.interp(_HOURS, [0, 4, 8, 17, 21, 24], [0.45, 0.15, 0.55, 0.75, 1, 0.45])
_OFFICE = np.interp(_HOURS, [6, 9, 17, 20], [0.04, 1, 1, 0.04])
_WORKING_DAYS_TO_FIND = 3
_FIRST_EVENT_DAY = 8


def pattern_simulation(
    seed: int,
    cells: int | pl.DataFrame = 450,
    days: int = 25,
    *,
    changes: int = 9,
    passing: int = 7,
    extra_kpis: int = 0,
) -> Simulation:
    """25 days of 23 KPIs from 450 cells of six types; nine change for good and seven for a day or two.

    Those are `changes` and `passing`. `cells` is a count or an inventory.
    """
    random = np.random.default_rng(seed)
    if isinstance(cells, int):
        cells = hexagonal(ceil(cells / SECTORS), seed=seed).inventory().head(cells)
    ids, count = cells["cell_id"], cells.height
    bounds = np.cumsum([size for size, *_ in _TYPES.values()])
    types = random.permutation(np.searchsorted(bounds, (np.arange(count) + 0.5) * bounds[-1] / count))
    type_by_day = np.tile(types, (days, 1))
    events = []
    working = np.array([day for day in range(days) if not _is_day_off(day)])
    for number, cell in enumerate(random.permutation(count)[: changes + passing].tolist()):
        day = int(random.integers(_FIRST_EVENT_DAY, working[-_WORKING_DAYS_TO_FIND] + 1))
        end = days if number < changes else day + int(random.integers(1, 3))
        type_by_day[day:end, cell] = (types[cell] + random.integers(1, len(_TYPES))) % len(_TYPES)
        if number < changes:
            deadline = int(working[working >= day][_WORKING_DAYS_TO_FIND - 1]) + 1
            events.append(
                expected_event(ids[cell], *(START_MS + at * DAY_MS for at in (day, deadline, days)))
            )

    final_types = dict(zip(ids, np.array(list(_TYPES))[type_by_day[-1]].tolist(), strict=True))
    return Simulation(
        cells=cells,
        start_ms=START_MS,
        end_ms=START_MS + days * DAY_MS,
        batches=_days(random, ids, type_by_day, extra_kpis),
        truth={"checks": [alert_check("pattern_change", events)], "cell_types": final_types},
        settings={"timezone": CALENDAR.timezone, "holidays": list(CALENDAR.holidays)},
    )


def _is_day_off(day: int) -> bool:
    date = CALENDAR.local(START_MS + day * DAY_MS + DAY_MS // 2).date()
    return date.weekday() >= 5 or CALENDAR.is_holiday(date)


def _days(
    random: np.random.Generator, ids: pl.Series, type_by_day: NDArray[np.intp], extra_kpis: int
) -> Iterator[Batch]:
    own = random.normal(0, _SPREAD_OF_CELLS, (len(ids), len(_SPREAD_OF_CELLS)))
    for day, types in enumerate(type_by_day):
        start_ms = START_MS + day * DAY_MS
        traits = _TRAITS[types] + own + random.normal(0, _SPREAD_OF_DAYS, own.shape)
        kpis = _kpis(random, traits, _is_day_off(day))
        kpis |= {f"rare_events_{n}": random.poisson(0.002 * kpis["users"]) for n in range(extra_kpis)}
        columns = {
            "time_ms": np.repeat(start_ms + _HOURS * HOUR_MS, len(ids)),
            "cell_id": pl.concat([ids] * len(_HOURS)),
            **{
                name: values.round(5 if name.endswith("prb_use") else 3).ravel()
                for name, values in kpis.items()
            },
        }
        yield {"kpis": canonical("kpis", pl.DataFrame(columns))}


def _kpis(random: np.random.Generator, traits: Floats, day_off: bool) -> dict[str, NDArray[Any]]:
    """One day. Each KPI has shape (hours, cells)."""
    log_users, log_km, mean_sinr_db, interference_db, office = traits.T
    office = office.clip(0, 1)

    def normal(deviation: float) -> Floats:
        return random.normal(0, deviation, (len(_HOURS), len(traits)))

    def factor(deviation: float) -> Floats:
        return np.exp(normal(deviation))

    def share_below(sinr_db: Floats, limit_db: float) -> Floats:
        return np.asarray(100 / (1 + np.exp((sinr_db + normal(1) - limit_db) / 4)))

    activity = np.outer(_HOME, 1 - office) + np.outer(_OFFICE, office * (0.15 if day_off else 1))
    users = np.exp(log_users) * activity * factor(0.12)
    km = np.exp(log_km) * factor(0.1)
    down_db = mean_sinr_db - 2 * activity + normal(1)
    up_db = mean_sinr_db - 0.5 * interference_db - km + normal(1)
    down_bits, up_bits = (0.6 * np.log2(1 + 10 ** (sinr_db / 10)) + 0.2 for sinr_db in (down_db, up_db))
    down_mb, up_mb = 90 * users * factor(0.3), 11 * users * factor(0.45)
    down_load, up_load = 1 - np.exp(-down_mb / down_bits / 7000), 1 - np.exp(-up_mb / up_bits / 2500)
    signalling = 1 - np.exp(-users / down_bits / 90 * factor(0.15))
    lost = random.poisson(users * share_below(down_db, 0) / 400)
    return {
        "users": users,
        "max_users": np.ceil(users + 2 * np.sqrt(users) * factor(0.2)),
        "dl_volume": down_mb,
        "ul_volume": up_mb,
        "dl_cell_throughput": 18 * down_bits * factor(0.15),
        "ul_cell_throughput": 6 * up_bits * factor(0.2),
        "dl_user_throughput": 15 * down_bits * (1 - 0.9 * down_load) * factor(0.2),
        "ul_user_throughput": 4 * up_bits * (1 - 0.9 * up_load) * factor(0.3),
        "dl_qpsk_share": share_below(down_db, 6),
        "ul_qpsk_share": share_below(up_db, 6),
        "dl_spectral_efficiency": down_bits * factor(0.05),
        "cqi": (4.5 + 0.5 * down_db + normal(0.3)).clip(1, 15),
        "reestablishment_success": 100 - 100 * random.binomial(lost, 0.1) / np.maximum(lost, 1),
        "reestablishments_per_user": lost / users,
        "dl_prb_use": down_load,
        "ul_prb_use": up_load,
        "signalling_blocking": 10 * signalling**3 * factor(0.8),
        "signalling_use": 100 * signalling,
        "dl_latency": (8 + km + 12 / down_bits + 30 * down_load**2) * factor(0.2),
        "ul_control_rssi": -119 + 0.8 * interference_db + 2 * up_load + normal(0.7),
        "ul_shared_rssi": -118 + interference_db + 4 * up_load + normal(0.7),
        "ue_distance": km,
        "low_sinr_share": share_below(up_db, 2),
    }


SCENARIOS: dict[str, Scenario] = {"cell-patterns": pattern_simulation}
