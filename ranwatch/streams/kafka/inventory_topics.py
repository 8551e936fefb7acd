"""The inventory as the cells, maintenance and feedback topics hold it."""

import logging
from collections.abc import Iterator
from itertools import islice
from threading import Lock

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.calendar import Calendar
from ranwatch.core.feedback import Feedback
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.formats.json_lines import encode_lines
from ranwatch.formats.validate import validate
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, read_values
from ranwatch.streams.kafka.reading import LogReader, Message, Tail
from ranwatch.streams.kafka.topics import CALENDAR_KEY, INVENTORY_TOPICS

log = logging.getLogger("ranwatch")
ENTRY_TOPICS = (*INVENTORY_TOPICS, "feedback")
_PROBLEMS_LOGGED = 10
_KEYS = {"cells": ["cell_id"], "maintenance": ["cell_id", "site_id", "region", "start_ms"]}


def inventory_entries(name: str, table: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    """Keys and values for `cells` or `maintenance`. All versions of a cell go in one value."""
    if table.is_empty():
        return
    keys = table.select(
        pl.concat_str(pl.col(_KEYS[name]).cast(pl.String).fill_null(""), separator="/")
    ).to_series()
    lines = pl.DataFrame({"key": keys, "line": encode_lines(table).decode().split("\n")[:-1]})
    for key, value in (
        lines.group_by("key", maintain_order=True).agg(pl.col("line").str.join("\n")).iter_rows()
    ):
        yield key, value.encode()


class Entry(msgspec.Struct):
    """A message of `cells`, `maintenance` or `feedback`. Without a value, a tombstone."""

    topic: str
    key: str
    value: bytes | None


class InventoryTopics:
    """Follows the topics that make up the inventory."""

    def __init__(self, broker: Broker, settings: Settings) -> None:
        self._reader = LogReader(broker)
        self.tails = {name: Tail(self._reader, self._reader.partitions(name)) for name in ENTRY_TOPICS}
        self.entries = InventoryEntries(settings)
        self._lock = Lock()

    def current(self) -> Inventory:
        """Reads to the end first, since Kafka orders nothing across topics."""
        with self._lock:
            for entry, _ in self.unread():
                self.entries.take(entry)
            return self.entries.inventory()

    def unread(self) -> Iterator[tuple[Entry, int]]:
        """Each with the time in ms at which it was sent. `current` does not get what is read here."""
        ends = self._reader.ends_by_partition(
            [one for tail in self.tails.values() for one in tail.partitions]
        )
        for name, tail in self.tails.items():
            for message in tail.unread(ends):
                yield Entry(name, _key_of(message), message.value), message.timestamp

    def close(self) -> None:
        self._reader.close()


def _key_of(message: Message) -> str:
    return message.key.decode(errors="replace") if message.key else f"{message.partition}@{message.offset}"


class InventoryEntries:
    """The inventory that a sequence of entries leaves."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._values: dict[str, dict[str, bytes]] = {name: {} for name in INVENTORY_TOPICS}
        self._unchecked: set[str] = set()
        self._removed: set[str] = set()
        self._inventory: Inventory | None = None
        self.tables: dict[str, pl.DataFrame] = {}
        """As of the last call of `inventory`."""
        self.calendars: dict[str, Calendar] = {}
        self._feedback: dict[str, Feedback] = {}
        self._has_new_feedback = False

    def inventory(self) -> Inventory:
        """The same object until another entry is taken."""
        if self._inventory is None:
            self._inventory = self._build()
        elif self._has_new_feedback:
            # The monitors keep what they have derived from the cells.
            self._inventory = self._inventory.changed(feedback=self._feedback.values())
        self._has_new_feedback = False
        return self._inventory

    def take(self, entry: Entry) -> None:
        if entry.topic == "feedback":
            self._take_feedback(entry.key, entry.value)
            return
        self._inventory = None
        if entry.key.startswith(CALENDAR_KEY):
            self._take_calendar(entry.key.removeprefix(CALENDAR_KEY), entry.value)
            return
        self.tables.pop(entry.topic, None)
        self._values[entry.topic].pop(entry.key, None)
        if entry.value:
            self._values[entry.topic][entry.key] = entry.value
            self._unchecked.add(entry.key)
        elif entry.topic == "cells":
            self._removed.add(entry.key)

    def _take_calendar(self, region: str, value: bytes | None) -> None:
        self.calendars.pop(region, None)
        try:
            if value:
                self.calendars[region] = Settings.model_validate(msgspec.json.decode(value)).calendar
        except (ValueError, msgspec.MsgspecError):
            log.warning("The calendar of region %r is ignored: its timezone or holidays are unusable", region)

    def _take_feedback(self, key: str, value: bytes | None) -> None:
        self._has_new_feedback = True
        self._feedback.pop(key, None)
        try:
            if value:
                self._feedback[key] = msgspec.json.decode(value, type=Feedback)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            log.warning("The entry %r of the feedback topic is ignored: %s", key, error)

    def _build(self) -> Inventory:
        for name in INVENTORY_TOPICS:
            if name not in self.tables:
                self.tables[name] = self.keyed_table(name).drop("_key")
        self._unchecked.clear()
        self._removed.difference_update(self.tables["cells"]["cell_id"] if self._removed else ())
        calendars = self._settings.overriding(self.calendars)
        return Inventory(
            self.tables["cells"],
            self.tables["maintenance"],
            self._settings.calendar,
            calendars,
            self._removed,
            feedback=self._feedback.values(),
        )

    def keyed_table(self, name: str) -> pl.DataFrame:
        """The valid rows of `cells` or `maintenance`, each with its message's key as `_key`."""
        keys, values = list(self._values[name]), list[bytes | None](self._values[name].values()) or [None]
        zones = {calendar.timezone for calendar in self._settings.overriding(self.calendars).values()}
        timezone = zones.pop() if len(zones) == 1 else self._settings.timezone
        checked = validate(name, read_values(name, values, np.arange(len(values))), timezone)
        rejected = checked.rejected["_position", "_reason"].rows()
        problems = ((keys[position // LINES_PER_OFFSET], reason) for position, reason in rejected)
        for key, reason in islice((one for one in problems if one[0] in self._unchecked), _PROBLEMS_LOGGED):
            log.warning("The entry %r of the %s topic is ignored: %s", key, name, reason)
        records = checked.records
        return records.select(
            *(column for column in records.columns if not column.startswith("_")),
            _key=pl.Series(keys, dtype=pl.String).gather(records["_position"] // LINES_PER_OFFSET),
        )
