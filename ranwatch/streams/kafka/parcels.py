"""Regions on their way to another partition. layouts.py has the steps of a move.

A region's state names its open records by their positions in its partition's log, which mean nothing on
another partition. So a parcel carries those records, and they stay in the new partition's checkpoints until
their windows have closed.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from uuid import uuid4

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.core.inventory import Inventory
from ranwatch.streams.by_region import by_region
from ranwatch.streams.engine.core import SavedEngine
from ranwatch.streams.engine.region import SavedRegion
from ranwatch.streams.kafka.checkpoints import Checkpoint, pack, read_chunks, send_chunks, unpack
from ranwatch.streams.kafka.layouts import ChunkAddress, Departure
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, decode_or_reject
from ranwatch.streams.kafka.reading import LogReader, Message
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import home_partition
from ranwatch.streams.windows.held import HeldPositions

log = logging.getLogger("ranwatch")
_DECODED_AT_A_TIME_BYTES = 6 << 20


def still_held(carried: Mapping[str, pl.DataFrame], engine: SavedEngine) -> dict[str, pl.DataFrame]:
    """Those of the carried records whose windows are still open."""
    held = {name: _held_among(rows, engine.regions[name]) for name, rows in carried.items()}
    return {name: rows for name, rows in held.items() if rows.height}


def split_into_parcels(
    checkpoint: Checkpoint, partition: int, layout: int, logged: Iterable[pl.DataFrame]
) -> dict[int, Checkpoint]:
    """By new home. `logged` has the partition's records from the checkpoint's resume position on.

    The parcel for the partition itself is its checkpoint without the regions that leave.
    """
    engine = checkpoint.engine
    homes = {name: home_partition(name, layout) for name in engine.regions}
    leaving = {name: region for name, region in engine.regions.items() if homes[name] != partition}
    held = {name: [checkpoint.carried[name]] if name in checkpoint.carried else [] for name in leaving}
    # Carried records have borrowed the positions of others in the log.
    borrowed_to = {name: parts[0]["_position"][-1] for name, parts in held.items() if parts}
    for records in logged if leaving else ():
        for name, rows in by_region(records):
            if name in leaving:
                own = rows.filter(pl.col("_position") > borrowed_to.get(name, -1))
                held[name].append(_held_among(own, leaving[name]))
    staying = {name: region for name, region in engine.regions.items() if name not in leaving}
    parcels = {
        partition: msgspec.structs.replace(
            checkpoint,
            engine=msgspec.structs.replace(engine, regions=staying),
            carried={name: rows for name, rows in checkpoint.carried.items() if name in staying},
        )
    }
    for name, region in leaving.items():
        parcel = parcels.setdefault(homes[name], Checkpoint())
        parcel.engine.regions[name] = region
        if parts := [rows for rows in held[name] if rows.height]:
            parcel.carried[name] = pl.concat(parts, how="diagonal")
    return parcels


def merge_parcels(own: Checkpoint, others: Iterable[Checkpoint]) -> Checkpoint:
    """Adds the regions that arrive to a partition's own checkpoint."""
    for parcel in others:
        for name, region in parcel.engine.regions.items():
            # A release that did not move regions may have left an outdated copy on another partition.
            if name in own.engine.regions and _newest_ms(own.engine.regions[name]) >= _newest_ms(region):
                continue
            rows = parcel.carried.get(name, pl.DataFrame(schema={"_position": pl.Int64}))
            # They go just before whatever this partition reads next.
            positions = own.engine.next_position + np.arange(-rows.height, 0)
            _renumber(region, rows["_position"].to_numpy(), positions, own.engine.next_position)
            own.engine.regions[name] = region
            own.carried[name] = rows.with_columns(_position=positions)
    own.carried = still_held(own.carried, own.engine)
    return own


class ParcelPost:
    """Sends and collects the parcels of one stream on one partition."""

    def __init__(self, stream: str, partition: int, reader: LogReader, sender: Sender) -> None:
        self._stream, self._partition, self._reader, self._sender = stream, partition, reader, sender

    def send(self, checkpoint: Checkpoint, layout: int, inventory: Inventory) -> dict[int, ChunkAddress]:
        logged = (
            decode_or_reject(self._stream, messages, inventory).records
            for messages in self._unfinished_messages(checkpoint.engine)
        )
        return {
            home: send_chunks(self._sender, home, f"parcel/{uuid4().hex}/", pack(parcel))
            for home, parcel in split_into_parcels(checkpoint, self._partition, layout, logged).items()
        }

    def collect(self, departures: list[Departure], on_damage: Callable[[], None]) -> Checkpoint:
        own, others = Checkpoint(), []
        for sender, address in self._addressed_to_us(departures):
            try:
                data = read_chunks(self._reader, self._partition, address)
            except ValueError:
                whose = f"{self._stream} that partition {sender} left for partition {self._partition}"
                log.warning("The state of %s is damaged; it is learnt anew", whose)
                on_damage()
                own.published_from["alerts"] = 0
                continue
            if sender == self._partition:
                own = unpack(data)
            else:
                others.append(unpack(data))
        return merge_parcels(own, others)

    def discard(self, departures: list[Departure]) -> None:
        """Call this once checkpoints hold what the parcels did."""
        for _, address in self._addressed_to_us(departures):
            for number in range(address.chunks):
                self._sender.send("checkpoints", f"{address.key_prefix}{number}", None, self._partition)
        self._sender.flush()

    def _addressed_to_us(self, departures: list[Departure]) -> Iterator[tuple[int, ChunkAddress]]:
        for departure in departures:
            if address := departure.parcels[self._stream].get(self._partition):
                yield departure.partition, address

    def _unfinished_messages(self, engine: SavedEngine) -> Iterator[list[Message]]:
        start, end = engine.resume_position // LINES_PER_OFFSET, engine.next_position // LINES_PER_OFFSET
        messages, size_bytes = [], 0
        for message in self._reader.read(self._reader.partition(self._stream, self._partition), start, end):
            messages.append(message)
            size_bytes += len(message.value or b"")
            if size_bytes > _DECODED_AT_A_TIME_BYTES:
                yield messages
                messages, size_bytes = [], 0
        if messages:
            yield messages


def _held_among(rows: pl.DataFrame, region: SavedRegion) -> pl.DataFrame:
    return rows.filter(np.isin(rows["_position"].to_numpy(), region.windower.held.all()))


def _newest_ms(region: SavedRegion) -> float:
    return region.windower.timeline.newest_ms


def _renumber(region: SavedRegion, old: Ints, new: Ints, next_position: int) -> None:
    """Held records that are not in `old` were deleted by retention, and are forgotten."""
    windower, steps = region.windower, {}
    for queue in windower.held.steps:
        positions = windower.held.of(queue)
        steps[queue] = np.diff(new[old.searchsorted(positions[np.isin(positions, old)])], prepend=0)
    windower.held = HeldPositions(steps)
    # Each mark keeps its place among the held records.
    earlier, later = next_position - len(old) - 1 + old.searchsorted(windower.timeline.stepped_at, "right")
    windower.timeline.stepped_at = int(earlier), int(later)
