"""Version 1 had no radio checks, fewer sums in its ledgers, and shorter entries in its map of places."""

from typing import Any

import numpy as np

from ranwatch.core.ring import Ring
from ranwatch.monitors.sleeping_cells.arrays import widened
from ranwatch.monitors.sleeping_cells.dominance import PLACE
from ranwatch.monitors.sleeping_cells.evidence import Sum
from ranwatch.monitors.sleeping_cells.state import SleepingCellState
from ranwatch.streams.state_codec import decode_state, encode_state


def from_version_1(old: dict[str, Any]) -> SleepingCellState:
    """Its table of users' last reports is dropped, since the next window fills the new one."""
    state = decode_state(encode_state(old), SleepingCellState)
    ledgers, dominance = state.detector.verdicts.ledgers, state.detector.dominance
    ledgers.sums = widened(ledgers.sums, len(Sum), axis=0)
    places, dominance.places = dominance.places, np.zeros(len(dominance.places), PLACE)
    for name in places.dtype.names or ():
        dominance.places[name] = places[name]
    sums, points = old["history"]["sums"], old["history"]["points"]
    state.history.users = Ring.of(len(sums), 2, cells=sums.shape[-1])
    for point in range(max(points - len(sums), 0), points):
        state.history.users.put(point, slice(None), sums[point % len(sums)])
    state.make_room()
    return state
