"""Each cell's recent traffic beside what was expected, for the chart in an alert."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.core.ring import Ring
from ranwatch.monitors.base import Json

_POINTS = 24
_USERS_PER_POINT = 4
"""Per cell on average. In a sparse feed a point spans many windows."""


class ServedUsers(msgspec.Struct):
    """The latest points of all cells, for all of the feed's users."""

    users: Ring = msgspec.field(default_factory=lambda: Ring.of(_POINTS, 2))
    """Observed and expected, summed over the windows of each point."""
    end_ms: list[int] = msgspec.field(default_factory=list)
    windows: list[int] = msgspec.field(default_factory=list)
    points: int = 0
    users_in_point: float = 0

    def add(self, observed: Floats, expected: Floats, end_ms: int) -> None:
        if not self.points or self.users_in_point >= _USERS_PER_POINT * len(observed):
            self.users.put(self.points, slice(None), 0)
            self.points, self.users_in_point = self.points + 1, 0
            self.end_ms, self.windows = [*self.end_ms[1 - _POINTS :], 0], [*self.windows[1 - _POINTS :], 0]
        if (point := self.users.slot(self.points - 1)) is not None:
            point += observed, expected
        self.end_ms[-1] = end_ms
        self.windows[-1] += 1
        self.users_in_point += float(observed.sum())

    def users_lost(self, cell: int, since_ms: int) -> float:
        """Expected users less those served, as a mean for each window of the points since then."""
        count = max(sum(end_ms > since_ms for end_ms in self.end_ms), 1)
        observed, expected = self._latest(cell, count).sum(axis=1)
        return round(max(float(expected - observed), 0) / max(sum(self.windows[-count:]), 1), 1)

    def of(self, cell: int) -> Json:
        observed, expected = (self._latest(cell, len(self.end_ms)) / self.windows).round(2).tolist()
        return {
            "label": "Users served",
            "time_ms": [*self.end_ms],
            "observed": observed,
            "expected": expected,
        }

    def _latest(self, cell: int, count: int) -> Floats:
        """Shape (2, points). A cell counts 0 before it first served."""
        points = np.arange(self.points - count, self.points)
        return np.nan_to_num(self.users.get(points, np.array([cell]))[..., 0].T)
