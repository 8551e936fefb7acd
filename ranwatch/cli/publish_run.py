"""A trace to the topics."""

from itertools import chain
from pathlib import Path
from time import time

import polars as pl
import polars.selectors as cs

from ranwatch.console.terminal import note, progress
from ranwatch.errors import InputError
from ranwatch.local_time import MINUTE_MS, SECOND_MS
from ranwatch.producers.publisher import Publisher, paced
from ranwatch.producers.trace.reader import Trace, trace_files
from ranwatch.records import TIME_COLUMNS
from ranwatch.settings import Settings
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.topics import INVENTORY_TOPICS
from ranwatch.streams.replay import abreast
from ranwatch.streams.times import to_epoch_ms


def publish_trace(
    path: Path,
    broker: Broker,
    settings: Settings,
    speed: float | None,
    shift_to: str | None,
    per_message: int,
) -> None:
    refusals: list[str] = []

    def refused(stream: str, rejected: pl.DataFrame) -> None:
        rows = trace.located(stream, rejected)
        refusals.append(trace.describe_first(rows))
        publisher.send_rejected(rows)

    trace = Trace(path, settings, refused)
    if not any(trace_files(path, name) for name in INVENTORY_TOPICS):
        trace.require_records()
    with Publisher(broker, settings, per_message) as publisher, progress("Publishing") as advance:
        steps = abreast({stream: trace.records(stream) for stream in trace.streams})
        first = next(steps, {})
        shift_ms = _shift_ms(shift_to, first, settings.timezone)
        shifted = cs.by_name(TIME_COLUMNS, require_all=False) + shift_ms
        publisher.send("cells", trace.cells.with_columns(shifted))
        publisher.send("maintenance", trace.maintenance.with_columns(shifted))
        steps = chain([first], steps)
        for frames in paced(steps, speed) if speed else steps:
            for stream, records in frames.items():
                publisher.send(stream, records.with_columns(shifted), trace.recorded)
                advance(records.height, total=None if trace.recorded else trace.valid.total())
        publisher.mark_end()
    if refusals and not trace.valid.total():
        raise InputError(f"no usable records: {refusals[0]}")
    counts = ", ".join(f"{count:,} {stream}" for stream, count in trace.valid.items())
    note(f"Sent {counts or 'no'} records.")
    if refusals:
        note(f"{trace.rejected.total():,} went to {broker.topic('rejected')}. The first: {refusals[0]}")


def _shift_ms(shift_to: str | None, first: dict[str, pl.DataFrame], timezone: str) -> int:
    """Whole minutes, so that records stay in the same windows."""
    if shift_to is None or not first:
        return 0
    wanted_ms = time() * SECOND_MS if shift_to == "now" else to_epoch_ms(pl.Series([shift_to]), timezone)[0]
    if wanted_ms is None:
        raise InputError(f"--shift-to {shift_to}: expected `now` or an ISO 8601 time")
    start_ms = min(records["time_ms"][0] for records in first.values())
    return int((wanted_ms - start_ms) // MINUTE_MS * MINUTE_MS)
