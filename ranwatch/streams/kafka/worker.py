"""The Faust app: an agent per stream, and a supervisor for each partition that the group assigns to us."""

import asyncio
import faulthandler
import logging
import os
import signal
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import Any

import faust
from faust.auth import SASLCredentials, SSLCredentials
from kafka.errors import KafkaError
from mode import CrashingSupervisor

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS
from ranwatch.core.settings import Settings
from ranwatch.monitors.registry import enabled, load_everything
from ranwatch.monitors.rehearsal import rehearse
from ranwatch.streams.engine.failures import FAILURES, describe_failure
from ranwatch.streams.kafka.connection import METADATA_MAX_AGE_MS, Broker
from ranwatch.streams.kafka.faust_internals import Chunk
from ranwatch.streams.kafka.incident_topic import IncidentPublisher
from ranwatch.streams.kafka.services import Services
from ranwatch.streams.kafka.supervisor import PartitionSupervisor
from ranwatch.streams.kafka.tuning import tune_process
from ranwatch.streams.reports import Snapshot, combined

log = logging.getLogger("ranwatch")
_FAREWELL_LIMIT_S = 50
# A native library that blocks with the interpreter in hand stops every thread, /healthz included. The worker
# then prints its stacks and exits, so that it is restarted.
_STUCK_AFTER_S = 120


