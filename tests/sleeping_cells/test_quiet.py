"""What looks like an outage, and is none."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.records import NEIGHBOURS
from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.movement import Crowd, Standing, Wandering
from ranwatch.producers.simulator.radio import Timing, simulate
from tests.sleeping_cells.feeds import (
    CELL,
    LOCATION,
    NEIGHBOUR_COLUMNS,
    at,
    changes,
    fired_once,
    first_findings,
    network,
    new_monitor,
    reports_of,
    seconds,
    timeline,
    town,
    watch,
    windows,
)

HOUR_S = 3600


@dataclass
class Gathering:
    """Users who leave their homes for one spot at 200 s."""

    homes_m: np.ndarray
    spot_m: tuple = (400, 250)
    journey_s: float = 200

    @property
    def count(self):
        return len(self.homes_m)

    def positions_m(self, elapsed_s):
        seats_m = np.random.default_rng(0).normal(self.spot_m, 25, self.homes_m.shape)
        way = np.clip((elapsed_s - 200) / self.journey_s, 0, 1)[:, None, None]
        return self.homes_m + way * (seats_m - self.homes_m)


@pytest.mark.parametrize("missing", [(), LOCATION, NEIGHBOUR_COLUMNS])
def test_most_users_leave_for_a_stadium(missing):
    crowd = Gathering(Wandering(network(), 500, seed=1).places_m)
    assert timeline(watch(reports_of([Wandering(network(), 80, seed=2), crowd], 600).drop(missing))) == []


@cache
def rush(seed, users, spot_m, journey_s, *faults):
    crowd = Gathering(Wandering(network(), users, seed=seed).places_m, spot_m, journey_s)
    return reports_of([Wandering(network(), 80, seed=2), crowd], 330, faults)


@pytest.mark.parametrize("missing", [(), LOCATION])
@pytest.mark.parametrize(
    "crowd", [(12, 500, (-349, 625), 100), (13, 1200, (511, 497), 200)], ids=["fast", "large"]
)
def test_the_cells_behind_a_crowd_that_sets_off_at_once_are_unjudged(crowd, missing):
    monitor = new_monitor()
    assert not first_findings(monitor, windows(rush(*crowd).drop(missing), network().inventory()))
    assert "set off at once" in monitor.status().unjudged.filter(cell_id=CELL)["reason"].item()


def test_a_cell_that_dies_under_a_moving_crowd_is_found():
    reports = rush(12, 500, (-349, 625), 400, Fault(CELL, 240))
    found = first_findings(new_monitor(), windows(reports, network().inventory()))
    assert (list(found), found[CELL][0]) == ([CELL], pytest.approx(250, abs=5))


def test_a_few_static_users_come_and_go_through_a_day():
    users = Standing(Wandering(network(), 70, seed=1).places_m)
    assert not first_findings(new_monitor(), windows(reports_of([users], 24 * HOUR_S, step_s=180)))


@pytest.mark.parametrize("missing", [(), LOCATION, NEIGHBOUR_COLUMNS])
def test_one_cells_own_reports_stop_arriving(missing):
    lost = (pl.col("cell_id") == CELL) & (pl.col("time_ms") >= at(120))
    assert timeline(watch(town().filter(~lost).drop(missing))) == []


def test_a_whole_sites_reports_stop_arriving():
    lost = pl.col("cell_id").str.starts_with("001") & (pl.col("time_ms") >= at(200))
    assert timeline(watch(town(duration_s=600).filter(~lost))) == []


def test_fading_does_not_make_a_long_gap_in_a_cells_reports_a_refusal():
    reports, random = town(duration_s=600), np.random.default_rng(0)
    faded = reports.with_columns(pl.col(n) + random.normal(0, 3, reports.height) for n in ("rsrp", "n1_rsrp"))
    lost = (pl.col("cell_id") == CELL) & (pl.col("time_ms") >= at(200))
    assert timeline(watch(faded.filter(~lost))) == []


def test_most_cells_stop_asking_for_neighbours_while_a_quiet_cell_is_idle():
    quiet = town(duration_s=600).filter((pl.col("cell_id") != CELL) | (pl.col("time_ms") % 200_000 == 0))
    measuring = (pl.col("time_ms") < at(410)) | (pl.col("cell_id") == "004B")
    assert timeline(watch(quiet.with_columns(pl.when(measuring).then(pl.col(NEIGHBOUR_COLUMNS))))) == []


@pytest.mark.parametrize("missing", [(), LOCATION])
@pytest.mark.parametrize("seats", [60, 250])
def test_a_hall_with_its_own_cell_empties_and_passers_by_remain(seats, missing):
    macro, place_m = network(), (300, 150)
    hall = {"site": 7, "carrier": 0, "azimuth_deg": np.nan, "tilt_deg": 0, "height_m": 4, "power_dbm": 24}
    both = replace(
        macro,
        cell_ids=pl.Series([*macro.cell_ids, "hall"]),
        sites_m=np.vstack([macro.sites_m, place_m]),
        **{name: np.append(getattr(macro, name), value) for name, value in hall.items()},
    )
    visitors = Standing(np.random.default_rng(1).normal(place_m, 25, (seats, 2)))
    crowds = [Crowd(visitors), Crowd(Wandering(macro, 350, 10, seed=3))]
    simulation = simulate(both, crowds, Timing(600, step_s=5, batch_s=30), seed=3, streams=["mdt"])
    reports = pl.concat(batch["mdt"] for batch in simulation.batches)
    outdoors = pl.col("ue_id").str.slice(3).cast(int) > visitors.count
    # Its signal does not leave the building.
    reports = reports.filter(~outdoors | (pl.col("cell_id") != "hall")).with_columns(
        pl.when(~outdoors | (pl.col(name) != "hall")).then(name) for name in NEIGHBOUR_COLUMNS[::3]
    )
    assert timeline(watch(reports.filter(outdoors | (pl.col("time_ms") < at(300))).drop(missing))) == []


def with_less_power_from(start_s):
    cells = network().inventory()
    changed = cells.filter(cell_id=CELL).with_columns(power_dbm=32.0, valid_from_ms=pl.lit(at(start_s)))
    return pl.concat([cells, changed], how="vertical_relaxed")


def test_a_planned_cut_in_power_is_learnt_and_the_cell_is_watched_again():
    reports = town(Fault(CELL, 150, loss_db=14), Fault(CELL, 500), duration_s=600)
    fired_once(watch(reports, with_less_power_from(140)), 500, within_s=60)


def test_a_cut_in_power_resolves_once_the_inventory_has_it():
    result = watch(town(Fault(CELL, 150, loss_db=14)), with_less_power_from(200))
    assert [(state, at_s > 200) for state, _, at_s in timeline(result)] == [
        ("firing", False),
        ("resolved", True),
    ]


def test_a_new_power_in_the_inventory_does_not_excuse_a_dead_cell():
    result = watch(town(Fault(CELL, 150)), with_less_power_from(150))
    assert timeline(result) == [("firing", [CELL], 155)]


def test_everyone_goes_indoors():
    levels = pl.col("rsrp", *(f"{n}_rsrp" for n in NEIGHBOURS))
    assert timeline(watch(town().with_columns(levels - 15 * (pl.col("time_ms") >= at(150))))) == []


def test_a_new_cell_takes_users_from_its_neighbours_and_is_then_watched():
    result = watch(town(Fault(CELL, 0, 150, 200), Fault(CELL, 400), duration_s=430))
    fired_once(result, 400, within_s=15)


def test_a_retired_cell_is_forgotten():
    cells = network().inventory().with_columns(valid_until_ms=pl.when(cell_id=CELL).then(at(150)))
    result = watch(town(Fault(CELL, 150)), cells)
    assert timeline(result) == []
    assert CELL not in result.monitor("sleeping_cells").status().cell_scores["cell_id"]


def maintenance(start_s, end_s):
    return pl.DataFrame({"start_ms": [at(start_s)], "end_ms": [at(end_s)], "cell_id": [CELL]})


def test_a_cell_that_returns_within_its_maintenance():
    assert timeline(watch(town(Fault(CELL, 150, 220), duration_s=300), None, maintenance(140, 230))) == []


def test_a_cell_still_down_after_a_long_maintenance_is_reported_at_once():
    alert = fired_once(watch(town(Fault(CELL, 100), duration_s=640), None, maintenance(100, 600)), 600, 10)
    assert seconds(alert["since"]) == 600


def test_a_border_cell_is_judged_by_its_own_region_alone():
    west = pl.col("cell_id").str.starts_with("001")
    cells = network().inventory().with_columns(region=pl.when(west).then(pl.lit("a")).otherwise(pl.lit("b")))
    result = watch(town(Fault(CELL, 150)), cells)
    assert fired_once(result, 150, within_s=10)["region"] == "a"
    scores = result.monitor("sleeping_cells", "a").status().cell_scores
    assert sorted(scores["cell_id"]) == ["001A", "001B", "001C"]


def test_a_nightly_rest_is_reported_only_when_the_cell_oversleeps():
    # The run starts at 08:00, so these begin at 01:00.
    nights = [(24 * day + 17) * HOUR_S for day in range(4)]
    rests = [Fault(CELL, start_s, start_s + 3 * HOUR_S) for start_s in nights[:3]]
    reports = town(*rests, Fault(CELL, nights[3]), duration_s=96 * HOUR_S, users=1000, step_s=900)
    monitor, resting_s = new_monitor(), nights[2] + 2 * HOUR_S
    changed = changes(monitor, windows(reports, end_s=resting_s))
    assert {gauge.name: gauge.value for gauge in monitor.status().gauges}["mdt_cells_out"] == 0
    changed += changes(monitor, windows(reports, start_s=resting_s))
    assert [time_s // HOUR_S + 8 for is_open, time_s in changed if is_open] == [101]


def from_hour(hour, reports):
    """The run starts at 08:00, so hour 25 is 01:00 on the next day."""
    return reports.with_columns(pl.col("time_ms") + (hour - 8) * HOUR_MS)


@pytest.mark.parametrize("missing", [(), LOCATION])
def test_a_sole_carrier_may_sleep_on_its_first_night_but_not_into_the_morning(missing):
    reports, cells, monitor = town(Fault(CELL, 150)).drop(missing), network().inventory(), new_monitor()
    assert not first_findings(monitor, windows(from_hour(25, reports), cells))
    assert "save energy" in monitor.status().unjudged.filter(cell_id=CELL)["reason"].item()
    found = first_findings(monitor, windows(from_hour(31, reports), cells, start_s=23 * HOUR_S + 150))
    assert (list(found), found[CELL][1].since_ms) == ([CELL], at(17 * HOUR_S + 150))


def test_a_cell_that_dies_in_the_evening_is_not_taken_to_be_asleep():
    assert CELL in first_findings(new_monitor(), windows(from_hour(21, town(Fault(CELL, 150)))))


@pytest.mark.parametrize("missing", [(), LOCATION])
def test_a_whole_site_that_dies_at_night_is_reported(missing):
    site = ["001A", "001B", "001C"]
    reports = from_hour(25, town(*(Fault(cell, 150) for cell in site))).drop(missing)
    assert sorted(first_findings(new_monitor(), windows(reports, network().inventory()))) == site


def test_a_cell_that_leaves_its_users_without_service_at_night_is_reported():
    its_own = town().filter(cell_id=CELL).select("time_ms", "ue_id").filter(pl.col("time_ms") >= at(150))
    reports = from_hour(25, town(Fault(CELL, 150)).join(its_own, on=["time_ms", "ue_id"], how="anti"))
    assert list(first_findings(new_monitor(), windows(reports, network().inventory()))) == [CELL]


@pytest.mark.parametrize("missing", [(), ("ue_id",), LOCATION])
def test_one_phones_drive_test(missing):
    reports = drive_test().drop(missing)
    assert reports["cell_id"].n_unique() > 10
    assert not first_findings(new_monitor(), windows(reports, network().inventory()))


@cache
def drive_test():
    """It passes a cell that is dead from the start and one that dies, but one phone proves neither."""
    faults = Fault("002A", 0, loss_db=200), Fault(CELL, 600)
    return reports_of([Wandering(network(), 1, 70, seed=4)], 1200, faults, step_s=1)


@pytest.mark.parametrize("user", [None, "0"])
def test_a_huge_crowd_without_user_ids_gathers_in_one_spot(user):
    assert not first_findings(new_monitor(), windows(huge_gathering().with_columns(ue_id=pl.lit(user))))


@cache
def huge_gathering():
    crowd = Gathering(Wandering(network(), 1200, seed=1).places_m)
    return reports_of([Wandering(network(), 50, seed=2), crowd], 600)


def two_carriers_at(hour, *, earfcn=1300):
    """Four minutes from this hour on, in which the second carrier of a sector falls silent."""
    reports = town(Fault("001D", 150), users=700, carriers=2)
    cells = network(2).inventory().with_columns(pl.col("earfcn").replace(1300, earfcn))
    return from_hour(hour, reports.drop("earfcn")), cells


def test_a_second_carrier_may_sleep_on_its_first_night_but_not_through_the_day():
    (night, cells), (day, _) = two_carriers_at(25), two_carriers_at(34)
    monitor = new_monitor()
    assert not first_findings(monitor, windows(night, cells))
    assert "save energy" in monitor.status().unjudged.filter(cell_id="001D")["reason"].item()
    found = first_findings(monitor, windows(day, cells, start_s=26 * HOUR_S + 150))
    assert (list(found), found["001D"][1].since_ms) == (["001D"], at(17 * HOUR_S + 150))


def test_a_second_carrier_may_sleep_by_day_when_the_load_is_low():
    busy, cells = town(users=700, carriers=2), network(2).inventory()
    quiet = two_carriers_at(9)[0].filter(pl.col("ue_id").str.slice(3).cast(int) % 4 == 0)
    monitor = new_monitor()
    earlier = pl.concat(
        quiet.filter(pl.col("time_ms") == at(HOUR_S)).with_columns(time_ms=pl.lit(at(s)))
        for s in range(600, HOUR_S, 600)
    )
    assert not first_findings(monitor, *(windows(part, cells) for part in (busy, earlier, quiet)))
    assert monitor.state.resting == [monitor.state.roster.number_of["001D"]]


def test_a_low_band_is_never_taken_to_be_asleep():
    assert list(first_findings(new_monitor(), windows(*two_carriers_at(25, earfcn=6300)))) == ["001D"]


def test_a_dismissed_silence_may_come_back_at_that_time_of_day():
    monitor, reports = new_monitor(), town(Fault(CELL, 150))
    first_findings(monitor, windows(reports, end_s=100))
    monitor.dismiss([CELL], at(100 - 24 * HOUR_S), at(-22 * HOUR_S))
    assert not first_findings(monitor, windows(reports, start_s=100))
    later = reports.with_columns(pl.col("time_ms") + 4 * HOUR_MS)
    assert CELL in first_findings(monitor, windows(later, start_s=4 * HOUR_S + 200))
