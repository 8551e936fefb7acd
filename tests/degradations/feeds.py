"""Steady cells, three to a site, whose KPIs a test then spoils. Hours count from the start of the feed."""

import numpy as np
import polars as pl

from benchmarks.kpi_driver import KpiDriver
from benchmarks.kpi_feeds import windows_of
from ranwatch.core.calendar import HOUR_MS
from ranwatch.monitors.degradations import DegradationMonitor
from ranwatch.producers.simulator.scenarios.degradations import START_MS

HOUR = (pl.col("time_ms") - START_MS) // HOUR_MS
FAULT_HOUR = 5 * 24 + 10
USUAL = {
    "users": 30,
    "rrc_success_rate": 0.998,
    "bearer_success_rate": 0.999,
    "drop_rate": 0.001,
    "handover_success_rate": 0.99,
    "dl_throughput": 25,
    "ul_throughput": 3,
    "cqi": 11,
    "ul_interference_dbm": -116,
    "dl_prb_use": 0.3,
    "ul_prb_use": 0.2,
}


def at(hour):
    return START_MS + round(hour * HOUR_MS)


def steady(cells=3, days=6, period_ms=HOUR_MS, **usual):
    times_ms = np.arange(START_MS, at(24 * days), period_ms)
    names = [f"{number // 3:02}{'ABC'[number % 3]}" for number in range(cells)]
    rows = pl.DataFrame({"time_ms": times_ms.repeat(cells), "cell_id": names * len(times_ms)})
    rows = rows.with_columns(**{name: pl.lit(value, pl.Float64) for name, value in (USUAL | usual).items()})
    noise = pl.Series(np.random.default_rng(0).lognormal(0, 0.03, rows.height))
    return rows.with_columns(pl.col("dl_throughput", "cqi", "drop_rate") * noise)


def spoilt(rows, start=FAULT_HOUR, hours=6, cells=("00A",), when=True, **values):
    inside = HOUR.is_between(start, start + hours, "left") & pl.col("cell_id").is_in(list(cells)) & when
    return rows.with_columns(
        pl.when(inside).then(pl.lit(value, pl.Float64)).otherwise(name).alias(name)
        for name, value in values.items()
    )


def new_driver(**settings):
    return KpiDriver.of(DegradationMonitor, **settings)


def watch(rows, period_ms=HOUR_MS, **settings):
    return new_driver(**settings).feed(windows_of(rows, period_ms))


def between(rows, start, end, period_ms=HOUR_MS):
    return windows_of(rows.filter(HOUR.is_between(start, end, "left")), period_ms)
