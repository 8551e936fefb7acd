"""The running console: its threads and its server."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from time import sleep, time

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ranwatch.console.exporters.console_metrics import ConsoleCollector
from ranwatch.console.exporters.forwarder import Forwarder
from ranwatch.console.following import Follower
from ranwatch.console.history_following import HistoryFollower
from ranwatch.console.server import serve, service_routes, url_of
from ranwatch.console.web.actions import action_routes
from ranwatch.console.web.history import HistoryStore
from ranwatch.console.web.live import page_routes
from ranwatch.console.web.state import PageState
from ranwatch.core.settings import Settings
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.operator_input import KafkaInput

log = logging.getLogger(__name__)


class ConsoleService(Collector):
    """Follows the topics, serves the page and the metrics, and forwards incidents."""

    def __init__(self, broker: Broker, settings: Settings) -> None:
        self._broker = broker
        self._settings = settings.console
        self._state = PageState()
        self._input = KafkaInput(broker, settings)
        self._follower = Follower(broker, settings, self._state)
        self._forwarders = [
            Forwarder(url, self._state.present, self._settings) for url in self._settings.alertmanager_urls
        ]
        self._failures: SimpleQueue[Exception] = SimpleQueue()

    def run(self, host: str, port: int) -> None:
        """Runs until it is interrupted. If a thread fails it stops too, or it would go stale unnoticed."""
        follower, state, settings = self._follower, self._state, self._settings
        metrics = ConsoleCollector(state, self._forwarders)
        state.set_fact("trouble", follower.trouble())
        with ExitStack() as stack:
            store = stack.enter_context(HistoryStore(settings.history_dir))
            routes = [
                *page_routes(state, store),
                *action_routes(state, self._input, settings, host),
                *service_routes([self, metrics], self._failures.empty, follower.is_ready),
            ]
            bound = stack.enter_context(serve(host, port, routes, settings.public_name))
            follower.wait_for_topics()
            log.info("The live map is at %s", url_of(host, bound))
            for work in (follower.read_alerts, follower.read_inventory, follower.read_workers):
                self._start(work)
            for forwarder in self._forwarders:
                self._start(partial(self._forward, forwarder))
            history = HistoryFollower(self._broker, settings, store, state)
            # A write that is under way ends before the database is closed.
            stack.callback(self._start(history.run).join, timeout=10)
            stack.callback(history.stopping.set)
            while True:
                try:
                    raise self._failures.get(timeout=0.5)
                except Empty:
                    state.set_fact("trouble", follower.trouble())

    def collect(self) -> Iterator[Metric]:
        description = "1 while the console has read the topics and the broker answers."
        yield GaugeMetricFamily("ranwatch_console_ready", description, int(self._follower.is_ready()))

    def _forward(self, forwarder: Forwarder) -> None:
        while True:
            if self._follower.caught_up:
                forwarder.step(time())
            sleep(1)

    def _start(self, work: Callable[[], None]) -> Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._failures.put(error)

        thread = Thread(target=guarded, daemon=True)
        thread.start()
        return thread
