"""Reading topics outside the consumer group, with kafka-python."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

import msgspec
from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from ranwatch.core.errors import InputError
from ranwatch.streams.kafka.connection import Broker

log = logging.getLogger("ranwatch")
Shape = TypeVar("Shape")
Message = Any
"""kafka-python's `ConsumerRecord`: topic, partition, offset, timestamp, key, value, headers."""
_STALL_LIMIT_S = 30


def read_topics(
    broker: Broker,
    names: Sequence[str],
    follow: bool,
    from_start: bool = True,
    starts: Mapping[TopicPartition, int] | None = None,
) -> Iterator[tuple[list[Message], bool]]:
    """Batches of messages, each with whether the end that the topics had at the start has been reached.

    While following, an empty batch comes several times a second, so that the caller can stop.
    The topics must exist: see `ensure_topics`. What lies before `starts` is skipped.
    """
    with broker.errors_explained(), closing(broker.consumer()) as consumer:
        partitions = [one for name in names for one in _partitions(consumer, broker.topic(name))]
        consumer.assign(partitions)
        ends = _offsets(consumer.end_offsets, partitions)
        for partition, offset in (
            _offsets(consumer.beginning_offsets, partitions) if from_start else ends
        ).items():
            consumer.seek(partition, max(offset, (starts or {}).get(partition, 0)))
        caught_up, progress_s = False, monotonic()
        while follow or not caught_up:
            messages = [message for batch in consumer.poll(timeout_ms=250).values() for message in batch]
            caught_up = caught_up or all(consumer.position(one) >= end for one, end in ends.items())
            if messages:
                progress_s = monotonic()
            elif not (follow or caught_up) and monotonic() - progress_s > _STALL_LIMIT_S:
                raise KafkaTimeoutError("it stopped answering")
            yield messages, caught_up


def missing_topic(broker: Broker, names: Iterable[str]) -> str | None:
    """The full name of one of these topics that does not exist."""
    with broker.errors_explained(), closing(broker.admin()) as admin:
        return min(set(map(broker.topic, names)).difference(admin.list_topics()), default=None)


def decoded(messages: Iterable[Message], shape: type[Shape]) -> Iterator[tuple[Message, Shape]]:
    """Each message with its JSON value. Tombstones are left out. Stray messages are logged and skipped."""
    for message in messages:
        try:
            if message.value:
                yield message, msgspec.json.decode(message.value, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            log.warning("Message %d of %s is skipped: %s", message.offset, message.topic, error)


def newest(messages: Iterable[Message], shape: type[Shape]) -> Iterator[tuple[Message, Shape]]:
    """As `decoded`, for the last message of each key."""
    return decoded({message.key: message for message in messages}.values(), shape)


class LogReader:
    """Offsets and ranges of messages, for any thread. Raises KafkaError when the broker is away."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        # A long poll would hold up the next request on the connection.
        self._consumer = broker.consumer(fetch_max_wait_ms=5)
        self._uncommitted_consumer: Any = None
        self._lock = Lock()

    def partitions(self, name: str) -> list[TopicPartition]:
        with self._lock:
            return _partitions(self._consumer, self._broker.topic(name))

    def partition(self, name: str, number: int) -> TopicPartition:
        return TopicPartition(self._broker.topic(name), number)

    def ends(self, *partitions: TopicPartition) -> list[int]:
        """How far each can be read, which is up to its first open transaction."""
        return list(self.ends_by_partition(partitions).values())

    def ends_by_partition(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        with self._lock:
            return _offsets(self._consumer.end_offsets, partitions)

    def high_watermark(self, partition: TopicPartition) -> int:
        """The end of the log, open transactions included."""
        with self._lock:
            if self._uncommitted_consumer is None:
                try:
                    self._uncommitted_consumer = self._broker.consumer(isolation_level="read_uncommitted")
                except InputError as error:
                    raise KafkaTimeoutError(str(error)) from None
            return _offsets(self._uncommitted_consumer.end_offsets, [partition])[partition]

    def beginning(self, partition: TopicPartition) -> int:
        with self._lock:
            return _offsets(self._consumer.beginning_offsets, [partition])[partition]

    def read(self, partition: TopicPartition, start: int = 0, end: int | None = None) -> Iterator[Message]:
        """From `start` up to `end`, or to the present end."""
        last_end = self.ends(partition)[0]
        end = last_end if end is None else min(end, last_end)
        position = max(start, self.beginning(partition)) if start < end else end
        progress_s = monotonic()
        while position < end:
            with self._lock:
                if self._consumer.assignment() != {partition}:
                    self._consumer.assign([partition])
                    self._consumer.seek(partition, position)
                elif self._consumer.position(partition) != position:
                    self._consumer.seek(partition, position)
                messages = self._consumer.poll(timeout_ms=500).get(partition, [])
                reached = self._consumer.position(partition)
            if reached > position:
                position, progress_s = reached, monotonic()
            elif monotonic() - progress_s > _STALL_LIMIT_S:
                raise KafkaTimeoutError(f"{partition.topic} cannot be read")
            yield from (message for message in messages if message.offset < end)

    def current(self, name: str, shape: type[Shape]) -> list[Shape]:
        """The values that a compacted topic holds now."""
        return [value for _, value in newest(Tail(self, self.partitions(name)).unread(), shape)]

    def close(self) -> None:
        with self._lock:
            self._consumer.close()
            if self._uncommitted_consumer:
                self._uncommitted_consumer.close()


class Tail:
    """Follows some partitions from their start. For one thread at a time."""

    def __init__(self, reader: LogReader, partitions: Iterable[TopicPartition]) -> None:
        self.has_gaps = False
        """Whether compaction or retention has removed a message from the part that has been read."""
        self._reader = reader
        self._next: dict[TopicPartition, int] = dict.fromkeys(partitions, 0)

    @property
    def partitions(self) -> list[TopicPartition]:
        return list(self._next)

    def unread(self, ends: Mapping[TopicPartition, int] | None = None) -> Iterator[Message]:
        """`ends` saves a request if the caller has just asked for them."""
        ends = ends or self._reader.ends_by_partition(self.partitions)
        for partition in self.partitions:
            if (end := ends[partition]) > (start := self._next[partition]):
                for expected, message in enumerate(self._reader.read(partition, start, end), start):
                    self.has_gaps |= message.offset != expected
                    yield message
                self._next[partition] = end


def _offsets(ask: Callable[..., Any], partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
    """In the order given. Each request costs milliseconds, so an idle worker must make few."""
    timeout_ms = _STALL_LIMIT_S * 1000
    try:
        found = ask(list(partitions), timeout_ms=timeout_ms) if partitions else {}
        return {one: found[one] for one in partitions}
    except KeyError:
        # Asked for several, kafka-python fails so if it lacks the leader of one. Asked for one, it waits.
        return {one: ask([one], timeout_ms=timeout_ms)[one] for one in partitions}


def _partitions(consumer: Any, topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for number in sorted(consumer.partitions_for_topic(topic) or ())]
