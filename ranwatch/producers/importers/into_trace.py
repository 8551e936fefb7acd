"""Adding imported records to a trace. If any file is refused, the trace stays as it was."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, groupby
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
from ranwatch.producers.importers.importer import Importer
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.report import Report
from ranwatch.producers.trace.manifest import write_calendar
from ranwatch.producers.trace.reader import Trace, trace_files
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.producers.trace.writer import TraceWriter

REJECTED_NAME = "import-rejected.jsonl"


def import_files(
    paths: Sequence[Path],
    out: Path,
    options: ImportOptions,
    settings: Settings,
    on_progress: Callable[[int], None] = lambda stored_bytes: None,
) -> Report:
    """`on_progress` gets the bytes that have been read since its last call."""
    is_new = not out.exists()
    if not (is_new or out.is_dir()):
        raise InputError(f"--out {out}: a trace is a folder, and this is a file")
    files = [_input_file(path, settings, on_progress) for path in paths]
    try:
        with TemporaryFile() as rejected:
            with TraceWriter(out) as writer:
                old = Trace(out, settings)
                cell_ids = _cell_ids_of(old)
                importer = Importer(
                    options,
                    settings,
                    old.cells,
                    cell_ids,
                    lambda rows: rejected.write(rows.write_ndjson().encode()),
                )
                with closing(importer):
                    _refuse_key_inside(out, importer)
                    importer.report.coverage = _Adder(old, writer, settings).add(
                        importer, files, options.stream
                    )
            cell_ids.write(out)
            if rejected.tell():
                rejected.seek(0)
                with (out / REJECTED_NAME).open("ab") as kept:
                    shutil.copyfileobj(rejected, kept)
    except BaseException:
        if is_new:
            with suppress(OSError):
                out.rmdir()
        raise
    write_calendar(out, settings)
    return importer.report


def _cell_ids_of(trace: Trace) -> CellIds:
    """A trace that no import made lacks `cell-ids.json`, so the ids are taken from its records."""
    cell_ids = CellIds.read(trace.path)
    cell_ids.note_inventory(trace.cells["cell_id"])
    if "kpis" in trace.streams and not (trace.path / CELL_IDS_NAME).exists():
        for records in trace.records("kpis"):
            cell_ids.include(records["cell_id"].drop_nulls().unique())
    return cell_ids


class _Adder:
    """Rewrites each stream that gets new records: first its old records, then the new ones."""

    def __init__(self, old: Trace, writer: TraceWriter, settings: Settings) -> None:
        self._old = old
        self._coverage = WatchableCells()
        self._kpi_names: set[str] = set()
        self._trace = old.path
        self._writer = writer
        self._settings = settings
        self._begun: dict[str, Trace] = {}

    def add(self, importer: Importer, files: list[InputFile], wanted: str | None) -> list[str]:
        """Gives the lines that say what the trace now lets the monitors watch."""
        of_tables, of_counters = importer.records(files)
        tables: dict[str, list[pl.DataFrame]] = {}
        for stream, group in groupby(of_tables, itemgetter(0)):
            frames = chain(self._old_records(stream), (frame for _, frame in group))
            if stream in DATA_STREAMS:
                self._append(stream, in_time_order(frames))
            else:
                tables.setdefault(stream, []).extend(frames)
        # One period of a whole network may not fit in memory, so these are in order only batch by batch.
        for stream, frame in of_counters:
            self._append(stream, chain(self._old_records(stream), [frame]))
        if (sites := importer.new_sites()).height:
            tables.setdefault("cells", []).extend([*self._old_records("cells"), sites])
        for stream, parts in tables.items():
            key = ["cell_id", "valid_from_ms"] if stream == "cells" else None
            parts[:] = [pl.concat(parts).unique(key, keep="last", maintain_order=True)]
            self._append(stream, parts)
        for stream in (stream for stream in self._old.streams if stream not in self._begun):
            for records in self._old.records(stream):
                self._coverage.add(stream, records)
        if not self._begun and not trace_files(self._trace, wanted or "kpis"):
            self._append(wanted or "kpis", [canonical(wanted or "kpis")])
        for stream, old in self._begun.items():
            for path in trace_files(self._trace, stream):
                if old.rejected[stream] or old.blanked[stream] or not _is_as_we_write(path, stream):
                    _keep_copy(path)
        return list(self._coverage.lines(tables["cells"][0] if "cells" in tables else self._old.cells))

    def _append(self, stream: str, frames: Iterable[pl.DataFrame]) -> None:
        for frame in frames:
            self._writer.append(stream, frame)
            if stream in DATA_STREAMS and frame.height:
                self._coverage.add(stream, frame)
            self._kpi_names.update(frame.columns if stream == "kpis" else ())
            if len(self._kpi_names) > MAX_TRACE_KPIS:
                raise InputError(
                    f"{self._trace}: would have more than the limit of {MAX_TRACE_KPIS:,} KPI columns; "
                    "choose some with --only"
                )

    def _old_records(self, stream: str) -> Iterator[pl.DataFrame]:
        """Gives the stream's records from before the import. A second call gives none."""
        if stream in self._begun:
            return iter(())
        old = self._begun[stream] = Trace(self._trace, self._settings)
        if stream in DATA_STREAMS:
            return (frame.drop("_line") for frame in old.records(stream))
        return iter([old.cells if stream == "cells" else old.maintenance])


def _is_as_we_write(path: Path, stream: str) -> bool:
    """Whether writing the file again loses nothing, such as a column of remarks that someone added."""
    if stream == "kpis":
        return path.name == "kpis.csv.gz" and (path.parent / "trace.json").exists()
    header = InputFile(path).head().partition(b"\n")[0]
    fields = (*SCHEMAS[stream].fields, *SCHEMAS[stream].occasional, ARRIVED)
    return set(header.split(b",")) <= {field.name.encode() for field in fields}


def _keep_copy(path: Path) -> None:
    number = len(list(path.parent.glob(f"{path.name}.before-import-*"))) + 1
    shutil.copy2(path, path.with_name(f"{path.name}.before-import-{number}"))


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
