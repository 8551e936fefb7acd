"""A cell's change, put into words and numbers."""

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import Calendar
from ranwatch.models.patterns.arrays import distance, or_zero
from ranwatch.models.patterns.daily import MEAN, STATISTICS
from ranwatch.models.patterns.features import Space
from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.patterns.catalogue import NO_PATTERN
from ranwatch.monitors.patterns.changes import Moves
from ranwatch.monitors.patterns.descriptions import is_for_the_better
from ranwatch.monitors.patterns.local_time import midnight_ms
from ranwatch.monitors.patterns.reports import description, label, rounded
from ranwatch.monitors.patterns.state import Change, PatternState
from ranwatch.monitors.plain_numbers import plain

_KPIS_IN_EVIDENCE, _KPIS_IN_SUMMARY = 5, 3
_BACK_WITHIN = 0.5
"""A cell is back when it is this share of its move from where it began."""


def finding(change: Change) -> Finding:
    relabelled = change.evidence["old_pattern"] != change.evidence["new_pattern"]
    return Finding(
        "pattern_change",
        change.subject,
        (change.cell,),
        "minor" if relabelled and not change.for_the_better else "info",
        change.summary,
        change.since_ms,
        change.evidence,
    )


def open_changes(state: PatternState, space: Space, moves: Moves, calendar: Calendar) -> list[Change]:
    """The open alerts after these moves. A move ends its cell's alert, and a return opens no other."""
    changes = {change.cell: change for change in state.changes}
    for index, row in enumerate(moves.cells):
        earlier = changes.pop(state.ids[row] or "", None)
        if earlier is not None:
            left = distance(space.points(moves.profiles[index]), space.points(earlier.before))
            if left < _BACK_WITHIN * moves.distances[index]:
                continue
        change = _change(state, space, moves, index, calendar)
        changes[change.cell] = change
    return list(changes.values())


def _change(state: PatternState, space: Space, moves: Moves, index: int, calendar: Calendar) -> Change:
    row = moves.cells[index]
    cell, before = state.ids[row] or "", state.history.anchors[row].copy()
    old, new = int(state.history.patterns[row]), int(moves.patterns[index])
    moved = _moved_kpis(state, space, before, moves.profiles[index])
    shift = or_zero(space.z_scores(moves.profiles[index]) - space.z_scores(before))[MEAN]
    better = is_for_the_better(state.kpis[: space.width], shift)
    evidence = {
        "old_pattern": label(old),
        "old_description": description(state, old),
        "new_pattern": label(new),
        "new_description": description(state, new),
        "for_the_better": better,
        "distance": rounded(moves.distances[index]),
        "kpis": moved,
        "z_scores": {entry["kpi"]: entry["z"] for entry in moved},
        "history": _series(state, row, moved[0], calendar),
    }
    if old == new == NO_PATTERN:
        what = "changed and still fits no pattern"
    elif old == new:
        what = f"changed markedly within {_name(state, old)}"
    elif new == NO_PATTERN:
        what = f"left {_name(state, old)} and now fits no pattern"
    else:
        what = f"moved from {_name(state, old)} to {_name(state, new)}"
    values = ", ".join(map(_from_to, moved[:_KPIS_IN_SUMMARY]))
    since_ms = midnight_ms(int(moves.since[index]), calendar.timezone)
    summary = f"Cell {cell} {what}{', for the better' if better else ''}: {values}."
    return Change(cell, int(state.history.last_ended[row]), since_ms, before, summary, evidence, better)


def _moved_kpis(state: PatternState, space: Space, before: Floats, after: Floats) -> list[Json]:
    """The KPIs that moved most, each by its mean unless another statistic moved far more."""
    shift = or_zero(space.z_scores(after) - space.z_scores(before))
    size = np.abs(shift * space.weight)
    order = np.argsort(-(size**2).sum(axis=0), kind="stable")[:_KPIS_IN_EVIDENCE]
    shown = np.where(size[MEAN] >= size.max(axis=0) / 2, MEAN, size.argmax(axis=0))
    was, now = state.scale.statistics(before), state.scale.statistics(after)
    return [
        {
            "kpi": state.kpis[kpi],
            "statistic": STATISTICS[shown[kpi]],
            "before": rounded(was[shown[kpi], kpi]),
            "after": rounded(now[shown[kpi], kpi]),
            "z": round(float(shift[shown[kpi], kpi]), 2),
        }
        for kpi in order
        if size[:, kpi].any()
    ]


def _series(state: PatternState, row: int, entry: Json, calendar: Calendar) -> Json:
    days = state.history.days[row]
    statistics = state.scale.statistics(state.history.profiles[row])
    values = statistics[:, STATISTICS.index(entry["statistic"]), state.kpis.index(entry["kpi"])]
    slots = [slot for slot in np.argsort(days) if days[slot] and not np.isnan(values[slot])]
    return {
        "label": f"{entry['kpi']}, daily {entry['statistic']}",
        "time_ms": [midnight_ms(int(days[slot]), calendar.timezone) for slot in slots],
        "observed": [rounded(values[slot]) for slot in slots],
        "expected": [entry["before"]] * len(slots),
    }


def _name(state: PatternState, pattern: int) -> str:
    return "no pattern" if pattern == NO_PATTERN else f"pattern {pattern} ({description(state, pattern)})"


def _from_to(entry: Json) -> str:
    statistic = "" if entry["statistic"] == STATISTICS[MEAN] else f" {entry['statistic']}"
    return f"{entry['kpi']}{statistic} {plain(entry['before'], 4)} → {plain(entry['after'], 4)}"
