import os
import subprocess
import sys

import numpy as np
import pytest

from ranwatch.core.compiled import kernel
from ranwatch.core.table import Field, Table
from ranwatch.streams.state_codec import decode_state, encode_state

MAIN = """
from helper import STEP, scaled
from ranwatch.core.compiled import kernel

@kernel
def result(value):
    return scaled(value) + STEP

print(result(10))
"""
HELPER = """
from ranwatch.core.compiled import jitable
from steps import STEP

@jitable
def scaled(value):
    return {} * value
"""


class Older(Table):
    total = Field(np.float32, 0)


class Newer(Table):
    days = Field(np.int16, 7, 2)
    total = Field(np.float32, 0)


@kernel
def add_one(records, entry):
    records[entry].total += 1


def test_machine_code_is_reused_until_a_function_or_constant_in_another_file_changes(tmp_path):
    def run(factor, step, **variables):
        (tmp_path / "helper.py").write_text(HELPER.format(factor))
        (tmp_path / "steps.py").write_text(f"STEP = {step}")
        env = os.environ | {"NUMBA_DEBUG_CACHE": "1", **variables}
        lines = subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"], env=env, text=True)
        return int(lines.split()[-1]), "data loaded" in lines

    (tmp_path / "main.py").write_text(MAIN)
    assert [run(2, 1), run(2, 1), run(3, 1), run(3, 2)] == [(21, False), (21, True), (31, False), (32, False)]
    # With this setting Numba finds no place for a cache, as on a read-only machine.
    assert run(3, 2, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator") == (32, False)


def test_a_kernel_changes_records_in_place_and_refuses_a_wrong_index():
    table = Older.of(total=np.array([1.0, 2.0]))
    add_one(table.records, 1)
    assert table.total.tolist() == [1, 3]
    with pytest.raises(IndexError):
        add_one(table.records, 2)


def test_a_field_that_is_new_since_a_table_was_saved_is_blank():
    table = decode_state(encode_state(Older.of(total=np.array([1.0, 2.0]))), Newer)
    assert (table.total.tolist(), table.days.tolist()) == ([1, 2], [[7, 7], [7, 7]])


def test_after_a_rehearsal_no_feed_waits_for_the_compiler():
    """A second set of argument types would be compiled in the middle of a feed."""
    script = """
from ranwatch.monitors.registry import installed
from ranwatch.monitors.rehearsal import rehearse
from ranwatch.producers.simulator.scenarios.counters import counter_simulation
from ranwatch.producers.simulator.scenarios.degradations import degradation_simulation
from ranwatch.producers.simulator.scenarios.mobility import mobility_changes
from tests.harness import run

rehearse(installed().values())
print("rehearsed")
run(counter_simulation(1, 21, days=9, faults=3))
run(counter_simulation(2, 3, days=1, period_s=900, faults=0))
run(mobility_changes(1), mobility={"still_db": 2})
for own in ([], ["cqi < 9"]):
    run(degradation_simulation(1, 12, 6, 3), monitors=["degradations"], degradations={"thresholds": own})
"""
    env = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    before, after = output.split("rehearsed")
    assert "judge_cells" in before
    assert "[cache]" not in after, after
