"""Keeping the history database in step with the history topic, from which it can always be rebuilt."""

import logging
from contextlib import closing, suppress
from threading import Event
from time import monotonic, time

import duckdb
import msgspec
from kafka.errors import KafkaError

from ranwatch.console.web.history import HistoryStore
from ranwatch.console.web.state import PageState
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.errors import InputError
from ranwatch.core.settings.console import ConsoleSettings
from ranwatch.streams.history import history_frame, read_history_message
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import LogReader, Message

READ_EVERY_S = 2
TRIM_EVERY_S = 3600
RETRY_AFTER_S = 30
log = logging.getLogger(__name__)


class HistoryBookmark(msgspec.Struct):
    """How far the database has read which topic. A topic that is made anew gets another id."""

    topic_id: str = ""
    offsets: dict[int, int] = {}


class HistoryFollower:
    """Reads the history topic into the store. Its trouble shows on the page, and stops nothing else."""

    def __init__(
        self, broker: Broker, settings: ConsoleSettings, store: HistoryStore, state: PageState
    ) -> None:
        self._broker, self._settings, self._store, self._state = broker, settings, store, state
        self._trim_due_s = 0.0
        self._untrimmed = 0
        self._has_failed = False
        self.stopping = Event()

    def run(self) -> None:
        """Until `stopping` is set."""
        while not self.stopping.is_set():
            try:
                with closing(LogReader(self._broker)) as reader:
                    self._follow(reader)
            except (KafkaError, InputError) as error:
                self._tell(f"The history is not being read: {error}")
                self.stopping.wait(READ_EVERY_S)
            except duckdb.Error as error:
                log.warning("The history database failed, and will be opened again: %s", error)
                self._tell("The history database failed, and will be opened again. The log has the cause.")
                if not self.stopping.wait(RETRY_AFTER_S):
                    # A file that fails twice in a row is taken as damaged.
                    with suppress(duckdb.Error, OSError):
                        self._store.reopen(empty=self._has_failed)
                self._has_failed = True

    def _follow(self, reader: LogReader) -> None:
        with closing(self._broker.admin()) as admin:
            topic_id = str(admin.describe_topics([self._broker.topic("history")])[0].get("topic_id"))
        partitions = reader.partitions("history")
        bookmark = msgspec.json.decode(self._store.bookmark or "{}", type=HistoryBookmark)
        while not self.stopping.is_set():
            ends = dict(zip(partitions, reader.ends(*partitions), strict=True))
            if bookmark.topic_id != topic_id or any(
                bookmark.offsets.get(one.partition, 0) > ends[one] for one in ends
            ):
                self._store.reopen(empty=True)
                bookmark = HistoryBookmark(topic_id)
            told_s = monotonic() - READ_EVERY_S / 2
            for partition, end in ends.items():
                start = bookmark.offsets.get(partition.partition, 0)
                for message in reader.read(partition, start, end) if end > start else ():
                    bookmark.offsets[partition.partition] = message.offset + 1
                    self._take(message, msgspec.json.encode(bookmark).decode())
                    if self.stopping.is_set():
                        return
                    if monotonic() - told_s > READ_EVERY_S:
                        self._tell(f"The history is being read: {end - message.offset:,} messages are left.")
                        told_s = monotonic()
            self._store.flush()
            self._trim_if_due()
            self._has_failed = False
            self._tell("")
            self.stopping.wait(READ_EVERY_S)

    def _take(self, message: Message, bookmark: str) -> None:
        try:
            readings = history_frame(read_history_message(message.value or b""))
        except (ValueError, TypeError, OverflowError) as error:
            log.warning("Message %d of %s is skipped: %s", message.offset, message.topic, error)
            return
        self._store.bookmark = bookmark
        self._store.add(readings, arrival_day=message.timestamp // DAY_MS)
        self._untrimmed += readings.height
        if self._untrimmed > self._settings.history_max_readings // 10:
            self._trim_due_s = 0
            self._trim_if_due()

    def _trim_if_due(self) -> None:
        if monotonic() >= self._trim_due_s:
            first_day = int(time() * 1000) // DAY_MS - self._settings.history_days
            self._store.trim(first_day, self._settings.history_max_readings)
            self._trim_due_s, self._untrimmed = monotonic() + TRIM_EVERY_S, 0

    def _tell(self, note: str) -> None:
        self._state.set_fact("history", {"kpis": self._store.kpis(), "note": note})
