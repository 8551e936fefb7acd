"""Files of any known kind to canonical records. `import` and `publish --watch` both read through it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import SCHEMAS, canonical
from ranwatch.core.settings import Settings
from ranwatch.formats.archives import Archive
from ranwatch.formats.tables.delimited import delimited_table
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.json_rows import json_table
from ranwatch.formats.tables.parquet import parquet_table
from ranwatch.formats.tables.table import PROBLEM, Table, UnknownColumnsError, listed, sound_rows
from ranwatch.formats.validate import ARRIVED_COLUMN, validate
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.counters import NO_CELLS
from ranwatch.formats.vendors.names import load_names
from ranwatch.formats.xml_files.mro import mro_table
from ranwatch.formats.xml_files.trace_records import trace_table
from ranwatch.producers.importers.cell_names import with_agreed_ids, with_damaged_ids_marked
from ranwatch.producers.importers.counter_files import CounterFiles
from ranwatch.producers.importers.date_orders import DateOrders
from ranwatch.producers.importers.kinds import ARCHIVE_KINDS, COUNTER_KINDS, kind_of
from ranwatch.producers.importers.mapping import HELPER_FIELDS, known_names
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.pseudonyms import Pseudonyms
from ranwatch.producers.importers.readings import Reading
from ranwatch.producers.importers.report import UNREADABLE_VALUES, Report
from ranwatch.producers.importers.reports import with_cells_for_pcis, with_strongest_three
from ranwatch.producers.importers.table_records import TableRecords
from ranwatch.producers.trace.writer import without_bookkeeping

_LONG_NUMBER = r"(^|[^.\w])[0-9]{11,}"
"""In a rejected row, it may be an IMSI or a phone number."""

Records = Iterator[tuple[str, pl.DataFrame]]


class _EmptyFileError(InputError):
    """A table has no rows. That refuses a file by itself, but not the archive that holds it."""


class Importer:
    """Reads some files once. Close it afterwards, to remove what it has unpacked."""

    def __init__(
        self,
        options: ImportOptions,
        settings: Settings,
        cells: pl.DataFrame,
        cell_ids: CellIds,
        date_orders: DateOrders,
        on_rejected: Callable[[pl.DataFrame], object],
    ) -> None:
        """PCIs are looked up in `cells` and in any site plan that is read.

        `on_rejected` gets the bad rows, each with its file, line and reason.
        """
        self.report = Report()
        self.readings: list[Reading] = []
        self.pseudonyms = Pseudonyms(settings.imports.key_file) if settings.imports.pseudonyms else None
        self._options = options
        self._settings = settings
        self._names = load_names(settings.imports.names_file)
        self._cells = _latest_rows(canonical("cells", cells))
        self._cell_ids = cell_ids
        self._date_orders = date_orders
        self._unsearched: deque[tuple[InputFile, str]] = deque()
        self._sites: dict[str, str] = {}
        self._on_rejected = on_rejected
        self._last_rejected = ""
        self._unpacked = ExitStack()

    def close(self) -> None:
        self._unpacked.close()

    def records(self, files: Iterable[InputFile]) -> tuple[Records, Records]:
        """Gives the tables' records and the counter files' records. Each frame comes with its stream."""
        given = [(file, self._contents(file)) for file in files]
        counters = [pair for _, contents in given for pair in contents if pair[1] in COUNTER_KINDS]
        self._unsearched.extend(
            pair for _, contents in given for pair in contents if pair[1] not in COUNTER_KINDS
        )
        tables = (records for file, contents in given for records in self._of_contents(file, contents))
        return tables, self._of_counters(counters)

    def new_sites(self) -> pl.DataFrame:
        """Inventory rows for the cells whose site only their counters name. Ask once all has been read."""
        named = pl.DataFrame(
            [list(self._sites), list(self._sites.values())], {"cell_id": pl.String, "_site": pl.String}
        )
        rows = named.join(self._cells, "cell_id", how="left", maintain_order="left")
        # A cell that was taken out of the inventory stays out, even if it still reports.
        absent = named.join(self._cells, "cell_id", how="anti")["cell_id"]
        rows = rows.filter(~pl.col("cell_id").is_in(list(filter(self._cell_ids.was_listed, absent))))
        return canonical("cells", rows.filter(pl.col("site_id").is_null()).with_columns(site_id="_site"))

    def _contents(
        self, file: InputFile, archive: Archive | None = None, depth: int = 0
    ) -> list[tuple[InputFile, str]]:
        """Gives the file with its kind. For an archive, gives each file inside with its kind."""
        try:
            kind = kind_of(file)
        except UnknownColumnsError as error:
            if archive is None:
                raise
            self.report.warn(f"left out {error}")
            return []
        if kind not in ARCHIVE_KINDS:
            return [(file, kind)]
        if archive is None:
            archive = Archive(
                file, Path(self._unpacked.enter_context(TemporaryDirectory(prefix="ranwatch-")))
            )
        found = [
            pair
            for one in archive.members(file, kind, depth)
            for pair in self._contents(one, archive, depth + 1)
        ]
        if archive.skipped and not depth:
            self.report.describe(str(file), [f"left out: the documents {listed(archive.skipped, 5)}"])
        return found

    def _of_contents(self, given: InputFile, contents: list[tuple[InputFile, str]]) -> Records:
        """Unusable tables in an archive are left out. The archive is refused if all its files are."""
        unread: list[InputError] = []
        for file, kind in (pair for pair in contents if pair[1] not in COUNTER_KINDS):
            try:
                yield from self._of_tables(file, kind)
            except (UnknownColumnsError, _EmptyFileError) as error:
                unread.append(error)
        if len(unread) == len(contents):
            raise unread[0] if unread else InputError(f"{given}: the archive holds no file that is read")
        if unread:
            self.report.warn(f"left out {len(unread):,} file(s) of {given}; for one, {unread[0]}")

    def _of_counters(self, files: list[tuple[InputFile, str]]) -> Records:
        counters = CounterFiles(
            self._names, self._cell_ids, self._options, self._settings.timezone, self.report
        )
        before, no_cells_before = self.report.accepted.total(), self.report.left_out[NO_CELLS]
        for stream, raw in counters.frames(files):
            yield stream, self._checked(stream, raw, None)
        has_cells = counters.objects_read > self.report.left_out[NO_CELLS] - no_cells_before
        if has_cells and self.report.accepted.total() == before:
            raise self._no_records(str(files[0][0]))
        self._sites |= counters.sites
        self.readings += counters.readings(file for file, _ in files)
        description = counters.description()
        for file, _ in files:
            self.report.describe(str(file), description)

    def _of_tables(self, file: InputFile, kind: str) -> Records:
        report = self.report
        read_before, rejected_before = report.accepted.total() + report.left_out[NO_CELLS], report.rejected
        unknown: list[UnknownColumnsError] = []
        understood = False
        for table in self._tables(file, kind):
            try:
                reader = self._reader(table, self._other_orders)
            except UnknownColumnsError as error:
                unknown.append(error)
                report.describe(table.label, ["left out: it lacks the columns needed"])
                continue
            understood = True
            yield from self._of_table(reader, file, table)
            report.describe(table.label, reader.description() + self._how_read(file, kind, reader))
        if unknown and not understood:
            raise UnknownColumnsError(" | ".join(dict.fromkeys(map(str, unknown[:5]))))
        # A file of boards and links has no cells, and is still valid.
        if report.accepted.total() + report.left_out[NO_CELLS] == read_before:
            raise self._no_records(str(file), report.rejected > rejected_before)

    def _reader(self, table: Table, orders_of: Callable[[Table, str], set[str]]) -> TableRecords:
        return TableRecords(
            table, self._names, self._options, self._settings.imports, partial(orders_of, table)
        )

    def _other_orders(self, table: Table, spelling: str) -> set[str]:
        """If no earlier file has settled the order of day and month, another table of this import may."""
        while not (orders := self._date_orders.of(table.columns, spelling)) and self._unsearched:
            # A bad file is reported when its turn comes.
            with suppress(InputError):
                for other in self._tables(*self._unsearched.popleft()):
                    with suppress(UnknownColumnsError):
                        shown = self._reader(other, lambda *_: set()).find_date_orders()
                        self._date_orders.note(other.columns, shown)
        return orders

    def _of_table(self, reader: TableRecords, file: InputFile, table: Table) -> Records:
        stream = reader.stream
        reading = Reading(file, table.label, stream, "", columns=table.columns)
        filled: set[str] = set()
        for raw in reader.frames(self.report.left_out):
            if raw.is_empty():
                continue
            raw = self._completed(reader, raw)
            records = self._checked(stream, raw, table.label)
            reading.clock = reading.clock or reader.clock(raw, self._settings.timezone)
            reading.include(records)
            filled.update(column.name for column in records if column.count())
            self._warn_of_doubtful_ids(stream, records)
            if "ue_id" in records:
                self._cell_ids.include(records["cell_id"].unique(maintain_order=True))
            if stream == "cells":
                self._cells = _latest_rows(pl.concat([self._cells, records]))
            yield stream, records
        if filled:
            self._date_orders.note(table.columns, reader.date_orders())
            reading.date_order = min(reader.date_orders().values(), default=None)
            self.readings.append(reading)
        schema = SCHEMAS[stream]
        checked = [*schema.fields, *(schema.occasional if stream == "kpis" else ())]
        for field in (field for field in checked if filled and field.column not in filled):
            if source := reader.chosen().get(field.name):
                self.report.warn_of_empty_source(field.name, source)

    def _tables(self, file: InputFile, kind: str) -> Iterable[Table]:
        if kind == "mro":
            return [mro_table(file)]
        if kind == "trace":
            return [trace_table(file, self._settings.timezone)]
        if kind in ("parquet", "json"):
            return [parquet_table(file) if kind == "parquet" else json_table(file)]
        is_known = known_names(self._names, self._options)
        if kind == "text":
            return [delimited_table(file, is_known)]
        from ranwatch.formats.tables.workbook import workbook_tables

        return workbook_tables(file, is_known, self._options.sheets)

    def _how_read(self, file: InputFile, kind: str, reader: TableRecords) -> list[str]:
        lines, fields = [], reader.mapping.sources.keys()
        if kind == "text" and "utf-8" not in file.text_encoding:
            lines.append(f"text in {file.text_encoding}")
        if self.pseudonyms and "ue_id" in fields:
            lines.append(f"subscriber ids become pseudonyms under the key {self.pseudonyms.key_file}")
        if fields & {"time", "start"}:
            lines.append(f"times without a zone are in {self._settings.timezone}")
        return lines

    def _completed(self, reader: TableRecords, raw: pl.DataFrame) -> pl.DataFrame:
        stream = reader.stream
        raw = with_damaged_ids_marked(with_strongest_three(raw) if stream == "mdt" else raw, self.report)
        raw = with_agreed_ids(raw, self._cell_ids, reader.mapping.declared)
        if stream == "mdt":
            raw = with_cells_for_pcis(raw, self._cells, self.report.left_out)
        elif stream == "kpis" and "site_id" in raw:
            sites = sound_rows(raw)["cell_id", "site_id"].drop_nulls()
            self._sites.update(sites.unique(maintain_order=True).iter_rows())
        elif stream == "cells" and "site_id" not in raw:
            raw = raw.join(self._cells["cell_id", "site_id"], "cell_id", how="left", maintain_order="left")
        raw = raw.drop(list(HELPER_FIELDS.get(stream, ())), strict=False)
        if not (self.pseudonyms and "ue_id" in raw):
            return raw
        raw = raw.with_columns(self.pseudonyms.of(raw["ue_id"]))
        if PROBLEM not in raw:
            return raw
        # In a malformed row the subscriber's id may have slipped into any column.
        return raw.with_columns(pl.when(pl.col(PROBLEM).is_null()).then(~pl.selectors.starts_with("_")))

    def _checked(self, stream: str, raw: pl.DataFrame, label: str | None) -> pl.DataFrame:
        """Validates the rows. `label` names their file; without it they need the column `_file`."""
        checked = validate(stream, raw.with_row_index("_position"), self._settings.timezone)
        self.report.accepted[stream] += checked.records.height
        self.report.left_out[UNREADABLE_VALUES] += checked.blanked
        if checked.rejected.height:
            file = pl.lit(label or raw["_file"].gather(checked.rejected["_position"]))
            rows = checked.rejected.select(
                stream=pl.lit(stream), file=file, line="_line", reason="_reason", record="_record"
            )
            if self.pseudonyms and "ue_id" in raw:
                rows = rows.with_columns(pl.col("reason", "record").str.replace_all(_LONG_NUMBER, "${1}…"))
            self._reject(rows)
        return without_bookkeeping(checked.records)

    def _reject(self, rows: pl.DataFrame) -> None:
        self._last_rejected = "{}, line {}: {}".format(*rows.select("file", "line", "reason").row(0))
        self.report.first_rejected = self.report.first_rejected or self._last_rejected
        self.report.rejected += rows.height
        self._on_rejected(rows)

    def _warn_of_doubtful_ids(self, stream: str, records: pl.DataFrame) -> None:
        key = ("cell_id", "valid_from_ms") if stream == "cells" else SCHEMAS[stream].key
        if (
            key
            and (keys := records.select(key).n_unique()) < records.height
            and keys < records.drop(ARRIVED_COLUMN, strict=False).n_unique()
        ):
            self.report.warn(
                f"some rows have the same {', '.join(key).replace('_ms', '')} and differ in their values; "
                "the last one counts. If they are different cells, join more columns with --map"
            )
        sources = records.get_column("source_cell_id", default=pl.Series())
        if sources.n_unique() > 2 and not sources.is_in(records["target_cell_id"].implode()).any():
            self.report.warn("no source cell is also a target: the two may be named differently")

    def _no_records(self, label: str, rejected: bool = False) -> InputError:
        causes = [f"{count:,} {what}" for what, count in self.report.left_out.items() if count]
        if rejected or (self.report.rejected and not causes):
            return InputError(f"{label}: no usable records; for one, {self._last_rejected}")
        return _EmptyFileError(
            f"{label}: no records" + (f"; left out: {'; '.join(causes)}" if causes else "")
        )


def _latest_rows(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.unique("cell_id", keep="last", maintain_order=True)
