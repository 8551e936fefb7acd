"""`ranwatch incidents`, `ranwatch ack` and `ranwatch dismiss`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Annotated

import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption, RegionsOption
from ranwatch.console.terminal.incident_printer import print_incidents
from ranwatch.console.terminal.notes import note
from ranwatch.core.feedback import Action
from ranwatch.core.inventory import Cells
from ranwatch.core.settings import Settings
from ranwatch.streams.incidents.feedback_rules import feedback_on
from ranwatch.streams.incidents.incident import find_incident
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.incident_topic import current_incidents
from ranwatch.streams.kafka.inventory_topics import ENTRY_TOPICS, InventoryTopics
from ranwatch.streams.kafka.operator_input import KafkaInput, require_topics
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.reports import MonitorView

IdArgument = Annotated[
    str,
    typer.Argument(metavar="ID", help="The id of the incident or of one of its alerts, or its beginning."),
]
NoteOption = Annotated[str, typer.Option("--note", metavar="TEXT", help="Shown with the incident.")]


def command(
    settings: Settings,
    broker: BrokerOption = DEFAULT_BROKER,
    only_open: Annotated[
        bool, typer.Option("--open", help="Only those that last, whether acknowledged or not.")
    ] = False,
    region: RegionsOption = None,
) -> None:
    """Print the incidents, worst first."""

    with _topics(Broker(broker, settings.kafka), settings) as (reader, inventory):
        incidents = current_incidents(reader, inventory)
    wanted = [
        one
        for one in incidents
        if (one.is_active or not only_open) and (not region or set(region).intersection(one.regions))
    ]
    print_incidents(wanted)
    if not incidents:
        note("No incidents so far.")
    elif not wanted:
        # Without this note, a mistyped region would look like a healthy one.
        regions = ", ".join(sorted({name for one in incidents for name in one.regions}))
        note(f"None of the {len(incidents):,} incidents matches. They are in these regions: {regions}.")


def ack(
    settings: Settings,
    incident_id: IdArgument,
    broker: BrokerOption = DEFAULT_BROKER,
    text: NoteOption = "",
) -> None:
    """Say that someone has taken an incident. This also takes back a dismissal."""

    _answer("ack", incident_id, text, broker, settings)


def dismiss(
    settings: Settings,
    incident_id: IdArgument,
    broker: BrokerOption = DEFAULT_BROKER,
    text: NoteOption = "",
) -> None:
    """Say that an incident was no fault. The monitors learn that such hours are normal for its cells."""

    _answer("dismiss", incident_id, text, broker, settings)


def _answer(action: Action, incident_id: str, text: str, address: str, settings: Settings) -> None:
    broker = Broker(address, settings.kafka)
    with _topics(broker, settings) as (reader, inventory):
        incident = find_incident(current_incidents(reader, inventory), incident_id)
        views = [view for view in reader.current("views", MonitorView) if view.region in incident.regions]
        cells = inventory.current().latest if len(incident.regions) > 1 else Cells()
    reached_ms = max((view.watermark_ms or 0 for view in views), default=0)
    feedback = feedback_on(incident, action, text, datetime.now(UTC), cells, reached_ms)
    KafkaInput(broker, settings).send_feedback(feedback)
    done = "Dismissed" if action == "dismiss" else "Acknowledged"
    over = ", which is already over" if incident.end and action == "ack" else ""
    note(f"{done} {incident.id}{over}: {incident.summary}")


@contextmanager
def _topics(broker: Broker, settings: Settings) -> Iterator[tuple[LogReader, InventoryTopics]]:
    require_topics(broker, ["alerts", *ENTRY_TOPICS])
    with (
        broker.errors_explained(),
        closing(InventoryTopics(broker, settings)) as inventory,
        closing(LogReader(broker)) as reader,
    ):
        yield reader, inventory
