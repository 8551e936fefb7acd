"""Sorting records by time in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from ranwatch.producers.trace.spool import Spooled

_IN_MEMORY_BYTES = 96 << 20
_PIECE_VALUES = 3_000_000
_BLOCKS_PER_PIECE = 8
_SAMPLE_EVERY_ROWS = 256


def in_time_order(
    frames: Iterable[pl.DataFrame], in_memory_bytes: int = _IN_MEMORY_BYTES, by: str = "time_ms"
) -> Iterator[pl.DataFrame]:
    """Rows by a column of times, and otherwise in their given order.
    All input is read before the first is given.

    Input beyond `in_memory_bytes` goes in sorted runs to a private temporary folder, from which one range of
    times after another is then read back.
    """
    with TemporaryDirectory(prefix="ranwatch-") as folder:
        held: list[pl.DataFrame] = []
        blocks: list[tuple[Spooled, int, int]] = []
        sampled_ms = []
        piece_rows, held_bytes = _PIECE_VALUES, 0.0

        def spill() -> None:
            run = _sorted(held, by)
            held.clear()
            for block in run.iter_slices(piece_rows // _BLOCKS_PER_PIECE):
                blocks.append((Spooled(block, folder), block[by][0], block[by][-1]))
            sampled_ms.append(run[by].gather_every(_SAMPLE_EVERY_ROWS).to_numpy().copy())

        for frame in frames:
            if frame.height:
                piece_rows = min(piece_rows, _PIECE_VALUES // frame.width)
                held.append(frame)
                held_bytes += frame.estimated_size()
                if held_bytes > in_memory_bytes:
                    spill()
                    held_bytes = 0
        if not blocks:
            yield from _sorted(held, by).iter_slices(piece_rows) if held else ()
            return
        if held:
            spill()
        samples_ms = np.sort(np.concatenate(sampled_ms))
        starts_ms = samples_ms[:: max(piece_rows // _SAMPLE_EVERY_ROWS, 1)]
        # A time that fills whole pieces, as a large network's period does, gets a range of its own.
        crowded_ms = starts_ms[1:][np.diff(starts_ms) == 0]
        bounds_ms = np.unique([*starts_ms, *(crowded_ms + 1), max(last_ms for *_, last_ms in blocks) + 1])
        for start_ms, end_ms in pairwise(bounds_ms.tolist()):
            wanted = [one for one, first_ms, last_ms in blocks if first_ms < end_ms and last_ms >= start_ms]
            step = _BLOCKS_PER_PIECE if end_ms - start_ms == 1 else len(blocks)
            for at in range(0, len(wanted), step):
                rows = [_between(block.read(), start_ms, end_ms, by) for block in wanted[at : at + step]]
                if (piece := _sorted(rows, by)).height:
                    yield piece


def _between(block: pl.DataFrame, start_ms: int, end_ms: int, by: str) -> pl.DataFrame:
    times_ms = block[by]
    if start_ms <= times_ms[0] and times_ms[-1] < end_ms:
        return block
    return block.filter(times_ms.is_between(start_ms, end_ms, closed="left"))


def _sorted(frames: list[pl.DataFrame], by: str) -> pl.DataFrame:
    whole = pl.concat(frames, how="diagonal")
    return whole if whole[by].is_sorted() else whole.sort(by, maintain_order=True)
