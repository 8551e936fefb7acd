"""The counts of the latest periods' rows, so that a correction can take the place of what it corrects."""

from bisect import insort
from operator import attrgetter

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Hashes
from ranwatch.core.calendar import DAY_MS

_ROW = np.dtype([("id", np.uint64), ("attempts", np.float32), ("successes", np.float32)])
_MOST_ROWS = 250_000
_LONGEST_MS = 7 * DAY_MS
_FEWEST_PERIODS, _MOST_PERIODS = 2, 96
_START_MS = attrgetter("start_ms")


class CountedPeriod(msgspec.Struct):
    """The rows of one period that are in the graph."""

    start_ms: int
    end_ms: int
    weight: float
    """What decay has left of its counts."""
    variance_before: float
    """The graph's, before these rows went into it."""
    rows: bytes = b""
    """A `_ROW` for each. A checkpoint copies bytes far faster than it encodes many small arrays."""

    def append(self, ids: Hashes, attempts: Floats, successes: Floats) -> None:
        """An id is the stable hash of a row's time and relation."""
        rows = np.empty(len(ids), _ROW)
        rows["id"], rows["attempts"], rows["successes"] = ids, attempts, successes
        self.rows += rows.tobytes()

    def take_out(self, ids: Hashes) -> tuple[Floats, Floats]:
        """Forgets the rows with these ids. Returns their attempts and successes, NaN where there was none."""
        held = np.frombuffer(self.rows, _ROW)
        _, again, places = np.intersect1d(ids, held["id"], return_indices=True)
        attempts, successes = np.full((2, len(ids)), np.nan)
        attempts[again], successes[again] = held["attempts"][places], held["successes"][places]
        self.rows = np.delete(held, places).tobytes()
        return attempts, successes


class RecentCounts(msgspec.Struct):
    """The latest periods, oldest first. A large region keeps fewer."""

    periods: list[CountedPeriod] = []

    def begin(self, start_ms: int, end_ms: int, weight: float, variance_before: float) -> CountedPeriod:
        """Adds a period, and forgets the oldest ones if there is no room."""
        periods, new = self.periods, CountedPeriod(start_ms, end_ms, weight, variance_before)
        usual_rows = max([len(period.rows) for period in periods[-2:]], default=0) // _ROW.itemsize
        insort(periods, new, key=_START_MS)
        room = min(_MOST_PERIODS, _MOST_ROWS // (usual_rows + 1), _LONGEST_MS // (end_ms - start_ms))
        del periods[: -max(room, _FEWEST_PERIODS)]
        return new

    def at(self, time_ms: int) -> CountedPeriod | None:
        return next((period for period in self.periods if period.start_ms <= time_ms < period.end_ms), None)

    def decay(self, factor: float) -> None:
        for period in self.periods:
            period.weight *= factor
