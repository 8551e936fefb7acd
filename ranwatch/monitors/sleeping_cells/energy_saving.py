"""Which of the silent cells are switched off to save energy, by the rules for carriers and for nights."""

import numpy as np

from ranwatch.core.arrays import Flags
from ranwatch.monitors.base import Window
from ranwatch.monitors.sleeping_cells.detector import Detector
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout
from ranwatch.monitors.sleeping_cells.state import SleepingCellState
from ranwatch.monitors.sleeping_cells.verdicts import ServiceFault


def resting_cells(state: SleepingCellState, layout: AntennaLayout, window: Window) -> list[int]:
    """Call it in each window in which a cell is out or has just been resting."""
    verdicts, reported = state.detector.verdicts, set(state.reported)
    # A cell on its way to silent can pass for weakened first.
    fading = verdicts.unreported & (verdicts.fault == ServiceFault.WEAKENED.value)
    stopped, well = np.flatnonzero(verdicts.silent | fading), ~(verdicts.suspect | verdicts.unreported)
    new, since_ms = np.setdiff1d(stopped, state.reported + state.resting), verdicts.since_ms
    state.carrier_sleep.update(new, since_ms * (verdicts.fault > 0), well, layout, window.calendar)
    resting = set(state.carrier_sleep.asleep)
    for cell in stopped.tolist():
        # An open alert is not withdrawn because its users seem better served for a while.
        covered = cell not in reported and _is_covered(cell, well, state.detector, layout)
        name, span_ms = state.roster.name(cell), (int(since_ms[cell]), window.end_ms)
        if state.night_rest.is_resting(name, *span_ms, window.calendar, covered):
            resting.add(cell)
    return sorted(resting)


def _is_covered(cell: int, well: Flags, detector: Detector, layout: AntennaLayout) -> bool:
    """Whether the cells around serve a silent cell's users, as they must if it is to sleep."""
    at_mast, baselines = layout.at_mast_of(cell), detector.baselines
    if np.ptp(layout.earfcn[at_mast]):
        # A mast with several carriers keeps one on, and `CarrierSleep` knows which.
        return False
    if not baselines.has_locations:
        return bool(well[at_mast].any())
    is_site_down = len(at_mast) > 1 and not well[at_mast].any()
    return not (is_site_down or detector.verdicts.ledgers.has_lost_users(cell, baselines.located_share))
