"""What every monitor promises, checked on its example in tests/examples."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import msgspec
import polars as pl
import pytest

from benchmarks.programs import ROOT
from ranwatch import Assessment, Finding, Monitor, Settings, Status
from ranwatch.formats.validate import Checked
from ranwatch.monitors.registry import installed
from ranwatch.streams.engine.core import Engine
from ranwatch.streams.kafka.checkpoints import Checkpoint, pack, unpack
from ranwatch.streams.routing import with_regions
from ranwatch.streams.state_codec import plain_json
from ranwatch.testing import CHECKS, MonitorTrial, check_monitor
from tests.engine.feeds import periods


@pytest.fixture(scope="module", params=installed())
def trial(request):
    example = import_module(f"tests.examples.{request.param}").example()
    return MonitorTrial(installed()[request.param], example, Settings.model_validate(example.settings))


@pytest.mark.parametrize("check", CHECKS)
def test_our_monitors_keep_the_promises(trial, check):
    check(trial)


@pytest.mark.parametrize("trial", [name for name, one in installed().items() if one.slow], indirect=True)
def test_a_checkpoint_taken_while_a_slow_monitor_works_loses_and_repeats_nothing(trial):
    setup, inventory = replace(trial.setup(), has_threads=True), trial.inventory
    rows = with_regions(setup.stream, trial.records, inventory.latest).with_row_index("_position")
    engine, half = Engine(setup), rows.height // 2
    for start, stop in ((0, half), (half, rows.height)):
        engine.take_back()
        engine.feed(Checked(rows[start:stop], pl.DataFrame(), 0), inventory, stop)
        alerts = engine.lend_slow_work(inventory)().alerts
    restored = Engine(setup, unpack(pack(Checkpoint(engine.save()))).engine)
    assert restored.lend_slow_work(inventory)().alerts == alerts
    for one in (engine, restored):
        one.take_back()
    ours, theirs = (
        [plain_json(runner.monitor.current()) for runner in one.runners()] for one in (engine, restored)
    )
    assert ours == theirs != [{}]


class Hours(msgspec.Struct):
    seen: list[int] = []


class Sound(Monitor):
    name, stream, state_type = "sound", "kpis", Hours

    def assess(self, window):
        empty = window.records.filter(pl.col("users") == 0)["cell_id"]
        findings = [
            Finding("empty", cell, (cell,), "major", self.summary(), window.start_ms) for cell in empty
        ]
        return Assessment(findings, set(window.records["cell_id"]))

    def summary(self):
        return "It is empty."

    def status(self):
        return Status(1)


class Forgetful(Sound):
    windows = 0

    def assess(self, window):
        self.windows += window.records.height
        return super().assess(window)

    def summary(self):
        return f"It is empty after {self.windows} rows."


class Hoarding(Sound):
    def assess(self, window):
        self.state.seen += window.records["time_ms"].to_list()
        return super().assess(window)


class Impatient(Sound):
    def assess(self, window):
        absent = {"c0", "c9"} - set(window.records["cell_id"]) if window.records.height else ()
        findings = [Finding("absent", cell, (cell,), "major", "No row.", window.start_ms) for cell in absent]
        return Assessment([*findings, *super().assess(window).findings])


@pytest.mark.parametrize(
    ("monitor", "promise"),
    [(Forgetful, "must be in its state"), (Hoarding, "must stop growing"), (Impatient, "the same cells")],
)
def test_the_suite_names_the_promise_that_a_monitor_breaks(monitor, promise):
    example = pl.concat([periods(range(20)), periods(range(20, 24), c3=0), periods(range(24, 30))])
    with pytest.raises(AssertionError, match=promise):
        check_monitor(monitor, example)


def test_a_worker_loads_in_advance_whatever_a_monitor_would_import_later():
    load = "from ranwatch.monitors.registry import *; load_everything(); "
    load += "import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", load], capture_output=True, text=True, check=True
    ).stdout.split()
    sources = [
        path.read_text()
        for layer in ("monitors", "models")
        for path in (ROOT / "ranwatch" / layer).rglob("*.py")
    ]
    on_demand = {
        name
        for source in sources
        for name in re.findall(r"^ +(?:from ([\w.]+) import |import (\w+)$)", source, re.M)
    }
    assert {"".join(name) for name in on_demand} - set(loaded) == set()
