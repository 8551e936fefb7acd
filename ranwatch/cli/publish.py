"""`ranwatch publish`."""

from pathlib import Path
from typing import Annotated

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
    from ranwatch.streams.kafka.tuning import tune_process

    tune_process()
    from ranwatch.errors import InputError
    from ranwatch.streams.kafka.connection import Broker

    settings = settings_from(config, with_settings(assignments, date_order=date_order), trace)
    brokers = Broker(broker, settings.kafka)
    if trace and not (watch or state or stream or maps or indices or only):
        from ranwatch.cli.publish_run import publish_trace

        publish_trace(trace, brokers, settings, speed, shift_to, per_message)
    elif watch and not (trace or speed or shift_to):
        from ranwatch.cli.watch_run import publish_folder
        from ranwatch.producers.importers.options import ImportOptions, parse_maps

        options = ImportOptions(stream, parse_maps(maps or ()), indices, only=tuple(only or ()))
        publish_folder(watch, state, options, brokers, settings, per_message)
    else:
        raise InputError(
            "give a TRACE, which takes --speed and --shift-to, or --watch DIR, which takes --state, "
            "--stream, --map, --indices and --only"
        )
