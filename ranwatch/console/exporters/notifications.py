"""What Alertmanager should hold now: one alert for each incident.

Labels are identity there, and a new set of labels is a new notification. So they hold only what must notify
again when it changes: the kind, the urgency, and whether it has spread. An incident is named by whichever of
its alerts came first on the topic. That name survives merges, slower streams and a restart of the console.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ranwatch.console.exporters.open_incidents import OpenIncidents, Publication
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.alert_record import is_fault
from ranwatch.streams.incidents.incident import Incident

# Streams may grade one outage as major or as critical. Were those two labels, it would notify twice.
_SEVERITY_LABELS = {"critical": "critical", "major": "critical", "minor": "warning", "info": "info"}
FLAPPING_HOLD_S = 3600
"""An incident that has come back before stays open in Alertmanager for this long after its end."""
BURST_QUIET_S = 30
BURST_LIMIT_S = 300
_NAMES_LISTED = 50
Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Notification:
    """One alert in Alertmanager's terms."""

    labels: Labels
    annotations: dict[str, str]
    since_s: float
    link: dict[str, str]
    """The parameters that open it on the page."""
    is_news: bool
    """False while its feed is history."""
    not_before_s: float = field(default=0, compare=False)


def notifications(present: OpenIncidents, now_s: float, history_after_s: float) -> Iterator[Notification]:
    def is_news(publications: Sequence[Publication]) -> bool:
        if any(one.delay_s <= history_after_s for one in publications):
            return True
        first_of_each_feed = {one.feed: one.published_s for one in reversed(publications)}
        return any(present.delays.is_live(*first, history_after_s) for first in first_of_each_feed.items())

    bursts: dict[tuple[str, float], list[tuple[list[Publication], Incident]]] = defaultdict(list)
    for incident in present.incidents():
        lasts = incident.is_active or _may_come_back(incident, now_s)
        if lasts and (publications := present.publications(incident.alert_ids)):
            bursts[incident.kind, incident.start.timestamp()].append((publications, incident))
    for burst in bursts.values():
        burst.sort(key=lambda member: member[0][0])
        latest_s = max(publications[-1].published_s for publications, _ in burst)
        for position, (publications, incident) in enumerate(burst):
            first = publications[0]
            # Sites upload one by one, so a wide failure begins as several incidents with the same start. The
            # first goes out at once, and the others wait for the alerts that may join them to it.
            wait_until_s = min(latest_s + BURST_QUIET_S, first.published_s + BURST_LIMIT_S)
            spread = (("spread", "true"),) if incident.has_spread else ()
            yield Notification(
                _labels(incident, first.feed[0], ("incident_id", first.alert_id)) + spread,
                _annotations(incident),
                incident.start.timestamp(),
                {"incident": first.alert_id},
                is_news(publications),
                wait_until_s if position and first.published_s <= now_s else 0,
            )
    for alert in present.open_alerts():
        if not is_fault(alert):
            yield Notification(
                _labels(alert, alert.region, ("alert_id", alert.id)),
                {"summary": alert.summary, "perceived_severity": "info", "sources": alert.source},
                alert.since.timestamp(),
                {"alert": alert.id},
                is_news(present.publications([alert.id])),
            )


def closing_annotations(notification: Notification, present: OpenIncidents) -> dict[str, str]:
    """Alertmanager calls every end "resolved", so these say whether it is over, dismissed or merged."""
    incident = present.incident_of(notification.link.get("incident", ""))
    if incident is None:
        return notification.annotations
    news = {"over": "Over", "dismissed": "Dismissed"}.get(
        incident.state, f"Not over, but now reported as {incident.severity} incident {incident.id}"
    )
    return _annotations(incident) | {"summary": f"{news}: {incident.summary}"}


def _may_come_back(incident: Incident, now_s: float) -> bool:
    if incident.state != "over" or incident.episodes == 1 or incident.end is None:
        return False
    return 0 <= now_s - incident.end.timestamp() < FLAPPING_HOLD_S


def _labels(about: Incident | Alert, region: str, identity: tuple[str, str]) -> Labels:
    return (
        ("alertname", f"Ranwatch{about.kind.title().replace('_', '')}"),
        ("kind", about.kind),
        ("region", region),
        ("severity", _SEVERITY_LABELS[about.severity]),
        identity,
    )


def _annotations(incident: Incident) -> dict[str, str]:
    texts = {
        "summary": incident.summary,
        "cause": incident.cause,
        "confidence": incident.confidence,
        "state": incident.state,
        "note": incident.note,
        "perceived_severity": incident.severity,
        "users_affected": "" if incident.users_affected is None else f"{incident.users_affected:.0f}",
        "plan": _listed(incident.tilts_to_change()) if incident.is_active else "",
        "restore_tilts": "" if incident.is_active else _listed(incident.tilts_to_restore()),
        "cells": _listed(incident.cells),
        "sites": _listed(incident.sites),
        "sources": _listed(incident.sources),
        "alert_ids": _listed(incident.alert_ids),
    }
    return {name: text for name, text in texts.items() if text}


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")
