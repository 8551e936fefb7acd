"""Following the inventory for a recording: which entries were in force for each message."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter, itemgetter
from pathlib import Path

import msgspec
import numpy as np

from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.formats.json_lines import encode_lines
from ranwatch.producers.trace.feedback_file import write_feedback
from ranwatch.producers.trace.inventory_history import HistoryLine, InventoryHistory, Switch
from ranwatch.producers.trace.manifest import HISTORY_NAME, Manifest, write_manifest
from ranwatch.streams.kafka.inventory_topics import Entry, InventoryTopics
from ranwatch.streams.kafka.reading import Message


class RecordedInventory:
    """All entries so far hold for a live message, as at a worker. For an older one, those sent before it."""

    def __init__(self, path: Path, settings: Settings, topics: InventoryTopics) -> None:
        self._path, self._settings = path, settings
        self._history = InventoryHistory(settings)
        self._last: dict[tuple[str, str], Entry] = {}
        self._from_ms: list[int] = []
        self._in_force_by_partition: dict[tuple[str, int], int] = {}
        self._in_force_by_file: dict[str, int] = {}
        (path / HISTORY_NAME).write_bytes(b"")
        found = list(topics.unread())
        backdated = ("cells", "maintenance") if topics.tails["maintenance"].has_gaps else ("cells",)
        self._add(sorted(_backdated(found, backdated), key=itemgetter(1)))
        self._write_last()

    def add(self, entries: Iterable[tuple[Entry, int]]) -> None:
        if self._add(entries):
            self._write_last()

    def runs(
        self, stream: str, messages: Sequence[Message], are_live: bool
    ) -> Iterator[tuple[int, Sequence[Message]]]:
        """One partition's messages in runs, each with the number of entries in force."""
        partition = (stream, messages[0].partition)
        sent_ms = np.fromiter(map(attrgetter("timestamp"), messages), np.int64)
        least = len(self._from_ms) if are_live else self._in_force_by_partition.get(partition, 0)
        in_force = np.maximum.accumulate(np.searchsorted(self._from_ms, sent_ms.clip(0), "right")).clip(least)
        self._in_force_by_partition[partition] = int(in_force[-1])
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(in_force)) + 1).tolist(), len(messages)]):
            yield int(in_force[start]), messages[start:end]

    def in_force_from(self, stream: str, line: int, entries: int) -> Inventory:
        """Notes that these entries hold from this line of the stream's file."""
        if self._in_force_by_file.get(stream) != entries:
            self._in_force_by_file[stream] = entries
            self._append([HistoryLine(switch=Switch(stream, line, entries))])
        return self._history.after(entries).inventory()

    def _add(self, entries: Iterable[tuple[Entry, int]]) -> bool:
        """Operators send their whole inventory again every night, so only what changes is kept."""
        lines = []
        for entry, from_ms in entries:
            if self._last.get((entry.topic, entry.key)) != entry:
                self._last[entry.topic, entry.key] = entry
                self._history.entries.append(entry)
                self._from_ms.append(max([from_ms, *self._from_ms[-1:]]))
                lines.append(HistoryLine(entry=entry))
        self._append(lines)
        return bool(lines)

    def _append(self, lines: list[HistoryLine]) -> None:
        if lines:
            with (self._path / HISTORY_NAME).open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(lines))

    def _write_last(self) -> None:
        last = self._history.after(len(self._history.entries))
        write_feedback(self._path, last.inventory().feedback)
        for name, table in last.tables.items():
            if table.height:
                (self._path / f"{name}.jsonl").write_bytes(encode_lines(table))
            else:
                (self._path / f"{name}.jsonl").unlink(missing_ok=True)
        calendars = self._settings.overriding(last.calendars)
        write_manifest(self._path, Manifest(recorded=True, calendars=calendars))


def _backdated(entries: Iterable[tuple[Entry, int]], topics: Container[str]) -> Iterator[tuple[Entry, int]]:
    """In these topics a key's first value holds from the start, since compaction may have removed one."""
    last_ms: dict[tuple[str, str], int] = {}
    for entry, sent_ms in entries:
        key = (entry.topic, entry.key)
        is_first_value = key not in last_ms and entry.value and entry.topic in topics
        # The clocks of producers may differ, and a key's entries must stay in order.
        last_ms[key] = 0 if is_first_value else max(sent_ms, last_ms.get(key, 0))
        yield entry, last_ms[key]
