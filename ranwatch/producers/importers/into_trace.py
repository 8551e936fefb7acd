"""Adding imported records to a trace. If any file is refused, the trace stays as it was."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import count, groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS, SCHEMAS, canonical
from ranwatch.core.settings import Settings
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.table import MAX_TRACE_KPIS
from ranwatch.formats.validate import ARRIVED
from ranwatch.formats.vendors.cell_ids import CELL_IDS_NAME, CellIds
from ranwatch.producers.importers.coverage import WatchableCells
from ranwatch.producers.importers.date_orders import DateOrders
from ranwatch.producers.importers.importer import Importer
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.readings import TraceReadings
from ranwatch.producers.importers.report import Report
from ranwatch.producers.importers.stream_notes import StreamNote, read_notes, write_notes
from ranwatch.producers.trace.manifest import MANIFEST_NAME, write_calendar
from ranwatch.producers.trace.reader import Trace, trace_files
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.producers.trace.writer import TraceWriter, without_bookkeeping

REJECTED_NAME = "import-rejected.jsonl"


def import_files(
    paths: Sequence[Path],
    out: Path,
    options: ImportOptions,
    settings: Settings,
    on_progress: Callable[[int], None] = lambda stored_bytes: None,
) -> Report:
    """`on_progress` gets the bytes that have been read since its last call."""
    files = [_input_file(path, settings, on_progress) for path in paths]
    with _locked_folder(out), TemporaryFile() as rejected:
        with TraceWriter(out) as writer:
            old = Trace(out, settings)
            cell_ids, date_orders, readings = _cell_ids_of(old), DateOrders(out), TraceReadings(out)
            importer = Importer(
                options,
                settings,
                old.cells,
                cell_ids,
                date_orders,
                lambda rows: rejected.write(rows.write_ndjson().encode()),
            )
            with closing(importer):
                _refuse_key_inside(out, importer)
                adder = _Adder(old, writer)
                importer.report.coverage = adder.add(importer, files, options.stream)
                readings.add(importer.readings, importer.report)
        cell_ids.write(out)
        date_orders.save()
        readings.save()
        write_notes(out, adder.notes())
        if rejected.tell():
            rejected.seek(0)
            with (out / REJECTED_NAME).open("ab") as kept:
                shutil.copyfileobj(rejected, kept)
        write_calendar(out, settings)
    return importer.report


@contextmanager
def _locked_folder(trace: Path) -> Iterator[None]:
    """Makes the folder for as long as it is needed. A second import waits, or it would undo this one."""
    is_new = not trace.exists()
    if not (is_new or trace.is_dir()):
        raise InputError(f"--out {trace}: a trace is a folder, and this is a file")
    trace.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        # Windows and some network file systems cannot lock a folder.
        with suppress(ImportError, OSError):
            import fcntl

            held.callback(os.close, descriptor := os.open(trace, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if is_new:
                with suppress(OSError):
                    trace.rmdir()


def _cell_ids_of(trace: Trace) -> CellIds:
    """A trace that no import made lacks `cell-ids.json`, so the ids are taken from its records."""
    cell_ids = CellIds.read(trace.path)
    cell_ids.note_inventory(trace.cells["cell_id"])
    if "kpis" in trace.streams and not (trace.path / CELL_IDS_NAME).exists():
        for records in trace.records("kpis"):
            cell_ids.include(records["cell_id"].drop_nulls().unique())
    return cell_ids


class _Adder:
    """Writes the new records of each stream, and puts its old ones before them."""

    def __init__(self, old: Trace, writer: TraceWriter) -> None:
        self._old = old
        self._old_notes = read_notes(old.path)
        self._writer = writer
        self._coverage = WatchableCells()
        self._kpi_names: set[str] = set()

    def add(self, importer: Importer, files: list[InputFile], wanted: str | None) -> list[str]:
        """Gives the lines that say what the trace now lets the monitors watch."""
        of_tables, of_counters = importer.records(files)
        lists: dict[str, list[pl.DataFrame]] = {}
        for stream, group in groupby(of_tables, itemgetter(0)):
            frames = (frame for _, frame in group)
            if stream in DATA_STREAMS:
                self._append(stream, in_time_order(frames))
            else:
                lists.setdefault(stream, []).extend(frames)
        # One period of a whole network may not fit in memory, so these are in order only batch by batch.
        for stream, frame in of_counters:
            self._append(stream, [frame])
        if (sites := importer.new_sites()).height:
            lists.setdefault("cells", []).append(sites)
        merged = {stream: self._merged_list(stream, frames) for stream, frames in lists.items()}
        for stream in self._old.streams:
            self._keep_old_records(stream)
        is_nothing_new = not any(map(self._writer.columns, SCHEMAS))
        if is_nothing_new and not trace_files(self._old.path, wanted or "kpis"):
            self._append(wanted or "kpis", [canonical(wanted or "kpis")])
        return list(self._coverage.lines(merged.get("cells", self._old.cells)))

    def notes(self) -> dict[str, StreamNote]:
        old_columns = {stream: note.columns for stream, note in self._old_notes.items()}
        return {
            stream: StreamNote(coverage, self._writer.columns(stream) or old_columns.get(stream, []))
            for stream, coverage in self._coverage.streams.items()
        }

    def _merged_list(self, stream: str, frames: list[pl.DataFrame]) -> pl.DataFrame:
        """Writes `cells` or `maintenance` anew. A cell's new row replaces its old one."""
        old = self._old.cells if stream == "cells" else self._old.maintenance
        key = ["cell_id", "valid_from_ms"] if stream == "cells" else None
        merged = pl.concat([old, *frames]).unique(key, keep="last", maintain_order=True)
        self._writer.append(stream, merged)
        self._copy_what_rewriting_loses(stream)
        return merged

    def _keep_old_records(self, stream: str) -> None:
        """They are read only if no note describes them, and written again only if their columns change."""
        note, new_columns = self._old_notes.get(stream), self._writer.columns(stream)
        if note and set(new_columns) <= set(note.columns):
            self._coverage.merge(stream, note.coverage)
            if new_columns:
                self._writer.continue_file(stream, note.columns)
        elif new_columns:
            self._writer.prepend(stream, (self._noted(stream, one) for one in self._old.records(stream)))
            self._copy_what_rewriting_loses(stream)
        else:
            for records in self._old.records(stream):
                self._coverage.add(stream, records)

    def _append(self, stream: str, frames: Iterable[pl.DataFrame]) -> None:
        for records in frames:
            self._writer.append(stream, self._noted(stream, records))

    def _noted(self, stream: str, records: pl.DataFrame) -> pl.DataFrame:
        if stream in DATA_STREAMS and records.height:
            self._coverage.add(stream, records)
        self._kpi_names.update(without_bookkeeping(records).columns if stream == "kpis" else ())
        if len(self._kpi_names) > MAX_TRACE_KPIS:
            raise InputError(
                f"{self._old.path}: would have more than the limit of {MAX_TRACE_KPIS:,} KPI columns; "
                "choose some with --only"
            )
        return records

    def _copy_what_rewriting_loses(self, stream: str) -> None:
        """Call this once the old records have been read."""
        for path in trace_files(self._old.path, stream):
            if self._old.rejected[stream] or self._old.blanked[stream] or not _is_as_we_write(path, stream):
                names = (path.with_name(f"{path.name}.before-import-{number}") for number in count(1))
                shutil.copy2(path, next(name for name in names if not name.exists()))


def _is_as_we_write(path: Path, stream: str) -> bool:
    """Whether writing the file again loses nothing, such as a column of remarks that someone added."""
    if stream == "kpis":
        return path.name == "kpis.csv.gz" and (path.parent / MANIFEST_NAME).exists()
    header = InputFile(path).head().partition(b"\n")[0]
    fields = (*SCHEMAS[stream].fields, *SCHEMAS[stream].occasional, ARRIVED)
    return set(header.split(b",")) <= {field.name.encode() for field in fields}


def _input_file(path: Path, settings: Settings, on_progress: Callable[[int], None]) -> InputFile:
    furthest = 0

    def reached(position: int) -> None:
        nonlocal furthest
        on_progress(max(position - furthest, 0))
        furthest = max(position, furthest)

    return replace(InputFile.under(settings.imports, path), on_progress=reached)


def _refuse_key_inside(out: Path, importer: Importer) -> None:
    if importer.pseudonyms and importer.pseudonyms.key_file.resolve().is_relative_to(out.resolve()):
        raise InputError(
            f"the pseudonym key {importer.pseudonyms.key_file} must not lie inside the trace {out}"
        )
