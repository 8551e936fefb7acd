"""What an engineer is told about a cell that has lost a few dB, points the wrong way, or was never heard."""

import numpy as np

from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.sleeping_cells.radio.checks import RadioChecks
from ranwatch.monitors.sleeping_cells.radio.comparisons import UNIT_LOSS_DB, UNIT_TURN_DEG, Shift
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout
from ranwatch.monitors.sleeping_cells.radio.shifts import ShiftVerdicts
from ranwatch.monitors.sleeping_cells.radio.unheard import UnheardCells
from ranwatch.monitors.sleeping_cells.roster import ServingCells
from ranwatch.monitors.sleeping_cells.users import distinct

_DB_PER_UNIT, _DEG_PER_UNIT = 1.25 * UNIT_LOSS_DB, 1.6 * UNIT_TURN_DEG
"""Fits fall short, since surprises are clipped and reports leave out the cells that became too weak."""
_OR_THE_INVENTORY = "A wrong azimuth in the inventory looks the same."
_CHECK_AZIMUTH = (
    "Measure the antenna's azimuth on site, and check its bracket. If it points as planned, "
    "correct the inventory."
)
_CHECK_FEEDERS = (
    "Trace each sector's feeders or fibres from the radio unit to its antenna. If they are as planned, "
    "correct the azimuths in the inventory."
)


def shift_evidence(cell: int, shifts: ShiftVerdicts) -> Json:
    names = ("combined", "difference_step", "difference_level")
    z_scores = zip(names, shifts.z_scores[:, cell].tolist(), strict=True)
    evidence: Json = {"z_scores": {name: round(z, 1) for name, z in z_scores}}
    if shifts.shift[cell] == Shift.LOSS:
        evidence["loss_db"] = round(_DB_PER_UNIT * float(shifts.size[cell]), 1)
    return evidence


def turn_finding(cell: int, name: str, radio: RadioChecks, layout: AntennaLayout) -> Finding:
    shifts = radio.shifts
    # The azimuth is unknown only if the inventory has lost it since.
    azimuth_deg = round(float(np.nan_to_num(layout.azimuth_deg[cell])))
    step_deg = 5 * round(_DEG_PER_UNIT * float(shifts.size[cell]) / 5)
    step_deg *= 1 if shifts.shift[cell] == Shift.CLOCKWISE else -1
    # Both estimates fall short rather than overshoot: the step on large turns, the fit on few reports.
    turn_deg = max(radio.azimuths.turn_deg(cell, layout) or 0, step_deg, key=abs)
    bearing_deg = (azimuth_deg + turn_deg) % 360
    evidence = {"fault": "turned", "turn_deg": turn_deg, "bearing_deg": bearing_deg}
    evidence |= {"inventory_azimuth_deg": azimuth_deg, "check": _CHECK_AZIMUTH}
    return Finding(
        kind="antenna_fault",
        subject=name,
        cells=(name,),
        severity="major",
        summary=f"The antenna of cell {name} has turned {'clockwise' if turn_deg > 0 else 'anticlockwise'}: "
        f"it points to about {bearing_deg}°, and the inventory says {azimuth_deg}°.",
        since_ms=int(shifts.since_ms[cell]),
        evidence=evidence | shift_evidence(cell, shifts),
        cause="antenna turned",
    )


def bearing_finding(lead: int, roster: ServingCells, radio: RadioChecks, layout: AntennaLayout) -> Finding:
    """One finding for all sectors that are crossed with each other."""
    bearings = radio.bearings
    cells = sorted(np.flatnonzero(bearings.lead == lead).tolist(), key=roster.name)
    names = [roster.name(cell) for cell in cells]
    bearing_deg = [5 * round(bearings.bearing_deg(cell) / 5) % 360 for cell in cells]
    azimuth_deg = [round(float(azimuth)) for azimuth in np.nan_to_num(layout.azimuth_deg[cells])]
    is_new, crossed = any(map(bearings.was_aligned, cells)), len(cells) > 1
    # A lone turn moves the users that a sector serves only half as far as its antenna.
    if not crossed and (turn_deg := radio.azimuths.turn_deg(lead, layout)) is not None:
        bearing_deg = [(azimuth_deg[0] + turn_deg) % 360]
    evidence: Json = {"fault": "crossed" if crossed else "turned", "always_so": not is_new}
    evidence |= {"bearing_deg": bearing_deg[0], "inventory_azimuth_deg": azimuth_deg[0]}
    evidence["check"] = _CHECK_FEEDERS if crossed else _CHECK_AZIMUTH
    seen = f"{names[0]} points to about {bearing_deg[0]}°, and the inventory says {azimuth_deg[0]}°"
    if crossed:
        evidence["crossed_with"] = names[1:]
        evidence["by_cell"] = {
            name: {"bearing_deg": bearing, "inventory_azimuth_deg": azimuth}
            for name, bearing, azimuth in zip(names, bearing_deg, azimuth_deg, strict=True)
        }
        summary = f"The feeders of cells {', '.join(names[:-1])} and {names[-1]} seem crossed: {seen}."
    else:
        summary = f"An antenna points the wrong way: cell {seen}."
    cause = "crossed feeders" if crossed else "antenna turned"
    return Finding(
        kind="antenna_fault",
        subject=roster.name(lead),
        cells=tuple(names),
        severity="major" if is_new else "minor",
        summary=summary if is_new else f"{summary} {_OR_THE_INVENTORY}",
        since_ms=int(bearings.since_ms[cells].min()),
        evidence=evidence,
        cause=cause if is_new else f"{cause}, or a wrong azimuth in the inventory",
    )


def unheard_finding(cell: int, unheard: UnheardCells) -> Finding:
    name, users = unheard.ids[cell], round(float(distinct(unheard.sketches[:1, cell])[0]))
    return Finding(
        kind="outage",
        subject=name,
        cells=(name,),
        severity="minor",
        summary=f"Cell {name} is in the inventory but has never been heard, not even by {users} users in "
        "front of it.",
        since_ms=int(unheard.since_ms[cell]),
        evidence={"fault": "never_heard", "always_so": True, "users_in_front": users},
        cause="off the air from the start, or not built yet",
    )
