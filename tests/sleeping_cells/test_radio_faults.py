"""Faults that leave a cell in service are found, told apart and resolved."""

from functools import cache

import polars as pl
import pytest

from ranwatch.core.calendar import epoch_ms
from ranwatch.core.settings import Settings
from ranwatch.monitors.sleeping_cells import SleepingCellMonitor
from ranwatch.producers.simulator.faults import CrossedFeeders, Fault, TurnedAntenna
from ranwatch.producers.simulator.scenarios.radio_faults import suburb
from ranwatch.streams.state_codec import decode_state, encode_state
from tests.sleeping_cells.feeds import (
    CELL,
    LOCATION,
    NEIGHBOUR_COLUMNS,
    at,
    first_findings,
    new_monitor,
    seconds,
    watch,
    windows,
)

OTHER = "001B"
LOSS = Fault(CELL, 150, 270, loss_db=5)
TURN = TurnedAntenna(CELL, 150, 35, 270)
CROSSED = CrossedFeeders(CELL, OTHER, 150, 270)
ALWAYS_CROSSED = CrossedFeeders(CELL, OTHER, 0)
NEVER_ON_AIR = Fault(CELL, 0, 240, loss_db=200)
CELLS = suburb(5, lambda *_: []).cells


@cache
def reports_with(*faults, duration_s=360, step_s=5):
    simulation = suburb(5, lambda *_: faults, duration_s=duration_s, users_per_cell=20, step_s=step_s)
    return pl.concat(batch["mdt"] for batch in simulation.batches)


def only_alert(reports, cells=CELLS):
    """Its firing event, and its resolving one or None."""
    events = [event for event in watch(reports, cells).alerts if event["state"] != "updated"]
    assert [event["state"] for event in events] in (["firing"], ["firing", "resolved"])
    return events[0], events[1] if len(events) > 1 else None


def with_azimuths(from_s, **azimuths):
    changed = CELLS.filter(pl.col("cell_id").is_in(azimuths)).with_columns(
        azimuth=pl.col("cell_id").replace_strict(azimuths), valid_from_ms=pl.lit(at(from_s))
    )
    return pl.concat([CELLS, changed], how="vertical_relaxed")


@pytest.mark.parametrize("missing", [(), LOCATION])
def test_a_small_loss_is_an_outage_with_its_size_start_and_end(missing):
    firing, resolved = only_alert(reports_with(LOSS).drop(missing))
    assert (firing["kind"], firing["severity"], firing["cells"]) == ("outage", "major", [CELL])
    assert seconds(firing["since"]) == 150 and seconds(firing["time"]) <= 180
    assert firing["evidence"]["loss_db"] == pytest.approx(5, abs=1.5)
    assert firing["evidence"]["users_affected"] > 0 and "feeder" in firing["evidence"]["cause"]
    assert seconds(resolved["evidence"]["until"]) == 270


def test_a_slow_decline_is_not_learnt_as_normal():
    reports = reports_with(Fault(CELL, 900, loss_db=7, ramp_s=900), duration_s=2400, step_s=30)
    firing, resolved = only_alert(reports)
    assert (firing["kind"], firing["cells"], resolved) == ("outage", [CELL], None)
    assert firing["evidence"]["z_scores"]["difference_level"] > 5
    assert 900 <= seconds(firing["since"]) < 1500


def test_a_gain_blames_nobody():
    assert not first_findings(new_monitor(), windows(reports_with(Fault(CELL, 150, loss_db=-8)), CELLS))


def test_a_turn_gives_the_new_bearing_and_resolves_when_it_is_turned_back():
    firing, resolved = only_alert(reports_with(TURN))
    evidence = firing["evidence"]
    assert (firing["kind"], firing["severity"], firing["cells"]) == ("antenna_fault", "major", [CELL])
    assert (evidence["inventory_azimuth_deg"], evidence["bearing_deg"]) == (90, pytest.approx(125, abs=15))
    assert "azimuth" in evidence["check"]
    assert (seconds(firing["since"]), seconds(resolved["evidence"]["until"])) == (150, 270)


@pytest.mark.parametrize("turn_deg", [-60, 90, 150])
def test_a_large_turn_is_measured_in_full_and_stays_open_until_it_is_mended(turn_deg):
    firing, resolved = only_alert(reports_with(TurnedAntenna(CELL, 150, turn_deg, 270)))
    assert firing["evidence"]["bearing_deg"] == pytest.approx(90 + turn_deg, abs=10)
    assert ("anticlockwise" in firing["summary"]) == (turn_deg < 0)
    assert seconds(resolved["time"]) > 270


def test_a_turn_at_a_mast_with_no_other_known_sector_is_sized_by_its_step():
    alone = CELLS.with_columns(pl.when(~pl.col("cell_id").is_in([OTHER, "001C"])).then("azimuth"))
    found = first_findings(new_monitor(), windows(reports_with(TURN), alone, end_s=190))
    assert found[CELL][1].evidence["turn_deg"] == pytest.approx(35, abs=15)


def test_a_turn_resolves_when_the_inventory_has_it():
    _, resolved = only_alert(
        reports_with(TURN).filter(pl.col("time_ms") < at(270)), with_azimuths(210, **{CELL: 125})
    )
    assert 210 <= seconds(resolved["time"]) <= 220


