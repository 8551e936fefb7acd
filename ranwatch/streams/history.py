"""What the monitors observed in each cell beside what they expected, and its form on the history topic."""

from collections.abc import Iterator, Sequence
from io import BytesIO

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
_ROWS_PER_MESSAGE = 20_000
TimedReadings = tuple[int, int, Readings]
"""The start and the end of a window, and readings from it."""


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


def history_messages(frame: pl.DataFrame) -> Iterator[bytes]:
    """Values for the history topic, as Arrow streams. A row may be sent twice; the later one stands."""
    for rows in frame.iter_slices(_ROWS_PER_MESSAGE):
        buffer = BytesIO()
        rows.write_ipc_stream(buffer, compression="lz4")
        yield buffer.getvalue()


def read_history_message(value: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(BytesIO(value))
