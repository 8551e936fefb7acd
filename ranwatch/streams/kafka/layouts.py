"""The partition counts that the data topics have had, and how regions move when the count is raised.

A layout is a partition count: it fixes the home partition of every region. A move takes these steps.

1. The first worker that sees a new count writes it down.
2. Each old partition judges what its log holds under the old layout, and saves its last checkpoint.
3. It writes its regions out as parcels, one for each stream and new home, and then a `Departure`.
4. Once all old partitions have departed, each partition builds its state from its parcels and goes on.
   A record that still comes to a region's old partition is forwarded.

Counts and departures are on partition 0 of the manifests topic, so all workers see them in one order. If a
partition departs twice, because its worker was frozen, the first time counts.
"""

import logging
from threading import Lock
from time import monotonic
from uuid import uuid4

import msgspec

from ranwatch.streams.kafka.reading import LogReader, Tail
from ranwatch.streams.kafka.sending import Sender

log = logging.getLogger("ranwatch")
LAYOUT_PREFIX = "layout/"
"""It starts the keys of counts and departures on the manifests topic."""


class ChunkAddress(msgspec.Struct):
    """Where the chunks of a checkpoint or a parcel are, in one partition of the checkpoints topic."""

    key_prefix: str
    chunks: int
    first_offset: int
    last_offset: int
    checksum: int


class Departure(msgspec.Struct):
    """Says that a partition has left its layout for the next."""

    partition: int
    next_offsets: dict[str, int]
    """By stream: the messages before this were judged under the old layout."""
    parcels: dict[str, dict[int, ChunkAddress]]
    """By stream and new home."""


class _LayoutEntry(msgspec.Struct):
    partitions: int
    departure: Departure | None = None


class RegionsOnTheirWay(Exception):
    """A partition cannot start until others have departed."""


class Layouts:
    """What the manifests topic says about layouts. Any thread may call it."""

    def __init__(self, reader: LogReader) -> None:
        self.counts: list[int] = []
        """Oldest first, and so ascending."""
        self._departures: dict[tuple[int, int], Departure] = {}
        self._manifests, self._read_s = Tail(reader, [reader.partition("manifests", 0)]), float("-inf")
        self._lock = Lock()

    def refresh(self, max_age_s: float = 0) -> None:
        with self._lock:
            if monotonic() - self._read_s < max_age_s:
                return
            self._read_s = monotonic()
            for message in self._manifests.unread():
                if (message.key or b"").startswith(LAYOUT_PREFIX.encode()):
                    self._take(message.value or b"")

    def note_count(self, partitions: int, sender: Sender) -> None:
        self.refresh()
        if partitions > max(self.counts, default=0):
            self._append(_LayoutEntry(partitions), sender)

    def note_departure(self, partitions: int, departure: Departure, sender: Sender) -> None:
        self._append(_LayoutEntry(partitions, departure), sender)

    def after(self, partitions: int) -> int | None:
        return next((count for count in self.counts if count > partitions), None)

    def layout_of(self, partition: int) -> int:
        """The layout in which a partition runs now. Raises RegionsOnTheirWay."""
        layout = next(count for count in self.counts if count > partition)
        while (later := self.after(layout)) and (later, partition) in self._departures:
            layout = later
        if awaited := self.awaited_by(layout):
            raise RegionsOnTheirWay(f"regions have yet to leave partition {', '.join(map(str, awaited))}")
        return layout

    def awaited_by(self, layout: int) -> list[int]:
        """The partitions of the layout before that have not departed."""
        return [one for one in range(self._before(layout)) if (layout, one) not in self._departures]

    def departures_to(self, layout: int) -> list[Departure]:
        """Call this once none is awaited. The first layout has none."""
        return [self._departures[layout, one] for one in range(self._before(layout))]

    def _before(self, layout: int) -> int:
        return max((count for count in self.counts if count < layout), default=0)

    def _append(self, entry: _LayoutEntry, sender: Sender) -> None:
        # No key is used twice, so compaction keeps the order.
        sender.send("manifests", f"{LAYOUT_PREFIX}{uuid4().hex}", msgspec.json.encode(entry))
        sender.flush()
        self.refresh()

    def _take(self, value: bytes) -> None:
        try:
            entry = msgspec.json.decode(value, type=_LayoutEntry)
        except msgspec.MsgspecError:
            log.warning("An entry about partition counts in the manifests is damaged and is passed over")
            return
        if entry.departure:
            self._departures.setdefault((entry.partitions, entry.departure.partition), entry.departure)
        elif entry.partitions > max(self.counts, default=0):
            self.counts = [*self.counts, entry.partitions]
