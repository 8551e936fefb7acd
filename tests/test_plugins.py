"""Another package adds a monitor. It is the example of docs/plugins.md."""

import json
import subprocess
import sys

import polars as pl
import pytest

from benchmarks.programs import ROOT, ranwatch, wait_for
from ranwatch.formats.json_lines import with_iso_times
from tests.engine.feeds import periods

pytestmark = pytest.mark.long

ROWS = pl.concat([periods(range(10)), periods(range(10, 13), c3=4), periods(range(13, 30))])
CHECK = """
import polars as pl, ranwatch, quiet_cells
rows = pl.read_parquet("rows")
ranwatch.testing.check_monitor(quiet_cells.QuietMonitor, rows, {"quiet": {"least_users": 5}})
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables under which the package is installed."""
    site = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([*pip, ROOT / "tests/plugin"], check=True, capture_output=True)
    return {"PYTHONPATH": str(site)}


@pytest.fixture
def trace(tmp_path):
    with_iso_times(ROWS).write_csv(tmp_path / "kpis.csv")
    return tmp_path


def events(lines):
    return [(one["state"], one["kind"], one["cells"]) for one in lines if one["kind"] == "quiet"]


def test_it_alerts_in_replay_by_a_setting_of_its_own(installed, trace):
    assert ranwatch("replay", trace, env=installed).stdout == ""
    printed = ranwatch("replay", trace, env=installed | {"RANWATCH_QUIET__LEAST_USERS": "5"}).stdout
    assert events(map(json.loads, printed.splitlines())) == [
        ("firing", "quiet", ["c3"]),
        ("resolved", "quiet", ["c3"]),
    ]
    mistyped = ranwatch("replay", trace, "--set", "quiet.least_user=5", env=installed, status=2)
    assert "did you mean quiet.least_users?" in mistyped.stderr


def test_it_alerts_in_a_worker(installed, deployment):
    deployment.start_worker("--set", "quiet.least_users=5", env=installed)
    with deployment.publisher() as publisher:
        publisher.send("kpis", ROWS)
    assert wait_for(lambda: events(deployment.values("alerts")), "its alert")[0] == (
        "firing",
        "quiet",
        ["c3"],
    )


def test_it_passes_the_conformance_suite(installed, tmp_path):
    ROWS.write_parquet(tmp_path / "rows")
    subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, env=installed, check=True)


def test_one_that_cannot_be_loaded_gets_one_line_and_the_others_run(trace, tmp_path_factory):
    info = tmp_path_factory.mktemp("site") / "broken-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ranwatch.monitors]\nbroken = no_such_module:Monitor\n")
    lines = ranwatch("replay", trace, env={"PYTHONPATH": str(info.parent)}).stderr.splitlines()
    assert [line for line in lines if "broken" in line] == [
        "The monitor broken (no_such_module:Monitor) cannot be loaded and is left out: "
        "ModuleNotFoundError: No module named 'no_such_module'"
    ]
    assert "kpis: 300 read, 300 accepted" in lines


def test_the_manual_shows_this_package():
    manual = (ROOT / "docs/plugins.md").read_text()
    assert (ROOT / "tests/plugin/quiet_cells/__init__.py").read_text() in manual
