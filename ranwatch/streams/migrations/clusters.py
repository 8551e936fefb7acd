"""Version 1 counted the time that its handovers cover once for the region. Now each cell has its own."""

from math import log
from typing import Any

import numpy as np

from ranwatch.monitors.clusters.settings import ClusterSettings


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    # Decay lets the time grow only so far. The default period will do, since all cells get the same value.
    covered_ms = min(old["observed_ms"], ClusterSettings().period_ms / log(4))
    old["network"]["covered_ms"] = np.full(old["network"]["cells"].height, float(covered_ms))
    return old
