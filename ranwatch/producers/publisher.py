"""Sending records to the topics."""

from collections.abc import Iterator
from time import monotonic, sleep
from types import TracebackType
from typing import Self

import msgspec
import polars as pl

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.producers.timeliness import Timeliness
from ranwatch.streams.by_region import by_region
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics, inventory_entries
from ranwatch.streams.kafka.sending import RECORDS_PER_MESSAGE, Sender
from ranwatch.streams.kafka.topics import CALENDAR_KEY, INVENTORY_TOPICS, ensure_topics
from ranwatch.streams.order import order_column
from ranwatch.streams.routing import with_guests, with_regions

_PACE_STEP_S = 0.1


class Publisher:
    """A context manager. Records are keyed by the region that the broker's inventory gives their cell."""

    def __init__(
        self,
        broker: Broker,
        settings: Settings,
        per_message: int = RECORDS_PER_MESSAGE,
        compressed: bool = False,
    ) -> None:
        self._broker, self._settings, self._per_message = broker, settings, per_message
        self._sender = Sender(broker, ensure_topics(broker, with_monitors=False), compressed=compressed)
        self._inventory_topics = InventoryTopics(broker, settings)
        self.timeliness = Timeliness(broker)
        self._inventory: Inventory | None = None
        self._last_ms: dict[tuple[str, str], int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, stack: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.flush()
        finally:
            self._sender.close()
            self._inventory_topics.close()

    def send(self, stream: str, records: pl.DataFrame, recorded: bool = False) -> None:
        """Sends canonical records of any stream. A data stream keeps the order of its rows."""
        with self._broker.errors_explained():
            if stream in INVENTORY_TOPICS:
                for key, value in inventory_entries(stream, canonical(stream, records)):
                    self._sender.send(stream, key, value)
                self.flush()
                return
            self._inventory = self._inventory or self._inventory_topics.current()
            routed = (with_regions if recorded else with_guests)(stream, records, self._inventory.latest)
            for region, times in by_region(routed["_region", "time_ms"]):
                self.timeliness.check(stream, region, times["time_ms"])
                last_ms = int(times["time_ms"].to_numpy().max())
                if (stream, region) not in self._last_ms:
                    self._send_calendar(region)
                self._last_ms[stream, region] = max(last_ms, self._last_ms.get((stream, region), 0))
            self._sender.send_records(stream, routed, self._per_message)

    def send_rejected(self, rejected: pl.DataFrame) -> None:
        """Rows that could not be read, with their file, line and reason, so that nothing is lost."""
        with self._broker.errors_explained():
            for stream, line in zip(rejected["stream"], rejected.write_ndjson().split("\n"), strict=False):
                self._sender.send("rejected", stream, line.encode())

    def mark_end(self) -> None:
        """Let the workers judge the last windows now, and expect no more."""
        with self._broker.errors_explained():
            for (stream, region), last_ms in self._last_ms.items():
                self._sender.send_tick(stream, region, "end", last_ms)

    def flush(self) -> None:
        """Returns once the broker has everything."""
        with self._broker.errors_explained():
            self._sender.flush()
        self._inventory = None

    def _send_calendar(self, region: str) -> None:
        if self._settings.has_calendar:
            self._sender.send("cells", CALENDAR_KEY + region, msgspec.json.encode(self._settings.calendar))
            self._sender.flush()


def paced(steps: Iterator[dict[str, pl.DataFrame]], speed: float) -> Iterator[dict[str, pl.DataFrame]]:
    """Holds each record back until its time of arrival, or else its event time, is due at `speed`."""
    started_s, first_ms = 0.0, None
    for frames in steps:
        # A recording's times may step back.
        reached_ms = {stream: records[order_column(records)].cum_max() for stream, records in frames.items()}
        sent = dict.fromkeys(frames, 0)
        while unsent := [stream for stream in frames if sent[stream] < frames[stream].height]:
            next_ms = min(reached_ms[stream][sent[stream]] for stream in unsent)
            if first_ms is None:
                started_s, first_ms = monotonic(), next_ms
            sleep(max(started_s + (next_ms - first_ms) / SECOND_MS / speed - monotonic(), 0))
            step_end_ms = first_ms + int((monotonic() - started_s + _PACE_STEP_S) * speed * SECOND_MS)
            due_ms = max(step_end_ms, next_ms)
            due = {stream: int(reached_ms[stream].search_sorted(due_ms, "right")) for stream in unsent}
            yield {one: frames[one][sent[one] : due[one]] for one in unsent if due[one] > sent[one]}
            sent |= due
