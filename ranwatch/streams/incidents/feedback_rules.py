"""An operator's feedback and the alerts that it covers. It hides nothing that the operator has not seen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from ranwatch.core.calendar import moment
from ranwatch.core.errors import InputError
from ranwatch.core.feedback import MAX_NOTE_CHARACTERS, Action, Feedback
from ranwatch.core.inventory import Cells
from ranwatch.streams.incidents.alert_record import AlertRecord, kind_rank, to_ms
from ranwatch.streams.incidents.grouping import grouped, together_ms
from ranwatch.streams.incidents.incident import Incident
from ranwatch.streams.incidents.sites import Sites

_URGENT = ("critical", "major")
# An acknowledged incident is open again once it has more than this many times the sites that it had.
_SPREAD_ACKNOWLEDGED = 3


def feedback_on(
    incident: Incident, action: Action, note: str, now: datetime, cells: Cells, reached_ms: int = 0
) -> Feedback:
    """An operator's answer to an incident as it stands. It takes effect once an inventory holds it.

    `reached_ms` is the event time that the monitors of the incident's regions have reached.
    """
    if len(note) > MAX_NOTE_CHARACTERS:
        raise InputError(f"the note has {len(note):,} characters; the limit is {MAX_NOTE_CHARACTERS:,}")
    by_region = defaultdict(list)
    for cell in incident.cells:
        # A cell that the inventory does not place is named to every region. Monitors ignore unknown cells.
        listed = cells.region_of.get(cell, "")
        for region in [listed] if listed in incident.regions else incident.regions:
            by_region[region].append(cell)
    data_until = moment(max(reached_ms, to_ms(incident.detected), to_ms(incident.end or incident.start)))
    return Feedback(
        action=action,
        incident_id=incident.id,
        given_at=now,
        note=note.encode(errors="replace").decode(),
        kind=incident.kind,
        severity=incident.severity,
        alert_ids=tuple(incident.alert_ids),
        cells={region: tuple(named) for region, named in by_region.items()},
        start=incident.start,
        end=incident.end or data_until,
        data_until=data_until,
    )


def split_by_feedback(
    alerts: list[AlertRecord], feedback: Sequence[Feedback], sites: Sites
) -> Iterator[tuple[list[AlertRecord], Feedback | None]]:
    """The incidents of one group of linked alerts, each with the feedback that stands for it.

    `feedback` names some of these alerts, and is in the order in which it was given. Dismissed alerts are an
    incident apart, so whatever comes after them or is worse is a new incident.
    """
    if not feedback:
        yield alerts, None
        return
    named = {one.key: frozenset(one.alert_ids) for one in feedback}
    cells = {one.key: {cell for cells in one.cells.values() for cell in cells} for one in feedback}
    dismissed: dict[str, list[AlertRecord]] = defaultdict(list)
    others = []
    for alert in alerts:
        covering = [
            one
            for one in feedback
            if (alert.id in named[one.key] or _is_during(alert, one))
            and alert.cells <= cells[one.key]
            and not _is_worse([alert], one)
        ]
        if covering and covering[-1].action == "dismiss":
            dismissed[covering[-1].key].append(alert)
        else:
            others.append(alert)
    yield from ((dismissed[one.key], one) for one in feedback if one.key in dismissed)
    for group in grouped(others, sites) if dismissed else [others]:
        ids = {alert.id for alert in group}
        site_count = len(_sites(group, sites))
        acknowledgements = [
            one
            for one in feedback
            if one.action == "ack"
            and not ids.isdisjoint(named[one.key])
            and not _is_worse(group, one)
            and site_count <= _SPREAD_ACKNOWLEDGED * len(sites.of(cells[one.key]))
        ]
        yield group, acknowledgements[-1] if acknowledgements else None


def _sites(alerts: Sequence[AlertRecord], sites: Sites) -> frozenset[str]:
    """Those of the alerts of the worst kind, since side effects on the neighbours are no news."""
    worst = min(kind_rank(alert.kind) for alert in alerts)
    return sites.of(cell for alert in alerts if kind_rank(alert.kind) == worst for cell in alert.cells)


def _is_during(alert: AlertRecord, feedback: Feedback) -> bool:
    """A slower stream may show the same hours after the operator has answered."""
    from_ms = to_ms(feedback.start) - together_ms(alert)
    return bool(alert.cells) and from_ms <= alert.since_ms < to_ms(feedback.end)


def _is_worse(alerts: Iterable[AlertRecord], feedback: Feedback) -> bool:
    """Streams grade one outage as major or as critical, so that step does not count."""
    return any(
        kind_rank(alert.kind) < kind_rank(feedback.kind)
        or (alert.severity in _URGENT and feedback.severity not in _URGENT)
        for alert in alerts
    )
