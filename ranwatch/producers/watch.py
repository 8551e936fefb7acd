"""Feeding the topics from a folder in which a management system drops files.

The folder's files are never moved or changed. A file counts as sent once the broker has all its records, and
only then enters the ledger; so a crash can repeat a file, whose records then count once, but not skip one.
"""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS, canonical
from ranwatch.core.settings import Settings
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.times import OpenDateOrderError
from ranwatch.formats.validate import ARRIVED_COLUMN
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.producers.arrivals import Arrivals, Version, version_of
from ranwatch.producers.importers.date_orders import DateOrders
from ranwatch.producers.importers.importer import Importer
from ranwatch.producers.importers.kinds import COUNTER_KINDS, kind_of
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.pseudonyms import KeyFileError
from ranwatch.producers.importers.report import Report
from ranwatch.producers.ledger import Ledger
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.producers.trace.spool import KeptFrame, Spool
from ranwatch.streams.order import abreast

STATE_FOLDER = "ranwatch"
_REJECTED = "rejected"
_COUNT = re.compile(r"^[\d,]+ ")
_FILES_READ_TOGETHER = 1000
_FILES_SENT_TOGETHER = 10_000
"""A longer backlog goes in lots, so that temporary files stay small and a restart repeats only one lot."""
_GATHERING_S_PER_FILE = 0.1
_MOST_GATHERING_S = 20
"""Each lot has a fixed cost, here and in the workers. So while files pour in, the next is left to grow."""

Parts = list[tuple[str, KeptFrame]]
"""Frames that wait to be sent, each with the name of its stream."""


class _Ready(NamedTuple):
    """A complete file, by its name in the folder."""

    name: str
    version: Version
    file: InputFile


class _Batch(NamedTuple):
    """Files that were read together, with their records. `totals` counts the records for the log."""

    names: list[str]
    parts: Parts
    totals: str


class Destination(Protocol):
    """Where the records go. Nothing counts as sent until `flush` returns."""

    def send(self, stream: str, records: pl.DataFrame) -> None: ...
    def send_rejected(self, rejected: pl.DataFrame) -> None: ...
    def flush(self) -> None: ...


