"""What the monitors observed in each cell beside what they expected, and its form on the history topic."""

from collections.abc import Iterator, Sequence

import cramjam
import msgspec
import numpy as np
import polars as pl

from ranwatch.monitors.base import Readings

HISTORY_SCHEMA = pl.Schema(
    {
        "time_ms": pl.Int64(),
        "period_ms": pl.Int64(),
        "cell_id": pl.String(),
        "kpi": pl.String(),
        "observed": pl.Float32(),
        "expected": pl.Float32(),
    }
)
_READINGS_PER_MESSAGE, _CELLS_PER_ENTRY = 40_000, 2500
_VALUE = np.dtype("<f4")
TimedReadings = tuple[int, int, Readings]
"""The start and the end of a window, and readings from it."""


class _Entry(msgspec.Struct, array_like=True):
    """`TimedReadings` in a message, which is a list of these in MessagePack, compressed with Snappy."""

    start_ms: int
    end_ms: int
    kpi: str
    cell_ids: list[str] | None
    """None if they are those of the entry before, as they mostly are."""
    observed: bytes
    expected: bytes


def history_frame(readings: Sequence[TimedReadings]) -> pl.DataFrame:
    """One row for each cell, KPI and period with an observed value. `expected` may be null."""
    if not readings:
        return pl.DataFrame(schema=HISTORY_SCHEMA)
    starts_ms, ends_ms, parts = zip(*readings, strict=True)
    counts = np.array([len(part.observed) for part in parts])
    columns = {
        "time_ms": np.repeat(starts_ms, counts),
        "period_ms": np.subtract(ends_ms, starts_ms).repeat(counts),
        "cell_id": pl.concat([part.cell_ids for part in parts], rechunk=True),
        "kpi": pl.Series([part.kpi for part in parts]).gather(
            np.arange(len(parts), dtype=np.uint32).repeat(counts)
        ),
        "observed": np.concatenate([part.observed for part in parts]),
        "expected": np.concatenate([part.expected for part in parts]),
    }
    return pl.DataFrame(columns, HISTORY_SCHEMA, nan_to_null=True).drop_nulls("observed")


def history_messages(readings: Sequence[TimedReadings], most: int = _READINGS_PER_MESSAGE) -> Iterator[bytes]:
    """Values for the history topic, of `most` readings. One may be sent twice; the later one stands."""
    entries: list[_Entry] = []
    room, last_ids = most, None
    for entry in _entries(readings, min(most, _CELLS_PER_ENTRY)):
        ids = entry.cell_ids or []
        if len(ids) > room:
            yield _message(entries)
            entries, room = [], most
        elif ids is last_ids:
            entry.cell_ids = None
        entries.append(entry)
        room, last_ids = room - len(ids), ids
    if entries:
        yield _message(entries)


def read_history_message(value: bytes) -> list[TimedReadings]:
    """Raises ValueError if it is none."""
    try:
        entries = msgspec.msgpack.decode(cramjam.snappy.decompress_raw(value), type=list[_Entry])
    except (cramjam.DecompressionError, msgspec.MsgspecError) as error:
        raise ValueError(f"it holds no readings: {error}") from error
    readings, ids = [], pl.Series(dtype=pl.String)
    for entry in entries:
        ids = ids if entry.cell_ids is None else pl.Series(entry.cell_ids, dtype=pl.String)
        observed, expected = np.frombuffer(entry.observed, _VALUE), np.frombuffer(entry.expected, _VALUE)
        if not len(ids) == len(observed) == len(expected):
            raise ValueError("its cells and values differ in number")
        readings.append((entry.start_ms, entry.end_ms, Readings(entry.kpi, ids, observed, expected)))
    return readings


def _entries(readings: Sequence[TimedReadings], most_cells: int) -> Iterator[_Entry]:
    """Those of the same cells follow each other, and share one list of ids."""
    for alike in _runs_of_same_cells(readings):
        all_ids = alike[0][-1].cell_ids.to_list()
        for first in range(0, len(all_ids), most_cells):
            ids = all_ids[cells := slice(first, first + most_cells)]
            for start_ms, end_ms, part in alike:
                observed, expected = part.observed[cells].astype(_VALUE), part.expected[cells].astype(_VALUE)
                yield _Entry(start_ms, end_ms, part.kpi, ids, observed.tobytes(), expected.tobytes())


def _runs_of_same_cells(readings: Sequence[TimedReadings]) -> list[list[TimedReadings]]:
    runs: list[list[TimedReadings]] = []
    last_ids = None
    for timed in readings:
        ids = timed[-1].cell_ids
        if last_ids is None or not (ids is last_ids or ids.equals(last_ids)):
            runs.append([])
        runs[-1].append(timed)
        last_ids = ids
    return runs


def _message(entries: list[_Entry]) -> bytes:
    return bytes(cramjam.snappy.compress_raw(msgspec.msgpack.encode(entries)))
