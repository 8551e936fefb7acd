"""The history that a cell's habits are read from."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ranwatch.core.ring import Ring
from ranwatch.core.settings import Settings
from ranwatch.streams.state_codec import decode_state, encode_state
from tests.counters.timeline import BUSY, QUIET, fault, feed
from tests.counters.windows import hourly_windows, new_monitor


def test_a_monitor_that_is_restarted_at_every_window_weighs_the_same_evidence():
    random = np.random.default_rng(0)
    windows = hourly_windows(feed("kpis", 5, fault(BUSY, 3, 9, 5), fault(QUIET, 3, 2, 30)))
    running, restarted = new_monitor("kpis"), new_monitor("kpis")
    weighed = 0
    for number, window in enumerate(windows):
        restarted = type(running)(Settings(), decode_state(encode_state(restarted.state), running.state_type))
        earlier = windows[random.integers(number + 1)]
        corrected = replace(earlier, records=earlier.records.with_columns(pl.col("users") * 3))
        for monitor in (running, restarted):
            for rows in (window.records[:22], window.records[22:]):
                monitor.assess(replace(window, records=rows))
            if number % 5 == 0:
                monitor.learn_history(corrected)
        assert running.state.traffic.costs.tolist() == restarted.state.traffic.costs.tolist()
        weighed += np.count_nonzero(running.state.traffic.runs.evidence)
    assert weighed > 50


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("steps", [6, [7, 1, 5], [[4, 5], [6, 9]]])
def test_a_ring_gives_a_few_of_many_cells_as_it_gives_them_all(shape, steps):
    ring, cells = Ring.of(4, *shape, cells=500), np.array([400, 3, 77])
    for step in range(8):
        ring.put(step, slice(None), np.random.default_rng(step).random((*shape, 500)))
    whole = ring.get(np.array(steps), np.arange(500))
    np.testing.assert_array_equal(ring.get(np.array(steps), cells), whole[..., cells], strict=True)
