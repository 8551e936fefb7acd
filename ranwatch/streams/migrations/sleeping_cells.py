"""The sleeping-cell monitor now keeps users' last reports in one table for all of its checks."""

from typing import Any

import numpy as np

from ranwatch.monitors.sleeping_cells.dominance import PLACE


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """The old table held nothing older than 30 s, and the next window fills the new one."""
    state["detector"].pop("sightings", None)
    dominance = state["detector"]["dominance"]
    old, dominance["places"] = dominance["places"], np.zeros(len(dominance["places"]), PLACE)
    for name in old.dtype.names:
        dominance["places"][name] = old[name]
    return state
