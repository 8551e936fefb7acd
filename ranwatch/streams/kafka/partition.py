"""One partition of the data topics: its stream tasks, and the way from fetched messages to them."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Lock
from time import monotonic

import polars as pl
from kafka.errors import KafkaError

from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DATA_STREAMS
from ranwatch.formats.json_lines import encode_lines, with_iso_times
from ranwatch.formats.validate import Checked, as_rejected
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import monitors_by_stream
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.kafka.checkpoints import read_manifests
from ranwatch.streams.kafka.layouts import Departure
from ranwatch.streams.kafka.messages import LINES_PER_OFFSET, by_home, decode_or_reject
from ranwatch.streams.kafka.reading import Message
from ranwatch.streams.kafka.services import Services
from ranwatch.streams.kafka.stream_task import Delivery, StreamTask
from ranwatch.streams.kafka.topics import home_partition
from ranwatch.streams.reports import Snapshot, combined
from ranwatch.streams.routing import guests_of

log = logging.getLogger("ranwatch")
_STALLED_AFTER_S = 3.0
_LOOK_FOR_LAYOUT_EVERY_S = 5.0
# A number with its quotes, colon and comma.
_BYTES_PER_VALUE = 32


class Partition:
    """One partition in one layout, restored from its checkpoints when it is made.

    It checks the offsets that it is given. Messages that it has seen are skipped, and after a gap, or
    when the messages that it knows of do not come, it seeks back to the first that it lacks.
    """

    def __init__(self, number: int, layout: int, services: Services) -> None:
        self.number, self._layout, self._services = number, layout, services
        self.started_s = monotonic()
        self.failed_stream: str | None = None
        self._commit_lock = Lock()
        self._is_closed = False
        board = AdviceBoard()
        manifests = read_manifests(services.reader, number, services.count_damage)
        self.tasks = {
            stream: StreamTask(
                EngineSetup(stream, monitors, services.settings, board, has_threads=True),
                number,
                layout,
                services,
                manifests,
                self._commit,
            )
            for stream, monitors in monitors_by_stream(services.settings).items()
        }
        self._expected = self._resume_offsets()
        self._delivered_to = {stream: task.next_offset for stream, task in self.tasks.items()}
        """By stream: the messages before this have been forwarded, and are in the task's state or inbox."""
        self._next_layout = services.layouts.after(layout)
        self._last_offsets = {stream: self._end_of(stream) for stream in self.tasks if self._next_layout}
        """By stream, if there is a next layout: how far to read before the partition departs."""
        self._taken_s: dict[str, float | None] = dict.fromkeys(DATA_STREAMS, monotonic())
        self._commit()

    def run(self) -> None:
        """Until `close`, a new layout, or a task's failure, which is raised once all tasks have stopped."""
        with ThreadPoolExecutor(len(self.tasks), f"partition-{self.number}") as pool:
            running = {stream: pool.submit(task.run) for stream, task in self.tasks.items()}
            look_every_s = 0.1 if self._next_layout else 1.0
            try:
                while not (wait(running.values(), look_every_s, FIRST_COMPLETED).done or self._must_end()):
                    self._seek_if_stalled()
                departs = not self._is_closed and self._has_read_old_layout()
            finally:
                self.close()
        self.failed_stream = next((stream for stream, future in running.items() if future.exception()), None)
        for future in running.values():
            future.result()
        if departs and self._next_layout:
            self._depart(self._next_layout)

    def close(self) -> None:
        self._is_closed = True
        for task in self.tasks.values():
            task.inbox.close()

    def take(self, stream: str, first_offset: int, pieces: Iterable[tuple[Sequence[Message], int]]) -> None:
        """What was fetched from `first_offset` on, in pieces, each with the offset that follows it."""
        self._taken_s[stream] = None
        try:
            if first_offset <= self._expected[stream] or self._crosses_gap(stream, first_offset):
                inventory = self._services.inventory.current()
                for messages, next_offset in pieces:
                    if self._next_layout:
                        messages, next_offset = self._of_old_layout(stream, messages, next_offset)
                    if next_offset > self._expected[stream]:
                        self._deliver(stream, messages, next_offset, inventory)
                        self._expected[stream] = next_offset
        finally:
            self._taken_s[stream] = monotonic()

    def snapshot(self) -> Snapshot:
        lag: dict[tuple[str, int], int] = {}
        for stream, task in self.tasks.items():
            if (end := self._services.membership.highwater(stream, self.number)) is not None:
                lag[stream, self.number] = max(0, end - task.judged_offset)
        return combined([*(task.snapshot for task in self.tasks.values()), Snapshot(lag_messages=lag)])

    def _deliver(
        self, stream: str, messages: Sequence[Message], next_offset: int, inventory: Inventory
    ) -> None:
        batch = Checked(pl.DataFrame(), pl.DataFrame(), 0)
        if messages:
            checked = decode_or_reject(stream, messages, inventory)
            # Of the records that are read again, the engine takes back those that it held, whatever the
            # layout was then.
            seen = checked.records["_position"].search_sorted(self._delivered_to[stream] * LINES_PER_OFFSET)
            home, away = by_home(checked.records[seen:], self.number, self._layout)
            away, unsendable = self._by_size(stream, away)
            self._forward(stream, [away, guests_of(stream, home, inventory.latest)])
            home = pl.concat([checked.records[:seen].drop("_key"), home]) if seen else home
            rejected = checked.rejected
            if unsendable.height:
                too_large = as_rejected(with_iso_times(unsendable), "the record is too large to be forwarded")
                rejected = pl.concat([rejected, too_large], how="diagonal").sort("_position")
            batch = Checked(home, rejected, checked.blanked)
        size_bytes = int(batch.records.estimated_size() + batch.rejected.estimated_size()) + 10_000
        self.tasks[stream].inbox.put(Delivery(batch, inventory, next_offset), size_bytes)
        self._delivered_to[stream] = max(self._delivered_to[stream], next_offset)

    def _by_size(self, stream: str, records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that fit into a message, and the others. Only many long column names can overflow."""
        limit_bytes = self._services.sender.limit_bytes(stream)
        if (
            records.is_empty()
            or sum(2 * len(n.encode()) + _BYTES_PER_VALUE for n in records.columns) < limit_bytes
        ):
            return records, records[:0]
        fits = pl.Series([len(line) < limit_bytes for line in encode_lines(records).splitlines()])
        return records.filter(fits), records.filter(~fits)

    def _forward(self, stream: str, frames: list[pl.DataFrame]) -> None:
        """Awaited before the task sees the batch, so that no checkpoint passes a record on its way."""
        sender = self._services.sender.for_another_thread(self._layout)
        for records in frames:
            if records.height:
                sender.send_records(stream, records.with_columns(_via=pl.lit(self.number, pl.Int64)))
        sender.flush()

    def _end_of(self, stream: str) -> int:
        reader = self._services.reader
        partition = reader.partition(stream, self.number)
        end = reader.ends(partition)[0]
        return end if end > reader.beginning(partition) else 0

    def _of_old_layout(
        self, stream: str, messages: Sequence[Message], next_offset: int
    ) -> tuple[Sequence[Message], int]:
        """What is left of a piece before the partition departs, and the offset after that.

        A message that a producer has placed by the new count ends the old layout early. It would otherwise
        be forwarded to its region's old partition and back, and be overtaken meanwhile.
        """
        if self._delivered_to[stream] >= self._last_offsets[stream]:
            return [], 0
        for index, message in enumerate(messages):
            if message.key and message.offset >= self._delivered_to[stream]:
                region = message.key.decode(errors="replace")
                homes = [home_partition(region, count) for count in (self._layout, self._next_layout)]
                if homes[0] != self.number == homes[1]:
                    is_first = message.offset <= self._expected[stream]
                    self._last_offsets[stream] = self._delivered_to[stream] if is_first else message.offset
                    return messages[:index], message.offset
        return messages, next_offset

    def _has_read_old_layout(self) -> bool:
        return bool(self._last_offsets) and all(
            task.next_offset >= self._last_offsets[stream] for stream, task in self.tasks.items()
        )

    def _must_end(self) -> bool:
        if self._next_layout:
            return self._has_read_old_layout()
        # A rebalance usually brings the news first.
        if self._services.broker_watch.is_steady:
            with suppress(KafkaError):
                self._services.layouts.refresh(_LOOK_FOR_LAYOUT_EVERY_S)
        return self._services.layouts.after(self._layout) is not None

    def _depart(self, layout: int) -> None:
        parcels = {stream: task.send_parcels(layout) for stream, task in self.tasks.items()}
        # The broker refuses this if another worker has taken the partition over meanwhile.
        self._commit()
        departure = Departure(
            self.number, {name: task.next_offset for name, task in self.tasks.items()}, parcels
        )
        self._services.layouts.note_departure(layout, departure, self._services.sender.for_another_thread())
        log.info(
            "Partition %d has passed its regions on to their homes among %d partitions", self.number, layout
        )

    def _crosses_gap(self, stream: str, first_offset: int) -> bool:
        """True if what was skipped is gone from the broker. Otherwise it is fetched again."""
        reader, expected = self._services.reader, self._expected[stream]
        beginning = reader.beginning(reader.partition(stream, self.number))
        if beginning > expected:
            # A partition that was never read has lost nothing of ours.
            if expected:
                lost = f"{expected} to {beginning - 1} of {stream}, partition {self.number}"
                log.warning("Offsets %s, were deleted unread; raise the retention", lost)
                self._services.mishaps["offsets_lost"] += 1
            self._expected[stream] = beginning
        if first_offset > self._expected[stream]:
            self._services.membership.seek(stream, self.number, self._expected[stream])
        return first_offset <= self._expected[stream]

    def _seek_if_stalled(self) -> None:
        membership = self._services.membership
        for stream, taken_s in self._taken_s.items():
            is_behind = (membership.highwater(stream, self.number) or 0) > self._expected[stream]
            if is_behind and taken_s and monotonic() - taken_s > _STALLED_AFTER_S and membership.is_waiting():
                membership.seek(stream, self.number, self._expected[stream])
                self._taken_s[stream] = monotonic()

    def _resume_offsets(self) -> dict[str, int]:
        return {stream: task.resume_offset for stream, task in self.tasks.items()}

    def _commit(self) -> None:
        with self._commit_lock:
            self._services.membership.commit(self.number, self._resume_offsets())
