"""CSV and its relatives. Polars reads each block of lines; only an irregular block is read row by row."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from typing import TextIO

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.json_lines import count_newlines
from ranwatch.formats.tables.files import MAX_LINE_BYTES, InputFile
from ranwatch.formats.tables.header import HEAD_ROWS, find_header
from ranwatch.formats.tables.table import (
    CELLS_PER_FRAME,
    LINE,
    MAX_COLUMNS,
    PROBLEM,
    IsKnown,
    Table,
    rows_per_frame,
    trimmed,
)

_SEPARATORS = ",;\t|"
_BLOCK_CHARACTERS = 4_000_000
_MAX_LINES_IN_A_FIELD = 100
_NO_CONTENT = re.compile(r"\0+|^ *```+\w* *$", re.MULTILINE)
"""Padding, and the fence around a table that was copied from Markdown."""
_SPARE = "_beyond the header"

Row = tuple[int, list[str], str | None]
"""A row's first line, counted from 0, its fields, and what is wrong with it."""


def delimited_table(file: InputFile, is_known: IsKnown) -> Table:
    with file.open_text() as text:
        head = list(islice(StringIO(next(blocks_of_lines(text, file), "")), HEAD_ROWS))
    readings = []
    for separator in _SEPARATORS:
        rows = list(_rows(head, separator))
        if header := find_header([fields for _, fields, _ in rows], is_known, str(file)):
            first_line = rows[header.data_row][0] if header.data_row < len(rows) else len(head)
            readings.append((header, _Reader(file, separator, header.names, first_line)))
    if not readings:
        raise InputError(f"{file}: the file is empty")
    header, reader = max(readings, key=lambda reading: reading[0].rank)
    return Table(str(file), header.names, reader.frames, header.notes(), reader.separator, header.subheadings)


def blocks_of_lines(text: TextIO, file: InputFile) -> Iterator[str]:
    """Pieces that end where a line ends, outside quotes."""
    while block := text.read(_BLOCK_CHARACTERS):
        # Looking for a character is many times as quick as counting or replacing it.
        pieces, quotes = [block], block.count('"') if '"' in block else 0
        while len(pieces) == 1 or (quotes % 2 and len(pieces) < _MAX_LINES_IN_A_FIELD):
            pieces.append(text.readline(MAX_LINE_BYTES))
            quotes += pieces[-1].count('"')
            if sum(map(len, pieces[1:])) >= MAX_LINE_BYTES:
                raise InputError(f"{file}: a line is longer than the limit of {MAX_LINE_BYTES // 10**6} MB")
        block = unicodedata.normalize("NFC", "".join(pieces)).replace("\ufeff", "")
        yield _NO_CONTENT.sub("", block) if "\0" in block or "`" in block else block


def _rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Splits lines into fields. After a stray quote, reading goes on at the next line."""
    start = 0
    while start < len(lines):
        resumed_at = start
        remaining = (lines[at] for at in range(resumed_at, len(lines)))
        reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                yield start, fields, None
                start = resumed_at + reader.line_num
        except csv.Error as error:
            yield start, lines[start].split(separator), f"the row is not valid CSV ({error})"
            start += 1


@dataclass(frozen=True)
class _Reader:
    file: InputFile
    separator: str
    names: list[str]
    skipped_lines: int

    def frames(self, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        line = self.skipped_lines + 1
        with self.file.open_text() as text:
            for _ in range(self.skipped_lines):
                text.readline()
            for block in blocks_of_lines(text, self.file):
                encoded = block.encode()
                lines = count_newlines(encoded) + (not block.endswith("\n"))
                if (frame := self._regular(block, encoded, lines, numeric)) is not None:
                    frame = frame.with_columns(pl.int_range(line, line + lines).alias(LINE))
                    yield trimmed(frame) if self._may_have_padding(block) else frame
                elif not block.isspace():
                    yield from map(trimmed, self._row_by_row(block, line))
                line += lines

    def _regular(
        self, block: str, encoded: bytes, lines: int, numeric: Collection[str]
    ) -> pl.DataFrame | None:
        """Reads the block with Polars. Gives None unless each line is one row that fits the header."""
        too_sparse = lines * len(self.names) > 2 * CELLS_PER_FRAME
        # Polars makes a column for each field of the first line before it objects to their number.
        too_wide = block.count(self.separator, 0, block.find("\n") + 1 or None) > 10 * MAX_COLUMNS
        if (
            too_sparse
            or too_wide
            or self._is_cut_short(block)
            or ('"' in block and f'{self.separator} "' in block)
        ):
            return None
        for typed in (numeric, ()) if numeric else ((),):
            schema = {name: pl.Float64 if name in typed else pl.String for name in [*self.names, _SPARE]}
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    encoded,
                    has_header=False,
                    separator=self.separator,
                    schema=schema,
                    missing_columns="insert",
                )
                regular = frame.height == lines and frame[_SPARE].null_count() == lines
                return frame.drop(_SPARE) if regular else None
        return None

    def _may_have_padding(self, block: str) -> bool:
        return not block.isascii() or any(mark in block for mark in ' \t\v\f"' if mark != self.separator)

    def _is_cut_short(self, block: str) -> bool:
        last_line = block[block.rfind("\n") + 1 :]
        return bool(last_line) and last_line.count(self.separator) < len(self.names) - 1

    def _row_by_row(self, block: str, first_line: int) -> Iterator[pl.DataFrame]:
        width = len(self.names)
        lines = list(StringIO(block))
        cut_line = len(lines) - 1 if self._is_cut_short(block) else None

        def fitted(at: int, fields: list[str], problem: str | None) -> list[str | int | None]:
            if "".join(fields[width:]).strip():
                problem = problem or f"the row has {len(fields)} fields and the header has {width}"
            elif at == cut_line:
                problem = "the file ends in the middle of this row"
            return [*fields[:width], *[None] * (width - len(fields)), first_line + at, problem]

        rows = (fitted(*row) for row in _rows(lines, self.separator) if "".join(row[1]).strip())
        schema = dict.fromkeys(self.names, pl.String) | {LINE: pl.Int64, PROBLEM: pl.String}
        while batch := list(islice(rows, rows_per_frame(width) // 4)):
            yield pl.DataFrame(batch, schema=schema, orient="row")
