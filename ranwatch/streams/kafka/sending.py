"""Writing to topics, with every delivery awaited."""

import logging
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import pairwise
from threading import Event, Lock
from time import monotonic, sleep
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from kafka.errors import KafkaError, KafkaTimeoutError

from ranwatch.core.calendar import iso
from ranwatch.core.errors import InputError
from ranwatch.formats.json_lines import as_written, line_starts, lines_of
from ranwatch.formats.validate import ARRIVED_COLUMN
from ranwatch.streams.by_region import by_region
from ranwatch.streams.kafka.connection import MAX_MESSAGE_BYTES, Broker
from ranwatch.streams.kafka.oversize import fitted
from ranwatch.streams.kafka.topic_configs import LEAST_LIMIT_BYTES
from ranwatch.streams.kafka.topics import home_partition

log = logging.getLogger("ranwatch")
Headers = list[tuple[str, bytes]] | None
RECORDS_PER_MESSAGE = 500
# Under the megabyte that a topic takes by default.
_MESSAGE_BYTES = 400_000
_IN_FLIGHT_BYTES = 8 << 20
_BYTES_PER_SEND = 500
_VALUES_AT_A_TIME = 500_000
_LEAST_WIDTH_FOR_RUNS = 100
_LEAST_MEAN_RUN_ROWS = 200
# For the key, the headers and Kafka's own framing.
_OVERHEAD_BYTES = 1 << 15
_NEW_PARTITION_LIMIT_S = 30
_NEVER_SHORTENED = ("cells", "maintenance", "feedback", "checkpoints", "manifests")
_COMPRESSED = {"compression_type": "lz4", "linger_ms": 5}
"""LZ4 costs about the CPU that its fewer bytes save. With zstd, one fetch could unpack to 400 MB."""


