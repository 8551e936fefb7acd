from ranwatch.producers.simulator.scenarios.patterns import pattern_simulation


def example():
    return pattern_simulation(seed=1, cells=24, days=19, changes=2, passing=1)
