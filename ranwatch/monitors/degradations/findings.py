"""A trouble in an engineer's words, with its likely cause and its severity."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from statistics import median

import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.monitors.base import Finding, Json, Severity
from ranwatch.monitors.degradations.episodes import Episodes
from ranwatch.monitors.degradations.indicators import COUNT, INDICATORS, RATES, Symptom
from ranwatch.monitors.degradations.measures import users_or_guess
from ranwatch.monitors.degradations.settings import Threshold
from ranwatch.monitors.degradations.state import Trouble
from ranwatch.monitors.plain_numbers import plain

_CAUSES: dict[Symptom, str] = {
    "interference": "uplink interference",
    "congestion": "more traffic than the cell can carry",
    "quality": "poor downlink: an antenna, feeder or power fault, or an interferer",
    "accessibility": "set-ups fail: a baseband, licence or core link fault",
    "retainability": "calls drop: a radio unit, timing or transport fault",
    "mobility": "handovers fail: neighbour relations, a PCI conflict or a sick neighbour",
    "throughput": "slow for its load: a backhaul limit or a lost MIMO branch",
    "threshold": "an operator's threshold",
}
"""A symptom can bring about those that follow it, so the first that is present names the cause."""
_WEIGHT_OF_SLOW_SERVICE = 0.25
"""A user who is served slowly is harmed less than one who is not served."""
_RANKS: tuple[Severity, ...] = ("critical", "major", "minor", "info")
_IN_SUMMARY = 3


@dataclass(frozen=True)
class _Sign:
    """One indicator or threshold of a trouble, with the median figures of the cells that show it."""

    kpi: str
    symptom: Symptom
    observed: float
    expected: float
    cells: int
    words: str

    def as_json(self) -> Json:
        figures = {"observed": self.observed, "expected": self.expected}
        rounded = {name: float(f"{value:.5g}") for name, value in figures.items()}
        return {"kpi": self.kpi, "symptom": self.symptom, **rounded, "cells": self.cells}


def finding(
    trouble: Trouble,
    cells: Ints,
    names: list[str],
    own: Flags,
    has_slid: Flags,
    episodes: Episodes,
    thresholds: Sequence[Threshold],
) -> Finding:
    """`own` marks the trouble's episodes, shape (indicators and thresholds, cells).

    `has_slid` is by indicator and cell: what is expected is from before a slow decline.
    """
    rows = np.flatnonzero(own.any(axis=1)).tolist()
    slid = {row for row in rows if row < COUNT and has_slid[row, own[row]].all()}
    signs = [_sign(row, cells[own[row]], row in slid, episodes, thresholds) for row in rows]
    signs.sort(key=lambda sign: list(_CAUSES).index(sign.symptom))
    severity, users_affected = _harm(trouble, cells, own, episodes) if rows[0] < COUNT else ("info", None)
    stated = [thresholds[row - COUNT].severity for row in rows if row >= COUNT]

    cause = _CAUSES[signs[0].symptom]
    if len(names) == 1:
        who = f"Cell {names[0]} is degraded"
    elif trouble.is_regional:
        who = f"{len(names):,} cells across the region degraded together"
        cause = f"a change common to the region, such as an upgrade or a core fault ({signs[0].symptom})"
        cause = "interference from afar, such as ducting" if signs[0].symptom == "interference" else cause
    else:
        who = f"{len(names)} cells of site {trouble.site} degraded together"
    more = f", and {len(signs) - _IN_SUMMARY} more" if len(signs) > _IN_SUMMARY else ""
    first = signs[0].as_json()
    return Finding(
        "degradation",
        trouble.subject,
        tuple(sorted(names)),
        min([severity, *stated], key=_RANKS.index),
        f"{who}: {'; '.join(sign.words for sign in signs[:_IN_SUMMARY])}{more}.",
        trouble.since_ms,
        {
            **{name: first[name] for name in ("symptom", "kpi", "observed", "expected")},
            "symptoms": list(dict.fromkeys(sign.symptom for sign in signs)),
            "kpis": [sign.as_json() for sign in signs],
        },
        users_affected=users_affected,
        cause=cause,
    )


def _sign(
    row: int, cells: Ints, has_slid: bool, episodes: Episodes, thresholds: Sequence[Threshold]
) -> _Sign:
    observed = median(episodes.observed[row, cells].tolist())
    if row >= COUNT:
        threshold = thresholds[row - COUNT]
        is_high = threshold.below is None or (threshold.above is not None and observed > threshold.below)
        bound = (threshold.above if is_high else threshold.below) or 0.0
        words = (
            f"{threshold.kpi} is {plain(observed, 4)}, {'above' if is_high else 'below'} {plain(bound, 6)}"
        )
        return _Sign(threshold.kpi, "threshold", observed, bound, len(cells), words)
    indicator, expected = INDICATORS[row], median(episodes.expected[row, cells].tolist())
    now, usually = (
        f"{plain(round(100 * value, 2) if indicator.unit == '%' else value)}{indicator.unit}"
        for value in (observed, expected)
    )
    at_load = " at this load" if indicator.symptom == "throughput" else ""
    before = (
        f"and was {usually}{at_load} before a slow decline" if has_slid else f"usually {usually}{at_load}"
    )
    words = f"{indicator.words} is {now}, {before}"
    return _Sign(indicator.kpi, indicator.symptom, observed, expected, len(cells), words)


def _harm(trouble: Trouble, cells: Ints, own: Flags, episodes: Episodes) -> tuple[Severity, float | None]:
    """The severity, and the users affected if the feed can tell. A cell's worst symptom counts."""
    own = own[:COUNT]
    shares = np.where(own, episodes.harmed_share[:COUNT].take(cells, axis=1), 0)
    users = np.where(own, episodes.users[:COUNT].take(cells, axis=1), 0)
    affected = float((shares * users).max(axis=0).sum())

    users = users_or_guess(users)
    shares[RATES.stop :] *= _WEIGHT_OF_SLOW_SERVICE
    harm, everyone = float((shares * users).max(axis=0).sum()), float(users.max(axis=0).sum())
    hours = (int(episodes.until_ms[:COUNT].take(cells, axis=1)[own].max()) - trouble.since_ms) / HOUR_MS
    return _severity(harm, everyone, hours), None if isnan(affected) else round(affected, 1)


def _severity(harmed_users: float, users: float, hours: float) -> Severity:
    """Many users at once, or fewer for long. A trickle of failures in a large cell wakes nobody.

    >>> _severity(30, 90, hours=1), _severity(6, 20, hours=1), _severity(6, 20, hours=48)
    ('critical', 'major', 'critical')
    """
    user_hours = harmed_users * hours
    is_grave = harmed_users >= 0.2 * users or harmed_users >= 200
    if is_grave and (harmed_users >= 20 or (harmed_users >= 5 and user_hours >= 200)):
        return "critical"
    if harmed_users >= 5 or (harmed_users >= 2 and user_hours >= 50):
        return "major"
    return "minor" if users >= 1 or user_hours >= 1 else "info"