class Sender:
    """One thread's view of a shared producer. Nothing counts as sent until `flush` returns."""

    def __init__(
        self,
        broker: Broker,
        partitions: int = 1,
        limits_bytes: Mapping[str, int] = {},
        compressed: bool = False,
    ) -> None:
        """Regions are spread over `partitions`, or over more once a topic has more.

        `limits_bytes` has the largest message that a topic takes. Others are taken to have Kafka's default.
        `compressed` messages wait a moment for others to be packed with.
        """
        self._broker, self._partitions, self._limits_bytes = broker, partitions, limits_bytes
        self._new_producer = partial(broker.producer, **(_COMPRESSED if compressed else {}))
        self._producer = self._new_producer()
        self._follows_topics = True
        self._in_flight: deque[tuple[Any, int]] = deque()
        self._in_flight_bytes = 0
        self._producer_failed, self._renewing = Event(), Lock()

    def for_another_thread(self, layout: int | None = None) -> Self:
        """With a `layout`, regions go to their partitions in that one.

        After a failed delivery kafka-python's producer refuses all others, so it is replaced here. Senders
        that have the old one fail too, and so nothing of theirs overtakes the message that was lost.
        """
        with self._renewing:
            if self._producer_failed.is_set():
                self.close()
                try:
                    self._producer, self._producer_failed = self._new_producer(), Event()
                except InputError as error:
                    raise KafkaTimeoutError(str(error)) from None
            sender = copy(self)
        sender._in_flight, sender._in_flight_bytes = deque(), 0
        if layout:
            sender._partitions, sender._follows_topics = layout, False
        return sender

    def close(self) -> None:
        """What is still unsent was never counted as sent, and whoever awaited it has had the error."""
        with suppress(KafkaError):
            self._producer.close(timeout=1)

    def limit_bytes(self, name: str) -> int:
        """The largest value that can be sent to a topic."""
        return min(self._limits_bytes.get(name, LEAST_LIMIT_BYTES), MAX_MESSAGE_BYTES) - _OVERHEAD_BYTES

    def send(
        self, name: str, key: str, value: bytes | None, partition: int = 0, headers: Headers = None
    ) -> Any:
        """Gives the delivery's future. Blocks while much is in flight: the producer would buffer it all.

        A value that is too large for its topic is split or shortened. Failing that, the result is None.
        """
        if value is None or len(value) <= self.limit_bytes(name) or name in _NEVER_SHORTENED:
            return self._send(name, key, value, partition, headers)
        parts = fitted(name, value, self.limit_bytes(name))
        if len(parts) < 2 and parts != [value]:
            which = f"A message of {len(value)} bytes for {key!r}"
            fate = "shortened" if parts else "left out"
            log.warning("%s is too large for the topic %s, and was %s", which, self._broker.topic(name), fate)
        futures = [self._send(name, key, part, partition, headers) for part in parts]
        return futures[-1] if futures else None

    def send_records(
        self, stream: str, records: pl.DataFrame, per_message: int = RECORDS_PER_MESSAGE
    ) -> None:
        """Routed records, each to the partition of its `_region`."""
        content = as_written(records.drop("_line", "_position", ARRIVED_COLUMN, strict=False))
        # Some ten megabytes at a time: less pays more for calls, and more pays for fresh memory.
        piece_rows = max(_VALUES_AT_A_TIME // content.width // per_message, 1) * per_message
        for region, rows in by_region(content):
            for piece in (piece for run in _runs_of_like_rows(rows) for piece in run.iter_slices(piece_rows)):
                for value in _packed(lines_of(piece), per_message):
                    self.send(stream, region, value, self._home(stream, region))

    def send_tick(self, stream: str, region: str, kind: str, time_ms: int) -> None:
        value = msgspec.json.encode({"_tick": kind, "time": iso(time_ms)})
        self.send(stream, region, value, self._home(stream, region))

    def flush(self) -> None:
        self._await_down_to(0)

    def _send(self, name: str, key: str, value: bytes | None, partition: int, headers: Headers) -> Any:
        topic, deadline_s = self._broker.topic(name), monotonic() + _NEW_PARTITION_LIMIT_S
        if self._producer_failed.is_set():
            raise KafkaError("an earlier message could not be delivered")
        # The producer refuses a partition that it has not heard of yet.
        while partition and partition not in self._producer.partitions_for(topic):
            if monotonic() > deadline_s:
                raise KafkaTimeoutError(f"{topic} has no partition {partition}")
            sleep(0.1)
        future = self._producer.send(topic, value, key.encode(), headers, partition)
        size = len(value or b"") + _BYTES_PER_SEND
        self._in_flight.append((future, size))
        self._in_flight_bytes += size
        self._await_down_to(_IN_FLIGHT_BYTES)
        return future

    def _home(self, stream: str, region: str) -> int:
        if self._follows_topics:
            present = len(self._producer.partitions_for(self._broker.topic(stream)))
            self._partitions = max(self._partitions, present)
        return home_partition(region, self._partitions)

    def _await_down_to(self, limit_bytes: int) -> None:
        while self._in_flight_bytes > limit_bytes:
            future, size = self._in_flight.popleft()
            self._in_flight_bytes -= size
            try:
                future.get()
            except KafkaError:
                self._producer_failed.set()
                raise


def _runs_of_like_rows(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """Parts long runs of rows that fill other columns, as LTE and NR cells do. Each then needs no nulls.

    >>> rows = pl.DataFrame({f"pm{n}": [n] * 150 + [None] * 250 for n in range(200)})
    >>> [run.height for run in _runs_of_like_rows(rows)]
    [150, 250]
    """
    if rows.width < _LEAST_WIDTH_FOR_RUNS:
        return [rows]
    half_filled = min(rows, key=lambda column: abs(2 * column.null_count() - rows.height))
    changes = np.flatnonzero(np.diff(half_filled.is_null().to_numpy())) + 1
    if len(changes) > rows.height // _LEAST_MEAN_RUN_ROWS:
        return [rows]
    return [rows[start:end] for start, end in pairwise([0, *changes.tolist(), rows.height])]


def _packed(data: bytes, per_message: int) -> Iterator[bytes]:
    starts = line_starts(data)
    step = max(1, min(per_message, _MESSAGE_BYTES * (len(starts) - 1) // len(data)))
    bounds = [*starts[:-1:step].tolist(), len(data)]
    return (data[start : end - 1] for start, end in pairwise(bounds))
