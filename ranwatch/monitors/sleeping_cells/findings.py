"""What an engineer is told about a cell that is out of service."""

from math import copysign, log, sqrt

import numpy as np

from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.sleeping_cells.detector import Detector
from ranwatch.monitors.sleeping_cells.evidence import (
    DEAD,
    RSRP_SPREAD_DB,
    WEAK,
    Sum,
    independence,
)
from ranwatch.monitors.sleeping_cells.radio.comparisons import Shift
from ranwatch.monitors.sleeping_cells.radio.findings import (
    bearing_finding,
    shift_evidence,
    turn_finding,
    unheard_finding,
)
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout
from ranwatch.monitors.sleeping_cells.state import SleepingCellState
from ranwatch.monitors.sleeping_cells.verdicts import ServiceFault

_WHAT_HAPPENED = {
    ServiceFault.SILENT: "has stopped serving",
    ServiceFault.REFUSING: "is heard strongly but serves no one",
    ServiceFault.WEAKENED: "has lost coverage",
}
_CHECKING_MS = 20_000
_CAUSES = {
    ServiceFault.SILENT: "off the air",
    ServiceFault.REFUSING: "on the air, but takes no users",
    ServiceFault.WEAKENED: "loss in the amplifier, feeder or antenna",
}


def all_findings(state: SleepingCellState, layout: AntennaLayout, now_ms: int) -> list[Finding]:
    """Also notes in the state which cells have an outage."""
    shifts, bearings, fault = state.radio.shifts, state.radio.bearings, state.detector.verdicts.fault
    out = set((fault | (shifts.shift == Shift.LOSS.value)).nonzero()[0].tolist()).difference(state.resting)
    # A cell that points elsewhere loses its area too. While that is being checked, the outage waits.
    undecided = {
        cell for cell in out.difference(state.reported) if _may_be_antenna(cell, state, layout, now_ms)
    }
    state.reported = sorted(out - undecided)
    findings = [_outage(cell, state) for cell in state.reported]
    if np.count_nonzero(state.radio.antenna_faults):
        turned = np.flatnonzero(shifts.turned).tolist()
        findings += [turn_finding(cell, state.roster.name(cell), state.radio, layout) for cell in turned]
        leads = np.unique(bearings.lead[bearings.misdirected]).tolist()
        findings += [bearing_finding(lead, state.roster, state.radio, layout) for lead in leads]
    if state.unheard.ids:
        findings += [unheard_finding(cell, state.unheard) for cell in state.unheard.missing(now_ms).tolist()]
    return findings


def _may_be_antenna(cell: int, state: SleepingCellState, layout: AntennaLayout, now_ms: int) -> bool:
    verdicts, shifts = state.detector.verdicts, state.radio.shifts
    if verdicts.fault[cell] != ServiceFault.WEAKENED or shifts.shifted[cell]:
        return False
    has_bearings = np.isfinite(layout.azimuth_deg[cell]) and state.detector.baselines.has_locations
    return bool(shifts.noticed_ms[cell] or (has_bearings and now_ms < verdicts.since_ms[cell] + _CHECKING_MS))


def _outage(cell: int, state: SleepingCellState) -> Finding:
    verdicts, shifts, name = state.detector.verdicts, state.radio.shifts, state.roster.name(cell)
    fault, neighbours = ServiceFault(verdicts.fault[cell]), state.detector.audibility.strongest(cell)
    loss = shift_evidence(cell, shifts) if shifts.shift[cell] == Shift.LOSS else {}
    since_ms = int(shifts.since_ms[cell] if loss else verdicts.since_ms[cell])
    if fault is ServiceFault.NONE:
        fault, evidence = ServiceFault.WEAKENED, loss
        summary = f"Cell {name} is heard about {loss['loss_db']:.0f} dB weaker than before, and still serves."
    else:
        evidence = _evidence(cell, neighbours, state.detector)
        evidence = loss | evidence | {"z_scores": loss.get("z_scores", {}) | evidence["z_scores"]}
        summary = f"Cell {name} {_WHAT_HAPPENED[fault]}: {_plainest_sign(evidence)}."
    related = tuple(map(state.roster.name, neighbours))
    evidence |= {"fault": fault.name.lower(), "neighbours": list(related), "history": state.history.of(cell)}
    return Finding(
        kind="outage",
        subject=name,
        cells=(name,),
        severity="major" if fault is ServiceFault.WEAKENED else "critical",
        summary=summary,
        since_ms=since_ms,
        evidence=evidence,
        related=related,
        users_affected=state.history.users_lost(cell, since_ms),
        cause=_CAUSES[fault],
    )


