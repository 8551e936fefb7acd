"""`ranwatch alerts`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated

import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption, RegionsOption
from ranwatch.console.exporters.ves import FaultEvents
from ranwatch.console.following import topics_exist
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.notes import note
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Severity
from ranwatch.streams.alerts import SEVERITIES, Alert
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import decoded, read_topics


def command(
    settings: Settings,
    broker: BrokerOption = DEFAULT_BROKER,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new alerts at the end.")] = False,
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    region: RegionsOption = None,
    severity: Annotated[
        Severity, typer.Option(metavar="LEVEL", help="Only this and worse: critical, major, minor or info.")
    ] = "info",
    ves: Annotated[bool, typer.Option("--ves", help="Print VES fault events, one a line.")] = False,
) -> None:
    """Print the alert topic from its start."""

    kafka = Broker(broker, settings.kafka)

    def is_wanted(event: Alert) -> bool:
        is_chosen = (not kind or event.kind in kind) and (not region or event.region in region)
        return is_chosen and SEVERITIES.index(event.severity) <= SEVERITIES.index(severity)

    with suppress(KeyboardInterrupt):
        if topics_exist(kafka, ["alerts"], wait=follow):
            _print(kafka, is_wanted, follow, FaultEvents() if ves else AlertPrinter(settings.timezone))


def _print(
    broker: Broker, is_wanted: Callable[[Alert], bool], follow: bool, printer: AlertPrinter | FaultEvents
) -> None:
    seen: set[tuple[str, str]] = set()
    silent = True
    for messages, caught_up in read_topics(broker, ["alerts"], follow):
        events = [event for _, event in decoded(messages, Alert)]
        seen.update((event.kind, event.region) for event in events)
        printer.print(found := list(filter(is_wanted, events)))
        if silent and caught_up and not found:
            note(_why_nothing(seen))
        silent = silent and not (found or caught_up)


def _why_nothing(seen: Collection[tuple[str, str]]) -> str:
    """Without this note, a mistyped filter would look like a healthy network."""
    if not seen:
        return "No alerts so far."
    kinds, regions = (", ".join(sorted(set(names))) for names in zip(*seen, strict=True))
    return f"No alert so far matches. The topic has these kinds: {kinds}; regions: {regions}."
