"""What a runner tells the console about itself. Both runners give the same `Snapshot`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ranwatch.monitors.base import Status

K = TypeVar("K")
OUTCOMES = ("accepted", "duplicate", "late", "rejected")


@dataclass(frozen=True)
class LaneReport:
    """One monitor in one region."""

    region: str
    monitor: str
    stream: str
    status: Status
    watermark_ms: int | None
    """The end of the last window that it judged."""
    windows: int
    failures: int
    """Windows on which the monitor raised an exception."""
    open_alerts: Mapping[tuple[str, str], int]
    """Firing alerts by kind and severity."""
    silent: bool


@dataclass(frozen=True)
class Timing:
    count: int = 0
    total_s: float = 0.0

    def plus(self, count: int, seconds: float) -> "Timing":
        return Timing(self.count + count, self.total_s + seconds)


@dataclass(frozen=True)
class Snapshot:
    records: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By stream and outcome. Records in an open window have no outcome yet."""
    blanked: Mapping[str, int] = field(default_factory=dict)
    """Optional values that were unusable and became missing, by stream."""
    lanes: Sequence[LaneReport] = ()
    window_time: Mapping[str, Timing] = field(default_factory=dict)
    """Time spent on judging windows, by stream."""
    checkpoint_time: Timing = Timing()
    lag_messages: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """By stream and partition."""
    incidents: Mapping[str, int] = field(default_factory=dict)
    """By cause: `damaged_checkpoint`, `offsets_lost`, `commit_refused`."""


def combined(snapshots: Iterable[Snapshot]) -> Snapshot:
    parts = list(snapshots)
    window_time: dict[str, Timing] = {}
    checkpoint_time = Timing()
    for part in parts:
        checkpoint_time = checkpoint_time.plus(part.checkpoint_time.count, part.checkpoint_time.total_s)
        for stream, timing in part.window_time.items():
            window_time[stream] = window_time.get(stream, Timing()).plus(timing.count, timing.total_s)
    return Snapshot(
        _summed(part.records for part in parts),
        _summed(part.blanked for part in parts),
        [lane for part in parts for lane in part.lanes],
        window_time,
        checkpoint_time,
        _summed(part.lag_messages for part in parts),
        _summed(part.incidents for part in parts),
    )


def _summed(counts: Iterable[Mapping[K, int]]) -> dict[K, int]:
    total: Counter[K] = Counter()
    for one in counts:
        total.update(one)
    return dict(total)
