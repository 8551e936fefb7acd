"""The incidents and open alerts for the exporters. `PageState` keeps them up to date."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from threading import Lock
from time import time

from ranwatch.console.exporters.feed_delays import Feed, FeedDelays
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.alert_record import is_fault
from ranwatch.streams.incidents.incident import Incident


@dataclass(frozen=True, order=True, slots=True)
class Publication:
    """Where and when an alert first appeared on the topic. It is the same for every reader."""

    position: int
    alert_id: str
    feed: Feed
    published_s: float
    delay_s: float
    """From the event's own time to then."""


class OpenIncidents:
    """The incidents, the open alerts and the delay of each feed. Safe to use from several threads."""

    def __init__(self) -> None:
        self.delays = FeedDelays()
        self._lock = Lock()
        self._positions = count()
        self._publications: dict[str, Publication] = {}
        self._alerts: dict[str, Alert] = {}
        self._incidents: dict[str, Incident] = {}
        self._incident_ids: dict[str, str] = {}
        """By alert."""

    def add_event(self, event: Alert, published_s: float | None = None) -> None:
        """Every event of the alert topic, in its order, before `apply` hears of it. In epoch seconds."""
        feed, published_s = (event.region, event.source), published_s or time()
        time_s = event.time.timestamp()
        # Alerts about a feed are timed by timers and by the clock, so they show no progress of its data.
        if not event.kind.startswith("feed_"):
            self.delays.observe(feed, time_s, published_s)
        with self._lock:
            if event.id not in self._publications:
                publication = Publication(
                    next(self._positions), event.id, feed, published_s, published_s - time_s
                )
                self._publications[event.id] = publication
            elif event.id not in self._alerts:
                # A worker that was frozen may repeat an event, which must not reopen the alert.
                return
            self._alerts[event.id] = event
            if event.state == "resolved":
                del self._alerts[event.id]
                if not is_fault(event):
                    del self._publications[event.id]

    def apply(self, changes: Mapping[str, Incident | None]) -> None:
        """What `IncidentFold.update` gave."""
        with self._lock:
            replaced = [self._incidents.pop(key) for key in changes if key in self._incidents]
            released = {alert_id for incident in replaced for alert_id in incident.alert_ids}
            for incident in filter(None, changes.values()):
                self._incidents[incident.id] = incident
                self._incident_ids.update(dict.fromkeys(incident.alert_ids, incident.id))
                released.difference_update(incident.alert_ids)
            for alert_id in released:
                self._publications.pop(alert_id, None)
                self._alerts.pop(alert_id, None)
                del self._incident_ids[alert_id]

    def incidents(self) -> list[Incident]:
        """Also those that are over or dismissed."""
        with self._lock:
            return list(self._incidents.values())

    def incident_of(self, alert_id: str) -> Incident | None:
        with self._lock:
            return self._incidents.get(self._incident_ids.get(alert_id, ""))

    def open_alerts(self) -> list[Alert]:
        """The latest event of each, but for those of dismissed incidents."""
        with self._lock:
            alerts = list(self._alerts.values())
        pairs = ((alert, self.incident_of(alert.id)) for alert in alerts)
        return [alert for alert, incident in pairs if incident is None or incident.state != "dismissed"]

    def publications(self, alert_ids: list[str]) -> list[Publication]:
        """In the order of the topic."""
        with self._lock:
            return sorted(filter(None, map(self._publications.get, alert_ids)))
