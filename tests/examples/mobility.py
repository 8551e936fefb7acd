from ranwatch.producers.simulator.scenarios.mobility import Party, road_traffic
from ranwatch.producers.simulator.simulation import Simulation


def example() -> Simulation:
    """A large group sets out after 100 s, among two small ones, lone movers and users at rest."""
    parties = [Party(22, arrives_s=100), Party(5), Party(4)]
    return road_traffic(1, parties, static=4, lone=2, cells=21, duration_s=330, period_s=2.5)
