"""Where an engine's state is kept: chunks in one compacted topic, and a manifest in another.

Checkpoints alternate between two slots of keys, so compaction always leaves the last two. A manifest is
written only after its chunks, and says where they are, so a restore reads nothing else.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar
from zlib import crc32

import cramjam
import msgspec
import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.streams.engine.core import SavedEngine
from ranwatch.streams.engine.life_cycle import AlertState
from ranwatch.streams.kafka.layouts import LAYOUT_PREFIX, ChunkAddress
from ranwatch.streams.kafka.outbox import OutboxMessage
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import INCIDENTS_KEY
from ranwatch.streams.migrations.version_1 import SLOW_ENGINES, checkpoint_from_version_1
from ranwatch.streams.state_codec import decode_state, encode_state

T = TypeVar("T")
FORMAT_VERSION = 2
_CHUNK_BYTES = 900_000
log = logging.getLogger("ranwatch")


class Checkpoint(msgspec.Struct):
    """One engine's state, with what it has yet to publish."""

    engine: SavedEngine = msgspec.field(default_factory=SavedEngine)
    outbox: list[OutboxMessage] = []
    published_from: dict[str, int] = {}
    """By topic, an offset before which nothing was published that follows from this state."""
    rejection_alerts: AlertState = msgspec.field(default_factory=AlertState)
    layout: int = 0
    """The partition count for which it holds. 0 means the first that there was."""
    carried: dict[str, pl.DataFrame] = {}
    """By region: the open records that it brought from another partition."""


class CheckpointManifest(msgspec.Struct, order=True):
    """Says where the chunks of a checkpoint are."""

    epoch: int
    """One more with each owner, so that a frozen worker's late checkpoint never wins."""
    sequence: int
    engine: str
    slot: int
    chunks: int
    first_offset: int
    last_offset: int
    checksum: int
    format_version: int = FORMAT_VERSION


def pack(checkpoint: Checkpoint) -> bytes:
    return bytes(cramjam.zstd.compress(encode_state(checkpoint), level=1))


def unpack(data: bytes) -> Checkpoint:
    return decode_state(bytes(cramjam.zstd.decompress(data)), Checkpoint)


def unpack_version_1(stream: str, packed: Mapping[str, bytes]) -> Checkpoint:
    """`packed` has the checkpoint of each of the stream's engines, by name."""
    old = {name: decode_state(bytes(cramjam.zstd.decompress(data)), dict) for name, data in packed.items()}
    return decode_state(encode_state(checkpoint_from_version_1(stream, old)), Checkpoint)


def read_manifests(
    reader: LogReader, partition: int, on_damage: Callable[[], None]
) -> list[CheckpointManifest]:
    """Newest first."""
    manifests = []
    for message in reader.read(reader.partition("manifests", partition)):
        if (message.key or b"").startswith((LAYOUT_PREFIX.encode(), INCIDENTS_KEY.encode())):
            continue
        try:
            manifests.append(msgspec.json.decode(message.value or b"", type=CheckpointManifest))
        except msgspec.MsgspecError:
            log.warning("A manifest on partition %d is damaged and is passed over", partition)
            on_damage()
    if (version := max((one.format_version for one in manifests), default=0)) > FORMAT_VERSION:
        raise InputError(f"the checkpoints have format version {version}, which needs a newer ranwatch")
    return sorted(manifests, reverse=True)


def send_chunks(sender: Sender, partition: int, key_prefix: str, data: bytes) -> ChunkAddress:
    """Returns once the broker has them."""
    sent = [
        sender.send("checkpoints", f"{key_prefix}{number}", data[start : start + _CHUNK_BYTES], partition)
        for number, start in enumerate(range(0, len(data), _CHUNK_BYTES))
    ]
    sender.flush()
    return ChunkAddress(key_prefix, len(sent), sent[0].get().offset, sent[-1].get().offset, crc32(data))


def read_chunks(reader: LogReader, partition: int, at: ChunkAddress) -> bytes:
    """Raises ValueError if they are not what was sent."""
    messages = reader.read(reader.partition("checkpoints", partition), at.first_offset, at.last_offset + 1)
    prefix = at.key_prefix.encode()
    data = b"".join(one.value or b"" for one in messages if (one.key or b"").startswith(prefix))
    if crc32(data) != at.checksum:
        raise ValueError("its checksum differs")
    return data


class CheckpointStore:
    """The checkpoints of one engine on one partition."""

    def __init__(
        self,
        engine: str,
        partition: int,
        manifests: list[CheckpointManifest],
        reader: LogReader,
        sender: Sender,
    ) -> None:
        self._engine, self._partition, self._reader, self._sender = engine, partition, reader, sender
        self._manifests = [manifest for manifest in manifests if manifest.engine == engine]
        self._slow_manifests = [one for one in manifests if one.engine == SLOW_ENGINES.get(engine)]
        self._epoch = self._manifests[0].epoch + 1 if self._manifests else 0
        self._sequence = self._slot = 0
        self._chunks_in_slot = {one.slot: one.chunks for one in reversed(self._manifests)}

    def restore(self, build: Callable[[Checkpoint], T], on_damage: Callable[[], None]) -> T:
        """Build from the newest checkpoint that is whole, or from an empty one."""
        manifests, self._manifests = self._manifests, []
        for manifest in manifests:
            try:
                data = self._data(manifest)
                built = build(unpack(data) if manifest.format_version > 1 else self._upgraded(data))
            except (ValueError, msgspec.MsgspecError) as error:
                remedy = "starting afresh" if manifest is manifests[-1] else "falling back to the one before"
                whose = f"{self._engine} on partition {self._partition}"
                log.warning("A checkpoint of %s is damaged (%s); %s", whose, error, remedy)
                on_damage()
            else:
                self._slot = 1 - manifest.slot
                return built
        return build(Checkpoint(published_from={"alerts": 0} if manifests else {}))

    def write_chunks(self, packed: bytes) -> CheckpointManifest:
        slot = self._slot
        at = send_chunks(self._sender, self._partition, f"{self._engine}/{slot}/", packed)
        for surplus in range(at.chunks, self._chunks_in_slot.get(slot, 0)):
            self._sender.send("checkpoints", f"{at.key_prefix}{surplus}", None, self._partition)
        self._chunks_in_slot[slot] = at.chunks
        self._sequence += 1
        where = (at.chunks, at.first_offset, at.last_offset, at.checksum)
        return CheckpointManifest(self._epoch, self._sequence, self._engine, slot, *where)

    def write_manifest(self, manifest: CheckpointManifest) -> None:
        self._sender.send(
            "manifests", f"{self._engine}/{manifest.slot}", msgspec.json.encode(manifest), self._partition
        )
        self._sender.flush()
        self._slot = 1 - manifest.slot

    def _upgraded(self, data: bytes) -> Checkpoint:
        packed = {self._engine: data}
        for manifest in reversed(self._slow_manifests):
            with suppress(ValueError):
                packed[manifest.engine] = self._data(manifest)
        return unpack_version_1(self._engine, packed)

    def _data(self, manifest: CheckpointManifest) -> bytes:
        where = (manifest.chunks, manifest.first_offset, manifest.last_offset, manifest.checksum)
        address = ChunkAddress(f"{manifest.engine}/{manifest.slot}/", *where)
        return read_chunks(self._reader, self._partition, address)
