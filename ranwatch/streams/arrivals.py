"""Replaying records that say when they arrived, with the timers that a worker would have run."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ranwatch.core.calendar import SECOND_MS
from ranwatch.formats.validate import ARRIVED_COLUMN
from ranwatch.streams.engine.ticker import Ticker
from ranwatch.streams.windows.closed import Tick


class ArrivalClock:
    """One region's ticker, driven by its records' arrivals. Act on each item before taking the next."""

    def __init__(self, ticker: Ticker) -> None:
        self._ticker, self._region = ticker, ticker.region

    def with_ticks(self, records: pl.DataFrame) -> Iterator[pl.DataFrame | Tick]:
        ticker, arrived_s = self._ticker, records[ARRIVED_COLUMN].to_numpy() / SECOND_MS
        pauses = np.r_[(np.diff(arrived_s) >= ticker.least_pause_s).nonzero()[0] + 1, len(arrived_s)]
        start = 0
        while start < len(arrived_s):
            yield from self.ticks_until(arrived_s[start])
            ticker.heard(arrived_s[start], self._region.windower.state.timeline.newest_ms)
            stop = int(pauses[pauses.searchsorted(start, "right")])
            stop = min(stop, int(arrived_s.searchsorted(ticker.next_look_s(), "right")))
            stop = max(stop, start + 1)
            yield records[start:stop]
            ticker.still_hearing(arrived_s[stop - 1])
            start = stop

    def ticks_until(self, now_s: float) -> Iterator[Tick]:
        while (timer := self._ticker.next_timer(now_s)) and timer.due_s <= now_s:
            self._ticker.sent(timer.tick, timer.due_s)
            yield timer.tick
