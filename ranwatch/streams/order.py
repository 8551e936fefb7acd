"""The order in which records are replayed or sent."""

from collections.abc import Iterator, Mapping

import polars as pl

from ranwatch.formats.validate import ARRIVED_COLUMN


def order_column(records: pl.DataFrame) -> str:
    """The column by which a trace's records are put in order."""
    return ARRIVED_COLUMN if ARRIVED_COLUMN in records.columns else "time_ms"


def abreast(streams: Mapping[str, Iterator[pl.DataFrame]]) -> Iterator[dict[str, pl.DataFrame]]:
    """Slices of all streams for one stretch of time after another, each stream in its own order."""
    pending = {stream: pl.DataFrame() for stream in streams}
    while True:
        for stream in list(pending):
            while stream in pending and pending[stream].is_empty():
                if (records := next(streams[stream], None)) is None:
                    del pending[stream]
                else:
                    pending[stream] = records
        if not pending:
            return
        reached = {stream: records[order_column(records)].cum_max() for stream, records in pending.items()}
        until_ms = min(times_ms[-1] for times_ms in reached.values())
        lengths = {
            stream: int(times_ms.search_sorted(until_ms, "right")) for stream, times_ms in reached.items()
        }
        yield {stream: pending[stream][:length] for stream, length in lengths.items() if length}
        pending = {stream: pending[stream][length:] for stream, length in lengths.items()}
