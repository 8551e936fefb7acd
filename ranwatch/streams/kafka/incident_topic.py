"""The fold over Kafka's topics, and the thread that keeps the incident topic equal to it."""

import logging
from collections.abc import Callable, Collection
from contextlib import closing
from hashlib import blake2b
from threading import Event, Thread

import msgspec
from kafka.errors import KafkaError

from ranwatch.core.errors import InputError
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.failures import FAILURES, describe_failure
from ranwatch.streams.incidents.fold import KEPT_OVER, IncidentFold
from ranwatch.streams.incidents.incident import Incident
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.reading import LogReader, Tail, decoded
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.reports import MonitorView

log = logging.getLogger("ranwatch")
_UPDATE_EVERY_S = 1.0
_RETRY_AFTER_S = 5.0
_MAX_VALUE_BYTES = 900_000
_NAMES_WHEN_TOO_LARGE = 1000


class IncidentReader:
    """Works out the incidents from the alert topic and the inventory. It needs no other process."""

    def __init__(self, broker: Broker, inventory: InventoryTopics) -> None:
        self.fold = IncidentFold(kept_over=KEPT_OVER)
        self.log_reader = LogReader(broker)
        self._inventory = inventory
        self._alerts = Tail(self.log_reader, self.log_reader.partitions("alerts"))

    def update(self) -> dict[str, Incident | None]:
        """Read to the end of the topics, and give what changed. Raises KafkaError."""
        self.fold.add(event for _, event in decoded(self._alerts.unread(), Alert))
        self.fold.set_inventory(self._inventory.current())
        return self.fold.update()

    def reached_ms(self, regions: Collection[str]) -> int:
        """The latest event time that a worker has judged in these regions, or 0."""
        views = self.log_reader.current("views", MonitorView)
        return max((view.watermark_ms or 0 for view in views if view.region in regions), default=0)

    def close(self) -> None:
        self.log_reader.close()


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
                    with closing(IncidentReader(self._broker, self._inventory)) as reader:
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

    def _publish(self, reader: IncidentReader) -> None:
        topic = Tail(reader.log_reader, reader.log_reader.partitions("incidents"))
        sender = self._sender.for_another_thread()
        wanted: dict[str, Incident] = {}
        written: dict[str, bytes] = {}
        while self._is_our_turn():
            in_doubt = set()
            for message in topic.unread():
                in_doubt.add(key := (message.key or b"").decode(errors="replace"))
                written.pop(key, None)
                if message.value:
                    written[key] = _digest(message.value)
            for key, incident in reader.update().items():
                in_doubt.add(key)
                wanted.pop(key, None)
                if incident:
                    wanted[key] = incident
            # Removals come last, so that a reader never sees a merged fault without an incident.
            for key in sorted(in_doubt, key=lambda key: (key not in wanted, key)):
                value = _encoded(wanted[key]) if key in wanted else None
                if written.get(key) != (_digest(value) if value else None):
                    sender.send("incidents", key, value)
            sender.flush()
            self.is_failing = False
            if self._stopping.wait(_UPDATE_EVERY_S):
                return


def _encoded(incident: Incident) -> bytes:
    """One that no broker would take by default has its lists cut short. Its summary has the true counts."""
    value = msgspec.json.encode(incident)
    if len(value) <= _MAX_VALUE_BYTES:
        return value
    lists = {
        name: getattr(incident, name)[:_NAMES_WHEN_TOO_LARGE] for name in ("cells", "sites", "alert_ids")
    }
    return msgspec.json.encode(msgspec.structs.replace(incident, **lists))


def _digest(value: bytes) -> bytes:
    return blake2b(value, digest_size=12).digest()
