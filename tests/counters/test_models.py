import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.compiled import kernel
from ranwatch.core.halves import put_value, value_at
from ranwatch.core.records import canonical
from ranwatch.core.ring import Ring
from ranwatch.core.settings import Settings
from ranwatch.models.deviance import count_surprise
from ranwatch.models.medians import median_of_known
from ranwatch.models.student import both_tails
from ranwatch.monitors.base import Window
from ranwatch.monitors.kpi_outages import KpiOutageMonitor
from ranwatch.producers.simulator.scenarios.counters import counter_simulation
from tests.harness import run


@given(st.integers(1, 500), st.floats(0.1, 500), st.floats(0.01, 2))
def test_surprise_is_the_negative_binomial_log_likelihood_ratio(count, mean, dispersion):
    def likelihood(mean):
        return stats.nbinom.logpmf(count, 1 / dispersion, 1 / (1 + dispersion * mean))

    assert count_surprise(count, mean, dispersion) == pytest.approx(
        likelihood(count) - likelihood(mean), abs=1e-6
    )


@given(st.lists(st.one_of(st.just(np.nan), st.floats(0, 100)), min_size=1, max_size=20))
def test_the_median_skips_gaps(days):
    present = sorted(day for day in days if not np.isnan(day))
    (median,) = median_of_known(np.array(days)[:, None])
    assert median == pytest.approx(np.median(present)) if present else np.isnan(median)


VALUE = st.sampled_from([None, 0.0, 1e-300, 1e-20, 0.4, 1.0, 30.0, 1e25, 1e300])


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(st.lists(st.tuples(VALUE, VALUE, VALUE, VALUE), min_size=4, max_size=12))
def test_no_value_makes_the_kpi_monitor_fail_or_say_nan(days):
    monitor = KpiOutageMonitor(Settings(), KpiOutageMonitor.state_type())
    for day, values in enumerate(days):
        columns = dict(zip(("users", "dl_volume", "ul_volume", "availability"), zip(values), strict=True))
        rows = canonical("kpis", pl.DataFrame({"time_ms": [0], "cell_id": ["a"], **columns}))
        findings = monitor.assess(Window(24 * day * HOUR_MS, 24 * (day + 1) * HOUR_MS, rows)).findings
        json.dumps([finding.evidence for finding in findings], allow_nan=False)
        assert monitor.status().cell_scores["score"].is_finite().all()


def test_the_scenario_matches_its_truth():
    simulation = counter_simulation(7)
    alerts = run(simulation, monitors=["kpi_outages", "handover_outages"]).alerts
    for check in simulation.truth["checks"]:
        truth = check["alerts"]
        named = {}
        for event in alerts:
            if event["source"] == truth["source"]:
                named = dict.fromkeys(event["cells"], event["time"]) | named
        assert set(named) == {event["cell"] for event in truth["events"]}
        assert all(event["start"] < named[event["cell"]] <= event["deadline"] for event in truth["events"])


@given(st.floats(-60, -1e-6), st.floats(4, 16))
def test_both_tails_agree_with_scipy(z_score, freedom):
    assert both_tails(z_score, freedom) == pytest.approx(2 * stats.t.cdf(z_score, freedom), rel=1e-6)


@kernel
def copy_halves(ring, values):
    for cell, value in enumerate(values):
        put_value(ring, 1, cell, value)
        values[cell] = value_at(ring, 0, cell)


def test_compiled_code_reads_and_rounds_float16_as_numpy_does():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    random = np.random.default_rng(0)
    sizes = np.exp(random.uniform(-9, 11, len(every))).astype(np.float32)
    values = random.choice([-1.0, 1.0], len(every)) * sizes
    values[:4] = 0, np.nan, 2049, 2051
    ring, rounded = Ring.of(2, cells=len(every), dtype=np.float16), values.astype(np.float16)
    ring.put(0, slice(None), every)
    copy_halves(ring.as_halves(range(1, 2)), values)
    np.testing.assert_array_equal(values, np.where(np.isinf(every), np.nan, every))
    np.testing.assert_array_equal(ring.values[1], rounded)