def test_crossed_feeders_are_one_alert_that_resolves_when_they_are_mended():
    firing, resolved = only_alert(reports_with(CROSSED))
    assert (firing["kind"], firing["severity"], firing["cells"]) == ("antenna_fault", "major", [CELL, OTHER])
    assert (firing["evidence"]["crossed_with"], seconds(firing["since"])) == ([OTHER], 150)
    bearings = [firing["evidence"]["by_cell"][cell]["bearing_deg"] for cell in (CELL, OTHER)]
    assert bearings == pytest.approx([210, 90], abs=25)
    assert seconds(resolved["time"]) > 270


@pytest.mark.parametrize("seed", [106, 113], ids=["looks weakened first", "one side has few users"])
def test_crossed_feeders_raise_no_other_alert_first(seed):
    simulation = suburb(seed, lambda cell, other: [CrossedFeeders(cell, other, 420)], duration_s=480)
    reports = pl.concat(batch["mdt"] for batch in simulation.batches)
    found = first_findings(new_monitor(), windows(reports, simulation.cells))
    assert [finding.evidence["fault"] for _, finding in found.values()] == ["crossed", "crossed"]


def test_feeders_that_were_always_crossed_are_minor_and_resolve_with_the_inventory():
    firing, resolved = only_alert(reports_with(ALWAYS_CROSSED), with_azimuths(150, **{CELL: 210, OTHER: 90}))
    assert (firing["severity"], firing["cells"]) == ("minor", [CELL, OTHER])
    assert "wrong azimuth in the inventory" in firing["summary"]
    assert 150 < seconds(resolved["time"]) <= 300


def test_three_sectors_in_rotation_are_one_alert():
    firing, _ = only_alert(
        reports_with(), CELLS.with_columns(pl.col("azimuth") + 120 * (pl.col("site_id") == "1"))
    )
    assert firing["cells"] == ["001A", "001B", "001C"]


def test_a_cell_that_was_never_on_the_air_is_minor_and_resolves_when_it_starts():
    firing, resolved = only_alert(reports_with(NEVER_ON_AIR))
    assert (firing["severity"], firing["cells"]) == ("minor", [CELL])
    assert firing["evidence"]["fault"] == "never_heard"
    assert seconds(resolved["time"]) == 245


def listing(**values):
    ghost = CELLS.filter(cell_id=CELL).with_columns(cell_id=pl.lit("ghost"))
    return pl.concat(
        [CELLS, ghost.with_columns(**{k: pl.lit(v) for k, v in values.items()})], how="vertical_relaxed"
    )


@pytest.mark.parametrize(
    "values",
    [{"latitude": 48.2}, {"earfcn": 6300}, {"earfcn": None}, {"azimuth": None}, {"power_dbm": 24}],
    ids=["far away", "untraced carrier", "carrier unknown", "all round", "small cell"],
)
def test_a_listed_cell_that_users_need_not_hear_is_unjudged(values):
    monitor = new_monitor()
    assert not first_findings(monitor, windows(reports_with(), listing(**values), end_s=150))
    assert monitor.status().unjudged["cell_id"].to_list() == ["ghost"]


@pytest.mark.parametrize(
    "missing", [(), NEIGHBOUR_COLUMNS, NEIGHBOUR_COLUMNS[::3]], ids=["heard", "no neighbours", "unnamed"]
)
def test_a_cell_that_the_feed_does_not_cover_is_not_called_dead(missing):
    reports = reports_with().filter(pl.col("cell_id") != CELL).drop(missing)
    assert not first_findings(new_monitor(), windows(reports, CELLS, end_s=200))


def test_a_district_goes_indoors():
    indoors = (pl.col("time_ms") >= at(150)) & (pl.col("longitude") > 11)
    reports = reports_with().with_columns(pl.col("^(n._)?rsrp$") - 12 * indoors)
    assert not first_findings(new_monitor(), windows(reports, CELLS))


@pytest.mark.parametrize(
    "fault", [LOSS, TURN, CROSSED, NEVER_ON_AIR], ids=["loss", "turn", "crossed", "unheard"]
)
def test_a_dismissed_fault_becomes_normal(fault):
    monitor, reports = new_monitor(), reports_with(fault)
    found = first_findings(monitor, windows(reports, CELLS, end_s=190))
    assert CELL in found
    monitor.dismiss(list(found), found[CELL][1].since_ms, at(190))
    assert not first_findings(monitor, windows(reports, CELLS, 190, 240))


def test_dismissing_an_earlier_span_leaves_a_later_fault_open():
    monitor = new_monitor()
    first_findings(monitor, windows(reports_with(LOSS), CELLS, end_s=190))
    monitor.dismiss([CELL], epoch_ms("2026-03-01T08:00:00Z"), epoch_ms("2026-03-01T22:00:00Z"))
    assert CELL in first_findings(monitor, windows(reports_with(LOSS), CELLS, 190, 200))


def test_a_restart_in_any_window_changes_no_finding():
    reports = reports_with(
        CROSSED, Fault("003A", 120, loss_db=6), Fault("005B", 0, loss_db=200), duration_s=200
    )
    steady, restarted, kinds = new_monitor(), new_monitor(), set()
    for window in windows(reports, CELLS):
        state = decode_state(encode_state(restarted.state), SleepingCellMonitor.state_type)
        restarted = SleepingCellMonitor(Settings(), state)
        findings = steady.assess(window).findings
        assert restarted.assess(window).findings == findings
        kinds |= {finding.evidence["fault"] for finding in findings}
    assert kinds == {"crossed", "weakened", "never_heard"}