class _Unparsed(faust.Schema):  # type: ignore[misc]
    def loads_key(self, app: Any, message: Any, **options: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _ConsumerOnly(faust.App):  # type: ignore[misc]
    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        """Starts no producer of Faust's own."""

        enable_kafka_producer = False


class Worker:
    """One member of the consumer group, with the partitions that the group gives it."""

    def __init__(self, broker: Broker, settings: Settings) -> None:
        self._broker, self._settings = broker, settings
        with broker.errors_explained():
            self._services = services = Services(broker, settings)
        if not services.topics.limits_bytes:
            log.warning("The topics' retention and size limits are unchecked: that needs DescribeConfigs")
        load_everything()
        rehearse(enabled(settings))
        self._supervisors: dict[int, PartitionSupervisor] = {}
        # The group gives each partition to one worker, so partition 0 elects the writer of incidents.
        self._incident_publisher = IncidentPublisher(
            broker, services.inventory, services.sender, lambda: 0 in self._supervisors
        )
        self._assigned = self._stopping = False
        self._failed_streams: set[tuple[str, int]] = set()
        self._threads = ThreadPoolExecutor(len(DATA_STREAMS), "intake")

    def run(self) -> None:
        """Until SIGTERM or SIGINT, which end with a checkpoint."""
        tune_process()
        asyncio.run(self._serve())

    def snapshot(self) -> Snapshot:
        partitions = [supervisor.partition for supervisor in list(self._supervisors.values())]
        own = Snapshot(mishaps=dict(self._services.mishaps))
        return combined([own, *(partition.snapshot() for partition in partitions if partition)])

    def is_ready(self) -> bool:
        supervisors = list(self._supervisors.values())
        reachable = self._services.broker_watch.is_reachable
        return self._assigned and reachable and all(supervisor.partition for supervisor in supervisors)

    def is_healthy(self) -> bool:
        if self._incident_publisher.is_failing:
            return False
        supervisors = list(self._supervisors.values())
        return not (self._failed_streams or any(supervisor.is_stuck for supervisor in supervisors))

    async def _serve(self) -> None:
        stopping = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stopping.set)
        app = self._app()
        with self._services as services:
            services.membership.attach(app)
            services.broker_watch.start()
            self._incident_publisher.start()
            services.callback(self._incident_publisher.stop)
            starting = asyncio.create_task(app.start())
            fatal = None
            while not (
                stopping.is_set() or app.crashed or fatal or (starting.done() and starting.exception())
            ):
                faulthandler.dump_traceback_later(_STUCK_AFTER_S, exit=True)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), 0.5)
                fatal = next((one.fatal for one in self._supervisors.values() if one.fatal), None)
            self._stopping = True
            if not await self._release_all():
                log.warning("Stopping without a last checkpoint; the next worker goes on from the one before")
                # Threads that wait for the broker would keep the interpreter from exiting.
                os._exit(1)
            services.advice.shutdown(wait=False, cancel_futures=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), 10)
        if not stopping.is_set():
            raise fatal or InputError(f"the worker stopped: {app.crash_reason or starting.exception()!r}")

    def _app(self) -> Any:
        kafka = self._settings.kafka
        app = _ConsumerOnly(
            kafka.prefix,
            broker=[f"kafka://{server}" for server in self._broker.servers],
            broker_credentials=_credentials(self._broker),
            broker_session_timeout=kafka.session_timeout_s,
            broker_heartbeat_interval=min(kafka.session_timeout_s / 4, 1.0),
            broker_request_timeout=max(40.0, kafka.session_timeout_s),
            consumer_max_fetch_size=8 << 20,
            consumer_metadata_max_age_ms=METADATA_MAX_AGE_MS,
            stream_buffer_maxsize=1,
            stream_wait_empty=False,
            stream_recovery_delay=0.0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        for stream in DATA_STREAMS:
            topic = app.topic(self._broker.topic(stream), schema=_Unparsed(), acks=False)
            app.agent(topic, name=stream, supervisor_strategy=CrashingSupervisor)(self._agent(stream))
        app.on_partitions_revoked.connect(self._on_revoked)
        app.on_partitions_assigned.connect(self._on_assigned)
        app.finalize()
        return app

    def _agent(self, stream: str) -> Callable[[AsyncIterator[Chunk]], Coroutine[Any, Any, None]]:
        async def agent(chunks: AsyncIterator[Chunk]) -> None:
            async for chunk in chunks:
                await asyncio.get_running_loop().run_in_executor(self._threads, self._take, stream, chunk)

        return agent

    def _take(self, stream: str, chunk: Chunk) -> None:
        """A chunk that is dropped here is not lost: its partition asks for it again."""
        supervisor = self._supervisors.get(chunk.partition)
        try:
            if supervisor and (partition := supervisor.when_restored()):
                partition.take(stream, chunk.first_offset, chunk.pieces())
                self._failed_streams.discard((stream, chunk.partition))
        except (KafkaError, TimeoutError) as error:
            log.warning("Partition %d of %s waits for the broker: %s", chunk.partition, stream, error)
            if self._services.broker_watch.is_steady:
                self._failed_streams.add((stream, chunk.partition))
        except FAILURES as error:
            log.error(
                "Partition %d of %s cannot be read: %s", chunk.partition, stream, describe_failure(error)
            )
            self._failed_streams.add((stream, chunk.partition))

    async def _on_revoked(self, app: Any, revoked: Any, **details: Any) -> None:
        await self._release_all()

    async def _on_assigned(self, app: Any, assigned: Any, **details: Any) -> None:
        await self._release_all()
        if not self._stopping:
            # While the topics differ in their counts, a partition's streams can go to different workers.
            streams_of = Counter(one.partition for one in assigned)
            whole = sorted(number for number, count in streams_of.items() if count == len(DATA_STREAMS))
            self._supervisors = {number: PartitionSupervisor(number, self._services) for number in whole}
            if len(whole) < len(streams_of):
                self._threads.submit(self._equalise_counts)
            log.info("Assigned partitions: %s", ", ".join(map(str, self._supervisors)) or "none")
            for supervisor in self._supervisors.values():
                supervisor.start()
            self._assigned = len(whole) == len(streams_of)

    def _equalise_counts(self) -> None:
        """Another rebalance follows."""
        try:
            self._services.topics.ensure()
        except (InputError, KafkaError) as error:
            log.error("Some partitions cannot start: %s", error)

    async def _release_all(self) -> bool:
        """Whether all partitions ended in time."""
        supervisors, self._assigned = list(self._supervisors.values()), False
        for supervisor in supervisors:
            supervisor.release()
        deadline_s = monotonic() + _FAREWELL_LIMIT_S
        for supervisor in supervisors:
            await asyncio.to_thread(supervisor.join, max(deadline_s - monotonic(), 0))
        self._supervisors = {}
        self._failed_streams.clear()
        return not any(supervisor.is_alive() for supervisor in supervisors)


def _credentials(broker: Broker) -> Any:
    security = broker.security()
    if "sasl_mechanism" in security:
        return SASLCredentials(
            username=security["sasl_plain_username"],
            password=security["sasl_plain_password"],
            mechanism=security["sasl_mechanism"],
            ssl_context=security.get("ssl_context"),
        )
    return SSLCredentials(security["ssl_context"]) if "ssl_context" in security else None
