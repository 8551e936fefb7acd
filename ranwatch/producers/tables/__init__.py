"""The one reader of tables, for a trace's files and for operators' exports.

A format (`delimited`, `parquet`, `workbook`, `json_rows`) gives a `Table`. `rows`, `numbers` and `times`
then undo the ways in which people and spreadsheets write values.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from ranwatch.errors import InputError
from ranwatch.producers.tables.delimited import delimited_table
from ranwatch.producers.tables.files import InputFile
from ranwatch.producers.tables.parquet import parquet_table
from ranwatch.producers.tables.rows import holds_numbers, id_text, plain_rows
from ranwatch.producers.tables.table import LINE, PROBLEM, Table, listed
from ranwatch.producers.tables.times import TimeReader
from ranwatch.records import SCHEMAS, Field
from ranwatch.settings import Settings
from ranwatch.streams.vendors.names import name_key


def read_trace_file(path: Path, stream: str, settings: Settings) -> Iterator[pl.DataFrame]:
    """A trace's CSV or Parquet file as frames for `validate`: the stream's fields, `_line` and `_problem`."""
    schema, options = SCHEMAS[stream], settings.imports
    by_key = {name_key(field.name): field for field in schema.fields}
    file = InputFile(path, options.encoding)
    if path.suffix.lower() == ".parquet":
        table = parquet_table(file)
    else:
        table = delimited_table(file, lambda name: name_key(name) in by_key)
    fields = _fields_of_columns(table, by_key)
    others = [name for name in table.columns if name not in fields and schema.open_ended]
    numeric = [name for name, field in fields.items() if field.kind == "number"] + others
    times = {
        name: TimeReader(partial(_column, table, name), options.date_order, f"{path}, column {name!r}")
        for name, field in fields.items()
        if field.kind == "time"
    }
    for frame in plain_rows(table, numeric, options.decimal, stream):
        columns = [frame[name] for name in (LINE, PROBLEM) if name in frame]
        columns += [frame[name] for name in others if holds_numbers(frame[name])]
        for name, field in fields.items():
            column = id_text(frame[name]) if field.kind == "text" else frame[name]
            columns.append((times[name].plain(column) if name in times else column).alias(field.name))
        yield pl.DataFrame(columns)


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
            f"{table.label}: no column {', '.join(missing)} among {listed(table.columns)}; "
            "`ranwatch import` reads files with other column names"
        )
    return fields


def _column(table: Table, name: str) -> Iterator[pl.Series]:
    return (frame[name] for frame in table.frames(()))
