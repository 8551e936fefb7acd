"""What looks like an outage, and is none."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.movement import Standing, Wandering
from ranwatch.records import NEIGHBOURS
from tests.sleeping_cells.feeds import (
    CELL,
    LOCATION,
    NEIGHBOUR_COLUMNS,
    at,
    fired_once,
    network,
    reports_of,
    seconds,
    timeline,
    town,
    watch,
)

HOUR_S = 3600


@dataclass
class Gathering:
    """Users who leave their homes for one spot between 200 and 400 s."""

    homes_m: np.ndarray

    @property
    def count(self):
        return len(self.homes_m)

    def positions_m(self, elapsed_s):
        seats_m = np.random.default_rng(0).normal((400, 250), 25, self.homes_m.shape)
        way = np.clip(elapsed_s / 200 - 1, 0, 1)[:, None, None]
        return self.homes_m + way * (seats_m - self.homes_m)


@pytest.mark.parametrize("missing", [(), LOCATION, NEIGHBOUR_COLUMNS])
def test_most_users_leave_for_a_stadium(missing):
    crowd = Gathering(Wandering(network(), 500, seed=1).places_m)
    assert timeline(watch(reports_of([Wandering(network(), 80, seed=2), crowd], 600).drop(missing))) == []


def test_a_few_static_users_come_and_go_through_a_day():
    users = Standing(Wandering(network(), 70, seed=1).places_m)
    assert timeline(watch(reports_of([users], 24 * HOUR_S, step_s=180))) == []


@pytest.mark.parametrize("missing", [(), LOCATION, NEIGHBOUR_COLUMNS])
def test_one_cells_own_reports_stop_arriving(missing):
    lost = (pl.col("cell_id") == CELL) & (pl.col("time_ms") >= at(120))
    assert timeline(watch(town().filter(~lost).drop(missing))) == []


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


def test_a_nightly_rest_is_reported_twice_and_again_when_the_cell_oversleeps():
    # The run starts at 08:00, so these begin at 01:00.
    nights = [(24 * day + 17) * HOUR_S for day in range(4)]
    rests = [Fault(CELL, start_s, start_s + 3 * HOUR_S) for start_s in nights[:3]]
    result = watch(town(*rests, Fault(CELL, nights[3]), duration_s=96 * HOUR_S, users=1000, step_s=900))
    fired_h = [(seconds(alert["time"]) // HOUR_S + 8) for alert in result.firing()]
    assert fired_h == [25, 49, 101]
