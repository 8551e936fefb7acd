"""Reading the output topics into the page's state. The console creates no topic."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from threading import Event
from time import monotonic, sleep

from kafka.errors import KafkaError

from ranwatch.console.web.state import PageState
from ranwatch.core.settings import Settings
from ranwatch.streams.alerts import Alert
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import ENTRY_TOPICS, InventoryTopics
from ranwatch.streams.kafka.reading import decoded, missing_topic, newest, read_topics
from ranwatch.streams.reports import FeedView, MonitorView

ASK_EVERY_S = 2
CUT_OFF_AFTER_S = 15
_FOLLOWED = ("alerts", "views", "feeds")

log = logging.getLogger(__name__)


def topics_exist(broker: Broker, names: Sequence[str], wait: bool) -> bool:
    if missing := missing_topic(broker, names):
        log.warning("There is no topic %s yet; `ranwatch worker` creates it.", missing)
    while missing and wait:
        sleep(1)
        missing = missing_topic(broker, names)
    return not missing


class Follower:
    """Keeps the page's state up to date. The three `read_` methods each take a thread and never return."""

    def __init__(self, broker: Broker, settings: Settings, state: PageState) -> None:
        self._broker = broker
        self._settings = settings
        self._state = state
        self._has_inventory = Event()
        self._answered_s = float("-inf")
        self._lacks_workers = False
        self.caught_up = False
        """Until this is true, an alert that looks open may be resolved further on in the topic."""

    def is_ready(self) -> bool:
        return self.caught_up and monotonic() - self._answered_s < CUT_OFF_AFTER_S

    def trouble(self) -> str:
        if self.is_ready():
            return "No worker is running" if self._lacks_workers else ""
        return "No connection to Kafka" if self.caught_up else "Waiting for Kafka's topics"

    def wait_for_topics(self) -> None:
        topics_exist(self._broker, (*_FOLLOWED, "history", *ENTRY_TOPICS), wait=True)

    def read_alerts(self) -> None:
        """It starts once the inventory is read, since sites and feedback decide what an incident is."""
        self._has_inventory.wait()
        alerts, views, feeds = map(self._broker.topic, _FOLLOWED)
        for messages, caught_up in read_topics(self._broker, _FOLLOWED, follow=True):
            for message, view in newest((one for one in messages if one.topic == views), MonitorView):
                self._state.set_monitor(view)
                if view.watermark_ms is not None:
                    reached_s, published_s = view.watermark_ms / 1000, message.timestamp / 1000
                    self._state.present.delays.observe((view.region, view.stream), reached_s, published_s)
            for message, feed in newest((one for one in messages if one.topic == feeds), FeedView):
                self._state.set_feed(feed, repr(message.key), message.timestamp / 1000)
            if events := list(decoded((one for one in messages if one.topic == alerts), Alert)):
                self._state.add_events(
                    [event for _, event in events], [one.timestamp / 1000 for one, _ in events]
                )
            self.caught_up = caught_up

    def read_inventory(self) -> None:
        """This also checks that the broker answers. To a consumer, a lost broker looks like a quiet topic."""
        with self._broker.errors_explained():
            topics = InventoryTopics(self._broker, self._settings)
        while True:
            with suppress(KafkaError):
                self._state.set_inventory(topics.current())
                self._has_inventory.set()
                self._answered_s = monotonic()
            sleep(ASK_EVERY_S)

    def read_workers(self) -> None:
        """Checks that some worker runs, if the broker allows that. Without one, no fault would be shown."""
        group = self._settings.kafka.prefix
        with closing(self._broker.admin()) as admin:
            while True:
                with suppress(KafkaError):
                    described = admin.describe_groups([group])[group]
                    self._lacks_workers = described["group_state"] in ("Empty", "Dead")
                sleep(ASK_EVERY_S)
