"""Every use of a private part of Faust or aiokafka. Both are pinned, and the import checks each name.

Faust spends some 200 µs on an event, so an event here is all that one fetch brought for one partition, still
packed. Records are unpacked off the event loop, without the Python object that aiokafka builds for each.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from dataclasses import dataclass
from inspect import isfunction
from itertools import count
from struct import Struct
from time import monotonic
from typing import Any

from aiokafka import AIOKafkaConsumer, conn
from aiokafka.consumer import fetcher
from aiokafka.errors import CommitFailedError, CorruptRecordException, IllegalStateError
from aiokafka.errors import KafkaError as AiokafkaError
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.structs import ConsumerRecord, TopicPartition
from crc32c import crc32c
from faust import App
from faust.transport.drivers import aiokafka as driver

from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import Message

# The broker gathers a slow feed into a few fetches a second, since each has a fixed cost.
_FETCH_WAIT_MS = 100
_FETCH_MIN_BYTES = 1 << 20
_FETCH_MAX_BYTES = 16 << 20
_PIECE_BYTES = 10 << 20
_CALL_LIMIT_S = 45
# A batch starts with its offset, the length of the rest, an epoch, its format and a checksum of what follows.
_BATCH_HEADER = Struct(">8xi4xbI")
_UNCOUNTED_BYTES = 12
PRIVATE_NAMES: list[tuple[Any, str]] = [
    (conn, "READER_LIMIT"),
    (fetcher, "PartitionRecords MemoryRecords"),
    (fetcher.PartitionRecords, "_unpack_records _consume_aborted_up_to _contains_abort_marker"),
    (fetcher.PartitionRecords, "_tp _records _aborted_producers next_fetch_offset"),
    (AIOKafkaConsumer, "_fetch_max_wait_ms _fetch_min_bytes _fetch_max_bytes _isolation_level"),
    (driver.AIOKafkaConsumerThread, "_create_worker_consumer _ensure_consumer thread_loop"),
    (driver.Consumer, "_new_consumer_thread _getmany _thread on_buffer_full verify_event_path"),
    (driver.Transport, "Consumer"),
    (App, "_create_directories"),
]
"""The names that this module replaces or reads, by the module or class that has them."""


def require_names(names_by_holder: Iterable[tuple[Any, str]]) -> None:
    """Replacing a name that is gone would do nothing, and the worker would go wrong in silence."""
    for holder, names in names_by_holder:
        # An attribute of instances shows only in the code of a constructor.
        constructors = (vars(base).get("__init__") for base in getattr(holder, "__mro__", ()))
        assigned = {name for one in constructors if isfunction(one) for name in one.__code__.co_names}
        for name in names.split():
            if not (hasattr(holder, name) or name in assigned):
                raise ImportError(
                    f"{holder.__name__} has no {name}; install the versions of faust-streaming and aiokafka "
                    "that ranwatch pins"
                )


require_names(PRIVATE_NAMES)


@dataclass
class Chunk:
    """What one fetch brought for one partition, from `first_offset` on."""

    partition: int
    first_offset: int
    batches: list[Any]
    """Without aborted transactions and the markers that end transactions."""
    next_offset: int

    def pieces(self) -> Iterator[tuple[list[Message], int]]:
        """Messages and the offset after them, a few megabytes at a time, since compressed batches grow."""
        messages: list[Message] = []
        size_bytes = 0
        for batch in self.batches:
            if records := list(batch):
                size_bytes += len(records) * len(records[-1].value or b"")
                starts_early = records[0].offset < self.first_offset
                messages += (
                    [one for one in records if one.offset >= self.first_offset] if starts_early else records
                )
            if size_bytes > _PIECE_BYTES and batch is not self.batches[-1]:
                yield messages, batch.next_offset
                messages, size_bytes = [], 0
        yield messages, self.next_offset


class _CheckedBatches:
    """Stands in for `MemoryRecords`, whose batches work out their checksums ten times as slowly."""

    def __init__(self, data: bytes) -> None:
        self._batches, self._unread = MemoryRecords(data), memoryview(data)
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    def next_batch(self) -> Any:
        """None if it is corrupt."""
        batch = self._batches.next_batch()
        length, version, checksum = _BATCH_HEADER.unpack_from(self._unread)
        end = _UNCOUNTED_BYTES + length
        content, self._unread = self._unread[_BATCH_HEADER.size : end], self._unread[end:]
        # The formats from before Kafka 0.11 have another checksum.
        is_sound = crc32c(content) == checksum if version >= 2 else batch.validate_crc()
        return batch if is_sound else None


class _WholeFetch(fetcher.PartitionRecords):  # type: ignore[misc]
    # Faust drops a message whose offset is below the last, even after a seek. These only rise.
    _offsets = count(1 << 62)
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[Any]:
        batches, first_offset, next_offset = [], self.next_fetch_offset, None
        while self._records.has_next():
            if (batch := self._records.next_batch()) is None:
                raise CorruptRecordException(f"Invalid CRC in {self._tp}")
            next_offset = batch.next_offset
            if not (self._is_aborted(batch) or batch.is_control_batch):
                batches.append(batch)
        if next_offset is not None:
            self.next_fetch_offset = max(next_offset, first_offset)
            chunk = Chunk(self._tp.partition, first_offset, batches, self.next_fetch_offset)
            yield ConsumerRecord(*self._tp, next(self._offsets), 0, 0, None, chunk, None, -1, 0, ())

    def _is_aborted(self, batch: Any) -> bool:
        """The broker sends aborted batches too, with a list of where each such transaction starts."""
        if not batch.is_transactional:
            return False
        self._consume_aborted_up_to(batch.base_offset)
        if batch.is_control_batch and self._contains_abort_marker(batch):
            self._aborted_producers.discard(batch.producer_id)
        return batch.producer_id in self._aborted_producers


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        consumer._fetch_min_bytes = _FETCH_MIN_BYTES
        consumer._fetch_max_bytes = _FETCH_MAX_BYTES
        consumer._isolation_level = "read_committed"
        return consumer


class _Consumer(driver.Consumer):  # type: ignore[misc]
    returned_s = 0.0
    """When the fetch loop last went round, which it does not while an agent keeps it waiting."""

    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
        records = await super()._getmany(active_partitions, timeout)
        self.returned_s = monotonic()
        return records

    def on_buffer_full(self, tp: Any) -> None:
        """The fetch loop waits for the agent anyway, and a paused partition resumes a second late."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """It warns of slow processing from acknowledgements, which are not used."""


class CommitRefused(Exception):
    """The group has moved on, and another worker may own the partition."""


class Membership:
    """This worker's place in the consumer group. Any thread but the event loop's may ask it."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def attach(self, app: Any) -> None:
        """Sets up a Faust app that has not started yet to deliver chunks."""
        fetcher.PartitionRecords, fetcher.MemoryRecords = _WholeFetch, _CheckedBatches
        # Otherwise reading is paused and resumed for every 128 kB of a fetch.
        conn.READER_LIMIT = _FETCH_MAX_BYTES
        app.transport.Consumer = _Consumer
        # They are for tables, which are not used, and the working directory may be read-only.
        app._create_directories = lambda: None
        self._app = app

    def commit(self, partition: int, offsets: Mapping[str, int]) -> None:
        """Not through Faust, which leaves out lost partitions and crashes on a broker's restart."""
        try:
            wanted = {self._partition(stream, partition): offset for stream, offset in offsets.items()}
            self._in_consumer_thread(self._consumer.commit(wanted))
        except (CommitFailedError, IllegalStateError) as error:
            raise CommitRefused from error
        except AiokafkaError as error:
            raise TimeoutError(f"the commit failed: {error}") from error

    def seek(self, stream: str, partition: int, offset: int) -> None:
        async def seek() -> None:
            if (wanted := self._partition(stream, partition)) in self._consumer.assignment():
                self._consumer.seek(wanted, offset)

        self._in_consumer_thread(seek())

    def is_waiting(self) -> bool:
        """Whether the consumer has nothing to hand over, as opposed to being held up by a full inbox."""
        return bool(monotonic() - self._app.consumer.returned_s < 2)

    def highwater(self, stream: str, partition: int) -> int | None:
        """The partition's end as of the last fetch, open transactions included."""
        try:
            return self._consumer.highwater(self._partition(stream, partition))
        except (AssertionError, AttributeError, IllegalStateError):
            # Not assigned just now.
            return None

    @property
    def _consumer(self) -> Any:
        return self._app.consumer._thread._ensure_consumer()

    def _partition(self, stream: str, number: int) -> Any:
        return TopicPartition(self._broker.topic(stream), number)

    def _in_consumer_thread(self, call: Coroutine[Any, Any, Any]) -> None:
        future = asyncio.run_coroutine_threadsafe(call, self._app.consumer._thread.thread_loop)
        try:
            future.result(_CALL_LIMIT_S)
        finally:
            future.cancel()
