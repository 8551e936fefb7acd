"""The handover graph: a decaying count for each directed relation, and a few copies from earlier times."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.models.clusters.sectors import Floats, Labels

_SHIFT = 32
_MOST_SNAPSHOTS = 5
_SNAPSHOT_REACH_MS = 2 * 86_400_000


def _empty(dtype: type) -> Any:
    return msgspec.field(default_factory=lambda: np.empty(0, dtype))


class Snapshot(msgspec.Struct, frozen=True):
    time_ms: int
    attempts: np.ndarray
    failures: np.ndarray


class HandoverGraph(msgspec.Struct):
    """Every array has one entry per relation. Only `attempts`, `failures` and `listed` change in place."""

    keys: np.ndarray = _empty(np.int64)
    """The numbers of the source and the target, packed and sorted."""
    attempts: np.ndarray = _empty(np.float32)
    failures: np.ndarray = _empty(np.float32)
    listed: np.ndarray = _empty(np.float32)
    """1 when the feed has a row for it, even of no attempts; it decays as the counts do."""
    reference: np.ndarray = _empty(np.float32)
    """The attempts for which today's clusters were made."""
    snapshots: list[Snapshot] = []
    """Oldest first, with gaps that grow with their age."""

    @property
    def source(self) -> Labels:
        return np.asarray(self.keys >> _SHIFT)

    @property
    def target(self) -> Labels:
        return np.asarray(self.keys & ((1 << _SHIFT) - 1))

    def add(self, source: Labels, target: Labels, attempts: Floats, failures: Floats) -> bool:
        """Whether any of the relations is new."""
        keys = source << _SHIFT | target
        at = self.keys.searchsorted(keys)
        unknown = keys[self.keys.take(at, mode="clip") != keys] if len(self.keys) else keys
        if len(unknown):
            self._insert(np.unique(unknown))
            at = self.keys.searchsorted(keys)
        np.add.at(self.attempts, at, attempts.astype(np.float32))
        np.add.at(self.failures, at, failures.astype(np.float32))
        self.listed[at] = 1
        return bool(len(unknown))

    def decay(self, factor: float | Floats) -> None:
        for counts in (self.attempts, self.failures, self.listed):
            counts *= factor

    def remember(self, time_ms: int) -> None:
        kept = [*self.snapshots, Snapshot(time_ms, self.attempts.copy(), self.failures.copy())]
        if len(kept) > _MOST_SNAPSHOTS:
            ages_ms = time_ms - np.array([snapshot.time_ms for snapshot in kept], float)
            # Dropping a snapshot leaves a gap between its neighbours; the smallest for its age is chosen.
            gaps = (ages_ms[:-2] - ages_ms[2:]) / (ages_ms[2:] + ages_ms[-2])
            del kept[0 if ages_ms[1] > _SNAPSHOT_REACH_MS else 1 + int(gaps.argmin())]
        self.snapshots = kept

    def before(self, time_ms: int) -> Snapshot:
        """The last snapshot up to that time, or else the oldest."""
        return next((old for old in reversed(self.snapshots) if old.time_ms <= time_ms), self.snapshots[0])

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self._each(lambda values: values[kept])

    def renumber(self, number: Labels) -> None:
        """Cell `i` becomes cell `number[i]`. The cells' order must stay the same."""
        self.keys = number[self.source] << _SHIFT | number[self.target]

    def _insert(self, keys: Labels) -> None:
        at = self.keys.searchsorted(keys)
        self._each(lambda values: np.insert(values, at, 0))
        self.keys[at + np.arange(len(keys))] = keys

    def _each(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        for name in ("keys", "attempts", "failures", "listed", "reference"):
            setattr(self, name, change(getattr(self, name)))
        self.snapshots = [
            Snapshot(old.time_ms, change(old.attempts), change(old.failures)) for old in self.snapshots
        ]
