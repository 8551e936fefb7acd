"""Turns the alarms of the handover tests into findings: one for each cell or failing source."""

from collections.abc import Container
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.models.deviance import rate_surprise
from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.reporting import (
    Reporter,
    could_be_a_first_sleep,
    mass_event_leaders,
    severity_of,
)
from ranwatch.monitors.handover_outages.relations import Relations
from ranwatch.monitors.plain_numbers import plain

NEIGHBOURS = 8
SOURCE_PREFIX = "handovers from "


@dataclass(slots=True)
class WatchedSources(Container[str]):
    """The `handover_failures` subjects that a window judges: all sources that are not under maintenance."""

    in_maintenance: frozenset[str]

    def __contains__(self, subject: object) -> bool:
        source = str(subject).removeprefix(SOURCE_PREFIX)
        return source != subject and source not in self.in_maintenance


@dataclass(slots=True)
class Findings:
    """The findings of one window."""

    period: Period
    reporter: Reporter
    relations: Relations
    tried: Floats
    """By relation, in this period, as is `succeeded`."""
    succeeded: Floats

    def of(self, refused: Ints, watched: Flags) -> list[Finding]:
        """`refused` are the failing relations whose target is to blame."""
        relations, lost = self.relations, self.reporter.test.runs.alarmed
        if not (len(refused) or has_any(lost) or has_any(relations.runs.alarmed)):
            return []
        outages = self._lost_traffic((lost & watched).nonzero()[0])
        refused = refused[(watched & ~lost)[relations.target[refused]]]
        outages += [self._refusal(entries) for entries in _grouped(refused, relations.target)]
        failing = (relations.runs.alarmed & ~lost[relations.source] & ~lost[relations.target]).nonzero()[0]
        return [*outages, *map(self._failures, _grouped(failing, relations.source))]

    def _lost_traffic(self, cells: Ints) -> list[Finding]:
        """Handovers tell the number of users only roughly: enough for a severity, not for a figure."""
        test, findings = self.reporter.test, []
        leaders = mass_event_leaders(test.runs, cells)
        observed, expected = test.trail.latest(cells)
        lost = np.where(observed >= 0, expected - observed, test.recent[cells])
        asleep = test.empty[cells] & could_be_a_first_sleep(
            test, self.period, cells, test.runs.since_ms[cells]
        )
        for cell, users, may_be_asleep in zip(cells.tolist(), lost.tolist(), asleep.tolist(), strict=True):
            neighbours, since_ms = self._neighbours(cell), int(test.runs.since_ms[cell])
            evidence = self.reporter.evidence(cell, neighbours)
            what = self.reporter.lost_traffic(cell, evidence)
            severity = "info" if may_be_asleep else severity_of(users, self.period.end_ms - since_ms)
            related = np.concatenate([neighbours, leaders[since_ms]])
            finding = self.reporter.outage(cell, related, what, severity, since_ms, evidence)
            cause = "cell out of service" if test.empty[cell] else "lost coverage or capacity"
            findings.append(replace(finding, cause="energy saving" if may_be_asleep else cause))
        return findings

    def _neighbours(self, cell: int) -> Ints:
        """The cells that hand over to this one most."""
        inbound = slice(*self.relations.target.searchsorted([cell, cell + 1]))
        busiest = np.argsort(-self.relations.attempts[inbound], kind="stable")[:NEIGHBOURS]
        return self.relations.source[inbound][busiest]

    def _refusal(self, entries: Ints) -> Finding:
        cell = int(self.relations.target[entries[0]])
        neighbours, rates = self._neighbours(cell), self._rates(entries)
        evidence = self.reporter.evidence(cell, neighbours) | rates
        what = f"fails the handovers from {len(entries)} neighbours{_in_words(rates)}"
        finding = self.reporter.outage(cell, neighbours, what, "major", self._since_ms(entries), evidence)
        return replace(finding, cause="random access or admission failing")

    def _failures(self, entries: Ints) -> Finding:
        roster, rates = self.reporter.roster, self._rates(entries)
        source = roster.name(self.relations.source[entries[0]])
        targets = sorted(roster.names(self.relations.target[entries]))
        where = targets[0] if len(targets) == 1 else f"{len(targets)} neighbours"
        summary = f"Handovers from {source} to {where} are failing{_in_words(rates)}."
        evidence, since_ms = rates | {"targets": targets}, self._since_ms(entries)
        subject, cause = SOURCE_PREFIX + source, "wrong neighbour definition, or a PCI conflict"
        return Finding(
            "handover_failures", subject, (source,), "minor", summary, since_ms, evidence, cause=cause
        )

    def _since_ms(self, entries: Ints) -> int:
        return int(np.median(self.relations.runs.since_ms[entries]))

    def _rates(self, entries: Ints) -> Json:
        tried, succeeded = self.tried[entries].sum(), self.succeeded[entries].sum()
        usual = np.clip(self.relations.usual_rate(entries).mean(dtype=np.float64), 0.001, 0.999)
        surprise = max(0.0, float(rate_surprise(succeeded, tried, usual)))
        return {
            "attempts": float(tried),
            "successes": float(succeeded),
            "usual_success_rate": round(float(usual), 3),
            "z_scores": {"success_rate": round(sqrt(2 * surprise), 1)},
        }


def _in_words(rates: Json) -> str:
    counts = f"{plain(rates['successes'], 9)} of {plain(rates['attempts'], 9)} succeeded"
    return f": {counts}, against {rates['usual_success_rate']:.0%} as a rule" if rates["attempts"] else ""


def _grouped(entries: Ints, cell_of: Ints) -> list[Ints]:
    entries = entries[np.argsort(cell_of[entries], kind="stable")]
    return np.split(entries, np.diff(cell_of[entries]).nonzero()[0] + 1) if len(entries) else []
