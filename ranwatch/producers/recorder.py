"""Saving the topics as a trace that replays as the workers saw it: in order of arrival, with its ticks."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from ranwatch.errors import InputError
from ranwatch.producers.trace.manifest import Manifest, write_manifest
from ranwatch.producers.trace.reader import trace_files
from ranwatch.records import SCHEMAS
from ranwatch.settings import Settings
from ranwatch.streams.json_lines import encode_lines
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.messages import by_home, decode_or_reject
from ranwatch.streams.kafka.reading import Message
from ranwatch.streams.kafka.topics import ensure_topics
from ranwatch.streams.routing import is_own


class Recorder(ExitStack):
    def __init__(self, path: Path, broker: Broker, settings: Settings) -> None:
        super().__init__()
        if path.is_dir() and any(trace_files(path, stream) for stream in SCHEMAS):
            raise InputError(f"{path} already holds a trace; choose another folder")
        self.counts: Counter[str] = Counter()
        self._path, self._broker, self._settings = path, broker, settings
        self._partitions = ensure_topics(broker)
        self._topics = self.enter_context(closing(InventoryTopics(broker, settings)))
        self._inventory = self._topics.current()
        self._files: dict[str, IO[bytes]] = {}
        self._ended: dict[tuple[str, str], bool] = {}
        # A record on the wrong partition counts where its forwarded copy arrives. These two, by stream,
        # partition and region, find those that no worker has forwarded.
        self._strays: dict[tuple[str, int, str], IO[bytes]] = {}
        self._forwarded: Counter[tuple[str, int, str]] = Counter()
        path.mkdir(parents=True, exist_ok=True)
        self._write_inventory()

    @property
    def has_ended(self) -> bool:
        """Whether everything so far came from traces that have marked their end."""
        return bool(self._ended) and all(self._ended.values())

    def add(self, messages: Sequence[Message]) -> None:
        if messages and (inventory := self._topics.current()) is not self._inventory:
            self._inventory = inventory
            self._write_inventory()
        for (topic, partition), batch in groupby(
            messages, lambda message: (message.topic, message.partition)
        ):
            self._add(topic.rpartition(".")[2], partition, list(batch))

    def finish(self) -> None:
        for key, spool in self._strays.items():
            spool.seek(0)
            self._file(key[0]).writelines(islice(spool, self._forwarded[key], None))

    def _add(self, stream: str, partition: int, messages: list[Message]) -> None:
        checked = decode_or_reject(stream, messages, self._inventory)
        routed = by_home(checked.records.drop("_position"), partition, self._partitions)
        file, home = self._file(stream), routed.home
        if home.height:
            file.write(encode_lines(home))
        file.writelines(record.encode() + b"\n" for record in checked.rejected["_record"])
        file.flush()
        self.counts[stream] += home.height + checked.rejected.height
        ticks = home["_tick"] if "_tick" in home.columns else pl.lit(None, pl.String)
        last_ticks = home.with_columns(_tick=ticks).group_by("_region").agg(pl.last("_tick"))
        self._ended |= {(stream, region): tick == "end" for region, tick in last_ticks.iter_rows()}
        if "_via" in home.columns:
            copies = home.filter(pl.col("_via").is_not_null(), is_own(home))
            self._forwarded.update(
                {
                    (stream, via, region): n
                    for via, region, n in copies.group_by("_via", "_region").len().rows()
                }
            )
        for (region,), rows in routed.away.partition_by("_region", as_dict=True).items():
            if (stream, partition, region) not in self._strays:
                self._strays[stream, partition, region] = self.enter_context(TemporaryFile(dir=self._path))  # noqa: SIM115
            self._strays[stream, partition, region].write(encode_lines(rows))

    def _file(self, stream: str) -> IO[bytes]:
        if stream not in self._files:
            self._files[stream] = self.enter_context((self._path / f"{stream}.jsonl").open("wb"))
        return self._files[stream]

    def _write_inventory(self) -> None:
        for name, table in self._topics.tables.items():
            if table.height:
                (self._path / f"{name}.jsonl").write_bytes(encode_lines(table))
        calendars = self._settings.overriding(self._topics.calendars)
        write_manifest(self._path, Manifest(recorded=True, calendars=calendars))
        if self._settings.has_calendar:
            calendar = self._settings.calendar
            holidays = ", ".join(f'"{entry}"' for entry in calendar.holidays)
            (self._path / "ranwatch.toml").write_text(
                f'timezone = "{calendar.timezone}"\nholidays = [{holidays}]\n'
            )
