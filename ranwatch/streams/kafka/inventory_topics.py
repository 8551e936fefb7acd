"""The inventory as the cells and maintenance topics hold it."""

import logging
from collections.abc import Iterator
from threading import Lock

import msgspec
import numpy as np
import polars as pl

from ranwatch.inventory import Inventory
from ranwatch.local_time import Calendar
from ranwatch.settings import Settings
from ranwatch.streams.json_lines import encode_lines
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, read_values
from ranwatch.streams.kafka.reading import LogReader, Message
from ranwatch.streams.kafka.topics import CALENDAR_KEY, INVENTORY_TOPICS
from ranwatch.streams.validate import validate

log = logging.getLogger("ranwatch")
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


class InventoryTopics:
    def __init__(self, broker: Broker, settings: Settings) -> None:
        self._settings = settings
        self._reader = LogReader(broker)
        self._read_to = {(name, one): 0 for name in INVENTORY_TOPICS for one in self._reader.partitions(name)}
        self._values: dict[str, dict[str, bytes]] = {name: {} for name in INVENTORY_TOPICS}
        self._unchecked: set[str] = set()
        self._removed: set[str] = set()
        self._inventory: Inventory | None = None
        self._lock = Lock()
        self.tables: dict[str, pl.DataFrame] = {}
        self.calendars: dict[str, Calendar] = {}
        """These two are as of the last call of `current`."""

    def current(self) -> Inventory:
        """Reads to the end first, since Kafka orders nothing across topics."""
        with self._lock:
            ends = self._reader.ends(*(partition for _, partition in self._read_to))
            for ((name, partition), start), end in zip(list(self._read_to.items()), ends, strict=True):
                if end > start:
                    self._inventory = None
                    for message in self._reader.read(partition, start, end):
                        self._take(name, message)
                    self._read_to[name, partition] = end
            if self._inventory is None:
                self._inventory = self._build()
            return self._inventory

    def close(self) -> None:
        self._reader.close()

    def _take(self, name: str, message: Message) -> None:
        key = message.key.decode(errors="replace") if message.key else f"{message.partition}@{message.offset}"
        if key.startswith(CALENDAR_KEY):
            self._take_calendar(key.removeprefix(CALENDAR_KEY), message.value)
            return
        self.tables.pop(name, None)
        self._values[name].pop(key, None)
        if message.value:
            self._values[name][key] = message.value
            self._unchecked.add(key)
        elif name == "cells":
            self._removed.add(key)

    def _take_calendar(self, region: str, value: bytes | None) -> None:
        self.calendars.pop(region, None)
        try:
            if value:
                self.calendars[region] = Settings.model_validate(msgspec.json.decode(value)).calendar
        except (ValueError, msgspec.MsgspecError):
            log.warning("The calendar of region %r is ignored: its timezone or holidays are unusable", region)

    def _build(self) -> Inventory:
        for name in INVENTORY_TOPICS:
            if name not in self.tables:
                self.tables[name] = self._table(name)
        self._unchecked.clear()
        self._removed.difference_update(self.tables["cells"]["cell_id"] if self._removed else ())
        calendars = self._settings.overriding(self.calendars)
        return Inventory(
            self.tables["cells"],
            self.tables["maintenance"],
            self._settings.calendar,
            calendars,
            self._removed,
        )

    def _table(self, name: str) -> pl.DataFrame:
        keys, values = list(self._values[name]), list[bytes | None](self._values[name].values()) or [None]
        zones = {calendar.timezone for calendar in self._settings.overriding(self.calendars).values()}
        timezone = zones.pop() if len(zones) == 1 else self._settings.timezone
        checked = validate(name, read_values(name, values, np.arange(len(values))), timezone)
        problems = [
            (keys[position // LINES_PER_OFFSET], why)
            for position, why in checked.rejected["_position", "_reason"].rows()
        ]
        for key, reason in [problem for problem in problems if problem[0] in self._unchecked][
            :_PROBLEMS_LOGGED
        ]:
            log.warning("The entry %r of the %s topic is ignored: %s", key, name, reason)
        return checked.records.select(
            column for column in checked.records.columns if not column.startswith("_")
        )
