from dataclasses import replace
from itertools import takewhile

from ranwatch.producers.simulator.scenarios.city_week import city_week
from tests.harness import run


def test_the_week_teaches_patterns_for_the_citys_cells_and_raises_nothing():
    simulation = city_week(0)
    result = run(replace(simulation, batches=takewhile(lambda batch: "kpis" in batch, simulation.batches)))
    patterns = result.tables["patterns"]
    assert set(patterns["cell_id"]) == set(simulation.cells["cell_id"])
    assert patterns["pattern"].n_unique() >= 3
    assert result.alerts == []
