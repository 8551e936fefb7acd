import subprocess
import sys
from functools import partialmethod

import pytest
from hypothesis import HealthCheck, settings

from benchmarks.deployment import Deployment, running_kafka
from benchmarks.programs import SHARED, ranwatch
from ranwatch.cli.main import use_single_threads

use_single_threads()
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
LONG_FIXTURES = {"kafka", "browser", "shared"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if LONG_FIXTURES & set(getattr(item, "fixturenames", ())):
            item.add_marker("long")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the reference data is not at ../shared")
    return SHARED


@pytest.fixture
def score(shared, tmp_path):
    """Replay a reference trace and check it against its truth. Gives the output folder."""

    def check(name, *assignments):
        trace, out = shared / "data" / "traces" / name, tmp_path / "-".join([name, *assignments])
        ranwatch("replay", trace, "--out", out, "--no-report", *(f"--set={one}" for one in assignments))
        scored = subprocess.run(
            [sys.executable, shared / "score.py", trace, out], capture_output=True, text=True
        )
        assert scored.returncode == 0, scored.stdout + scored.stderr
        return out

    return check


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A real broker, shared by the tests of this process."""
    with running_kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def deployment(kafka, tmp_path):
    """Topics of this test's own on the shared broker."""
    with Deployment(kafka.address, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def upgrade_polars(monkeypatch):
    """A function that changes the hashes that Polars gives, as a new release may."""
    import polars as pl  # Only after `use_single_threads`.

    def upgrade():
        for owner, name in ((pl.Series, "hash"), (pl.DataFrame, "hash_rows")):
            monkeypatch.setattr(owner, name, partialmethod(getattr(owner, name), seed=1))

    return upgrade
