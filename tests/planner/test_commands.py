import json

import polars as pl
import pytest

from benchmarks.programs import ranwatch
from ranwatch.console.terminal.plan_picture import draw
from ranwatch.console.terminal.plan_text import print_advice
from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.models.planning.qos import DEFAULT, Recipe
from ranwatch.monitors.planner.comparison import compare
from ranwatch.monitors.planner.history import plan_from_history
from ranwatch.monitors.planner.settings import PlannerSettings
from ranwatch.producers.simulator.scenarios.dual_stripe import dual_stripe
from ranwatch.producers.trace.reader import Trace
from ranwatch.producers.trace.writer import TraceWriter

pytestmark = pytest.mark.long

QUICK = PlannerSettings(evaluations=500, small_cell_evaluations=500)


def planned(path, *lost_ids):
    trace = Trace(path, Settings())
    return plan_from_history(trace.records("mdt"), trace.cells, lost_ids, QUICK)


def write(path, cells, mdt):
    with TraceWriter(path) as writer:
        writer.append("cells", cells)
        writer.append("mdt", mdt)
    return path


@pytest.fixture(scope="module")
def trace(tmp_path_factory, case, history):
    return write(tmp_path_factory.mktemp("trace"), case.network.inventory(), history)


def test_plan_prints_json_and_draws(trace, case, tmp_path):
    outages = [f"--outage={cell_id}" for cell_id in case.lost_ids]
    done = ranwatch("plan", trace, *outages, "--picture", tmp_path / "a.png", "--set=planner.evaluations=500")
    assert set(json.loads(done.stdout)["changes"][0]) == {"cell_id", "tilt_from", "tilt_to"}
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_plan_runs_without_tilts_or_heights(shared):
    advice = planned(shared / "data" / "traces" / "mdt-dead-rural", "2").advice
    assert advice["changes"] or advice["reason"]
    assert "a tilt of 6° where the inventory has no tilt" in advice["assumed"]
    assert advice["predicted"]["cell_users_served_before"] < advice["predicted"]["cell_users_served_healthy"]


def test_reports_from_after_the_cell_fell_silent_are_left_out(case, history, tmp_path):
    early = pl.col("time_ms") <= history["time_ms"].min() + 60_000
    mdt = history.filter(early | (pl.col("cell_id") != "001A"))
    advice = planned(write(tmp_path, case.network.inventory(), mdt), "001A").advice
    assert advice["reports"] == mdt.filter(early, trigger="periodic").height


def test_mistakes_are_named(trace):
    assert "either --outage" in ranwatch("plan", trace, status=2).stderr
    with pytest.raises(InputError, match="no cell 'nope'"):
        planned(trace, "nope")
    with pytest.raises(InputError, match="0 located cells"):
        planned(trace)


def test_a_small_cell_plan_accounts_for_every_cell_on_a_terminal_and_in_a_picture(
    tmp_path, capsys, monkeypatch
):
    simulation = dual_stripe(0, duration_s=300)
    write(tmp_path, simulation.cells, pl.concat(batch["mdt"] for batch in simulation.batches))
    plan = planned(tmp_path)
    assert len({*plan.advice["on"], *(change["cell_id"] for change in plan.advice["changes"])}) == 40
    draw(plan, tmp_path / "a.svg")
    assert "As planned" in (tmp_path / "a.svg").read_text()
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_advice(plan.advice)
    assert f"Keep {len(plan.advice['on'])} small cells on" in capsys.readouterr().out


def test_the_default_model_is_no_worse_than_bagged_svm(history):
    recipes = [DEFAULT, Recipe("PCA", "SVM", "bagged"), Recipe("sparse PCA", "SVM", "bagged")]
    comparison = compare(history.head(3000), recipes)
    assert comparison["models"][0]["default"] and comparison["models"][0]["nrmse"] < 0.05
    assert (comparison["target"], comparison["split_by"]) == ("prb_per_mbit", "user")


def test_compare_models_runs_every_recipe_and_says_when_it_derives_the_target(case, history, tmp_path):
    write(tmp_path, case.network.inventory(), history.with_columns(prb_per_mbit=None, ue_id=None))
    comparison = json.loads(ranwatch("compare-models", tmp_path, "--reports", 150).stdout)
    assert len(comparison["models"]) == 24
    assert "derived from sinr" in comparison["target"] and comparison["split_by"].startswith("time")
