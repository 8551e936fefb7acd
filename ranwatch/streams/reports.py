"""What a runner tells the console about itself. Both runners give the same `Snapshot`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import msgspec

from ranwatch.monitors.base import Json, Status
from ranwatch.streams.state_codec import plain_json

OUTCOMES = ("accepted", "duplicate", "late", "rejected")


@dataclass(frozen=True)
class MonitorReport:
    """One monitor in one region."""

    region: str
    monitor: str
    stream: str
    status: Status
    watermark_ms: int | None
    """The end of the last window that it judged."""
    failures: int
    """Windows on which the monitor raised an exception."""
    open_alerts: Mapping[tuple[str, str], int]
    """Firing alerts by kind and severity."""
    silent: bool


class MonitorView(msgspec.Struct, frozen=True):
    """One monitor in one region, as the page needs it. The value on the views topic."""

    region: str
    monitor: str
    stream: str
    learnt: float
    note: str = ""
    silent: bool = False
    watermark_ms: int | None = None
    view: dict[str, Any] = {}
    judged: list[str] | None = None
    """The cells that it can judge. None if the monitor does not say."""
    unjudged: dict[str, list[str]] = {}
    """The cells that it cannot, by reason."""


class SourceHealth(msgspec.Struct, frozen=True):
    """Lists with one value for each cell that a stream has heard from."""

    cell_id: list[str] = []
    period_s: list[float] = []
    """0 for reports, and until a cell has reported twice."""
    delay_s: list[float] = []
    """How far it usually is behind the promptest cells."""
    heard_until_ms: list[int] = []
    late_share: list[float] = []
    """Of its recent records, those that were late or misdated."""
    overdue: list[bool] = []


class FeedView(msgspec.Struct, frozen=True):
    """One stream of one region. The value on the feeds topic."""

    stream: str
    region: str
    """Empty for the records that were rejected before their region was known. A worker has one such view
    for each partition."""
    records: dict[str, int]
    """By outcome."""
    last_refusal: str = ""
    """Why the last late or rejected record was."""
    remedy: str = ""
    silent: bool = False
    ended: bool = False
    """It was a published trace, which has marked its end."""
    heard_until_ms: int | None = None
    period_s: float = 0
    note: str = ""
    sources: SourceHealth = SourceHealth()


def monitor_view(report: MonitorReport, view: Json) -> MonitorView:
    status, judged, unjudged = report.status, None, {}
    if status.unjudged is not None:
        by_reason = status.unjudged.group_by("reason", maintain_order=True).agg("cell_id")
        unjudged = dict(by_reason.iter_rows())
    if status.judged is not None:
        judged = list(status.judged)
    elif status.cell_scores is not None:
        left_out = {cell for cells in unjudged.values() for cell in cells}
        judged = [cell for cell in status.cell_scores["cell_id"].to_list() if cell not in left_out]
    return MonitorView(
        report.region,
        report.monitor,
        report.stream,
        float(status.learnt),
        status.note,
        report.silent,
        report.watermark_ms,
        plain_json(view),
        judged,
        unjudged,
    )


@dataclass(frozen=True)
class TimeSpent:
    """How often something was done, and how long that took in all."""

    count: int = 0
    total_s: float = 0.0

    def plus(self, count: int, seconds: float) -> "TimeSpent":
        return TimeSpent(self.count + count, self.total_s + seconds)


@dataclass(frozen=True)
class Snapshot:
    """The state of a worker or a replay, for its metrics."""

    records: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By stream and outcome. Records in an open window have no outcome yet."""
    blanked: Mapping[str, int] = field(default_factory=dict)
    """Optional values that were unusable and became missing, by stream."""
    monitors: list[MonitorReport] = field(default_factory=list)
    window_time: Mapping[str, TimeSpent] = field(default_factory=dict)
    """Time spent on judging windows, by stream."""
    checkpoint_time: TimeSpent = TimeSpent()
    lag_messages: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By stream and partition."""
    mishaps: Mapping[str, int] = field(default_factory=dict)
    """By cause: `damaged_checkpoint`, `offsets_lost`, `commit_refused`."""
    feeds: list[FeedView] = field(default_factory=list)


def combined(snapshots: Iterable[Snapshot]) -> Snapshot:
    """Their counts and times are added up, key by key, and their lists are joined."""
    parts = [vars(one).values() for one in (Snapshot(), *snapshots)]
    return Snapshot(*(reduce(_added, values) for values in zip(*parts, strict=True)))


def _added(one: Any, other: Any) -> Any:
    if isinstance(one, Mapping):
        return {
            **one,
            **{key: _added(one[key], value) if key in one else value for key, value in other.items()},
        }
    return one.plus(other.count, other.total_s) if isinstance(one, TimeSpent) else one + other
