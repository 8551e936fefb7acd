"""Writing what operators say to Kafka: feedback and maintenance. Each call returns once the broker has it."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from time import time

import msgspec
import polars as pl

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.errors import InputError
from ranwatch.core.feedback import Feedback
from ranwatch.core.settings import Settings
from ranwatch.streams.incidents.maintenance import Maintenance, Scope, with_maintenance_ended
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryEntries, InventoryTopics, inventory_entries
from ranwatch.streams.kafka.reading import missing_topic
from ranwatch.streams.kafka.sending import Sender


@dataclass(frozen=True)
class KafkaInput:
    """The writes of the commands and of the page. Its methods raise InputError."""

    broker: Broker
    settings: Settings

    def now_ms(self) -> int:
        return int(time()) * SECOND_MS

    def send_feedback(self, feedback: Feedback) -> None:
        self._send("feedback", [(feedback.key, msgspec.json.encode(feedback))])

    def start_maintenance(self, maintenance: Maintenance) -> None:
        """It replaces an entry for the same cell, site or region with the same start."""
        self._send("maintenance", inventory_entries("maintenance", maintenance.row()))

    def end_maintenance(self, scope: Scope, name: str) -> int:
        """Gives the number of entries that it ends or cancels."""
        # Under the keys that they have, since another program may have written them, several to a message.
        rows = with_maintenance_ended(self.entries().keyed_table("maintenance"), scope, name, self.now_ms())
        values: dict[str, bytes | None] = {}
        for (key,), group in rows.filter(pl.col("_ends").any().over("_key")).group_by("_key"):
            left = group.drop("_ends", "_key").filter(pl.col("end_ms") > pl.col("start_ms"))
            values[key] = b"\n".join(value for _, value in inventory_entries("maintenance", left)) or None
        self._send("maintenance", values.items())
        return int(rows["_ends"].sum())

    def entries(self) -> InventoryEntries:
        """What the inventory's topics hold now."""
        with self.broker.errors_explained(), closing(InventoryTopics(self.broker, self.settings)) as topics:
            topics.current()
            return topics.entries

    def _send(self, topic: str, entries: Iterable[tuple[str, bytes | None]]) -> None:
        # A broker that creates topics on demand would make one that forgets its entries after a week.
        require_topics(self.broker, [topic])
        with self.broker.errors_explained(), closing(Sender(self.broker)) as sender:
            for key, value in entries:
                sender.send(topic, key, value)
            sender.flush()


def require_topics(broker: Broker, names: Iterable[str]) -> None:
    if missing := missing_topic(broker, names):
        raise InputError(f"there is no topic {missing} yet; `ranwatch worker` creates it")
