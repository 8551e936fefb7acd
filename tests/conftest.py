import os
import subprocess
import sys

# As in the command itself, and before NumPy and Polars load.
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(pool, "1")

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from tests.programs import SHARED, ranwatch  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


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
