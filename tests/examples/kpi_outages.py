from ranwatch.producers.simulator.scenarios.counters import counter_simulation


def example():
    return counter_simulation(1, cells=24, days=6, faults=3, streams=["kpis"])
