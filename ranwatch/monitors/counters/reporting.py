"""How the traffic test's results are told: findings, evidence and status."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isfinite, sqrt

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.monitors.base import Finding, Gauge, Json, Severity
from ranwatch.monitors.counters.history import DAYS_TO_JUDGE
from ranwatch.monitors.counters.low_periods import LONGEST_SLEEP_MS, SUSPICIOUS
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.traffic import TrafficTest
from ranwatch.monitors.plain_numbers import plain
from ranwatch.monitors.roster import CellRoster

MASS_EVENT_CELLS = 20
"""So many cells do not fail in the same period by chance."""
STILL_LEARNING = "Its usual traffic at this hour is not known yet, which takes two days."
TOO_QUIET = "It has carried no traffic lately, so an outage would not show."
MAY_BE_ASLEEP = "It may be saving energy; this becomes more severe if it does not wake."
_OVERLOAD = 1.2
_OFF_PEAK_SHARE, _NIGHT_SHARE = 0.25, 0.8


def severity_of(users: float | None, duration_ms: int) -> Severity:
    """By the users who lack service and for how long. `major` where the feed cannot tell how many.

    >>> [severity_of(users, hours * HOUR_MS) for users, hours in [(1, 2), (1, 48), (8, 1), (8, 3), (25, 1)]]
    ['minor', 'major', 'major', 'critical', 'critical']
    """
    if users is None:
        return "major"
    user_hours = users * duration_ms / HOUR_MS
    if users >= 20 or (users >= 5 and user_hours >= 20):
        return "critical"
    return "major" if users >= 5 or user_hours >= 10 else "minor"


def rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def is_off_peak(test: TrafficTest, period: Period, cells: Ints) -> Flags:
    """It is an hour at which operators switch carriers off: the night, or one with little load."""
    if period.is_long:
        return np.zeros(len(cells), np.bool_)
    shares = test.history.share_of_peak(period, cells, test.usual(period, cells))
    return (shares < _OFF_PEAK_SHARE) | (~(shares > _NIGHT_SHARE) & period.at_night)


def could_be_a_first_sleep(test: TrafficTest, period: Period, cells: Ints, since_ms: Ints) -> Flags:
    return is_off_peak(test, period, cells) & (period.end_ms - since_ms <= LONGEST_SLEEP_MS)


@dataclass(frozen=True)
class Reporter:
    """Words the findings of one traffic test."""

    test: TrafficTest
    roster: CellRoster
    label: str
    unit: float
    """What one unit of the test's traffic is in the feed's own terms."""

    def lost_traffic(self, cell: int, evidence: Json) -> str:
        """What happened, for a summary. Adds the run's z-score to the evidence."""
        evidence["z_scores"]["since_start"] = round(sqrt(2 * self.test.runs.evidence[cell]), 1)
        what = "has gone silent" if self.test.empty[cell] else "has lost most of its traffic"
        if "expected" in evidence:
            observed, expected = plain(evidence["observed"]), plain(evidence["expected"], 2)
            what += f": {observed} {self.label} where about {expected} were expected"
        return what

    def outage(
        self, cell: int, related: Ints, what: str, severity: Severity, since_ms: int, evidence: Json
    ) -> Finding:
        name, others = self.roster.name(cell), tuple(self.roster.names(related))
        summary = f"Cell {name} {what}." + (f" {MAY_BE_ASLEEP}" if severity == "info" else "")
        return Finding("outage", name, (name,), severity, summary, int(since_ms), evidence, others)

    def evidence(self, cell: int, neighbours: Ints) -> Json:
        trail = self.test.trail
        times_ms, values = trail.known(cell)
        observed, expected = ([rounded(one * self.unit) for one in row] for row in values.tolist())
        evidence: Json = {"z_scores": {}}
        if len(times_ms):
            series = {"time_ms": times_ms.tolist(), "observed": observed, "expected": expected}
            evidence["history"] = {"label": self.label, **series}
        if isfinite(z_score := float(self.test.z_scores(np.array([cell]))[0])):
            evidence |= {"observed": observed[-1], "expected": expected[-1]}
            evidence["z_scores"]["latest_period"] = round(z_score, 1)
        evidence["neighbours"] = self.roster.names(neighbours)
        evidence["loaded_neighbours"] = [
            {"cell_id": name, "observed": rounded(seen * self.unit), "expected": rounded(usual * self.unit)}
            for name, seen, usual in zip(
                evidence["neighbours"], *(row.tolist() for row in trail.latest(neighbours)), strict=True
            )
            if seen > _OVERLOAD * usual
        ]
        return evidence


