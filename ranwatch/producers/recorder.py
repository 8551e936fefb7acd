"""Saving the topics as a trace that replays as the workers saw it: in order of arrival, with its ticks."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import SCHEMAS
from ranwatch.core.settings import Settings
from ranwatch.formats.json_lines import count_newlines, encode_lines
from ranwatch.formats.validate import ARRIVED_COLUMN, Checked
from ranwatch.producers.recorded_inventory import RecordedInventory
from ranwatch.producers.trace.manifest import write_calendar
from ranwatch.producers.trace.reader import trace_files
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, by_home, decode_or_reject
from ranwatch.streams.kafka.reading import Message
from ranwatch.streams.kafka.topics import ensure_topics
from ranwatch.streams.routing import is_own


def _with_arrival(checked: Checked, messages: Sequence[Message]) -> Checked:
    offsets, times_ms = (pl.Series(map(attrgetter(name), messages)) for name in ("offset", "timestamp"))
    arrived_ms = times_ms.gather(offsets.search_sorted(checked.records["_position"] // LINES_PER_OFFSET))
    return replace(checked, records=checked.records.with_columns(arrived_ms.alias(ARRIVED_COLUMN)))


class Recorder(ExitStack):
    """Writes the messages that it is given into a new trace."""

    def __init__(self, path: Path, broker: Broker, settings: Settings) -> None:
        super().__init__()
        if path.is_dir() and any(trace_files(path, stream) for stream in SCHEMAS):
            raise InputError(f"{path} already holds a trace; choose another folder")
        self._path = path
        ensure_topics(broker)
        self._topics = self.enter_context(closing(InventoryTopics(broker, settings)))
        self._files: dict[str, IO[bytes]] = {}
        self.lines: Counter[str] = Counter()
        self._ended: dict[tuple[str, str], bool] = {}
        # A record on the wrong partition counts where its forwarded copy arrives. These two, by stream,
        # partition and region, find those that no worker has forwarded.
        self._strays: dict[tuple[str, int, str], IO[bytes]] = {}
        self._forwarded: Counter[tuple[str, int, str]] = Counter()
        path.mkdir(parents=True, exist_ok=True)
        self._inventory = RecordedInventory(path, settings, self._topics)
        write_calendar(path, settings)

    @property
    def has_ended(self) -> bool:
        """Whether everything so far came from traces that have marked their end."""
        return bool(self._ended) and all(self._ended.values())

    def add(self, messages: Sequence[Message], are_live: bool, partitions: int) -> None:
        """`partitions` is the count that the topics had for these messages."""
        if messages:
            self._inventory.add(self._topics.unread())
        for (topic, partition), batch in groupby(messages, attrgetter("topic", "partition")):
            stream = topic.rpartition(".")[2]
            for entries, run in self._inventory.runs(stream, list(batch), are_live):
                inventory = self._inventory.in_force_from(stream, self.lines[stream] + 1, entries)
                checked = _with_arrival(decode_or_reject(stream, run, inventory), run)
                self._add(stream, partition, partitions, checked)

    def finish(self) -> None:
        for key, spool in self._strays.items():
            spool.seek(0)
            for line in islice(spool, self._forwarded[key], None):
                self._file(key[0]).write(line)
                self.lines[key[0]] += 1

    def _add(self, stream: str, partition: int, partitions: int, checked: Checked) -> None:
        home, away = by_home(checked.records.drop("_position"), partition, partitions)
        file = self._file(stream)
        lines = encode_lines(home) if home.height else b""
        lines += "".join(record + "\n" for record in checked.rejected["_record"]).encode()
        file.write(lines)
        file.flush()
        self.lines[stream] += count_newlines(lines)
        ticks = home["_tick"] if "_tick" in home.columns else pl.lit(None, pl.String)
        last_ticks = home.with_columns(_tick=ticks).group_by("_region").agg(pl.last("_tick"))
        self._ended |= {(stream, region): tick == "end" for region, tick in last_ticks.iter_rows()}
        if "_via" in home.columns:
            copies = home.filter(pl.col("_via").is_not_null(), is_own(home))
            for via, region, count in copies.group_by("_via", "_region").len().rows():
                self._forwarded[stream, via, region] += count
        # Guests are left out, as they are from the count of forwarded copies.
        for (region,), rows in away.filter(is_own(away)).partition_by("_region", as_dict=True).items():
            if (stream, partition, region) not in self._strays:
                self._strays[stream, partition, region] = self.enter_context(TemporaryFile(dir=self._path))  # noqa: SIM115
            self._strays[stream, partition, region].write(encode_lines(rows))

    def _file(self, stream: str) -> IO[bytes]:
        if stream not in self._files:
            self._files[stream] = self.enter_context((self._path / f"{stream}.jsonl").open("wb"))
        return self._files[stream]
