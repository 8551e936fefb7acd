"""The alerts for a feed of which much cannot be used."""

import re

from ranwatch.monitors.base import Finding, Severity
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.life_cycle import AlertState, LifeCycle
from ranwatch.streams.windows.closed import RefusalCount
from ranwatch.streams.windows.refusals import CROWDED, LATE, MISDATED, TOO_OLD

_SHARE_WORTH_AN_ALERT = 0.1
_LEAST_RECORDS = 10
_REMEDIES = {
    LATE: "Reports count only until their window closes; check whether old files are being sent again.",
    TOO_OLD: "Check the dates that the exporter writes.",
    MISDATED: "Check the clock and the time zone of the exporter.",
    CROWDED: "Split the region, or check whether cell ids keep changing.",
}


def remedy_for(reason: str) -> str:
    return _REMEDIES.get(reason, "Compare the rejected records with `ranwatch schema`.")


def without_values(reason: str) -> str:
    """A value in the wrong column could be a user's id.

    >>> without_values("rsrp 244911234567890 is not a number from -160 to -20")
    'rsrp is not a number from -160 to -20'
    """
    return re.sub(r"^(\w+) .* (is not a (number|time))", r"\1 \2", reason, flags=re.DOTALL)


def refusal_events(
    kind: str, stream: str, region: str, count: RefusalCount, state: AlertState
) -> list[Alert]:
    """One alert while a tenth or more of a stream's records are refused, from the second such count on."""
    refused, findings = sum(count.reasons.values()), []
    if refused >= max(_LEAST_RECORDS, _SHARE_WORTH_AN_ALERT * count.records):
        share, reason = min(1.0, refused / count.records), max(count.reasons, key=count.reasons.__getitem__)
        summary = (
            f"{share:.0%} of the latest {stream} records could not be used ({reason}). {remedy_for(reason)}"
        )
        evidence = {"records": count.records, "refused": count.reasons, "worst_cells": count.cells}
        severity: Severity = "major" if share >= 0.5 else "minor"
        findings.append(Finding(kind, stream, (), severity, summary, count.time_ms, evidence, cause=reason))
    life_cycle = LifeCycle(state, kind, region, stream, fire_after=2, resolve_after=2)
    return life_cycle.step(count.time_ms, findings, lambda _: True)
