"""Scripted faults, and the truth that they make. Times count from the start of the simulation."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.producers.simulator.simulation import alert_check, expected_event


@dataclass(frozen=True)
class Fault:
    """A cell's signal weakens in both directions."""

    cell_id: str
    start_s: float
    end_s: float = inf
    loss_db: float = 50.0
    deadline_s: float = 30.0
    """How soon after its start it should be found."""
    ramp_s: float = 0.0
    """The loss grows evenly for so long."""

    def loss_db_at(self, elapsed_s: Floats) -> Floats:
        """
        >>> Fault("001A", 10, 40, loss_db=6, ramp_s=20).loss_db_at(np.arange(0.0, 50, 10)).tolist()
        [0.0, 0.0, 3.0, 6.0, 0.0]
        """
        grown = np.clip((elapsed_s - self.start_s) / self.ramp_s, 0, 1) if self.ramp_s else 1
        return self.loss_db * grown * ((self.start_s <= elapsed_s) & (elapsed_s < self.end_s))


@dataclass(frozen=True)
class TurnedAntenna:
    """An antenna turns clockwise on its bracket. The inventory keeps the old azimuth."""

    cell_id: str
    start_s: float
    turn_deg: float
    end_s: float = inf
    deadline_s: float = 120.0


@dataclass(frozen=True)
class CrossedFeeders:
    """Two sectors of a site each feed the other's antenna."""

    cell_id: str
    other_cell_id: str
    start_s: float
    end_s: float = inf
    deadline_s: float = 120.0


AnyFault = Fault | TurnedAntenna | CrossedFeeders


def outage_truth(faults: Sequence[AnyFault], start_ms: int, end_ms: int, source: str) -> dict[str, Any]:
    """Every fault must be found in `source` by its deadline, as an alert of its kind, and nothing else."""

    def event(fault: AnyFault, cell_id: str, **what: Any) -> dict[str, Any]:
        times_s = (fault.start_s, fault.start_s + fault.deadline_s, fault.end_s)
        return expected_event(cell_id, *(int(min(start_ms + 1000 * one, end_ms)) for one in times_s), **what)

    losses, antennas = [], []
    for fault in faults:
        if isinstance(fault, Fault):
            losses.append(event(fault, fault.cell_id, loss_db=fault.loss_db))
        elif isinstance(fault, TurnedAntenna):
            antennas.append(event(fault, fault.cell_id, turn_deg=fault.turn_deg))
        else:
            antennas.append(event(fault, fault.cell_id, crossed_with=fault.other_cell_id))
            antennas.append(event(fault, fault.other_cell_id, crossed_with=fault.cell_id))
    by_kind = {"outage": losses} | ({"antenna_fault": antennas} if antennas else {})
    return {"checks": [alert_check(kind, events, source=source) for kind, events in by_kind.items()]}
