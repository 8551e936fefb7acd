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
        Literal["critical", "major", "minor", "info"],
        typer.Option(metavar="LEVEL", help="Only this and worse: critical, major, minor or info."),
    ] = "info",
    ves: Annotated[bool, typer.Option("--ves", help="Print VES fault events, one a line.")] = False,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Print the alert topic from its start."""
    from ranwatch.cli.alerts_run import Wanted, print_alerts
    from ranwatch.streams.kafka.connection import Broker

    kafka = Broker(broker, settings_from(config, assignments).kafka)
    with suppress(KeyboardInterrupt):
        print_alerts(kafka, Wanted(kind or (), region or (), severity), follow, ves)
