"""Sorting records by time in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

_IN_MEMORY_BYTES = 96 << 20
_PIECE_VALUES = 3_000_000
_SAMPLE_EVERY_ROWS = 256


def in_time_order(
    frames: Iterable[pl.DataFrame], in_memory_bytes: int = _IN_MEMORY_BYTES
) -> Iterator[pl.DataFrame]:
    """Rows by `time_ms`, and otherwise in their given order. All input is read before the first is given.

    Input beyond `in_memory_bytes` goes to sorted runs in a private temporary folder, which are then read
    back one range of times after another.
    """
    with TemporaryDirectory(prefix="ranwatch-") as folder:
        held: list[pl.DataFrame] = []
        runs: list[tuple[Path, int, int]] = []
        sampled_ms = []
        piece_rows, held_bytes = _PIECE_VALUES, 0.0

        def spill() -> None:
            run, path = _sorted(held), Path(folder, f"{len(runs)}.parquet")
            held.clear()
            run.write_parquet(path, compression="lz4", row_group_size=max(piece_rows // 8, 1))
            runs.append((path, run["time_ms"][0], run["time_ms"][-1]))
            sampled_ms.append(run["time_ms"].gather_every(_SAMPLE_EVERY_ROWS).to_numpy().copy())

        for frame in frames:
            if frame.height:
                piece_rows = min(piece_rows, _PIECE_VALUES // frame.width)
                held.append(frame)
                held_bytes += frame.estimated_size()
                if held_bytes > in_memory_bytes:
                    spill()
                    held_bytes = 0
        if not runs:
            yield from _sorted(held).iter_slices(piece_rows) if held else ()
            return
        if held:
            spill()
        samples_ms = np.sort(np.concatenate(sampled_ms))
        bounds_ms = np.unique(samples_ms[:: max(piece_rows // _SAMPLE_EVERY_ROWS, 1)]).tolist()
        for start_ms, end_ms in pairwise([*bounds_ms, max(last_ms for *_, last_ms in runs) + 1]):
            in_range = pl.col("time_ms").is_between(start_ms, end_ms, closed="left")
            paths = [path for path, first_ms, last_ms in runs if first_ms < end_ms and last_ms >= start_ms]
            yield _sorted([pl.scan_parquet(path, glob=False).filter(in_range).collect() for path in paths])


def _sorted(frames: list[pl.DataFrame]) -> pl.DataFrame:
    whole = pl.concat(frames, how="diagonal")
    return whole if whole["time_ms"].is_sorted() else whole.sort("time_ms", maintain_order=True)
