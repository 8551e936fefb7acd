"""From alerts and feedback to incidents. The workers, the console, the commands and replay all use this.

The incidents depend only on each alert's own events, on the feedback and on the latest inventory. They do not
depend on how the events of different alerts interleave, nor on when `update` is called.

An incident has the id of its first alert. So when a slower stream brings an earlier alert, or two incidents
turn out to be one, an id goes out of use. `find_incident` still knows it, and feedback under it still holds.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from heapq import nsmallest
from math import inf

from ranwatch.core.inventory import Inventory
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.alert_record import AlertRecord, is_fault
from ranwatch.streams.incidents.description import described
from ranwatch.streams.incidents.feedback_rules import split_by_feedback
from ranwatch.streams.incidents.grouping import flap_gap_ms, grouped, together_ms
from ranwatch.streams.incidents.incident import Incident, worst_first
from ranwatch.streams.incidents.sites import Sites

KEPT_OVER = 20_000
"""The running services keep this many incidents that are over."""


@dataclass(slots=True, eq=False)
class _LinkedAlerts:
    alerts: list[AlertRecord]
    incidents: list[Incident]
    """One, unless a dismissal has split them."""
    reach_ms: float
    """An alert that begins after this cannot join them."""


class IncidentFold:
    """The incidents so far. Give it events and inventories, then call `update`. For one thread at a time."""

    def __init__(self, inventory: Inventory | None = None, kept_over: float = inf) -> None:
        self._kept_over = kept_over
        self._inventory = inventory or Inventory()
        self._sites = Sites(self._inventory.latest)
        self._alerts: dict[str, AlertRecord] = {}
        self._groups: dict[str, _LinkedAlerts] = {}
        """By the id of the first alert."""
        self._changed: set[AlertRecord] = set()
        self._widest_together_ms = 0

    def add(self, events: Iterable[Alert]) -> None:
        """The events of each alert must come in their own order."""
        for event in events:
            if alert := self._alerts.get(event.id):
                alert.take(event)
            elif is_fault(event):
                alert = self._alerts[event.id] = AlertRecord.opened_by(event)
                self._widest_together_ms = max(self._widest_together_ms, together_ms(alert))
            else:
                continue
            self._changed.add(alert)

    def set_inventory(self, inventory: Inventory) -> None:
        """It brings the sites, the time zones and the operators' feedback."""
        before, self._inventory = self._inventory, inventory
        if inventory is before:
            return
        sites = Sites(inventory.latest)
        regions = {alert.region for alert in self._alerts.values()}
        if not sites.table.equals(self._sites.table) or any(
            inventory.calendar_of(region) != before.calendar_of(region) for region in regions
        ):
            self._sites = sites
            self._changed.update(self._alerts.values())
        old, new = ({one.key: one for one in each.feedback} for each in (before, inventory))
        for one in (*old.values(), *new.values()):
            if old.get(one.key) != new.get(one.key):
                self._changed.update(filter(None, map(self._alerts.get, one.alert_ids)))

    def update(self) -> dict[str, Incident | None]:
        """The incidents that changed since the last call, by id. None stands for an id that is out of use."""
        if not self._changed:
            return {}
        changed, self._changed = self._changed, set()
        from_ms = min(alert.since_ms for alert in changed) - self._widest_together_ms
        old = {key: group for key, group in self._groups.items() if group.reach_ms >= from_ms}
        before = {incident.id: incident for group in old.values() for incident in group.incidents}
        for key in old:
            del self._groups[key]
        feedback = self._feedback_by_alert()
        after: dict[str, Incident] = {}
        for alerts in grouped(changed.union(*(group.alerts for group in old.values())), self._sites):
            group = old.get(alerts[0].id)
            if group is None or group.alerts != alerts or not changed.isdisjoint(alerts):
                group = self._linked(alerts, feedback)
            self._groups[alerts[0].id] = group
            after.update((incident.id, incident) for incident in group.incidents)
        changes = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
        return changes | dict.fromkeys(self._forget_oldest())

    def incidents(self) -> list[Incident]:
        """As of the last `update`, worst first."""
        return worst_first(incident for group in self._groups.values() for incident in group.incidents)

    def alerts_of(self, incident: Incident) -> list[AlertRecord]:
        return [self._alerts[alert_id] for alert_id in incident.alert_ids]

    def _feedback_by_alert(self) -> Mapping[str, list[int]]:
        """Positions in the inventory's feedback."""
        positions = defaultdict(list)
        for position, feedback in enumerate(self._inventory.feedback):
            for alert_id in feedback.alert_ids:
                positions[alert_id].append(position)
        return positions

    def _linked(self, alerts: list[AlertRecord], feedback_by_alert: Mapping[str, list[int]]) -> _LinkedAlerts:
        inventory = self._inventory
        positions = {position for alert in alerts for position in feedback_by_alert.get(alert.id, ())}
        feedback = [inventory.feedback[position] for position in sorted(positions)]
        incidents = [
            described(part, standing, self._sites, inventory.calendar_of(part[0].region))
            for part, standing in split_by_feedback(alerts, feedback, self._sites)
        ]
        return _LinkedAlerts(alerts, incidents, max(alert.until_ms + flap_gap_ms(alert) for alert in alerts))

    def _forget_oldest(self) -> list[str]:
        if len(self._groups) <= self._kept_over:
            return []
        over = [(group.reach_ms, key) for key, group in self._groups.items() if group.reach_ms < inf]
        forgotten = [self._groups.pop(key) for _, key in nsmallest(len(over) - int(self._kept_over), over)]
        for alert in (alert for group in forgotten for alert in group.alerts):
            del self._alerts[alert.id]
        return [incident.id for group in forgotten for incident in group.incidents]


def incidents_of(events: Iterable[Alert], inventory: Inventory | None = None) -> list[Incident]:
    """The incidents of a finished run, worst first."""
    fold = IncidentFold(inventory)
    fold.add(events)
    fold.update()
    return fold.incidents()
