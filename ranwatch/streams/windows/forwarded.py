"""Records that came by way of other partitions wait, so that they can be put back in time order."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.frames import constant
from ranwatch.streams.windows.held import HeldRecords

_MOST_ROWS = 1_000_000


def enqueue(held: HeldRecords, rows: Ints, vias: pl.Series | None) -> None:
    """New rows become pending, up to the first forwarded one. Those behind it wait with it."""
    direct = len(rows) if vias is None or vias.null_count() == len(vias) else vias.is_not_null().arg_max()
    direct = 0 if len(held.forwarded) else direct
    held.pending = np.concatenate([held.pending, rows[:direct]])
    held.forwarded = np.concatenate([held.forwarded, rows[direct:]])
    # Memory comes first. Some stay behind, so that what follows waits too, wherever this batch ends.
    while len(held.forwarded) > _MOST_ROWS:
        release(held, np.arange(len(held.forwarded)) < _MOST_ROWS)


def release(held: HeldRecords, chosen: Flags) -> None:
    rows, held.forwarded = held.forwarded[chosen], held.forwarded[~chosen]
    held.pending = np.concatenate([held.pending, rows[held.times_ms[rows].argsort(kind="stable")]])


def progress_ms(held: HeldRecords) -> tuple[int, int, int]:
    """The earliest time that waits, and how far the slowest and the fastest partition are."""
    # Only direct records may be left waiting, and those come without the column.
    vias = held.frame.get_column("_via", default=constant("_via", None, pl.Int64, held.frame.height))
    waiting = pl.DataFrame([vias, held.frame["time_ms"]])[held.forwarded]
    reached_ms = waiting.group_by("_via").max()["time_ms"].to_numpy()
    return int(held.times_ms[held.forwarded].min()), int(reached_ms.min()), int(reached_ms.max())
