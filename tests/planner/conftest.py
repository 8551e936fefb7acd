import pytest

from benchmarks.planner_truth import Case
from ranwatch.monitors.planner.sample import Sample


@pytest.fixture(scope="session")
def case():
    return Case.of("urban site", 5)


@pytest.fixture(scope="session")
def history(case):
    return case.history(users=1500, duration_s=480)


@pytest.fixture(scope="session")
def reports(history):
    return Sample().with_reports(history, 100_000).table()
