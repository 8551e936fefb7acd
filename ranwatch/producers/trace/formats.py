"""A trace's file as frames for `validate`: the stream's fields, `_line` and perhaps `_problem`."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl
import polars.selectors as cs

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS, SCHEMAS, Field
from ranwatch.core.settings.imports import ImportSettings
from ranwatch.formats.json_lines import MAX_LINE_BYTES, count_newlines, decode_lines
from ranwatch.formats.tables.delimited import delimited_table
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.header import listed_columns
from ranwatch.formats.tables.json_rows import array_items
from ranwatch.formats.tables.parquet import parquet_table
from ranwatch.formats.tables.rows import holds_numbers, id_text, plain_rows
from ranwatch.formats.tables.table import LINE, PROBLEM, Table
from ranwatch.formats.tables.times import TimeReader
from ranwatch.formats.validate import ARRIVED
from ranwatch.formats.vendors.names import name_key
from ranwatch.producers.trace.manifest import MANIFEST_NAME

_BLOCK_BYTES = 16 << 20


def table_frames(path: Path, stream: str, options: ImportSettings) -> Iterator[pl.DataFrame]:
    """CSV or Parquet."""
    schema = SCHEMAS[stream]
    by_key = {name_key(field.name): field for field in _fields_of(stream)}
    if _may_be_written_by_us(path, stream):
        # These two describe an operator's exports. Under `comma`, our 1.234 would become 1234.
        options = options.model_copy(update={"encoding": None, "decimal": None})
    file = InputFile(path, options.encoding)
    if path.suffix.lower() == ".parquet":
        table = parquet_table(file)
    else:
        table = delimited_table(file, lambda name: name_key(name) in by_key)
    fields = _fields_of_columns(table, by_key)
    others = [name for name in table.columns if name not in fields and schema.open_ended]
    numeric = [name for name, field in fields.items() if field.kind == "number"] + others
    time_columns = [name for name, field in fields.items() if field.kind == "time"]
    times = _time_readers(path, time_columns, partial(table.frames, ()), options)
    for frame in plain_rows(table, numeric, options.decimal, stream):
        columns = [frame[name] for name in (LINE, PROBLEM) if name in frame]
        columns += [frame[name] for name in others if holds_numbers(frame[name])]
        for name, field in fields.items():
            column = id_text(frame[name]) if field.kind == "text" else frame[name]
            columns.append((times[name].plain(column) if name in times else column).alias(field.name))
        yield pl.DataFrame(columns)


def json_frames(path: Path, stream: str, options: ImportSettings) -> Iterator[pl.DataFrame]:
    """JSON Lines or an array, with times and accents in any spelling."""
    items = array_items(InputFile(path, options.encoding))

    def frames() -> Iterator[pl.DataFrame]:
        if items is None:
            return message_frames(path, stream)
        return iter([decode_lines(stream, b"\n".join(item.replace(b"\n", b" ") for item in items))])

    fields = _fields_of(stream)
    times = _time_readers(path, [field.name for field in fields if field.kind == "time"], frames, options)
    texts = cs.by_name([field.name for field in fields if field.kind == "text"], require_all=False)
    for frame in frames():
        respelt = (reader.plain(frame[name]) for name, reader in times.items() if name in frame)
        yield frame.with_columns(texts.str.normalize("NFC"), *respelt)


def message_frames(path: Path, stream: str) -> Iterator[pl.DataFrame]:
    """JSON Lines, read as a worker reads them."""
    lines_before = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            rest_of_line = file.readline(MAX_LINE_BYTES)
            if len(rest_of_line) == MAX_LINE_BYTES:
                line = lines_before + count_newlines(block) + 1
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES >> 20} MB")
            block = (block + rest_of_line).removeprefix(BOM_UTF8)
            yield decode_lines(stream, block).with_columns(pl.col("_line") + lines_before)
            lines_before += count_newlines(block)


def _may_be_written_by_us(path: Path, stream: str) -> bool:
    first_name = re.split(rb"[,\n]", InputFile(path).first_bytes)[0].decode(errors="replace")
    return path.with_name(MANIFEST_NAME).exists() and first_name in (one.name for one in _fields_of(stream))


def _fields_of(stream: str) -> tuple[Field, ...]:
    schema = SCHEMAS[stream]
    # KPIs that are known by name pass like any other column.
    occasional = () if schema.open_ended else schema.occasional
    return (*schema.fields, *occasional, ARRIVED) if stream in DATA_STREAMS else schema.fields


def _fields_of_columns(table: Table, by_key: dict[str, Field]) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for name in table.columns:
        if field := by_key.get(name_key(re.sub(r" \(column \d+\)$", "", name))):
            if field in fields.values():
                raise InputError(f"{table.label}: two columns are called {field.name}; remove or rename one")
            fields[name] = field
    if missing := [
        field.name for field in by_key.values() if field.required and field not in fields.values()
    ]:
        raise InputError(
            f"{table.label}: no column {', '.join(missing)} among {listed_columns(table.columns)}; "
            "`ranwatch import` reads files with other column names"
        )
    return fields


def _time_readers(
    path: Path, names: list[str], frames: Callable[[], Iterator[pl.DataFrame]], options: ImportSettings
) -> dict[str, TimeReader]:
    def whole_column(name: str) -> Iterator[pl.Series]:
        return (frame[name] for frame in frames() if name in frame)

    return {
        name: TimeReader(partial(whole_column, name), options.date_order, f"{path}, column {name!r}")
        for name in names
    }