def _evidence(cell: int, neighbours: list[int], detector: Detector) -> Json:
    """Totals since the trouble began. The z-scores allow for users who reported many times."""
    verdicts, ledgers = detector.verdicts, detector.verdicts.ledgers
    ledger = DEAD if verdicts.fault[cell] == ServiceFault.SILENT and ledgers.since_ms[DEAD, cell] else WEAK
    weights = independence(ledgers.sums[:, ledger, cell], ledgers.sketches[:, ledger, cell])
    area, audience = map(float, weights)
    sums: list[float] = ledgers.sums[:, ledger, cell].tolist()
    served, expected = sums[Sum.SERVED], sums[Sum.SERVED_EXPECTED]
    if not ledgers.since_ms[ledger, cell]:
        served, expected = 0, float(verdicts.missed_users[cell])
    numbers = {"reports_served": served, "reports_served_expected": expected}
    z = {"combined": sqrt(2 * verdicts.score[cell]), "traffic": -_count_z(served, expected)}
    if (in_area := sums[Sum.IN_AREA]) > 0:
        share, usual = sums[Sum.IN_AREA_SERVED] / in_area, sums[Sum.IN_AREA_EXPECTED] / in_area
        drop_db = sums[Sum.RSRP_DROP_DB] / in_area
        numbers |= {"reports_in_area": in_area, "rsrp_drop_db": drop_db}
        numbers |= {"served_share": share, "served_share_expected": usual}
        z["served_share"] = (usual - share) * sqrt(area * in_area / (usual * (1 - usual)))
        z["rsrp_drop"] = drop_db * sqrt(area * in_area) / RSRP_SPREAD_DB
    if (labelled := sums[Sum.LABELLED]) > 0:
        failing, usual = sums[Sum.FAILING], sums[Sum.FAILING_EXPECTED]
        numbers |= {"failure_like_share": failing / labelled, "failure_like_share_expected": usual / labelled}
        z["failure_like"] = _count_z(area * failing, area * usual)
        if len(neighbours) > 1:
            around = detector.baselines.failure_share()[neighbours]
            spread = sqrt(np.var(around) + np.mean(around) / (area * labelled))
            z["failure_like_among_neighbours"] = (failing / labelled - float(np.mean(around))) / spread
    if sums[Sum.HEARD_EXPECTED] > 0:
        numbers |= {"heard_as_neighbour": sums[Sum.HEARD], "heard_expected": sums[Sum.HEARD_EXPECTED]}
        z["heard"] = -_count_z(audience * sums[Sum.HEARD], audience * sums[Sum.HEARD_EXPECTED])
    if (stepped := sums[Sum.STEPPED]) > 0:
        numbers["rsrp_step_db"] = sums[Sum.STEP_DB] / stepped
        z["rsrp_step"] = sqrt(2 * sums[Sum.STEP_NATS])
    return {name: round(value, 2) for name, value in numbers.items()} | {
        "z_scores": {name: round(value, 1) for name, value in z.items()}
    }


def _count_z(observed: float, expected: float) -> float:
    """The signed root of the Poisson deviance, which unlike (x - μ) / σ holds for small counts."""
    deviance = expected - observed + (observed * log(observed / expected) if observed * expected > 0 else 0)
    return copysign(sqrt(2 * max(deviance, 0)), observed - expected)


def _plainest_sign(evidence: Json) -> str:
    if evidence.get("reports_in_area", 0) >= 5:
        share, usual = evidence["served_share"], evidence["served_share_expected"]
        return f"it serves {share:.0%} of the reports from its area, against {usual:.0%} as a rule"
    served, expected = evidence["reports_served"], evidence["reports_served_expected"]
    return f"it served {served:.0f} reports where {expected:.0f} were expected"
