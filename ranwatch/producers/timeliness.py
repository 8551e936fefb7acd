"""Telling the sender when records will come too late, or too early, for the workers."""

from collections import Counter
from contextlib import closing
from time import monotonic

import polars as pl

from ranwatch.core.calendar import DAY_MS, SECOND_MS, iso
from ranwatch.core.records import SCHEMAS
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.reports import FeedView
from ranwatch.streams.windows.counters import OLDEST_HISTORY_MS

_ASK_EVERY_S = 600
_FAR_AHEAD_MS = 60 * DAY_MS


class Timeliness:
    """Compares records with how far the workers have got, by the feeds topic."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._feeds: dict[tuple[str, str], FeedView] = {}
        self._asked_s: float | None = None
        self._counts: Counter[tuple[str, str]] = Counter()

    def check(self, stream: str, region: str, times_ms: pl.Series) -> None:
        feed = self._progress().get((stream, region))
        if feed is None or feed.heard_until_ms is None:
            return
        until_ms, where = feed.heard_until_ms, f"region {region!r} is at {iso(feed.heard_until_ms)}"
        kept_ms = max(OLDEST_HISTORY_MS, 24 * feed.period_s * SECOND_MS) if SCHEMAS[stream].counters else 0
        self._counts[stream, f"will be late, since {where}"] += int((times_ms < until_ms - kept_ms).sum())
        self._counts[stream, f"may be misdated, since {where}"] += int(
            (times_ms > until_ms + _FAR_AHEAD_MS).sum()
        )

    def take_warnings(self) -> list[str]:
        counts, self._counts = +self._counts, Counter()
        return [f"Warning: {count:,} {stream} records {fate}." for (stream, fate), count in counts.items()]

    def _progress(self) -> dict[tuple[str, str], FeedView]:
        if self._asked_s is None or monotonic() - self._asked_s > _ASK_EVERY_S:
            with self._broker.errors_explained(), closing(LogReader(self._broker)) as reader:
                self._feeds = {(feed.stream, feed.region): feed for feed in reader.current("feeds", FeedView)}
            self._asked_s = monotonic()
        return self._feeds
