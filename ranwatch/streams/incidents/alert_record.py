"""What the fold keeps of one alert, over all its events."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import Any, Self, TypeVar

import msgspec

from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.feedback import ZonedTime
from ranwatch.formats.times import LATEST_MS
from ranwatch.monitors.base import Json, Severity
from ranwatch.streams.alerts import SEVERITIES, Alert

T = TypeVar("T")
_KINDS_WORST_FIRST = ("outage", "antenna_fault", "degradation", "handover_failures")
_USUAL_PERIODS_MS = (
    DAY_MS,
    HOUR_MS,
    15 * MINUTE_MS,
    5 * MINUTE_MS,
    MINUTE_MS,
    30 * SECOND_MS,
    10 * SECOND_MS,
)


class TiltChange(msgspec.Struct, frozen=True):
    """One line of tilt advice."""

    cell_id: str
    tilt_from: float
    tilt_to: float


def kind_rank(kind: str) -> int:
    """Lower is worse. Faults of the network come first, then all other kinds, then changes of behaviour."""
    if kind in _KINDS_WORST_FIRST:
        return _KINDS_WORST_FIRST.index(kind)
    return len(_KINDS_WORST_FIRST) + (kind == "pattern_change")


def is_fault(event: Alert) -> bool:
    """Other `info` alerts, such as new clusters, are news and make no incident."""
    return event.severity != "info" or event.kind in _KINDS_WORST_FIRST


def to_ms(time: datetime) -> int:
    """Clipped to the times that records can have, all of which have a local time."""
    return min(max(round(time.timestamp() * SECOND_MS), 0), LATEST_MS + 366 * DAY_MS)


@dataclass(slots=True, eq=False)
class AlertRecord:
    """One alert, without its bulky evidence."""

    id: str
    kind: str
    source: str
    region: str
    since_ms: int
    fired_ms: int
    period_ms: int
    """The length of the windows that showed it, and so how far its start and end can be off."""
    latest_ms: int
    until_ms: float = inf
    """When the trouble ended. Infinite until the alert resolves."""
    cells: frozenset[str] = frozenset()
    """Every cell that it has named."""
    joined_ms: dict[str, int] = field(default_factory=dict)
    """For the cells that its first event did not name: when they joined."""
    recovered_ms: dict[str, int] = field(default_factory=dict)
    """For the cells that left it while it went on: when."""
    neighbours: frozenset[str] = frozenset()
    severity: Severity = "info"
    summary: str = ""
    cause: str = ""
    symptom: str = ""
    highest_z_score: float = 0.0
    users_affected: float | None = None
    advice: Json | None = None
    changes: list[TiltChange] = field(default_factory=list)
    """Those of `advice`."""
    original_tilts: dict[str, float] = field(default_factory=dict)
    """By cell, for every change that was ever advised."""

    @classmethod
    def opened_by(cls, event: Alert) -> Self:
        since_ms, fired_ms = to_ms(event.since), to_ms(event.time)
        period_ms = _period_ms(event, fired_ms - since_ms)
        record = cls(
            event.id, event.kind, event.source, event.region, since_ms, fired_ms, period_ms, fired_ms
        )
        record._describe(event)
        record.take(event)
        return record

    @property
    def is_open(self) -> bool:
        return self.until_ms == inf

    @property
    def is_network_fault(self) -> bool:
        """False for faults of the feed, changes of behaviour, and kinds that plug-ins bring."""
        return self.kind in _KINDS_WORST_FIRST

    def cells_after(self, time_ms: float) -> frozenset[str]:
        """Its cells but for those that had left it by then."""
        recovered = [cell for cell, left_ms in self.recovered_ms.items() if left_ms < time_ms]
        return self.cells.difference(recovered) if recovered else self.cells

    def take(self, event: Alert) -> None:
        """Apply the alert's next event. A repeat of an earlier event changes nothing."""
        time_ms, evidence = to_ms(event.time), event.evidence
        if not self.is_open or (time_ms < self.latest_ms and event.state != "resolved"):
            return
        self.latest_ms = time_ms
        self.joined_ms.update((cell, time_ms) for cell in event.cells if cell not in self.cells)
        if event.state == "updated":
            gone = self.cells.difference(event.cells)
            self.recovered_ms = {cell: self.recovered_ms.get(cell, time_ms) for cell in gone}
        is_worse = SEVERITIES.index(event.severity) < SEVERITIES.index(self.severity)
        advice = _entry(evidence, "advice", Json)
        changes = _entry(advice or {}, "changes", list[TiltChange])
        is_new_advice = changes is not None and advice != self.advice
        if is_new_advice:
            self.advice, self.changes = advice, changes or []
            for change in self.changes:
                self.original_tilts.setdefault(change.cell_id, change.tilt_from)
        if event.state == "resolved":
            self.cells |= frozenset(event.cells)
            self.until_ms = max(self.since_ms, to_ms(_entry(evidence, "until", ZonedTime) or event.time))
        elif is_worse or not self.cells.issuperset(event.cells):
            self._describe(event)
        elif is_new_advice:
            # A worker and a replay give advice at different moments, so nothing else is taken from its event.
            return
        if (users := _entry(evidence, "users_affected", float)) is not None:
            self.users_affected = max(users, self.users_affected or 0)

    def _describe(self, event: Alert) -> None:
        evidence = event.evidence
        self.cells |= frozenset(event.cells)
        for key in ("neighbours", "targets"):
            self.neighbours |= _entry(evidence, key, frozenset[str]) or frozenset()
        self.severity = min(self.severity, event.severity, key=SEVERITIES.index)
        self.summary = event.summary.removeprefix("Over: ")
        self.cause = _entry(evidence, "cause", str) or self.cause
        self.symptom = self.symptom or _entry(evidence, "symptom", str) or ""
        z_scores: Json = _entry(evidence, "z_scores", dict[str, float | None]) or {}
        self.highest_z_score = max([self.highest_z_score, *filter(None, z_scores.values())])


def _period_ms(event: Alert, delay_ms: int) -> int:
    if period_s := _entry(event.evidence, "period_s", float):
        return round(min(max(period_s * SECOND_MS, 1), 31 * DAY_MS))
    # Alerts of version 0.2 do not state it. Those from counters fire a whole number of periods after `since`.
    if event.source in ("kpis", "handovers") and delay_ms > 0:
        return next((period for period in _USUAL_PERIODS_MS if delay_ms % period == 0), SECOND_MS)
    return SECOND_MS


def _entry(evidence: Json, key: str, shape: type[T] | Any) -> T | None:
    """None if it is absent or of another shape: plug-ins and other programs write evidence too."""
    if key in evidence:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(evidence[key], shape)
    return None
