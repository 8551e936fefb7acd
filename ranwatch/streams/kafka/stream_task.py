"""One engine on one partition, on a thread of its own. The checkpoint order is in `StreamTask.checkpoint`."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from threading import Lock
from time import monotonic, thread_time

import polars as pl

from ranwatch.core.inventory import Inventory
from ranwatch.core.records import SCHEMAS
from ranwatch.formats.validate import Checked
from ranwatch.streams.engine.core import Engine
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.history import TimedReadings, history_messages
from ranwatch.streams.kafka.checkpoints import Checkpoint, CheckpointManifest, CheckpointStore, pack
from ranwatch.streams.kafka.chores import AdviceQueue, RejectionWatch, TickSender, ViewPublisher
from ranwatch.streams.kafka.inbox import Inbox
from ranwatch.streams.kafka.layouts import ChunkAddress
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET
from ranwatch.streams.kafka.outbox import Outbox
from ranwatch.streams.kafka.parcels import ParcelPost, still_held
from ranwatch.streams.kafka.services import Services
from ranwatch.streams.kafka.tuning import give_back_memory
from ranwatch.streams.reports import Snapshot, TimeSpent

log = logging.getLogger("ranwatch")
_PACKING = Lock()
_CHORES_EVERY_S = 0.25
# Between checkpoints. A large state is saved less often, which only means more to read again after a crash.
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S, _INTERVAL_PER_CPU_S = 30.0, 120.0, 100
_LARGE_CHECKPOINT_BYTES = 4 << 20
_OUTBOX_WAIT_S = 1.0
_OUTBOX_FULL_BYTES = 8 << 20
_INBOX_BYTES = 8 << 20
_MOST_UNSENT_READINGS = 200_000
# Room for the windows that close during a long fit. Beyond it the stream waits.
_SLOW_QUEUE_BYTES = 96 << 20
# A longer queue would cost more in checkpoints, which carry it, than lending it to the slow thread does.
_QUEUED_BYTES_PER_LENDING_S = 2e9
# Two threads that make small NumPy calls pass the interpreter back and forth at each, which doubles their CPU
# time. So the stream waits for its slow monitors, but never for the whole of a fit.
_SLOW_TURN_S = 0.25


@dataclass(frozen=True)
class Delivery:
    """One decoded batch, with the inventory that it met."""

    batch: Checked
    inventory: Inventory
    next_offset: int


class StreamTask:
    """Feeds the engine, saves its state and publishes what follows."""

    def __init__(
        self,
        setup: EngineSetup,
        partition: int,
        layout: int,
        services: Services,
        manifests: list[CheckpointManifest],
        commit: Callable[[], None],
    ) -> None:
        self.stream, self.partition, self._layout = setup.stream, partition, layout
        self.inbox = Inbox[Delivery](_INBOX_BYTES)
        self._setup, self._services, self._commit = setup, services, commit
        self._sender = services.sender.for_another_thread(layout)
        self._parcels = ParcelPost(self.stream, partition, services.reader, self._sender)
        self._has_new_parcels = False
        self._store = CheckpointStore(self.stream, partition, manifests, services.reader, self._sender)
        self._engine, saved = self._store.restore(self._rebuilt, services.count_damage)
        self._carried: dict[str, pl.DataFrame] = saved.carried
        self._outbox = Outbox(saved.outbox, saved.published_from, services.reader)
        self.resume_offset = _resume_offset(saved)
        """Where the last checkpoint needs the input from."""
        self.next_offset = self.judged_offset = saved.engine.next_position // LINES_PER_OFFSET
        """`judged_offset` lags while slow monitors have work."""
        self._ticks = TickSender(self._engine, partition, services, self._sender)
        self._views = ViewPublisher(self._engine, partition, self._sender)
        self._advice = AdviceQueue(self._engine, services.advice)
        self._rejections = RejectionWatch(self._engine, partition, saved.rejection_alerts)
        self._slow_job: tuple[Future[EngineOutput], int] | None = None
        self._readings: list[TimedReadings] = []
        self._unsent_readings = 0
        self._window_time = self._checkpoint_time = TimeSpent()
        self._saved_s, self._rest_s, self._chores_s, self._slow_s = monotonic(), 0.0, 0.0, 0.0
        self._interval_s, self._lending_s = _SHORTEST_INTERVAL_S, 0.0
        self._unsaved = self._unreported = False
        self.snapshot = self._snapshot()

    @property
    def has_checkpointed(self) -> bool:
        return self._checkpoint_time.count > 0

    def run(self) -> None:
        """Until the inbox is closed, then a last checkpoint. Call this after a commit confirms that we own
        the partition."""
        self._outbox.publish(self._sender)
        if self._has_new_parcels:
            # Both slots, so that a fall back to the older one needs no parcel.
            self.checkpoint()
            self.checkpoint()
            self._parcels.discard(self._services.layouts.departures_to(self._layout))
        slow_thread = ThreadPoolExecutor(1, f"slow-{self.stream}-{self.partition}")
        try:
            while not self.inbox.closed:
                has_chores = (
                    self._engine.regions or self._engine.unreadable or self._unsaved or self._unreported
                )
                if delivery := self.inbox.get(_CHORES_EVERY_S if has_chores else None):
                    self._feed(delivery)
                if self._checkpoint_is_due():
                    self.checkpoint()
                self._run_slow_monitors(slow_thread)
                if monotonic() >= self._chores_s:
                    self._do_chores()
            if self._unsaved:
                self.checkpoint()
        finally:
            slow_thread.shutdown(wait=False)

    def checkpoint(self) -> None:
        """A crash after any step loses nothing and repeats nothing."""
        started_s, started_cpu_s = monotonic(), thread_time()
        packed, resume_offset = self._packed()
        cpu_s = thread_time() - started_cpu_s
        self._interval_s = min(max(_INTERVAL_PER_CPU_S * cpu_s, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
        # 0. Readings may be sent twice, so they go first and need no place in the checkpoint.
        self._send_readings()
        # 1. The state and the outbox go to the slot that the last checkpoint does not use.
        manifest = self._store.write_chunks(packed)
        # 2. The manifest makes them the checkpoint.
        self._store.write_manifest(manifest)
        # 3. The broker refuses this if we have lost the partition, and the state is then dropped.
        self.resume_offset = resume_offset
        self._commit()
        # 4. Only now is the outbox published. The next owner sends whatever is missing from the topics.
        self._outbox.publish(self._sender)
        self._unsaved, self._unreported, self._saved_s = False, True, monotonic()
        self._rest_s = self._saved_s - started_s
        self._checkpoint_time = self._checkpoint_time.plus(1, self._rest_s)
        if len(packed) > _LARGE_CHECKPOINT_BYTES:
            give_back_memory()

    def send_parcels(self, layout: int) -> dict[int, ChunkAddress]:
        """Call this after `run` has returned."""
        return self._parcels.send(self._saved(), layout, self._services.inventory.current())

    def _packed(self) -> tuple[bytes, int]:
        """Gives the compressed checkpoint, and the offset from which it needs the input."""
        # This copies the state several times. Partitions save at about the same time, so they take turns.
        with _PACKING:
            saved = self._saved()
            return pack(saved), _resume_offset(saved)

    def _saved(self) -> Checkpoint:
        engine, outbox = self._engine.save(), self._outbox
        self._carried = still_held(self._carried, engine)
        alerts = self._rejections.alerts
        return Checkpoint(engine, outbox.messages, outbox.published_from, alerts, self._layout, self._carried)

    def _rebuilt(self, checkpoint: Checkpoint) -> tuple[Engine, Checkpoint]:
        services, reader = self._services, self._services.reader
        departures = services.layouts.departures_to(self._layout)
        self._has_new_parcels = bool(departures) and checkpoint.layout < self._layout
        if self._has_new_parcels:
            checkpoint = self._parcels.collect(departures, services.count_damage)
        log_partition = reader.partition(self.stream, self.partition)
        next_offset = checkpoint.engine.next_position // LINES_PER_OFFSET
        if next_offset > reader.ends(log_partition)[0] and next_offset > reader.high_watermark(log_partition):
            log.warning(
                "Partition %d of %s is shorter than its checkpoint knew it; reading it from the start",
                self.partition,
                self.stream,
            )
            self._services.mishaps["offsets_lost"] += 1
            checkpoint.engine.forget_positions()
            checkpoint.carried = {}
        engine = Engine(self._setup, checkpoint.engine)
        for region, records in checkpoint.carried.items():
            engine.regions[region].windower.refill(records)
        return engine, checkpoint

    def _feed(self, delivery: Delivery) -> None:
        started_s = monotonic()
        output = self._engine.feed(
            delivery.batch, delivery.inventory, delivery.next_offset * LINES_PER_OFFSET
        )
        self.next_offset = max(self.next_offset, delivery.next_offset)
        self._ticks.heard(output.heard, started_s)
        self._window_time = self._window_time.plus(output.windows, monotonic() - started_s)
        self._take_output(output)

    def _take_output(self, output: EngineOutput) -> None:
        self._outbox.add_alerts(output.alerts)
        for alert in output.alerts:
            if alert.kind.startswith("feed_") and alert.state == "firing":
                log.warning("Region %r: %r", alert.region, alert.summary)
        for rows in output.rejected:
            self._outbox.add_rejected(self.stream, self.partition, rows)
        for topic, region, entries in output.entries:
            self._outbox.add_entries(topic, region, entries)
        self._readings += output.readings
        self._unsent_readings += sum(len(readings.observed) for *_, readings in output.readings)
        if self._unsent_readings > _MOST_UNSENT_READINGS:
            self._send_readings()
        self._unsaved = self._unreported = self._views.are_stale = True

    def _send_readings(self) -> None:
        if self._readings:
            for value in history_messages(self._readings):
                self._sender.send("history", self.stream, value)
            self._readings, self._unsent_readings = [], 0

    def _run_slow_monitors(self, thread: ThreadPoolExecutor) -> None:
        busy = [slow for slow in self._engine.slow_runners() if slow.has_work]
        queued_bytes = sum(slow.queued_bytes for slow in busy)
        is_full = queued_bytes > _SLOW_QUEUE_BYTES
        is_long = queued_bytes > self._lending_s * _QUEUED_BYTES_PER_LENDING_S
        if self._slow_job is None and (is_full or is_long or monotonic() >= self._slow_s):
            started_s = thread_time()
            if busy:
                job = self._engine.lend_slow_work(self._services.inventory.current())
                # Lending copies the monitors' state, which should take a small share of the time.
                # The slow monitors of counters work by the day, and can wait longer.
                rest_per_work = 200 if SCHEMAS[self.stream].counters else 20
                self._lending_s = thread_time() - started_s
                self._slow_s = monotonic() + rest_per_work * self._lending_s
                self._slow_job, is_full = (thread.submit(job), self.next_offset), False
                wait([self._slow_job[0]], _SLOW_TURN_S)
            else:
                self.judged_offset = self.next_offset
        if self._slow_job:
            future, offset = self._slow_job
            while is_full and not (self.inbox.closed or future.done()):
                wait([future], _CHORES_EVERY_S)
            if future.done():
                self._engine.take_back()
                self._slow_job, self.judged_offset = None, offset
                self._take_output(future.result())

    def _checkpoint_is_due(self) -> bool:
        waited_s, outbox = monotonic() - self._saved_s, self._outbox
        if outbox.has_alerts:
            # While catching up, checkpoints get a fifth of the time at most.
            return not len(self.inbox) or waited_s >= 4 * self._rest_s
        if outbox.size_bytes > _OUTBOX_FULL_BYTES:
            return True
        # Nobody waits for other messages, so a task that is catching up sends them with its usual checkpoint.
        if not (outbox.is_empty or len(self.inbox)) and waited_s >= max(_OUTBOX_WAIT_S, 10 * self._rest_s):
            return True
        return self._unsaved and waited_s >= (self._services.settings.kafka.checkpoint_s or self._interval_s)

    def _do_chores(self) -> None:
        started_s = monotonic()
        if alerts := self._advice.exchange() + self._rejections.check():
            self._take_output(EngineOutput(alerts))
        # While regions are about to move, their feeds may only seem quiet because they have moved already.
        if not self._services.layouts.after(self._layout):
            self._ticks.send_due(self.next_offset)
        if self._unreported:
            self.snapshot, self._unreported = self._snapshot(), False
        if self._views.publish_if_due(self.snapshot.monitors):
            self._send_readings()
            self._sender.flush()
            self.snapshot = replace(self.snapshot, feeds=self._views.feeds)
        self._chores_s = monotonic() + min(max(_CHORES_EVERY_S, 20 * (monotonic() - started_s)), 1.0)

    def _snapshot(self) -> Snapshot:
        snapshot = self._engine.snapshot(self._window_time)
        return replace(snapshot, checkpoint_time=self._checkpoint_time, feeds=self._views.feeds)


def _resume_offset(checkpoint: Checkpoint) -> int:
    """Carried records may have positions before the start of the log."""
    return max(checkpoint.engine.resume_position // LINES_PER_OFFSET, 0)
