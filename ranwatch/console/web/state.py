"""Everything that the page shows of the present, and the incidents of the past."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import compress, zip_longest
from math import inf
from threading import RLock

import msgspec
import polars as pl

from ranwatch.console.exporters.open_incidents import OpenIncidents
from ranwatch.console.web.feeds import FeedHealth
from ranwatch.console.web.parts import VersionedParts
from ranwatch.console.web.sectors import sectors
from ranwatch.console.web.stories import alert_story, incident_story
from ranwatch.core.errors import InputError
from ranwatch.core.feedback import Action, Feedback
from ranwatch.core.inventory import Cells, Inventory
from ranwatch.core.records import DEFAULT_REGION
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.alert_record import is_fault, to_ms
from ranwatch.streams.incidents.feedback_rules import feedback_on
from ranwatch.streams.incidents.fold import KEPT_OVER, IncidentFold
from ranwatch.streams.incidents.incident import Incident, find_incident
from ranwatch.streams.incidents.maintenance import maintenance_in
from ranwatch.streams.replay import Replay
from ranwatch.streams.reports import FeedView, MonitorView

LISTED_OVER = 1_000
"""A browser holds this many incidents and alerts that are over, and asks for older incidents."""
_LISTED_MAINTENANCE = 5_000
_MOST_DROPPED_SHARE = 0.5


class PageState:
    """The data behind the page and the console's metrics. Safe to use from several threads.

    It folds alerts into incidents itself, so that the page is right without a worker.
    """

    def __init__(self, listed_over: float = LISTED_OVER) -> None:
        """With `inf` nothing is ever forgotten, as a report needs."""
        self.present = OpenIncidents()
        """The same incidents, for the exporters."""
        self.inventory = Inventory()
        self.cells = Cells()
        self._listed_over = listed_over
        self._lock = RLock()
        self._parts = VersionedParts()
        self._fold = IncidentFold(kept_over=max(KEPT_OVER, listed_over))
        self._feeds = FeedHealth()
        self._incidents: dict[str, tuple[Incident, bytes]] = {}
        self._over: dict[str, dict[str, None]] = {"alerts": {}, "incidents": {}}
        self._monitors: dict[str, MonitorView] = {}
        self._regions: set[str] = set()

    def set_inventory(self, inventory: Inventory) -> None:
        """The map shows the cells that are in service at the time that the data has reached."""
        with self._lock:
            reached_ms = self.reached_ms()
            cells = inventory.cells_at(reached_ms) if reached_ms else inventory.latest
            if cells is not self.cells:
                self.cells = cells
                self._parts.put("cells", "", sectors(cells))
                self._note_regions(cells.table["region"].drop_nulls().unique())
            if inventory is not self.inventory:
                self.inventory = inventory
                self._put_zones()
                self.set_fact("maintenance", maintenance_in(inventory)[-_LISTED_MAINTENANCE:])
                self._fold.set_inventory(inventory)
                self._update_incidents()

    def add_events(self, events: Sequence[Alert], published_s: Sequence[float] = ()) -> None:
        """Each alert's events come in their order. `published_s` has the epoch seconds of each."""
        with self._lock:
            for event, time_s in zip_longest(events, published_s):
                self.present.add_event(event, time_s)
                self._add_story(event)
            self._note_regions(event.region for event in events)
            self._fold.add(events)
            self._update_incidents()

    def set_monitor(self, view: MonitorView) -> None:
        """In three parts, since the small one changes with every window and the large ones seldom."""
        key, names = f"{view.monitor}/{view.region}", {"region": view.region, "monitor": view.monitor}
        status = msgspec.structs.asdict(view)
        coverage = {"stream": view.stream, "judged": status.pop("judged"), "unjudged": status.pop("unjudged")}
        with self._lock:
            self._note_regions([view.region])
            self._monitors[key] = msgspec.structs.replace(view, view={}, unjudged={})
            self._parts.put("views", key, status.pop("view") | names)
            self._parts.put("coverage", key, names | coverage)
            self._parts.put("monitors", key, status)

    def set_feed(self, view: FeedView, key: str = "", published_s: float = 0) -> None:
        """`key` tells apart the views that have no region."""
        sources = view.sources
        heard = {"cells": sources.cell_id, "overdue": list(compress(sources.cell_id, sources.overdue))}
        with self._lock:
            for summary in self._feeds.take(view, key, published_s):
                self._parts.put("feeds", f"{summary['stream']}/{summary['region'] or ''}", summary)
            if view.region:
                names = {"region": view.region, "stream": view.stream}
                self._parts.put("heard", f"{view.stream}/{view.region}", names | heard)

    def set_run(self, replay: Replay) -> None:
        """For a run in this process, which needs no topics to tell how it is doing."""
        for monitor in replay.monitor_views():
            self.set_monitor(monitor)
        for feed in replay.feed_views():
            self.set_feed(feed)
        self.set_inventory(replay.inventory)

    def set_fact(self, name: str, value: object) -> None:
        """A small value for the page, such as `trouble`: why it may be out of date."""
        with self._lock:
            self._parts.put("facts", name, value)

    def changes(self, cursor: str = "") -> bytes:
        """See `VersionedParts.changes`."""
        with self._lock:
            return self._parts.changes(cursor)

    def reached_ms(self, regions: Sequence[str] = ()) -> int:
        """How far the data has been judged in these regions, or in any. 0 before the first window."""
        with self._lock:
            views = [view for view in self._monitors.values() if not regions or view.region in regions]
        return max((view.watermark_ms or 0 for view in views), default=0)

    def judged(self) -> set[str]:
        """The cells that some monitor can judge now. `page/network.js` has the same rules."""
        with self._lock:
            views = [] if self._parts.get("facts", "trouble") else self._monitors.values()
            return {cell for view in views for cell in self._judged_by(view)}

    def sources(self, cell_ids: Sequence[str] = (), region: str = "") -> pl.DataFrame:
        with self._lock:
            return self._feeds.sources(cell_ids, region)

    def past_incidents(
        self, from_ms: int, until_ms: int, cell_ids: Sequence[str] = (), any_id: str = ""
    ) -> bytes:
        """A JSON list of the incidents in a span: those of these cells, or that with this id or alert."""
        wanted = set(cell_ids)
        with self._lock:
            kept = list(self._incidents.values())
        if any_id:
            try:
                found = find_incident((one for one, _ in kept), any_id)
            except InputError:
                return b"[]"
            kept = [(one, story) for one, story in kept if one is found]
        return msgspec.json.encode(
            [
                msgspec.Raw(story)
                for one, story in kept
                if not (wanted and wanted.isdisjoint(one.cells))
                and one.start.timestamp() * 1000 < until_ms
                and (one.end.timestamp() * 1000 if one.end else inf) >= from_ms
            ]
        )

    def feedback(self, action: Action, incident_id: str, note: str, now: datetime) -> Feedback:
        """It takes effect once an inventory holds it. Raises InputError."""
        incident = find_incident(self.present.incidents(), incident_id)
        reached_ms = self.reached_ms(incident.regions)
        return feedback_on(incident, action, note, now, self.inventory.latest, reached_ms)

    def _judged_by(self, view: MonitorView) -> set[str]:
        """A monitor can judge a cell only while that cell's records keep coming."""
        feeds = (self._parts.get("feeds", f"{view.stream}/{region}") for region in (view.region, ""))
        if view.silent or any(feed and feed["dropped_share"] > _MOST_DROPPED_SHARE for feed in feeds):
            return set()
        heard = self._parts.get("heard", f"{view.stream}/{view.region}")
        return set(view.judged or ()).difference(heard["overdue"] if heard else ())

    def _add_story(self, event: Alert) -> None:
        # A worker that was frozen may repeat an event, which must not reopen the alert.
        if event.id in self._over["alerts"]:
            return
        before = self._parts.get("alerts", event.id)
        in_incident = is_fault(event) or bool(before and before["in_incident"])
        self._parts.put("alerts", event.id, alert_story(event, before) | {"in_incident": in_incident})
        if event.state == "resolved":
            self._list_as_over("alerts", event.id)

    def _update_incidents(self) -> None:
        changes = self._fold.update()
        self.present.apply(changes)
        replaced = [self._incidents.pop(key)[0] for key in changes if key in self._incidents]
        for key in changes:
            self._over["incidents"].pop(key, None)
            if changes[key] is None:
                self._parts.put("incidents", key, None)
        for incident in sorted(filter(None, changes.values()), key=lambda one: one.end or one.start):
            story = msgspec.json.encode(incident_story(incident, self._fold.alerts_of(incident)))
            self._incidents[incident.id] = (incident, story)
            self._parts.put("incidents", incident.id, msgspec.Raw(story))
            if incident.end:
                self._list_as_over("incidents", incident.id)
        for old in replaced:
            if old.end and self.present.incident_of(old.id) is None:
                until_ms = self._parts.get("facts", "forgotten_until_ms") or 0
                self.set_fact("forgotten_until_ms", max(to_ms(old.end), until_ms))

    def _list_as_over(self, kind: str, key: str) -> None:
        over = self._over[kind]
        over[key] = None
        if len(over) > self._listed_over:
            oldest = next(iter(over))
            del over[oldest]
            self._parts.put(kind, oldest, None)

    def _note_regions(self, regions: Iterable[str]) -> None:
        if new := set(regions) - self._regions:
            self._regions |= new
            self._put_zones()

    def _put_zones(self) -> None:
        zones = {region: self.inventory.calendar_of(region).timezone for region in sorted(self._regions)}
        self.set_fact(
            "zones", {"usual": self.inventory.calendar_of(DEFAULT_REGION).timezone, "regions": zones}
        )
