"""`ranwatch publish`."""

import signal
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from time import monotonic, sleep, time
from typing import Annotated

import polars as pl
import polars.selectors as cs
import typer

from ranwatch.cli.import_files import (
    DateOrderOption,
    IndicesOption,
    MapOption,
    OnlyOption,
    StreamOption,
    with_settings,
)
from ranwatch.cli.options import (
    DEFAULT_BROKER,
    BrokerOption,
    ConfigOption,
    SetOption,
    settings_from,
)
from ranwatch.console.terminal.notes import note, progress
from ranwatch.core.calendar import MINUTE_MS, SECOND_MS
from ranwatch.core.errors import InputError
from ranwatch.core.records import TIME_COLUMNS
from ranwatch.core.settings import Settings
from ranwatch.formats.times import to_epoch_ms
from ranwatch.producers.importers.options import ImportOptions, parse_maps
from ranwatch.producers.publisher import Publisher, paced
from ranwatch.producers.trace.reader import Trace, trace_files
from ranwatch.producers.watch import Watcher
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.operator_input import KafkaInput
from ranwatch.streams.kafka.topics import INVENTORY_TOPICS
from ranwatch.streams.kafka.tuning import tune_process
from ranwatch.streams.order import abreast

_POLL_S = 1.0


def command(
    trace: Annotated[Path | None, typer.Argument(metavar="TRACE", help="A trace folder.")] = None,
    broker: BrokerOption = DEFAULT_BROKER,
    speed: Annotated[
        float | None, typer.Option(min=0.001, metavar="X", help="Times real time. Unset: full speed.")
    ] = None,
    shift_to: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Move the trace so that it starts then: `now` or ISO 8601."),
    ] = None,
    per_message: Annotated[int, typer.Option(min=1, metavar="N", help="Records in one Kafka message.")] = 500,
    watch: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="In place of a trace, import and send each file that arrives in DIR."
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the watcher's ledger and bad files. Unset: DIR/ranwatch."),
    ] = None,
    stream: StreamOption = None,
    maps: MapOption = None,
    date_order: DateOrderOption = None,
    indices: IndicesOption = None,
    only: OnlyOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Send a trace to Kafka, inventory first, or the files that arrive in a folder."""

    tune_process()

    settings = settings_from(config, with_settings(assignments, date_order=date_order), trace)
    brokers = Broker(broker, settings.kafka)
    if trace and not (watch or state or stream or maps or indices or only):
        publish_trace(trace, brokers, settings, speed, shift_to, per_message)
    elif watch and not (trace or speed or shift_to):
        options = ImportOptions(stream, parse_maps(maps or ()), indices, only=tuple(only or ()))
        publish_folder(watch, state, options, brokers, settings, per_message)
    else:
        raise InputError(
            "give a TRACE, which takes --speed and --shift-to, or --watch DIR, which takes --state, "
            "--stream, --map, --indices and --only"
        )


def publish_trace(
    path: Path,
    broker: Broker,
    settings: Settings,
    speed: float | None,
    shift_to: str | None,
    per_message: int,
) -> None:
    trace = Trace(path, settings)
    if not any(trace_files(path, name) for name in INVENTORY_TOPICS):
        trace.require_records()
    with Publisher(broker, settings, per_message) as publisher, progress("Publishing") as advance:
        trace.on_rejected = publisher.send_rejected
        steps = abreast({stream: trace.records(stream) for stream in trace.streams})
        first = next(steps, {})
        shift_ms = _shift_ms(shift_to, first, settings.timezone)
        shifted = cs.by_name(TIME_COLUMNS, require_all=False) + shift_ms
        publisher.send("cells", trace.cells.with_columns(shifted))
        publisher.send("maintenance", trace.maintenance.with_columns(shifted))
        # Feedback names incidents by id, and ids change with the times.
        for feedback in () if shift_ms else trace.inventory.feedback:
            KafkaInput(broker, settings).send_feedback(feedback)
        steps = chain([first], steps)
        for frames in paced(steps, speed) if speed else steps:
            for stream, records in frames.items():
                publisher.send(stream, records.with_columns(shifted), trace.recorded)
                advance(records.height, total=None if trace.recorded else trace.valid.total())
        publisher.mark_end()
    refusals = list(trace.first_refusals.values())
    if refusals and not trace.valid.total():
        raise InputError(f"no usable records: {refusals[0]}")
    counts = ", ".join(f"{count:,} {stream}" for stream, count in trace.valid.items())
    note(f"Sent {counts or 'no'} records.")
    for warning in publisher.timeliness.take_warnings():
        note(warning)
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


def publish_folder(
    folder: Path,
    state: Path | None,
    options: ImportOptions,
    broker: Broker,
    settings: Settings,
    per_message: int,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        closing(Watcher(folder, state, options, settings, note)) as watcher,
        # Rows of raw counters are mostly names, and shrink to a sixth or less.
        Publisher(broker, settings, per_message, compressed=True) as publisher,
        closing(InventoryTopics(broker, settings)) as inventory,
    ):
        note(f"Watching {folder}")
        while True:
            with broker.errors_explained():
                watcher.poll(publisher, lambda: inventory.current().latest.table, monotonic())
            for warning in publisher.timeliness.take_warnings():
                note(warning)
            sleep(_POLL_S)