class Watcher:
    """Sends each complete file of a folder once."""

    def __init__(
        self,
        folder: Path,
        state: Path | None,
        options: ImportOptions,
        settings: Settings,
        tell: Callable[[str], None],
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"--watch {folder}: no such folder")
        self._folder = folder
        self._state = state or folder / STATE_FOLDER
        if folder.resolve().is_relative_to(self._state.resolve()):
            raise InputError(f"--state {self._state}: it must not hold the watched folder")
        self._options = options
        self._settings = settings
        self._tell = tell
        self._ledger = Ledger(self._state)
        self._cell_ids = CellIds.read(self._state)
        self._date_orders = DateOrders(self._state)
        self._undated: dict[str, Version] = {}
        """The files that were set aside because nothing had yet settled the order of day and month."""
        self._arrivals = Arrivals(folder, self._state, settings.imports.settle_s, self._ledger.sent())
        self._next_send_s = -inf
        self._readings_told: set[tuple[str, ...]] = set()

    def close(self) -> None:
        self._cell_ids.write(self._state)
        self._ledger.close()

    def poll(self, destination: Destination, inventory: Callable[[], pl.DataFrame], now_s: float) -> None:
        """Sends the files that have become complete, together and in time order, as a backlog needs."""
        self._ledger.forget(self._arrivals.scan(now_s))
        if now_s < self._next_send_s or not (ready := self._arrivals.complete(now_s, _FILES_SENT_TOGETHER)):
            return
        self._next_send_s = now_s + min(len(ready) * _GATHERING_S_PER_FILE, _MOST_GATHERING_S)
        with TemporaryDirectory(prefix="ranwatch-") as folder:
            spool = Spool(folder)
            cells = canonical("cells", inventory())
            self._cell_ids.note_inventory(cells["cell_id"].to_list())
            batches: list[_Batch] = []
            for files in chain(self._in_groups(ready), self._undated_if_settled(ready)):
                for batch in self._read(files, cells, spool):
                    batches.append(batch)
                    cells = pl.concat([cells, *_frames(batch.parts, "cells")])
            if self._cell_ids.has_news:
                self._cell_ids.write(self._state)
            self._date_orders.save()
            _send([part for batch in batches for part in batch.parts], destination)
        sent = {name: ready[name] for batch in batches for name in batch.names}
        self._ledger.record(sent)
        self._arrivals.mark_handled(sent)
        has_set_aside = (self._state / _REJECTED).exists()
        for names, _, totals in batches:
            for path in chain(*map(self._set_aside_paths, names)) if has_set_aside else ():
                with suppress(OSError):
                    path.unlink()
            more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            self._tell(f"{names[0]}{more}: sent {totals}")

    def _in_groups(self, ready: dict[str, Version]) -> Iterator[list[_Ready]]:
        """Gives each table alone, and then the counter files in groups, which costs far less."""
        counters = []
        for name, version in ready.items():
            one = _Ready(name, version, InputFile.under(self._settings.imports, self._folder / name))
            with suppress(Exception):  # A bad file goes alone, and `_read` reports it.
                if kind_of(one.file) in COUNTER_KINDS:
                    counters.append(one)
                    continue
            yield [one]
        for start in range(0, len(counters), _FILES_READ_TOGETHER):
            yield counters[start : start + _FILES_READ_TOGETHER]

    def _undated_if_settled(self, ready: dict[str, Version]) -> Iterator[list[_Ready]]:
        """Gives them another try, and adds them to `ready`, if the lot so far has settled some date order."""
        if self._date_orders.has_news:
            again, self._undated = self._undated, {}
            unchanged = {name: one for name, one in again.items() if version_of(self._folder / name) == one}
            ready |= unchanged
            yield from self._in_groups(unchanged)

    def _read(self, files: list[_Ready], cells: pl.DataFrame, spool: Spool) -> list[_Batch]:
        """A whole file is read before any of it is sent, so a fault at its end sends nothing.

        If one of the files is bad or has changed, each half of them is read again.
        """
        parts: Parts = []

        def keep(stream: str, frame: pl.DataFrame) -> None:
            parts.append((stream, spool.keep(frame)))

        names, reason = [one.name for one in files], None
        importer = Importer(
            self._options, self._settings, cells, self._cell_ids, self._date_orders, partial(keep, _REJECTED)
        )
        try:
            with closing(importer):
                for stream, records in chain(*importer.records(one.file for one in files)):
                    # They arrive now, whenever the file says that they once did.
                    keep(stream, records.drop(ARRIVED_COLUMN, strict=False))
            if (sites := importer.new_sites()).height:
                keep("cells", sites)
        except (KeyFileError, OSError):
            raise
        except InputError as error:
            reason = str(error)
            if isinstance(error, OpenDateOrderError):
                self._undated[names[0]] = files[0].version
        except Exception as error:  # One odd file must not stop the feed at every restart.
            reason = f"{names[0]}: it could not be read ({type(error).__name__})"
        has_changed = any(version_of(one.file.path) != one.version for one in files)
        if (reason or has_changed) and len(names) > 1:
            halves = files[: len(files) // 2], files[len(files) // 2 :]
            return [one for half in halves for one in self._read(half, cells, spool)]
        if has_changed:
            return []
        if reason:
            self._set_aside(names[0], files[0].version, reason)
            return []
        self._tell_if_new(importer.report)
        rejected = f"; {importer.report.rejected:,} rows rejected" if importer.report.rejected else ""
        return [_Batch(names, parts, importer.report.totals() + rejected)]

    def _tell_if_new(self, report: Report) -> None:
        """Tells each way of reading, with its warnings, once. Other counts alone do not make it new."""
        reading = tuple(_COUNT.sub("", line) for line in chain(*report.readings, report.warnings))
        if reading not in self._readings_told:
            self._readings_told.add(reading)
            for line in report.lines():
                self._tell(line)

    def _set_aside(self, name: str, version: Version, reason: str) -> None:
        """Copies a bad file. It is tried again when it changes, and after each restart."""
        self._arrivals.mark_handled([name])
        copy, explanation = self._set_aside_paths(name)
        size_bytes, _ = version
        # A file that cannot be copied still gets its reason, if only in the log.
        with suppress(OSError):
            copy.parent.mkdir(parents=True, exist_ok=True)
            explanation.write_text(reason + "\n", "utf-8", "replace")
            if size_bytes <= self._settings.imports.max_file_gb * 1e9:
                shutil.copy(self._folder / name, copy)
        self._tell(f"Set aside in {copy.parent}: {reason}")

    def _set_aside_paths(self, name: str) -> tuple[Path, Path]:
        return self._state / _REJECTED / name, self._state / _REJECTED / f"{name}.reason.txt"


def _frames(parts: Parts, stream: str) -> Iterator[pl.DataFrame]:
    return (read() for own_stream, read in parts if own_stream == stream)


def _send(parts: Parts, destination: Destination) -> None:
    for stream in ("cells", "maintenance"):
        if tables := list(_frames(parts, stream)):
            destination.send(stream, pl.concat(tables))
    for frames in abreast({stream: in_time_order(_frames(parts, stream)) for stream in DATA_STREAMS}):
        for stream, records in frames.items():
            destination.send(stream, records)
    for rows in _frames(parts, _REJECTED):
        destination.send_rejected(rows)
    destination.flush()
