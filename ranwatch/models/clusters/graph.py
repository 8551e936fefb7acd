"""The handover graph: a decaying count for each directed relation, and a few copies from earlier times."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.compiled import kernel
from ranwatch.models.sorted_keys import KEY_SHIFT, places_among

_TARGET_BITS = (1 << KEY_SHIFT) - 1
_MOST_SNAPSHOTS = 5
_SNAPSHOT_REACH_MS = 2 * DAY_MS


def _empty(dtype: type) -> Any:
    return msgspec.field(default_factory=lambda: np.empty(0, dtype))


class GraphSnapshot(msgspec.Struct, frozen=True):
    """The counts of every relation at one time."""

    time_ms: int
    attempts: np.ndarray
    failures: np.ndarray


class HandoverGraph(msgspec.Struct):
    """Counts of handovers, with one entry in every array for each directed relation.

    Only `attempts`, `failures` and `listed` change in place.
    """

    keys: np.ndarray = _empty(np.int64)
    """The numbers of the source and the target, packed and sorted."""
    attempts: np.ndarray = _empty(np.float32)
    failures: np.ndarray = _empty(np.float32)
    listed: np.ndarray = _empty(np.float32)
    """1 when the feed has a row for it, even of no attempts; it decays as the counts do."""
    reference: np.ndarray = _empty(np.float32)
    """The attempts for which today's clusters were made."""
    snapshots: list[GraphSnapshot] = []
    """Oldest first, with gaps that grow with their age."""
    variance: float = 0.0
    """The decaying sum of squares by which each period's counts strayed from the relations' usual shares."""

    @property
    def source(self) -> Ints:
        return np.asarray(self.keys >> KEY_SHIFT)

    @property
    def target(self) -> Ints:
        return np.asarray(self.keys & _TARGET_BITS)

    @property
    def dispersion(self) -> float:
        """The variance of a count over its size. Trains and crowds make it far more than Poisson's 1."""
        return max(1.0, self.variance / (float(self.attempts.sum(dtype=float)) or 1))

    def enter(self, source: Ints, target: Ints) -> Ints:
        """The relation of each pair. New ones start with no attempts, and move those after them."""
        relations, new = places_among(self.keys, source << KEY_SHIFT | target)
        if len(new):
            places = self.keys.searchsorted(new)
            self._each(lambda values: np.insert(values, places, 0))
            self.keys[places + np.arange(len(new))] = new
        return relations

    def add(self, relations: Ints, attempts: Floats, failures: Floats) -> None:
        given = np.array([attempts, failures], np.float32)
        self.variance += _add(self.attempts, self.failures, self.listed, relations, given)

    def correct(self, relations: Ints, attempts: Floats, failures: Floats, variance_before: float) -> None:
        """Adds what corrected rows differ by. `variance_before` is from before the wrong rows came."""
        for counts, differences in ((self.attempts, attempts), (self.failures, failures)):
            np.add.at(counts, relations, differences)
            counts[relations] = np.maximum(counts[relations], 0)
        # A grossly wrong count has passed for noise ever since.
        if attempts @ attempts > variance_before:
            self.variance = min(self.variance, variance_before)

    def decay(self, factor: float, paused: Flags | None = None) -> None:
        factors = factor if paused is None else np.where(paused, 1, factor)
        for counts in (self.attempts, self.failures, self.listed):
            counts *= factors
        self.variance *= factor**2

    def remember(self, newest: GraphSnapshot) -> None:
        kept = [*self.snapshots, newest]
        if len(kept) > _MOST_SNAPSHOTS:
            ages_ms = [newest.time_ms - snapshot.time_ms for snapshot in kept]
            # Dropping a snapshot leaves a gap between its neighbours; the smallest for its age is chosen.
            gaps = [
                (older_ms - newer_ms) / (newer_ms + ages_ms[-2])
                for older_ms, newer_ms in zip(ages_ms[:-2], ages_ms[2:], strict=True)
            ]
            del kept[0 if ages_ms[1] > _SNAPSHOT_REACH_MS else 1 + gaps.index(min(gaps))]
        self.snapshots = kept

    def before(self, time_ms: int) -> GraphSnapshot:
        """The last snapshot up to that time, or else the oldest."""
        return next((old for old in reversed(self.snapshots) if old.time_ms <= time_ms), self.snapshots[0])

    def keep(self, kept: Flags) -> None:
        self._each(lambda values: values[kept])

    def renumber(self, number: Ints) -> None:
        """Cell `i` becomes cell `number[i]`. The cells' order must stay the same."""
        self.keys = number[self.source] << KEY_SHIFT | number[self.target]

    def _each(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        for name in ("keys", "attempts", "failures", "listed", "reference"):
            setattr(self, name, change(getattr(self, name)))
        self.snapshots = [
            GraphSnapshot(old.time_ms, change(old.attempts), change(old.failures)) for old in self.snapshots
        ]


@kernel
def _add(attempts: Floats, failures: Floats, listed: Floats, relations: Ints, given: Floats) -> float:
    """`given` has attempts and failures. Returns the squares by which they strayed from the usual shares."""
    total = usual_total = squares = 0.0
    for row in range(len(relations)):
        total, usual_total = total + given[0, row], usual_total + attempts[relations[row]]
    for row in range(len(relations) if usual_total else 0):
        strayed = given[0, row] - attempts[relations[row]] * (total / usual_total)
        squares += strayed * strayed
    for row in range(len(relations)):
        attempts[relations[row]] += given[0, row]
        failures[relations[row]] += given[1, row]
        listed[relations[row]] = 1
    return squares
