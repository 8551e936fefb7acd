"""The health of the feeds: how much of each is being dropped, and what is known of its sources."""

from collections import Counter, deque
from collections.abc import Sequence

import msgspec
import polars as pl

from ranwatch.monitors.base import Json
from ranwatch.streams.reports import FeedView

RECENT_S = 600
_SOURCE_SCHEMA = pl.Schema(
    {
        "cell_id": pl.String(),
        "period_s": pl.Float32(),
        "delay_s": pl.Float32(),
        "heard_until_ms": pl.Int64(),
        "late_share": pl.Float32(),
        "overdue": pl.Boolean(),
    }
)


class RecentDrops:
    """The share of a feed's records that were dropped in the last `RECENT_S` in which any came."""

    def __init__(self) -> None:
        self._counts: deque[tuple[float, int, int]] = deque([(-float("inf"), 0, 0)])

    def share(self, dropped: int, total: int, time_s: float) -> float:
        """The counts run from the start of the feed."""
        counts = self._counts
        if dropped < counts[-1][1] or total < counts[-1][2]:
            # A worker has started to count anew.
            counts = self._counts = deque([(-float("inf"), 0, 0)])
        if total > counts[-1][2]:
            counts.append((time_s, dropped, total))
        while len(counts) > 2 and counts[1][0] <= counts[-1][0] - RECENT_S:
            counts.popleft()
        return (dropped - counts[0][1]) / max(1, total - counts[0][2])


class FeedHealth:
    """The latest view of each feed. For one thread at a time."""

    def __init__(self) -> None:
        self._feeds: dict[tuple[str, str], FeedView] = {}
        self._unplaced: dict[str, dict[str, FeedView]] = {}
        """By stream and partition: the records that were rejected before their region was known."""
        self._sources: dict[tuple[str, str], pl.DataFrame] = {}
        self._drops: dict[tuple[str, str], RecentDrops] = {}

    def take(self, view: FeedView, key: str, time_s: float) -> list[Json]:
        """The summaries that `view` changes. One whose region is None is about the whole stream."""
        if not view.region:
            self._unplaced.setdefault(view.stream, {})[key] = view
            return self._unplaced_summary(view.stream, time_s)
        columns = msgspec.structs.asdict(view.sources)
        if len({len(values) for values in columns.values()}) == 1:
            self._sources[view.stream, view.region] = pl.DataFrame(columns, _SOURCE_SCHEMA).with_columns(
                stream=pl.lit(view.stream), region=pl.lit(view.region)
            )
        self._feeds[view.stream, view.region] = msgspec.structs.replace(view, sources=type(view.sources)())
        summary = self._summary(view, sum(view.records.values()), time_s)
        return [summary, *self._unplaced_summary(view.stream, time_s)]

    def sources(self, cell_ids: Sequence[str] = (), region: str = "") -> pl.DataFrame:
        """A row for each stream and cell: of these cells, or else of this region, or else of all."""
        frames = [frame for (_, own), frame in self._sources.items() if region in ("", own)]
        if not frames:
            return pl.DataFrame(schema=_SOURCE_SCHEMA)
        rows = pl.concat(frames)
        return rows.filter(pl.col("cell_id").is_in(list(cell_ids))) if cell_ids else rows

    def _unplaced_summary(self, stream: str, time_s: float) -> list[Json]:
        views = list(self._unplaced.get(stream, {}).values())
        records = sum((Counter(view.records) for view in views), Counter[str]())
        if not records:
            return []
        worst = max(views, key=lambda view: sum(view.records.values()))
        placed = sum(sum(view.records.values()) for view in self._feeds.values() if view.stream == stream)
        return [
            self._summary(msgspec.structs.replace(worst, records=records), placed + records.total(), time_s)
        ]

    def _summary(self, view: FeedView, total: int, time_s: float) -> Json:
        dropped = view.records.get("late", 0) + view.records.get("rejected", 0)
        drops = self._drops.setdefault((view.stream, view.region), RecentDrops())
        summary = msgspec.structs.asdict(view)
        del summary["sources"]
        return summary | {"region": view.region or None, "dropped_share": drops.share(dropped, total, time_s)}
