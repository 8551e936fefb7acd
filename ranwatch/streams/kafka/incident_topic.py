"""The thread that keeps the incident topic equal to the fold over the alerts, and reading that topic."""

import logging
from collections.abc import Callable
from contextlib import closing
from threading import Event, Thread
from time import monotonic, sleep

import msgspec
from kafka.errors import KafkaError

from ranwatch.core.errors import InputError
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.failures import FAILURES, describe_failure
from ranwatch.streams.incidents.fold import KEPT_OVER, IncidentFold
from ranwatch.streams.incidents.incident import Incident, worst_first
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import ENTRY_TOPICS, InventoryTopics
from ranwatch.streams.kafka.reading import LogReader, Tail, decoded, newest
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import INCIDENTS_KEY

log = logging.getLogger("ranwatch")
_UPDATE_EVERY_S = 1.0
_RETRY_AFTER_S = 5.0
_MAX_VALUE_BYTES = 900_000
_NAMES_WHEN_TOO_LARGE = 1000
_LISTS = ("cells", "sites", "alert_ids")
_WRITER_READS = ("alerts", "incidents", *ENTRY_TOPICS)
_LONGEST_WAIT_S = 5.0
_EVENTS_FOLDED_PER_S = 10_000


def current_incidents(reader: LogReader, inventory: InventoryTopics) -> list[Incident]:
    """Worst first, with every alert and all feedback so far. Raises KafkaError.

    They come from the incident topic. Only if no worker keeps that up to date, or it holds an incident that
    was cut short, are they worked out from the whole alert topic.
    """
    if _writer_catches_up(reader):
        incidents = reader.current("incidents", Incident)
        if all(len(getattr(one, name)) != _NAMES_WHEN_TOO_LARGE for one in incidents for name in _LISTS):
            return worst_first(incidents)
    fold = IncidentFold(kept_over=KEPT_OVER)
    _fold_unread(fold, Tail(reader, reader.partitions("alerts")), inventory)
    return fold.incidents()


class IncidentPublisher(Thread):
    """Writes the incident topic while `is_our_turn`, which holds for one worker at a time.

    It saves nothing: a worker that takes over reads the alerts from their start. It also reads the incident
    topic, and writes only what differs, so whatever an earlier writer left there is put right.
    """

    def __init__(
        self, broker: Broker, inventory: InventoryTopics, sender: Sender, is_our_turn: Callable[[], bool]
    ) -> None:
        super().__init__(name="incidents", daemon=True)
        self.is_failing = False
        """For another reason than an absent broker."""
        self._broker, self._inventory, self._sender = broker, inventory, sender
        self._is_our_turn = is_our_turn
        self._stopping = Event()

    def run(self) -> None:
        while not self._stopping.wait(_UPDATE_EVERY_S):
            try:
                if self._is_our_turn():
                    with closing(LogReader(self._broker)) as reader:
                        self._publish(reader)
            except (KafkaError, TimeoutError, InputError) as error:
                log.warning("Incidents wait for the broker: %s", error)
                self._stopping.wait(_RETRY_AFTER_S)
            except FAILURES as error:
                log.error("Incidents cannot be worked out: %s", describe_failure(error))
                self.is_failing = True
                self._stopping.wait(_RETRY_AFTER_S)

    def stop(self) -> None:
        self._stopping.set()
        self.join(timeout=3)

    def _publish(self, reader: LogReader) -> None:
        alerts, topic = (Tail(reader, reader.partitions(name)) for name in ("alerts", "incidents"))
        fold, sender = IncidentFold(kept_over=KEPT_OVER), self._sender.for_another_thread()
        wanted: dict[str, Incident] = {}
        written: dict[str, int] = {}
        noted = None
        while self._is_our_turn():
            while (ends := _ends(reader)) == noted:
                if self._stopping.wait(_UPDATE_EVERY_S) or not self._is_our_turn():
                    return
            in_doubt = set()
            for message in topic.unread():
                in_doubt.add(key := (message.key or b"").decode(errors="replace"))
                written.pop(key, None)
                if message.value:
                    written[key] = hash(message.value)
            for key, incident in _fold_unread(fold, alerts, self._inventory).items():
                in_doubt.add(key)
                wanted.pop(key, None)
                if incident:
                    wanted[key] = incident
            # Removals come last, so that a reader never sees a merged fault without an incident.
            for key in sorted(in_doubt, key=lambda key: (key not in wanted, key)):
                value = _encoded(wanted[key]) if key in wanted else None
                if written.get(key) != (hash(value) if value else None):
                    sender.send("incidents", key, value)
            sender.flush()
            sender.send("manifests", INCIDENTS_KEY, msgspec.json.encode(noted := ends))
            sender.flush()
            self.is_failing = False
            if self._stopping.wait(_UPDATE_EVERY_S):
                return


def _fold_unread(fold: IncidentFold, alerts: Tail, inventory: InventoryTopics) -> dict[str, Incident | None]:
    fold.add(event for _, event in decoded(alerts.unread(), Alert))
    fold.set_inventory(inventory.current())
    return fold.update()


def _ends(reader: LogReader) -> dict[str, int]:
    parts = [(name, one) for name in _WRITER_READS for one in reader.partitions(name)]
    ends = dict.fromkeys(_WRITER_READS, 0)
    for (name, _), end in zip(parts, reader.ends(*(one for _, one in parts)), strict=True):
        ends[name] += end
    return ends


def _writer_catches_up(reader: LogReader) -> bool:
    """Waits until the writer has read all that the topics hold now, but no longer than a fold would take."""
    wanted, manifests = _ends(reader), Tail(reader, reader.partitions("manifests")[:1])
    deadline_s = monotonic() + min(wanted["alerts"] / _EVENTS_FOLDED_PER_S, _LONGEST_WAIT_S)
    while True:
        notes = (message for message in manifests.unread() if message.key == INCIDENTS_KEY.encode())
        for _, read_to in newest(notes, dict[str, int]):
            # A note that is beyond a topic's end is about an earlier topic of that name.
            if all(wanted[name] <= read_to.get(name, -1) <= end for name, end in _ends(reader).items()):
                return True
        if monotonic() >= deadline_s:
            return False
        sleep(0.1)


def _encoded(incident: Incident) -> bytes:
    """An incident too large for a message has its lists cut short. Its summary has the true counts."""
    value = msgspec.json.encode(incident)
    if len(value) <= _MAX_VALUE_BYTES:
        return value
    lists = {name: getattr(incident, name)[:_NAMES_WHEN_TOO_LARGE] for name in _LISTS}
    return msgspec.json.encode(msgspec.structs.replace(incident, **lists))
