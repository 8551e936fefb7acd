from ranwatch.producers.simulator.scenarios.outages import sleeping_cell


def example():
    return sleeping_cell(seed=1, duration_s=200, fault_s=150, users=150, speed_kmh=30)
