"""Cutting a batch into windows once for all engines of its stream."""

from collections.abc import Hashable
from threading import Lock

import polars as pl

from ranwatch.streams.engine.windower import Cut, Windower


class SharedCuts:
    """Goes along with one batch. An engine that stands where another stood takes over its result.

    They stand apart only while one catches up after a restore, or after its monitor was switched on.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._done: dict[Hashable, tuple[Cut, Windower]] = {}

    def add(self, region: str, windower: Windower, records: pl.DataFrame) -> tuple[Cut, Windower]:
        """What `windower.add` gives, and the windower to go on with."""
        key = region, records["_position"][0], records.height, windower.standing
        with self._lock:
            if key not in self._done:
                self._done[key] = windower.add(records), windower
        cut, after = self._done[key]
        return cut, after.copy()
