"""`ranwatch alerts`."""

from contextlib import suppress
from typing import Annotated, Literal

import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption, ConfigOption, SetOption, settings_from


def command(
    broker: BrokerOption = DEFAULT_BROKER,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new alerts at the end.")] = False,
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this region. May be repeated.")
    ] = None,
    severity: Annotated[
        Literal["critical", "major", "minor", "info"], typer.Option(help="Only this severity and worse.")
    ] = "info",
    ves: Annotated[bool, typer.Option("--ves", help="Print VES fault events, one a line.")] = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Print the alert topic from its start."""
    import msgspec

    from ranwatch.console.following import decoded, topics_exist
    from ranwatch.console.messages import SEVERITIES, AlertEvent
    from ranwatch.console.terminal import AlertPrinter
    from ranwatch.console.ves import FaultEvents
    from ranwatch.streams.kafka.connection import Broker
    from ranwatch.streams.kafka.reading import read_topics

    def wanted(event: AlertEvent) -> bool:
        return (
            (not kind or event.kind in kind)
            and (not region or event.region in region)
            and SEVERITIES.index(event.severity) <= SEVERITIES.index(severity)
        )

    kafka = Broker(broker, settings_from(config, assignments).kafka)
    printer, faults = AlertPrinter(), FaultEvents()
    with suppress(KeyboardInterrupt):
        if not topics_exist(kafka, ["alerts"], wait=follow):
            return
        for messages, _ in read_topics(kafka, ["alerts"], follow):
            found = [(message, event) for message, event in decoded(messages, AlertEvent) if wanted(event)]
            if ves:
                lines = msgspec.json.Encoder().encode_lines([faults.convert(event) for _, event in found])
                typer.echo(lines, nl=False)
            else:
                printer.print(msgspec.json.decode(message.value) for message, _ in found)
