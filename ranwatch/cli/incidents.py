"""`ranwatch incidents`, `ranwatch ack` and `ranwatch dismiss`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Annotated

import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption, ConfigOption, SetOption, settings_from
from ranwatch.console.terminal.incident_printer import print_incidents
from ranwatch.console.terminal.notes import note
from ranwatch.core.feedback import Action
from ranwatch.core.settings import Settings
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.incident_topic import IncidentReader
from ranwatch.streams.kafka.inventory_topics import ENTRY_TOPICS, InventoryTopics
from ranwatch.streams.kafka.operator_input import KafkaInput, require_topics

IdArgument = Annotated[
    str,
    typer.Argument(metavar="ID", help="The id of the incident or of one of its alerts, or its beginning."),
]
NoteOption = Annotated[str, typer.Option("--note", metavar="TEXT", help="Shown with the incident.")]


def command(
    broker: BrokerOption = DEFAULT_BROKER,
    only_open: Annotated[
        bool, typer.Option("--open", help="Only those that last, whether acknowledged or not.")
    ] = False,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this region. May be repeated.")
    ] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Print the incidents, worst first."""

    settings = settings_from(config, assignments)
    with _reader(Broker(broker, settings.kafka), settings) as reader:
        incidents = reader.fold.incidents()
    wanted = [
        one
        for one in incidents
        if (one.is_active or not only_open) and (not region or set(region).intersection(one.regions))
    ]
    print_incidents(wanted)
    if not incidents:
        note("No incidents so far.")
    elif not wanted:
        # Or a mistyped region would look like a healthy one.
        regions = ", ".join(sorted({name for one in incidents for name in one.regions}))
        note(f"None of the {len(incidents):,} incidents matches. They are in these regions: {regions}.")


def ack(
    incident_id: IdArgument,
    broker: BrokerOption = DEFAULT_BROKER,
    text: NoteOption = "",
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Say that someone has taken an incident. This also takes back a dismissal."""

    _answer("ack", incident_id, text, broker, settings_from(config, assignments))


def dismiss(
    incident_id: IdArgument,
    broker: BrokerOption = DEFAULT_BROKER,
    text: NoteOption = "",
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Say that an incident was no fault. The monitors learn that such hours are normal for its cells."""

    _answer("dismiss", incident_id, text, broker, settings_from(config, assignments))


def _answer(action: Action, incident_id: str, text: str, address: str, settings: Settings) -> None:
    broker = Broker(address, settings.kafka)
    with _reader(broker, settings) as reader:
        incident = reader.fold.find(incident_id)
        reached_ms = reader.reached_ms(incident.regions) if action == "dismiss" else 0
        feedback = reader.fold.feedback(action, incident.id, text, datetime.now(UTC), reached_ms)
    KafkaInput(broker, settings).send_feedback(feedback)
    done = "Dismissed" if action == "dismiss" else "Acknowledged"
    over = ", which is already over" if incident.end and action == "ack" else ""
    note(f"{done} {incident.id}{over}: {incident.summary}")


@contextmanager
def _reader(broker: Broker, settings: Settings) -> Iterator[IncidentReader]:
    """It folds the alerts itself, so the answer is current even while the incident topic lags."""
    require_topics(broker, ["alerts", *ENTRY_TOPICS])
    with (
        broker.errors_explained(),
        closing(InventoryTopics(broker, settings)) as inventory,
        closing(IncidentReader(broker, inventory)) as reader,
    ):
        reader.update()
        yield reader
