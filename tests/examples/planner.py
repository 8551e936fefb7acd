"""One site whose reports fill the planner's sample well before the run ends."""

from ranwatch.producers.simulator.layout import hexagonal
from ranwatch.producers.simulator.movement import Crowd, Wandering
from ranwatch.producers.simulator.radio import Timing, simulate


def example():
    network = hexagonal(1, seed=1)
    crowds = [Crowd(Wandering(network, 36, 30, seed=1))]
    return simulate(network, crowds, Timing(900, batch_s=30), seed=1, streams=["mdt"])
