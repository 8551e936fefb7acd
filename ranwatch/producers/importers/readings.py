"""How each file of a trace was read, so that importing it in another way cannot add a shifted copy.

A trace does not know which file a record came from, so the earlier records cannot be taken out again.
"""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import SCHEMAS
from ranwatch.formats.tables.files import InputFile
from ranwatch.producers.importers.report import Report
from ranwatch.producers.trace.reader import trace_files

_NAME = ".import-readings"
_SCHEMA = {
    "content": pl.Binary,
    **dict.fromkeys(["stream", "clock", "date_order"], pl.String),
    **dict.fromkeys(["kind", "fingerprint"], pl.Int64),
}
_DIGEST_BYTES = 8
_FINGERPRINTS = 1 << 62


@dataclass
class Reading:
    """One table or counter file, as one import has read it."""

    file: InputFile
    label: str
    """The file, and the sheet if there is one."""
    stream: str
    clock: str
    """In words: the columns that gave the times, and the zone of those without one."""
    date_order: str | None = None
    columns: Sequence[str] = ()
    """Those of a table. Tables with the same columns are of one kind."""
    times_ms: int = 0
    """Any number that moves when the times do."""
    cell_ids: set[str] = field(default_factory=set)
    """Some that stand for all."""

    def include(self, records: pl.DataFrame) -> None:
        times = (records[one.column] for one in SCHEMAS[self.stream].fields if one.kind == "time")
        self.times_ms += sum(int(column.sum()) for column in times)
        if (name := SCHEMAS[self.stream].cell_column) in records:
            self.cell_ids.add(str(records[name].min()))

    def as_row(self) -> tuple[object, ...]:
        sheet = self.label.removeprefix(str(self.file))
        digest = hashlib.sha256(self.file.digest + sheet.encode(errors="replace"))
        kind = _checksum(self.columns) if self.columns else None
        fingerprint = (self.times_ms + _checksum(self.cell_ids)) % _FINGERPRINTS
        return digest.digest()[:_DIGEST_BYTES], self.stream, self.clock, self.date_order, kind, fingerprint


def _checksum(texts: Iterable[str]) -> int:
    return zlib.crc32("\n".join(sorted(texts)).encode(errors="replace"))


class TraceReadings:
    """The readings of all the imports into one trace."""

    def __init__(self, trace: Path) -> None:
        self._trace, self._path = trace, trace / _NAME
        try:
            rows = (
                pl.read_parquet(self._path.read_bytes())
                if self._path.exists()
                else pl.DataFrame(None, _SCHEMA)
            )
        except pl.exceptions.PolarsError:
            raise InputError(f"{self._path}: it is damaged; remove it to start afresh") from None
        # Whoever deletes a stream's file starts that stream afresh.
        self._rows = rows.filter(pl.col("stream").is_in([one for one in SCHEMAS if trace_files(trace, one)]))

    def add(self, readings: Sequence[Reading], report: Report) -> None:
        """Refuses a file whose times were read otherwise before. Where that is only likely, it warns."""
        new = pl.DataFrame([one.as_row() for one in readings], _SCHEMA, orient="row")
        labelled = new.with_columns(label=pl.Series([one.label for one in readings], dtype=pl.String))
        is_read_otherwise = pl.any_horizontal(
            pl.col(name) != pl.col(f"{name}_right") for name in ("clock", "date_order")
        ).fill_null(False)
        moved = self._beside_latest(labelled, "content").filter(
            pl.col("fingerprint") != pl.col("fingerprint_right")
        )
        for row in moved.filter(is_read_otherwise).head(1).to_dicts():
            raise InputError(
                f"{row['label']}: {self._trace} already has this file, {_change(row)}. Nothing was added, as "
                "it would be a shifted copy. To correct the times, import all the files into a new trace"
            )
        for label in moved["label"].head(1):
            report.warn(
                f"{label} was imported before with other times or cell ids, and those records stay. "
                "If they were wrong, import all the files into a new trace"
            )
        for row in self._beside_latest(labelled, "kind").filter(is_read_otherwise).head(1).to_dicts():
            report.warn(
                f"{self._trace} has earlier files like {row['label']}, {_change(row)}. Their records stay as "
                "they are. If their times were wrong, import all the files into a new trace"
            )
        self._rows = pl.concat(
            [self._rows.join(new, ["content", "stream"], how="anti", maintain_order="left"), new]
        )

    def save(self) -> None:
        with (draft := self._path.with_name(f"{_NAME}.new")).open("wb") as file:
            self._rows.write_parquet(file)
        draft.replace(self._path)

    def _beside_latest(self, new: pl.DataFrame, key: str) -> pl.DataFrame:
        """The earlier reading's columns end in `_right`."""
        pairs = new.with_row_index().join(
            self._rows.drop_nulls(key).unique([key, "stream"], keep="last"), [key, "stream"]
        )
        return pairs.sort("index")


def _change(row: dict[str, str]) -> str:
    before, now = (
        ", ".join(filter(None, [row[f"clock{side}"], row[f"date_order{side}"]])) for side in ("_right", "")
    )
    return f"with times read as ({before}) and not as now ({now})"
