"""What an engine has to publish. It is saved with the state that produced it, and only then sent."""

from collections.abc import Mapping
from hashlib import blake2b

import msgspec
import polars as pl

from ranwatch.monitors.base import Json
from ranwatch.streams.alerts import Alert
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.state_codec import encode_json

_IDENTITY = "ranwatch-event"
_APPEND_ONLY = ("alerts", "rejected")
# A file that is sent again would otherwise keep a task busy with one message per record.
_MOST_REJECTED_SINGLY = 1000
_REJECTED_BYTES = 400_000
_KEPT_REASON_CHARACTERS = 2000
_KEPT_RECORD_CHARACTERS = 100_000


class OutboxMessage(msgspec.Struct, array_like=True):
    """A message that is saved in a checkpoint before it is sent."""

    topic: str
    key: str
    value: bytes | None
    identity: bytes = b""
    """A digest by which a repeat is recognised. Empty on compacted topics, where a repeat is harmless."""


class Outbox:
    """The messages that follow from the state since its last checkpoint."""

    def __init__(
        self, messages: list[OutboxMessage], published_from: Mapping[str, int], reader: LogReader
    ) -> None:
        """Looks up what was published after `messages` were saved, so that nothing goes out twice."""
        self._messages = messages
        self._entries: dict[tuple[str, str, str], Json | None] = {}
        """By compacted topic, region and key. Only the last would stay, so no other is encoded or sent."""
        self.size_bytes = 0
        self.has_alerts = False
        partitions = {topic: reader.partition(topic, 0) for topic in _APPEND_ONLY}
        ends = dict(zip(partitions, reader.ends(*partitions.values()), strict=True))
        # Alerts always, since after a fall back to an older checkpoint they are worked out again.
        in_doubt = published_from.keys() & {"alerts", *(message.topic for message in messages)}
        self._already_out = {
            dict(message.headers).get(_IDENTITY)
            for topic in in_doubt
            for message in reader.read(partitions[topic], published_from[topic], ends[topic])
        }
        self.published_from = ends | {topic: published_from[topic] for topic in in_doubt}

    @property
    def is_empty(self) -> bool:
        return not (self._messages or self._entries)

    @property
    def messages(self) -> list[OutboxMessage]:
        for (topic, region, key), entry in self._entries.items():
            value = None if entry is None else encode_json({"region": region, **entry})
            self._add(OutboxMessage(topic, f"{region}/{key}", value))
        self._entries = {}
        return self._messages

    def add_alerts(self, events: list[Alert]) -> None:
        for event in events:
            detail = sorted(event.evidence) if event.state == "updated" else []
            told_apart = msgspec.json.encode([event.id, event.state, event.time, event.cells, detail])
            self._add(OutboxMessage("alerts", event.id, msgspec.json.encode(event), _digest(told_apart)))
            self.has_alerts = True

    def add_rejected(self, stream: str, partition: int, rejected: pl.DataFrame) -> None:
        rows = rejected.select(
            stream=pl.lit(stream),
            partition=pl.lit(partition),
            offset=pl.col("_position") // LINES_PER_OFFSET,
            line=pl.col("_position") % LINES_PER_OFFSET + 1,
            reason=pl.col("_reason").str.head(_KEPT_REASON_CHARACTERS),
            record=pl.col("_record").str.head(_KEPT_RECORD_CHARACTERS),
        )
        lines = rows.write_ndjson().encode().split(b"\n")[:-1]
        step = 1 if len(lines) <= _MOST_REJECTED_SINGLY else max(1, _REJECTED_BYTES // max(map(len, lines)))
        for start in range(0, len(lines), step):
            value = b"\n".join(lines[start : start + step])
            self._add(OutboxMessage("rejected", stream, value, _digest(value)))

    def add_entries(self, topic: str, region: str, entries: Mapping[str, Json | None]) -> None:
        self._entries |= {(topic, region, key): entry for key, entry in entries.items()}

    def publish(self, sender: Sender) -> None:
        last_sent = {}
        for message in sorted(self.messages, key=lambda message: message.topic != "alerts"):
            if not message.identity:
                sender.send(message.topic, message.key, message.value)
            elif message.identity not in self._already_out:
                headers = [(_IDENTITY, message.identity)]
                if future := sender.send(message.topic, message.key, message.value, headers=headers):
                    last_sent[message.topic] = future
        sender.flush()
        self.published_from |= {topic: future.get().offset + 1 for topic, future in last_sent.items()}
        self._messages, self.size_bytes, self.has_alerts = [], 0, False

    def _add(self, message: OutboxMessage) -> None:
        self._messages.append(message)
        self.size_bytes += len(message.value or b"")


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=12).hexdigest().encode()
