"""What a stream task does between batches, by the wall clock."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from time import monotonic, time

import msgspec
from kafka.errors import KafkaError

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.records import SCHEMAS
from ranwatch.monitors.base import Json
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.advice import AdviceRequest
from ranwatch.streams.engine.core import Engine
from ranwatch.streams.engine.life_cycle import AlertState
from ranwatch.streams.engine.refusals import refusal_events
from ranwatch.streams.engine.ticker import Ticker
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.services import Services
from ranwatch.streams.reports import FeedView, MonitorReport
from ranwatch.streams.windows.closed import RefusalCount

_VIEWS_EVERY_S = 10.0
_REJECTIONS_EVERY_S = 10.0
_LEAST_RECORDS_TO_JUDGE = 20
# Planning shares the interpreter with the analysis, so it rests for longer than it works.
_ADVICE_REST_PER_WORK = 2
_PLANS_WITHOUT_REST = 4


class TickSender:
    """Appends each region's ticks to its topic when they fall due."""

    def __init__(self, engine: Engine, partition: int, services: Services, sender: Sender) -> None:
        self._engine, self._partition, self._services, self._sender = engine, partition, services, sender
        self._tickers: dict[str, Ticker] = {}
        self._read_to: dict[str, int] = {}
        """By region: the end of the partition when its tick fell due."""

    def heard(self, newest_before_ms: Mapping[str, float], now_s: float) -> None:
        for region, newest_ms in newest_before_ms.items():
            self._ticker(region).heard(now_s, newest_ms)
            self._ticker(region).still_hearing(monotonic())

    def send_due(self, next_offset: int) -> None:
        for name, region in self._engine.regions.items():
            ticker, now_s = self._ticker(name), monotonic()
            timer = None if len(region.windower.awaited) else ticker.next_timer(now_s)
            if timer is None or timer.due_s > now_s:
                self._read_to.pop(name, None)
            elif not timer.if_all_read or self._has_read_all(name, next_offset):
                self._sender.send_tick(self._engine.setup.stream, name, timer.tick.kind, timer.tick.time_ms)
                self._sender.flush()
                self._read_to.pop(name, None)
                ticker.sent(timer.tick, monotonic())

    def _ticker(self, region: str) -> Ticker:
        if region not in self._tickers:
            self._tickers[region] = Ticker(
                self._services.settings.feed, self._engine.regions[region], monotonic()
            )
        return self._tickers[region]

    def _has_read_all(self, region: str, next_offset: int) -> bool:
        """Ticks wait for this, since a feed also seems quiet if the worker lags or the broker was away."""
        reader = self._services.reader
        if not self._services.broker_watch.is_steady:
            self._read_to.pop(region, None)
        elif region not in self._read_to:
            with suppress(KafkaError):
                self._read_to[region] = reader.high_watermark(
                    reader.partition(self._engine.setup.stream, self._partition)
                )
        return region in self._read_to and next_offset >= self._read_to[region]


class ViewPublisher:
    """Keeps the views and feeds topics up to date for the console."""

    def __init__(self, engine: Engine, partition: int, sender: Sender) -> None:
        self._engine, self._partition, self._sender = engine, partition, sender
        self.are_stale = bool(engine.regions)
        self.feeds: list[FeedView] = []
        self._due_s = 0.0

    def publish_if_due(self, reports: Sequence[MonitorReport]) -> bool:
        if not self.are_stale or (started_s := monotonic()) < self._due_s:
            return False
        report_of = {(report.region, report.monitor): report for report in reports}
        for runner in self._engine.runners():
            view = runner.view(report_of[runner.region, runner.type.name])
            self._sender.send("views", f"{view.region}/{view.monitor}", msgspec.json.encode(view))
        self.feeds = self._engine.feed_views()
        for feed in self.feeds:
            key = f"{feed.region}/{feed.stream}" if feed.region else f"/{feed.stream}/{self._partition}"
            self._sender.send("feeds", key, msgspec.json.encode(feed))
        self.are_stale = False
        # Counters change seldom, and a dismissal counts from the time that their view shows.
        least_s = _VIEWS_EVERY_S / (10 if SCHEMAS[self._engine.setup.stream].counters else 1)
        self._due_s = monotonic() + max(least_s, 100 * (monotonic() - started_s))
        return True


class AdviceQueue:
    """Has one plan made at a time, for the worst outage that lacks one."""

    def __init__(self, engine: Engine, thread: Executor) -> None:
        self._engine, self._thread = engine, thread
        self._running: tuple[AdviceRequest, Future[Json], float] | None = None
        self._rested_s = 0.0

    def exchange(self) -> list[Alert]:
        """The events that carry a finished plan."""
        waiting = {
            request: runner for runner in self._engine.runners() for request in runner.advice_requests()
        }
        events = []
        if self._running and self._running[1].done():
            (request, future, started_s), self._running = self._running, None
            if runner := waiting.pop(request, None):
                events = runner.add_advice(request.alert_id, future.result())
            if len(waiting) > _PLANS_WITHOUT_REST:
                self._rested_s = monotonic() + _ADVICE_REST_PER_WORK * (monotonic() - started_s)
        if waiting and not self._running and monotonic() >= self._rested_s:
            request = max(waiting, key=lambda request: request.harm)
            future = self._thread.submit(self._engine.setup.board.slow_advice, request)
            self._running = (request, future, monotonic())
        return events


class RejectionWatch:
    """Raises `feed_rejected` by the wall clock, since records that cannot be read have no time or region."""

    def __init__(self, engine: Engine, partition: int, alerts: AlertState) -> None:
        self._engine, self._partition, self.alerts = engine, partition, alerts
        self._counts, self._checked_s = (engine.received, engine.unreadable), monotonic()

    def check(self) -> list[Alert]:
        engine = self._engine
        records, unreadable = engine.received - self._counts[0], engine.unreadable - self._counts[1]
        if records < _LEAST_RECORDS_TO_JUDGE or monotonic() - self._checked_s < _REJECTIONS_EVERY_S:
            return []
        self._counts, self._checked_s = (engine.received, engine.unreadable), monotonic()
        count = RefusalCount(int(time()) * SECOND_MS, records, {engine.last_rejection: unreadable}, ())
        region = next(iter(engine.regions)) if len(engine.regions) == 1 else f"partition {self._partition}"
        return refusal_events("feed_rejected", engine.setup.stream, region, count, self.alerts)
