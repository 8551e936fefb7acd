"""How an operator's systems deliver records: in files, late, out of order, twice and misdated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.calendar import DAY_MS, MINUTE_MS, SECOND_MS
from ranwatch.core.inventory import Cells
from ranwatch.core.records import SCHEMAS, Stream
from ranwatch.formats.validate import ARRIVED_COLUMN
from ranwatch.producers.simulator.simulation import Batch, Simulation

_YEAR_MS = 365 * DAY_MS
_LONGEST_SPREAD_MS = 10 * MINUTE_MS
_MISDATED_REPORTS_MS = 10 * SECOND_MS


@dataclass(frozen=True)
class DeliveryHabits:
    """Each site's counters come up to two thirds of a period after its end, at a moment of the site's own."""

    file_s: float = 0
    """Each site uploads its reports this often, out of step with the others. With 0 they come as made."""
    trailing_share: float = 0
    """Of the sites, those that are always a period late, or half a minute for reports."""
    overtaken_share: float = 0
    """Of the files of counters, those that come after the site's next."""
    repeated_share: float = 0
    """Of the files of counters, those that come twice."""
    wrong_dates: bool = False
    """After a quarter of the time, one file of all sites comes again, dated a year ahead."""


DELIVERIES: Mapping[str, DeliveryHabits] = {
    "files": DeliveryHabits(file_s=60),
    "stragglers": DeliveryHabits(trailing_share=1 / 3, overtaken_share=0.05),
    "wrong-dates": DeliveryHabits(wrong_dates=True),
    "untidy": DeliveryHabits(60, 0.2, 0.03, 0.03, wrong_dates=True),
}


def delivered(simulation: Simulation, habits: DeliveryHabits, seed: int = 0) -> Simulation:
    """The same records in order of arrival, each with the time of it."""
    site_of = Cells(simulation.cells).site_of
    misdated_ms = simulation.start_ms + (simulation.end_ms - simulation.start_ms) // 4
    couriers = {stream: _Courier(stream, habits, seed, site_of, misdated_ms) for stream in SCHEMAS}

    def batches() -> Iterator[Batch]:
        streams: dict[Stream, None] = {}
        for batch in simulation.batches:
            streams |= dict.fromkeys(batch)
            yield _filled({stream: couriers[stream].add(records) for stream, records in batch.items()})
        yield _filled({stream: couriers[stream].add(None) for stream in streams})

    return replace(simulation, batches=filter(None, batches()))


def _filled(batch: Batch) -> Batch:
    return {stream: records for stream, records in batch.items() if records.height}


class _Courier:
    """Holds one stream's records until they arrive."""

    def __init__(
        self, stream: str, habits: DeliveryHabits, seed: int, site_of: Mapping[str, str], misdated_ms: int
    ) -> None:
        self._schema, self._habits, self._seed, self._site_of = SCHEMAS[stream], habits, seed, site_of
        self._misdated_ms, self._period_ms = misdated_ms, 0
        self._new: list[pl.DataFrame] = []
        self._on_the_way: list[pl.DataFrame] = []

    def add(self, records: pl.DataFrame | None) -> pl.DataFrame:
        """Gives what has arrived by the time of these records, or with None all that is left."""
        self._new += [] if records is None else [records]
        new = pl.concat(self._new, how="diagonal") if self._new else pl.DataFrame()
        if self._schema.counters and not self._period_ms and new.height:
            steps_ms = np.diff(np.unique(new["time_ms"].to_numpy()))
            if not len(steps_ms) and records is not None:
                return pl.DataFrame()
            self._period_ms = int(np.median(steps_ms)) if len(steps_ms) else MINUTE_MS
        self._new = []
        self._on_the_way += self._sent(new) if new.height else []
        if not self._on_the_way or not (records is None or new.height):
            return pl.DataFrame()
        waiting = pl.concat(self._on_the_way, how="diagonal").sort(ARRIVED_COLUMN, maintain_order=True)
        count = len(waiting) if records is None else waiting[ARRIVED_COLUMN].search_sorted(new["time_ms"][-1])
        self._on_the_way = [waiting[count:]]
        return waiting[:count]

    def _sent(self, records: pl.DataFrame) -> list[pl.DataFrame]:
        habits, period_ms, times_ms = self._habits, self._period_ms, records["time_ms"].to_numpy()
        cells = records[self._schema.cell_column]
        sites = cells.replace_strict(
            {cell: crc32(self._site_of.get(cell, cell).encode()) for cell in cells.unique()},
            return_dtype=pl.Int64,
        ).to_numpy()

        def draw(topic: int, files: Ints | int) -> Floats:
            return _uniform(self._seed, topic, sites, files)

        is_trailing = draw(0, 0) < habits.trailing_share
        copies = []
        if period_ms:
            moment = 0.9 * draw(1, 0) + 0.1 * draw(2, times_ms)
            spread_ms = min(_LONGEST_SPREAD_MS, period_ms * 2 / 3) * moment
            periods_late = 1 + is_trailing + 1.2 * (draw(3, times_ms) < habits.overtaken_share)
            arrived_ms = times_ms + spread_ms + periods_late * period_ms
            is_repeated = draw(4, times_ms) < habits.repeated_share
            copies.append(_arriving(records, arrived_ms + period_ms / 2).filter(is_repeated))
        elif file_ms := habits.file_s * SECOND_MS:
            arrived_ms = times_ms + file_ms - (times_ms - draw(1, 0) * file_ms) % file_ms + 2 * SECOND_MS
        else:
            arrived_ms = times_ms + 1.0 * SECOND_MS
        if not period_ms:
            arrived_ms = arrived_ms + is_trailing * 30.0 * SECOND_MS
        if habits.wrong_dates:
            length_ms = period_ms or _MISDATED_REPORTS_MS
            chosen = (times_ms >= self._misdated_ms) & (times_ms < self._misdated_ms + length_ms)
            copy = _arriving(records, np.full(len(records), self._misdated_ms + 2.0 * length_ms))
            copies.append(copy.filter(chosen).with_columns(pl.col("time_ms") + _YEAR_MS))
        return [_arriving(records, arrived_ms), *copies]


def _arriving(records: pl.DataFrame, arrived_ms: Floats) -> pl.DataFrame:
    return records.with_columns(pl.Series(ARRIVED_COLUMN, arrived_ms.round().astype(np.int64)))


def _uniform(seed: int, topic: int, sites: Ints, files: Ints | int) -> Floats:
    """From 0 to 1, and the same for a site and file however the records are batched."""
    mixed = (sites * 1_000_003 + files + (seed * 8 + topic) * 7919).astype(np.uint64)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(11)) / float(1 << 53)
