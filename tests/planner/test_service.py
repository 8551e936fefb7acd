from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.layout import hexagonal
from ranwatch.producers.simulator.movement import Crowd, Wandering
from ranwatch.producers.simulator.radio import Timing, simulate
from tests.harness import run


def test_advice_follows_an_outage_and_its_end_lists_the_tilts_to_restore():
    network = hexagonal(7, seed=5, tilt_deg=15, penetration_db=25)
    faults = [Fault(cell_id, 180, 230) for cell_id in ("001A", "001B", "001C")]
    crowds = [Crowd(Wandering(network, 600, 15, seed=5))]
    simulation = simulate(network, crowds, Timing(300), faults=faults, streams=["mdt"])
    alerts = run(simulation, monitors=["sleeping_cells", "planner"], planner={"evaluations": 1000}).alerts
    events = [event for event in alerts if event["id"] == alerts[0]["id"]]
    assert events[0]["state"] == "firing" and "advice" not in events[0]["evidence"]
    advised = next(event for event in events if "advice" in event["evidence"])
    changes = advised["evidence"]["advice"]["changes"]
    assert advised["state"] == "updated" and changes
    assert events[-1]["state"] == "resolved"
    assert events[-1]["evidence"]["restore_tilts"] == [
        {"cell_id": one["cell_id"], "tilt": 15} for one in changes
    ]
