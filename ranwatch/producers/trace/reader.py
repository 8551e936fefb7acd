"""Reading a trace folder."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import polars as pl

from ranwatch.errors import InputError
from ranwatch.inventory import Inventory
from ranwatch.producers.tables import read_trace_file
from ranwatch.producers.trace.manifest import read_manifest
from ranwatch.producers.trace.sorting import in_time_order
from ranwatch.records import DATA_STREAMS, Stream, canonical
from ranwatch.settings import Settings
from ranwatch.streams.json_lines import MAX_LINE_BYTES, decode_lines
from ranwatch.streams.validate import validate

ENDINGS = (".csv", ".csv.gz", ".jsonl", ".parquet")
_BLOCK_BYTES = 16 << 20
_LINES_PER_FILE = 1 << 48


def trace_files(trace: Path, stream: str) -> list[Path]:
    return sorted(path for path in trace.iterdir() if path.name.lower() in {stream + end for end in ENDINGS})


class Trace:
    def __init__(
        self, path: Path, settings: Settings, on_rejected: Callable[[str, pl.DataFrame], None] | None = None
    ) -> None:
        """`on_rejected` gets a stream and rows in the form of `Checked.rejected`."""
        if not path.is_dir():
            hint = "; `ranwatch import` makes one from a file" if path.exists() else ""
            raise InputError(f"{path}: not a trace folder{hint}")
        self.path = path
        self.recorded = read_manifest(path).recorded
        self.streams: list[Stream] = [stream for stream in DATA_STREAMS if trace_files(path, stream)]
        self.valid: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.blanked: Counter[str] = Counter()
        """These three count by stream, as reading goes on."""
        self._settings = settings
        self._on_rejected = on_rejected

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
        calendars = self._settings.overriding(read_manifest(self.path).calendars)
        return Inventory(self.cells, self.maintenance, self._settings.calendar, calendars)

    def records(self, stream: str) -> Iterator[pl.DataFrame]:
        """Canonical frames with `_line`, in time order, or for a recording in order of arrival."""
        frames = self._valid_frames(stream)
        return frames if self.recorded else in_time_order(frames)

    def located(self, stream: str, rejected: pl.DataFrame) -> pl.DataFrame:
        """Rejected rows as users read them."""
        names = [path.name for path in trace_files(self.path, stream)]
        return rejected.select(
            stream=pl.lit(stream),
            file=(pl.col("_line") // _LINES_PER_FILE).replace_strict(dict(enumerate(names))),
            line=pl.col("_line") % _LINES_PER_FILE,
            reason="_reason",
            record="_record",
        )

    def describe_first(self, located: pl.DataFrame) -> str:
        file, line, reason = located.select("file", "line", "reason").row(0)
        return f"{self.path / file}, line {line}: {reason}"

    def _table(self, stream: str) -> pl.DataFrame:
        frames = [canonical(stream, frame) for frame in self._valid_frames(stream)]
        return pl.concat([canonical(stream), *frames])

    def _valid_frames(self, stream: str) -> Iterator[pl.DataFrame]:
        for number, path in enumerate(trace_files(self.path, stream)):
            is_json = path.name.lower().endswith(".jsonl")
            for raw in (
                _json_frames(path, stream) if is_json else read_trace_file(path, stream, self._settings)
            ):
                raw = raw.with_columns(pl.col("_line") + number * _LINES_PER_FILE)
                checked = validate(stream, raw, self._settings.timezone)
                self.valid[stream] += checked.records.height
                self.rejected[stream] += checked.rejected.height
                self.blanked[stream] += checked.blanked
                if checked.rejected.height and self._on_rejected:
                    self._on_rejected(stream, checked.rejected)
                yield checked.records


def _json_frames(path: Path, stream: str) -> Iterator[pl.DataFrame]:
    lines_before = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            rest_of_line = file.readline(MAX_LINE_BYTES)
            if len(rest_of_line) == MAX_LINE_BYTES:
                line = lines_before + block.count(b"\n") + 1
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES >> 20} MB")
            block = (block + rest_of_line).removeprefix(BOM_UTF8)
            yield decode_lines(stream, block).with_columns(pl.col("_line") + lines_before)
            lines_before += block.count(b"\n")
