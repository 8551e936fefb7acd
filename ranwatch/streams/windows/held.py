"""The records that a windower has not done with, and how they are found again after a restore."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.calendar import HOUR_MS

NO_ROWS: Ints = np.zeros(0, np.intp)
QUEUES = ("pending", "forwarded", "doubted", "early", "waiting", "moved")


class HeldPositions(msgspec.Struct):
    """Records are not saved but read again. This has their positions in the log, by queue."""

    steps: dict[str, np.ndarray] = {}
    """Each position as a step from the one before, which compresses well."""

    def of(self, queue: str) -> Ints:
        return self.steps.get(queue, NO_ROWS).cumsum()

    def first(self) -> int | None:
        return min(
            (int(self.of(queue).min()) for queue, steps in self.steps.items() if len(steps)), default=None
        )

    def all(self) -> Ints:
        return np.sort(np.concatenate([self.of(queue) for queue in QUEUES if queue != "moved"]))


@dataclass
class HeldRecords:
    """A frame in order of arrival, with queues of its row numbers."""

    parts: list[pl.DataFrame] = field(default_factory=list)
    times_ms: Floats = field(default_factory=lambda: np.zeros(0))
    sources: Ints = field(default_factory=lambda: NO_ROWS)
    positions: Ints = field(default_factory=lambda: NO_ROWS)
    subjects: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    """The hash of each row's cell or relation."""
    fingerprints: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    exporters: Floats = field(default_factory=lambda: np.zeros(0))
    """These three are for counters, and cover the first rows, as far as they have been worked out."""
    pending: Ints = field(default_factory=lambda: NO_ROWS)
    """Since the last cut."""
    forwarded: Ints = field(default_factory=lambda: NO_ROWS)
    """To be put back in time order, since they came by way of several partitions."""
    doubted: Ints = field(default_factory=lambda: NO_ROWS)
    """Far ahead of the others."""
    early: Ints = field(default_factory=lambda: NO_ROWS)
    """A little ahead of the others, after a gap."""
    waiting: Ints = field(default_factory=lambda: NO_ROWS)
    """For other records of their window."""
    moved: Ints = field(default_factory=lambda: NO_ROWS)
    """To the second of the two hours that have the same local time. These are in another queue too."""

    @property
    def frame(self) -> pl.DataFrame:
        if len(self.parts) > 1:
            self.parts = [pl.concat(self.parts, how="diagonal", rechunk=False)]
        return self.parts[0]

    @property
    def has_doubts(self) -> bool:
        """Whether some records may be misdated."""
        return bool(len(self.doubted) or len(self.early))

    def append(self, records: pl.DataFrame, sources: Ints) -> Ints:
        first = len(self.times_ms)
        self.parts.append(records)
        self.times_ms = np.concatenate([self.times_ms, records["time_ms"].to_numpy()])
        self.sources = np.concatenate([self.sources, sources])
        self.positions = np.concatenate([self.positions, records["_position"].to_numpy()])
        return np.arange(first, len(self.times_ms))

    def put_back(self, rows: Ints) -> None:
        """They are cut again, before the other pending rows."""
        self.pending = np.concatenate([rows, self.pending])

    def move_an_hour_on(self, rows: Ints) -> None:
        if len(rows := np.setdiff1d(rows, self.moved)):
            self.times_ms[rows] += HOUR_MS
            self.fingerprints = self.fingerprints[:0]
            self.moved = np.concatenate([self.moved, rows])
            self.parts = [self.frame.with_columns(time_ms=self.times_ms.astype(np.int64))]

    def select(self, chosen: Flags) -> pl.DataFrame:
        """A slice if it can be, which copies nothing."""
        first, count = int(chosen.argmax()), int(np.count_nonzero(chosen))
        is_unbroken = chosen[first : first + count].all()
        return self.frame.slice(first, count) if is_unbroken else self.frame.filter(chosen)

    def drop_finished(self) -> None:
        kept = np.zeros(len(self.times_ms), np.bool_)
        for rows in (self.pending, self.forwarded, self.doubted, self.early, self.waiting):
            kept[rows] = True
        if kept.all():
            return
        self.parts = [self.select(kept)] if kept.any() else []
        for name in ("times_ms", "sources", "positions", "subjects", "fingerprints", "exporters"):
            values = getattr(self, name)
            setattr(self, name, values[kept[: len(values)]])
        self.moved, new_rows = self.moved[kept[self.moved]], kept.cumsum() - 1
        for queue in QUEUES:
            setattr(self, queue, new_rows[getattr(self, queue)])

    def positions_by_queue(self) -> dict[str, Ints]:
        return {queue: self.positions[getattr(self, queue)] for queue in QUEUES}

    def restore_queues(self, saved: HeldPositions) -> None:
        """Once the records are back. Those that retention has deleted meanwhile are left out."""
        for queue in QUEUES:
            wanted = saved.of(queue)
            rows = self.positions.searchsorted(wanted[np.isin(wanted, self.positions)])
            if queue == "moved":
                self.move_an_hour_on(rows)
            else:
                setattr(self, queue, rows)
