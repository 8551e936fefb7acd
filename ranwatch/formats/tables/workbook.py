"""The sheets of an xlsx workbook. A sheet is read whole, so its size is checked first."""

import logging
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import IO

import fastexcel
import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.header import HEAD_ROWS, find_header
from ranwatch.formats.tables.table import LINE, IsKnown, Table, listed, rows_per_frame, trimmed

MAX_SHEET_CELLS = 20_000_000
MAX_UNPACKED_BYTES = 1_000_000_000
_DAMAGE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)
_FILLED_CELL = re.compile(rb""" r=["']([A-Za-z]{1,3})([0-9]{1,10})["'][^>/]*>""")

# It warns of every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def workbook_tables(file: InputFile, is_known: IsKnown, wanted: Collection[str] = ()) -> Iterator[Table]:
    """The `wanted` sheets, or else all, unless they are empty."""
    with _explained(file):
        _check_size(file)
        workbook = fastexcel.read_excel(file.path.read_bytes())
        if absent := [name for name in wanted if name not in workbook.sheet_names]:
            raise InputError(f"{file}: no sheet {listed(absent)} among {listed(workbook.sheet_names)}")
        for name in wanted or workbook.sheet_names:
            if table := _sheet(workbook, name, f"{file}, sheet {name!r}", is_known):
                yield table


def _sheet(workbook: fastexcel.ExcelReader, name: str, label: str, is_known: IsKnown) -> Table | None:
    head = workbook.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    header = find_header(head.to_polars().fill_null("").rows(), is_known, label)
    if header is None:
        return None
    rows = pl.DataFrame(schema=dict.fromkeys(header.names, pl.String))
    if head.total_height > header.data_row:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=header.data_row, schema_sample_rows=None)
        rows = pl.DataFrame(dict(zip(header.names, map(_as_shown, sheet.to_polars()), strict=True)))
    rows = trimmed(rows).with_columns((pl.int_range(pl.len()) + header.data_row + 1).alias(LINE))

    def frames(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        return rows.iter_slices(rows_per_frame(rows.width))

    return Table(label, header.names, frames, header.notes(), subheadings=header.subheadings)


def _as_shown(column: pl.Series) -> pl.Series:
    """A workbook keeps dates and times of day as fractions of a day, which drift when filled down."""
    if column.dtype == pl.String:
        return column.str.normalize("NFC")
    if column.dtype == pl.Duration:
        column = column.dt.total_milliseconds().cast(pl.Datetime("ms")).dt.offset_by("-70y")
    if column.dtype != pl.Datetime:
        return column
    minutes = column.dt.round("1m")
    if ((column - minutes).dt.total_milliseconds().abs() < 100).all():
        column = minutes
    if (column.dt.year() <= 1900).all():
        return column.dt.strftime("%H:%M:%S%.f")
    return column.dt.date() if (column == column.dt.truncate("1d")).all() else column


def _check_size(file: InputFile) -> None:
    with zipfile.ZipFile(file.path) as archive:
        file.check_size(unpacked_bytes := sum(member.file_size for member in archive.infolist()))
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(f"{file}: unpacks to over the limit of 1 GB for a workbook; save it as CSV")
        for member in archive.infolist():
            with archive.open(member) as content:
                if _spanned_cells(content) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{file}: a sheet spans over the limit of {MAX_SHEET_CELLS:,} cells; save it as CSV"
                    )


def _spanned_cells(sheet: IO[bytes]) -> int:
    """Counts the cells up to the furthest value, since the reader allocates that whole rectangle."""
    width = height = 0
    overlap = b""
    while (block := sheet.read(1 << 20)) and width * height <= MAX_SHEET_CELLS:
        if cells := _FILLED_CELL.findall(overlap + block):
            columns, rows = map(set, zip(*cells, strict=True))
            numbers = (reduce(lambda n, letter: 26 * n + letter % 32, column, 0) for column in columns)
            width, height = max(width, *numbers), max(height, *map(int, rows))
        overlap = block[-200:]
    return width * height


@contextmanager
def _explained(file: InputFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file}: not a readable xlsx workbook ({cause})") from None