def mass_event_leaders(runs: Runs, cells: Ints, least_cells: int = MASS_EVENT_CELLS) -> dict[int, Ints]:
    """By the start of these cells' runs: one cell to relate them all to, if many alarms began then."""
    alarmed = runs.alarmed.nonzero()[0]
    together = {ms: alarmed[runs.since_ms[alarmed] == ms] for ms in set(runs.since_ms[cells].tolist())}
    # Both ends, so that a cell which reports late is related to one that is already in the alert.
    return {ms: many[[0, -1]] if len(many) >= least_cells else many[:0] for ms, many in together.items()}


@dataclass(frozen=True)
class EndTimes(Mapping[str, int]):
    """For `Assessment.ended_ms`: the end of each cell's latest bad period, by any of these tests."""

    roster: CellRoster
    tests: tuple[Runs, ...]

    def __getitem__(self, name: str) -> int:
        if not (until_ms := max(int(runs.until_ms[self.roster.number_of[name]]) for runs in self.tests)):
            raise KeyError(name)
        return until_ms

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.roster.number_of if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def share_learnt(test: TrafficTest, cells: Ints) -> float:
    return min(1.0, test.history.days_learnt(cells) / (DAYS_TO_JUDGE + 1))


def cell_scores(test: TrafficTest, roster: CellRoster, cells: Ints, out: Flags) -> pl.DataFrame:
    """Cells that are `out` for another cause than their traffic score at least as a clear outage does."""
    scores = np.where(test.runs.alarmed[cells], np.sqrt(2 * test.runs.evidence[cells]), test.z_scores(cells))
    scores = np.where(out[cells], np.fmax(scores, 10), scores).astype(np.float64)
    known = ~np.isnan(scores)
    return pl.DataFrame({"cell_id": _ids(roster, cells[known]), "score": scores[known]})


def unjudged_cells(roster: CellRoster, cells: Ints, reasons: Mapping[str, Flags]) -> pl.DataFrame:
    """Each of `cells` with the first of the reasons that holds for it. The flags are in their order."""
    holds = np.array(list(reasons.values()))
    any_holds = holds.any(axis=0)
    first = pl.Series(list(reasons))[holds.argmax(axis=0)[any_holds]]
    return pl.DataFrame({"cell_id": _ids(roster, cells[any_holds]), "reason": first})


def traffic_doubts(test: TrafficTest, cells: Ints) -> dict[str, Flags]:
    """The reasons for which the traffic test could not judge these cells in their latest period."""
    _, expected = test.trail.latest(cells)
    lately: Floats = np.fmax.reduce(test.trail.expected[cells], axis=1)
    return {STILL_LEARNING: np.isnan(expected), TOO_QUIET: lately == 0}


def cell_gauges(name: str, test: TrafficTest, cells: Ints, out: Flags, unjudged: Flags) -> list[Gauge]:
    """`out` is by number, and `unjudged` in the order of `cells`."""
    out = (out | test.runs.alarmed)[cells]
    suspect = (test.runs.evidence[cells] >= SUSPICIOUS) & ~out
    unknown = unjudged & ~out & ~suspect
    states = {"out": out, "suspect": suspect, "well": ~(out | suspect | unknown), "unknown": unknown}
    help_text = "Cells by what their counters showed in the latest period."
    return [Gauge(name, help_text, float(flags.sum()), {"state": state}) for state, flags in states.items()]


def _ids(roster: CellRoster, cells: Ints) -> pl.Series:
    return pl.Series(roster.state.ids, dtype=pl.String)[cells]
