"""Writing a trace folder."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import polars as pl
from isal import igzip

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS, SCHEMAS
from ranwatch.formats.json_lines import with_iso_times
from ranwatch.formats.validate import ARRIVED_COLUMN
from ranwatch.producers.trace.manifest import Manifest, read_manifest, write_manifest
from ranwatch.producers.trace.reader import trace_files
from ranwatch.producers.trace.spool import KeptFrame, Spool


def without_bookkeeping(records: pl.DataFrame) -> pl.DataFrame:
    """The columns that a trace holds."""
    return records[[name for name in records.columns if name == ARRIVED_COLUMN or not name.startswith("_")]]


class TraceWriter(ExitStack):
    """Each stream that is appended to replaces the trace's files of that stream, once the block ends well.

    So a failed run leaves the trace as it was, and a stream's old records can be read while it is written.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._parts: dict[str, list[KeptFrame]] = {}
        self._filled: dict[str, dict[str, bool]] = {}
        self._continued: set[str] = set()

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        if read_manifest(self.path).recorded:
            raise InputError(
                f"{self.path} is a recording, which must stay as it arrived; choose another folder"
            )
        self._staging = Path(self.enter_context(TemporaryDirectory(prefix=".writing-", dir=self.path)))
        self._spool = Spool(self._staging)
        self.push(lambda _, error, __: None if error else self._put_in_place())
        return self

    def append(self, stream: str, records: pl.DataFrame) -> None:
        """Canonical records. Later ones may bring new columns."""
        parts = self._parts.setdefault(stream, [])
        required = {field.column: field.required for field in SCHEMAS[stream].fields}
        filled = self._filled.setdefault(stream, required)
        records = without_bookkeeping(records)
        for column in records:
            filled[column.name] = filled.get(column.name, False) or column.null_count() < records.height
        parts.append(self._spool.keep(records))

    def columns(self, stream: str) -> list[str]:
        """Those that the stream's file will have, going by the records so far."""
        return [name for name, filled in self._filled.get(stream, {}).items() if filled]

    def prepend(self, stream: str, frames: Iterable[pl.DataFrame]) -> None:
        """Puts records before those that have been appended."""
        later, filled_later = self._parts.pop(stream), self._filled.pop(stream)
        for records in frames:
            self.append(stream, records)
        self._parts.setdefault(stream, []).extend(later)
        filled = self._filled.setdefault(stream, {})
        filled |= {name: is_filled or filled.get(name, False) for name, is_filled in filled_later.items()}

    def continue_file(self, stream: str, columns: list[str]) -> None:
        """Keeps the file that a writer once made with these columns. The records must have no others."""
        self._filled[stream] = dict.fromkeys(columns, True)
        self._continued.add(stream)

    def _put_in_place(self) -> None:
        for stream, written in [(stream, self._assemble(stream)) for stream in self._parts]:
            final = written.replace(self.path / written.name)
            for other in trace_files(self.path, stream):
                if not other.samefile(final):
                    other.unlink()
        write_manifest(self.path, Manifest())

    def _assemble(self, stream: str) -> Path:
        names = self.columns(stream)
        is_data = stream in DATA_STREAMS
        path = self._staging / (f"{stream}.csv.gz" if is_data else f"{stream}.csv")
        if is_continued := stream in self._continued:
            # A gzip file may have several members. The copy keeps a crash from leaving half of one.
            shutil.copyfile(self.path / path.name, path)
        with igzip.IGzipFile(path, "ab", mtime=0) if is_data else path.open("ab") as file:
            for number, part in enumerate(self._parts[stream]):
                records = part()
                present = set(records.columns)
                whole = records.with_columns(
                    pl.lit(None, pl.Int64).alias(name) for name in names if name not in present
                )
                # Given the file itself, Polars would write to its descriptor, past the compression.
                has_header = number == 0 and not is_continued
                with_iso_times(whole[names]).write_csv(text := BytesIO(), include_header=has_header)
                file.write(text.getbuffer())
        return path
