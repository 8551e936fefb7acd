"""`ranwatch record`."""

import signal
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Annotated

import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption
from ranwatch.console.terminal.notes import note, progress
from ranwatch.core.settings import Settings
from ranwatch.producers.recorder import Recorder
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.recording import read_data_topics

_QUIET_AFTER_END_S = 3


def command(
    settings: Settings,
    out: Annotated[Path, typer.Option(metavar="TRACE", help="The folder to write.", show_default=False)],
    broker: BrokerOption = DEFAULT_BROKER,
    follow: Annotated[bool, typer.Option(help="Go on until Ctrl-C or the end of a published trace.")] = True,
    from_start: Annotated[bool, typer.Option("--from-start/--from-now", help="Where to begin.")] = True,
) -> None:
    """Save the live topics as a trace."""

    source, stopping, heard_s = Broker(broker, settings.kafka), Event(), monotonic()
    with source.errors_explained(), Recorder(out, source, settings) as recorder, progress("Recording"):
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stopping.set())
        are_live = not from_start
        for messages, caught_up, partitions in read_data_topics(source, follow, from_start):
            recorder.add(messages, are_live, partitions)
            are_live = caught_up
            heard_s = monotonic() if messages else heard_s
            if stopping.is_set() or (
                caught_up and recorder.has_ended and monotonic() - heard_s > _QUIET_AFTER_END_S
            ):
                break
        recorder.finish()
    note(f"Saved {recorder.lines.total():,} lines in {out}.")
