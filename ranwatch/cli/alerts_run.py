"""The alert topic, filtered, to standard output."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
import typer

from ranwatch.console.alert_printer import AlertPrinter
from ranwatch.console.following import decoded, topics_exist
from ranwatch.console.messages import SEVERITIES, AlertEvent
from ranwatch.console.terminal import note
from ranwatch.console.ves import FaultEvents
from ranwatch.monitors.base import Severity
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import read_topics


@dataclass(frozen=True)
class Wanted:
    """No kinds, or no regions, means all."""

    kinds: Collection[str]
    regions: Collection[str]
    least_severity: Severity

    def __contains__(self, event: AlertEvent) -> bool:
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
        events = list(decoded(messages, AlertEvent))
        seen.update((event.kind, event.region) for _, event in events)
        found = [(message, event) for message, event in events if event in wanted]
        if ves:
            lines = msgspec.json.Encoder().encode_lines([faults.convert(event) for _, event in found])
            typer.echo(lines, nl=False)
        else:
            printer.print(msgspec.json.decode(message.value) for message, _ in found)
        if silent and caught_up and not found:
            note(_why_nothing(seen))
        silent = silent and not (found or caught_up)


def _why_nothing(seen: Collection[tuple[str, str]]) -> str:
    """Or a mistyped filter would look like a healthy network."""
    if not seen:
        return "No alerts so far."
    kinds, regions = (", ".join(sorted(set(names))) for names in zip(*seen, strict=True))
    return f"No alert so far matches. The topic has these kinds: {kinds}; regions: {regions}."
