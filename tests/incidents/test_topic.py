"""The commands read the incident topic while a worker keeps it up to date, and the alerts otherwise."""

from contextlib import closing

import pytest

from benchmarks.programs import wait_for
from ranwatch.streams.kafka import incident_topic
from ranwatch.streams.kafka.incident_topic import IncidentPublisher, current_incidents
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import ensure_topics
from tests.console.samples import send_alerts
from tests.incidents.alerts import alert


@pytest.fixture
def writer(deployment, monkeypatch):
    # As if the alert topic were long enough for the writer to be worth waiting for.
    monkeypatch.setattr(incident_topic, "_EVENTS_FOLDED_PER_S", 0.01)
    monkeypatch.setattr(incident_topic, "_LONGEST_WAIT_S", 60)
    monkeypatch.setattr(incident_topic, "_UPDATE_EVERY_S", 0.2)
    broker = deployment.broker
    ensure_topics(broker)
    with (
        closing(InventoryTopics(broker, deployment.settings)) as inventory,
        closing(Sender(broker)) as sender,
    ):
        writer = IncidentPublisher(broker, inventory, sender, lambda: True)
        writer.start()
        yield writer
        writer.stop()


def look(deployment):
    """The cells of each incident, and whether it took reading the alert topic."""
    broker, topics = deployment.broker, set()

    class WatchedReader(LogReader):
        def read(self, partition, *span):
            topics.add(partition.topic)
            return super().read(partition, *span)

    with (
        closing(WatchedReader(broker)) as reader,
        closing(InventoryTopics(broker, deployment.settings)) as inventory,
    ):
        incidents = current_incidents(reader, inventory)
    return {one.id: one.cells for one in incidents}, broker.topic("alerts") in topics


def test_the_alerts_are_read_only_when_the_incident_topic_is_behind(deployment, writer, monkeypatch):
    send_alerts(deployment.broker, *alert("a", "1A", 10))
    assert look(deployment) == ({"a": ["1A"]}, False)
    send_alerts(deployment.broker, *alert("b", "2A", 50))
    assert look(deployment) == ({"a": ["1A"], "b": ["2A"]}, False)
    writer.stop()
    monkeypatch.setattr(incident_topic, "_LONGEST_WAIT_S", 0.2)
    send_alerts(deployment.broker, *alert("c", "3A", 90))
    assert look(deployment) == ({"a": ["1A"], "b": ["2A"], "c": ["3A"]}, True)


def test_an_incident_that_was_cut_short_on_the_topic_is_still_given_whole(deployment, writer, monkeypatch):
    monkeypatch.setattr(incident_topic, "_MAX_VALUE_BYTES", 5000)
    cells = [f"{number:04}" for number in range(1200)]
    send_alerts(deployment.broker, *alert("a", cells, 10))
    assert len(wait_for(deployment.incidents, "the incident")["a"]["cells"]) == 1000
    assert look(deployment) == ({"a": cells}, True)
