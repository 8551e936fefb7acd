"""Alerts and incidents in the form in which the page tells them."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

import msgspec

from ranwatch.monitors.base import Json
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.alert_record import AlertRecord, to_ms
from ranwatch.streams.incidents.incident import Incident

KEPT_EVENTS = 20


def alert_story(event: Alert, before: Json | None) -> Json:
    """The latest event with the alert's timeline. A resolved alert keeps the evidence of its trouble."""
    before = before or {"events": [], "evidence": event.evidence}
    story: Json = msgspec.to_builtins(event)
    step = {name: story[name] for name in ("state", "time", "severity", "summary")}
    steps = before["events"] if step in before["events"] else [*before["events"], step]
    story["events"] = steps[:1] + steps[1:][-KEPT_EVENTS:]
    if event.state == "resolved":
        story["summary"] = before.get("summary", event.summary)
        story["evidence"], story["closing"] = before["evidence"], event.evidence
    return story


def incident_story(incident: Incident, alerts: Iterable[AlertRecord]) -> Json:
    """The incident with its times as numbers, and the spans in which its cells were out of service."""
    return msgspec.to_builtins(incident) | {
        "start_ms": to_ms(incident.start),
        "end_ms": incident.end and to_ms(incident.end),
        "outages": [span for alert in alerts if alert.kind == "outage" for span in _spans(alert)],
    }


def _spans(outage: AlertRecord) -> list[tuple[list[str], int, float | None]]:
    """Cells, with their start and their end if they have one. Cells can recover before their alert does."""
    by_end = defaultdict(list)
    for cell in sorted(outage.cells):
        by_end[min(outage.recovered_ms.get(cell, inf), outage.until_ms)].append(cell)
    return [(cells, outage.since_ms, None if end_ms == inf else end_ms) for end_ms, cells in by_end.items()]
