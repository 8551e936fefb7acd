"""Reading a trace folder."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DATA_STREAMS, Stream, canonical
from ranwatch.core.settings import Settings
from ranwatch.formats.validate import ARRIVED_COLUMN, validate
from ranwatch.producers.trace.feedback_file import read_feedback
from ranwatch.producers.trace.formats import json_frames, message_frames, table_frames
from ranwatch.producers.trace.manifest import HISTORY_NAME, read_manifest
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.streams.order import abreast

ENDINGS = (".csv", ".csv.gz", ".jsonl", ".parquet")
_LINES_PER_FILE = 1 << 48


def trace_files(trace: Path, stream: str) -> list[Path]:
    return sorted(path for path in trace.iterdir() if path.name.lower() in {stream + end for end in ENDINGS})


def _with_arrival(records: pl.DataFrame) -> pl.DataFrame:
    """A record that does not say when it arrived came with the one before it, or else at its own time."""
    given = [pl.col(ARRIVED_COLUMN).forward_fill()] if ARRIVED_COLUMN in records.columns else []
    return records.with_columns(pl.coalesce(*given, "time_ms").alias(ARRIVED_COLUMN))


class Trace:
    """A trace folder, read as it is needed."""

    def __init__(self, path: Path, settings: Settings) -> None:
        if not path.is_dir():
            hint = "; `ranwatch import` makes one from a file" if path.exists() else ""
            raise InputError(f"{path}: not a trace folder{hint}")
        self.path, self.settings = path, settings
        self.recorded = read_manifest(path).recorded
        self.streams: list[Stream] = [stream for stream in DATA_STREAMS if trace_files(path, stream)]
        self.valid: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.blanked: Counter[str] = Counter()
        """These three count by stream, as reading goes on."""
        self.first_reasons: dict[str, str] = {}
        """By stream: why its first unreadable row was rejected."""
        self.first_refusals: dict[str, str] = {}
        """By stream: the file, line and reason of the first row that was given to `refuse`."""
        self.on_rejected: Callable[[pl.DataFrame], None] = lambda _: None
        """It gets rows with `stream`, `file`, `line`, `reason` and `record`."""

    def require_records(self) -> None:
        if not self.streams:
            raise InputError(
                f"{self.path}: no records; expected {', '.join(DATA_STREAMS)} as {', '.join(ENDINGS)}"
            )

    @cached_property
    def cells(self) -> pl.DataFrame:
        return self._table("cells")

    @cached_property
    def maintenance(self) -> pl.DataFrame:
        return self._table("maintenance")

    @cached_property
    def inventory(self) -> Inventory:
        calendars = self.settings.overriding(read_manifest(self.path).calendars)
        feedback = read_feedback(self.path)
        return Inventory(self.cells, self.maintenance, self.settings.calendar, calendars, feedback=feedback)

    def records(self, stream: str) -> Iterator[pl.DataFrame]:
        """Canonical frames with `_line`, in order of arrival if the trace tells it, else in time order."""
        frames = self._valid_frames(stream)
        if self.recorded:
            return frames
        first = list(islice(frames, 1))
        if first and ARRIVED_COLUMN in first[0].columns:
            return in_time_order(map(_with_arrival, chain(first, frames)), by=ARRIVED_COLUMN)
        return in_time_order(frame.drop(ARRIVED_COLUMN, strict=False) for frame in chain(first, frames))

    def steps(self) -> Iterator[tuple[Inventory, dict[str, pl.DataFrame]]]:
        """All streams' records for one stretch of time after another, each with the inventory in force."""
        slices = abreast({stream: self.records(stream) for stream in self.streams})
        if self.recorded and (self.path / HISTORY_NAME).exists():
            from ranwatch.producers.trace.inventory_history import InventoryHistory

            history = InventoryHistory(self.settings)
            history.read(self.path / HISTORY_NAME)
            if history.differs_from_last:
                return (step for frames in slices for step in history.split_by_inventory(frames))
        return ((self.inventory, frames) for frames in slices)

    def refuse(self, stream: str, rejected: pl.DataFrame) -> None:
        """Report late or unusable rows, given as in `Checked.rejected`, with their files and lines."""
        if rejected.is_empty():
            return
        names = [path.name for path in trace_files(self.path, stream)]
        rows = rejected.select(
            stream=pl.lit(stream),
            file=(pl.col("_line") // _LINES_PER_FILE).replace_strict(dict(enumerate(names))),
            line=pl.col("_line") % _LINES_PER_FILE,
            reason="_reason",
            record="_record",
        )
        file, line, reason = rows["file", "line", "reason"].row(0)
        self.first_refusals.setdefault(stream, f"{self.path / file}, line {line}: {reason}")
        self.on_rejected(rows)

    def _table(self, stream: str) -> pl.DataFrame:
        frames = [canonical(stream, frame) for frame in self._valid_frames(stream)]
        return pl.concat([canonical(stream), *frames])

    def _valid_frames(self, stream: str) -> Iterator[pl.DataFrame]:
        for number, path in enumerate(trace_files(self.path, stream)):
            for raw in self._raw_frames(path, stream):
                raw = raw.with_columns(pl.col("_line") + number * _LINES_PER_FILE)
                checked = validate(stream, raw, self.settings.timezone)
                self.valid[stream] += checked.records.height
                self.rejected[stream] += checked.rejected.height
                self.blanked[stream] += checked.blanked
                if checked.rejected.height:
                    self.first_reasons.setdefault(stream, checked.rejected["_reason"][0])
                    self.refuse(stream, checked.rejected)
                yield checked.records

    def _raw_frames(self, path: Path, stream: str) -> Iterator[pl.DataFrame]:
        if path.suffix.lower() != ".jsonl":
            return table_frames(path, stream, self.settings.imports)
        # A recording is read as strictly as the workers read it, so that the same rows are rejected.
        if self.recorded:
            return message_frames(path, stream)
        return json_frames(path, stream, self.settings.imports)
