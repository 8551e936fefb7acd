"""`ranwatch alerts`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption, ConfigOption, SetOption, settings_from
from ranwatch.console.exporters.ves import FaultEvents
from ranwatch.console.following import topics_exist
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.notes import note
from ranwatch.monitors.base import Severity
from ranwatch.streams.alerts import SEVERITIES, Alert
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import decoded, read_topics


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

    kafka = Broker(broker, settings_from(config, assignments).kafka)
    with suppress(KeyboardInterrupt):
        print_alerts(kafka, Wanted(kind or (), region or (), severity), follow, ves)


@dataclass(frozen=True)
class Wanted:
    """No kinds, or no regions, means all."""

    kinds: Collection[str]
    regions: Collection[str]
    least_severity: Severity

    def __contains__(self, event: Alert) -> bool:
        return (
            (not self.kinds or event.kind in self.kinds)
            and (not self.regions or event.region in self.regions)
            and SEVERITIES.index(event.severity) <= SEVERITIES.index(self.least_severity)
        )


def print_alerts(broker: Broker, wanted: Wanted, follow: bool, ves: bool) -> None:
    if not topics_exist(broker, ["alerts"], wait=follow):
        return
    printer, faults = AlertPrinter(), FaultEvents()
    seen: set[tuple[str, str]] = set()
    silent = True
    for messages, caught_up in read_topics(broker, ["alerts"], follow):
        events = list(decoded(messages, Alert))
        seen.update((event.kind, event.region) for _, event in events)
        found = [(message, event) for message, event in events if event in wanted]
        if ves:
            lines = msgspec.json.Encoder().encode_lines([faults.convert(event) for _, event in found])
            typer.echo(lines, nl=False)
        else:
            printer.print(event for _, event in found)
        if silent and caught_up and not found:
            note(_why_nothing(seen))
        silent = silent and not (found or caught_up)


def _why_nothing(seen: Collection[tuple[str, str]]) -> str:
    """Or a mistyped filter would look like a healthy network."""
    if not seen:
        return "No alerts so far."
    kinds, regions = (", ".join(sorted(set(names))) for names in zip(*seen, strict=True))
    return f"No alert so far matches. The topic has these kinds: {kinds}; regions: {regions}."
