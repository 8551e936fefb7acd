"""A region's cells and the handovers between them, kept in step with the feed and the inventory."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints, has_any
from ranwatch.core.cell_index import UNKNOWN, CellIndex
from ranwatch.core.inventory import Cells, east_north_m
from ranwatch.core.records import DEFAULT_REGION
from ranwatch.core.stable_hash import relation_hashes, text_hashes, timed_hashes
from ranwatch.models.clusters.graph import HandoverGraph
from ranwatch.models.clusters.sectors import Sectors
from ranwatch.monitors.base import Window
from ranwatch.monitors.clusters.recent_counts import RecentCounts

ENDS = ("source_cell_id", "target_cell_id")
_FACTS = ("cell_id", "site_id", "sector_id", "latitude", "longitude", "azimuth", "earfcn", "pci", "tac")
# No relation has this many in a period. It is a counter that wrapped, or a vendor's mark for "unknown".
IMPOSSIBLE_ATTEMPTS = 1e8
# A relation is forgotten after eight half-lives without a row.
_FORGOTTEN = 2**-8


def places_km(cells: pl.DataFrame) -> Floats:
    """Shape (n, 2), NaN where unknown."""
    degrees = cells.select("latitude", "longitude").to_numpy()
    known = degrees[~np.isnan(degrees).any(axis=1)]
    origin = np.sort(known, axis=0)[len(known) // 2] if len(known) else np.zeros(2)
    return east_north_m(degrees[:, 0], degrees[:, 1], (origin[0], origin[1])) / 1000


def group_numbers(cells: pl.DataFrame, *keys: str | pl.Expr) -> Ints:
    """Numbers groups of cells that agree on the keys, from 0. A cell without the first key is alone."""
    table = cells.select(*keys).with_row_index()
    names = table.columns[1:]
    first = pl.when(pl.col(names[0]).is_null()).then("index").otherwise(pl.col("index").min().over(names))
    return table.select(first.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def sector_numbers(cells: pl.DataFrame) -> Ints:
    # Some inventories number the sectors of every site 1, 2, 3.
    reused = pl.col("site_id").drop_nulls().n_unique().over("sector_id") > 2
    return group_numbers(cells, "sector_id", pl.when(reused).then("site_id"))


def _described(ids: pl.Series, inventory: Cells, region: str) -> pl.DataFrame:
    """`owned` is null where the inventory does not say whose cell it is."""
    retired = pl.col("cell_id").is_in(sorted(inventory.retired))
    table = ids.to_frame("cell_id").join(inventory.table, "cell_id", "left", maintain_order="left")
    owned = pl.when(retired).then(False).otherwise(pl.col("region") == region)
    return table.select(*_FACTS, retired=retired, owned=owned)


def _countable(window: Window, attempts: Floats) -> Flags:
    countable: Flags = attempts < IMPOSSIBLE_ATTEMPTS
    if window.in_maintenance:
        for end in ENDS:
            countable &= ~window.records[end].is_in(sorted(window.in_maintenance)).to_numpy()
    return countable


class CountedRows(NamedTuple):
    """The rows of a window that go into the graph."""

    source: Ints
    target: Ints
    ids: Hashes
    """Of each row's time and relation."""
    attempts: Floats
    successes: Floats

    def where(self, chosen: Flags) -> "CountedRows":
        return CountedRows._make(column[chosen] for column in self)


def _failures(attempts: Floats, successes: Floats) -> Floats:
    """Zero where the successes are unknown."""
    return np.fmax(attempts - successes, 0)


class HandoverNetwork(msgspec.Struct, dict=True):
    """The handover graph with the ids, inventory entries and clusters of its cells."""

    cells: pl.DataFrame = msgspec.field(
        default_factory=lambda: _described(pl.Series(dtype=pl.String), Cells(), DEFAULT_REGION)
    )
    """The region's cells and their neighbours, sorted by id. The graph numbers them by their row."""
    cluster: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0, np.int64))
    """The cluster of each of these cells, or -1."""
    graph: HandoverGraph = msgspec.field(default_factory=HandoverGraph)
    region: str = DEFAULT_REGION
    covered_ms: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0))
    """For each cell, the time that its counts cover, decayed as they are."""
    recent: RecentCounts = msgspec.field(default_factory=RecentCounts)

    def __post_init__(self) -> None:
        self._inventory: Cells | None = None
        self._borders_of: tuple[Ints | None, Ints | None] = None, None
        self._index_cells()

    def _index_cells(self) -> None:
        """Call this when `cells` has been replaced."""
        self._numbering = CellIndex(self.cells["cell_id"])
        # The last entry stands for an unknown cell.
        self._hashes = text_hashes([*self.cells["cell_id"].to_list(), ""])
        self._owned = self.cells["owned"].cast(pl.Float32).to_numpy()
        self._layout: tuple[Flags, Ints, Floats] | None = None

    @property
    def own(self) -> Flags:
        """Where the inventory is silent, a cell belongs to the region whose feed reports its handovers."""
        reports = np.bincount(self.graph.source, minlength=self.cells.height) > 0
        return np.where(np.isnan(self._owned), reports | (self.region == DEFAULT_REGION), self._owned > 0)

    @property
    def attempts(self) -> Floats:
        """Each relation's attempts, scaled as if every cell's counters covered the same time.

        So a cell weighs no less while its feed is behind, and no more because its files were sent twice.
        """
        return self._evened(self.graph.attempts)

    @property
    def failures(self) -> Floats:
        return self._evened(self.graph.failures)

    def _evened(self, counts: Floats) -> Floats:
        if not len(counts) or self.covered_ms.min() == self.covered_ms.max():
            return counts.copy()
        usual_ms = self._usual_cover_ms()
        factor = np.divide(
            usual_ms, self.covered_ms, np.ones(len(self.covered_ms)), where=self.covered_ms > 0
        )
        return counts * factor.astype(np.float32)[self.graph.source]

    def _usual_cover_ms(self) -> float:
        covered_ms = np.sort(self.covered_ms[self.covered_ms > 0])
        return float(covered_ms[len(covered_ms) // 2]) if len(covered_ms) else 0.0

    def among(self, ids: Iterable[str]) -> Flags:
        return self.cells["cell_id"].is_in(sorted(ids)).to_numpy()

    def learn(self, window: Window) -> tuple[bool, list[float]]:
        """Returns whether the region's cells changed, and the window's `_between_clusters`."""
        cells, keys = self.cells, self.graph.keys
        rows = self._rows(window)
        relations = self.graph.enter(rows.source, rows.target)
        period = self.recent.begin(window.start_ms, window.end_ms, 1.0, self.graph.variance)
        period.append(rows.ids, rows.attempts, rows.successes)
        self.graph.add(relations, rows.attempts, _failures(rows.attempts, rows.successes))
        if self.cells is not cells:
            # A cell that is new to a feed that has been delivering had no handovers so far.
            self.covered_ms[~self.among(cells["cell_id"])] = self._usual_cover_ms()
        if window.unknown:
            delivered = ~self.among(window.unknown)
            delivered[rows.source] = True
            self.covered_ms[delivered] += window.length_ms
        else:
            self.covered_ms += window.length_ms
        grown = self.graph.keys is not keys
        changed = self.cells is not cells or (grown and bool((self.own & (self.cluster < 0)).any()))
        return changed, self._between_clusters(relations, rows.attempts)

    def _between_clusters(self, relations: Ints, attempts: Floats) -> list[float]:
        """The sum of the attempts between cells that have a cluster, and of those that cross to another."""
        graph, (keys, cluster) = self.graph, self._borders_of
        if keys is not graph.keys or cluster is not self.cluster:
            start, end = self.cluster[graph.source], self.cluster[graph.target]
            counted = np.minimum(start, end) >= 0
            self._borders_of = graph.keys, self.cluster
            self._borders = np.array([counted, counted & (start != end)])
        return list((self._borders.take(relations, 1) @ attempts).tolist())

    def learn_history(self, window: Window, weight: float) -> None:
        """`weight` is what is left of a count of that age."""
        rows, graph = self._rows(window), self.graph
        period = self.recent.at((window.start_ms + window.end_ms) // 2)
        period = period or self.recent.begin(window.start_ms, window.end_ms, weight, graph.variance)
        old_attempts, old_successes = period.take_out(rows.ids)
        # A correction without successes says nothing about them.
        successes = np.where(np.isnan(rows.successes), old_successes, rows.successes)
        period.append(rows.ids, rows.attempts, successes)

        relations, again = graph.enter(rows.source, rows.target), ~np.isnan(old_attempts)
        counts = period.weight * np.array([rows.attempts, _failures(rows.attempts, successes)])
        old_counts = period.weight * np.array([old_attempts, _failures(old_attempts, old_successes)])
        more_attempts, more_failures = (counts - old_counts)[:, again]
        graph.correct(relations[again], more_attempts, more_failures, period.variance_before)
        self._extend_cover(relations[~again], period.weight * window.length_ms)
        graph.add(relations[~again], *counts[:, ~again])

    def _extend_cover(self, relations: Ints, length_ms: float) -> None:
        """Rows for a few of a cell's relations cover only their share of its handovers."""
        graph, count = self.graph, self.cells.height
        present = np.unique(relations)
        sources = graph.source[present]
        total = np.bincount(graph.source, graph.attempts, count)
        share = (np.bincount(sources, minlength=count) > 0).astype(float)
        np.divide(np.bincount(sources, graph.attempts[present], count), total, share, where=total > 0)
        self.covered_ms[(total == 0) & (share > 0)] = 0
        self.covered_ms += length_ms * share

    def _rows(self, window: Window) -> CountedRows:
        """New cells are entered."""
        self.region = window.region
        if window.cells is not self._inventory:
            self._describe(self.cells["cell_id"], window.cells)
        counts = window.rows.values(("attempts", "successes"))
        attempts, successes = counts[0], counts[1]
        countable = _countable(window, attempts)
        source, target = self._cell_numbers(window, countable)
        relations = relation_hashes(self._hashes.take(source), self._hashes.take(target))
        ids = timed_hashes(relations, window.rows.times_ms())
        rows = CountedRows(source, target, ids, attempts, successes)
        counted = countable & (source != target)
        return rows if np.count_nonzero(counted) == len(counted) else rows.where(counted)

    def decay(self, factor: float, in_maintenance: Collection[str]) -> None:
        self.covered_ms *= factor
        self.recent.decay(factor)
        if in_maintenance:
            paused = self.among(in_maintenance)
            self.graph.decay(factor, paused[self.graph.source] | paused[self.graph.target])
        else:
            self.graph.decay(factor)

    def forget(self) -> None:
        """Drops relations that the feed stopped listing, and cells that only they told of."""
        self.graph.keep(self.graph.listed > _FORGOTTEN)
        ends = np.bincount(np.append(self.graph.source, self.graph.target), minlength=self.cells.height)
        if not ends.all() and self._inventory is not None:
            self._describe(self.cells["cell_id"].filter(ends > 0), self._inventory)

    def sectors(self, attempts: np.ndarray) -> tuple[Ints, Sectors]:
        """The region's own cells as sectors, and the sector of each."""
        own, source, target = self.own, self.graph.source, self.graph.target
        if self._layout is None or not np.array_equal(own, self._layout[0]):
            cells = self.cells.filter(own)
            self._layout = own, sector_numbers(cells), places_km(cells)
        _, sector, place_km = self._layout
        number, inner = own.cumsum() - 1, own[source] & own[target]
        ends = number[source[inner]], number[target[inner]]
        return sector, Sectors.of_cells(sector, place_km, *ends, attempts[inner].astype(float))

    def _cell_numbers(self, window: Window, countable: Flags) -> list[Ints]:
        """Of each row's source and target. The new cells of countable rows are added first."""
        numbers = [window.rows.numbers(end, self._numbering) for end in ENDS]
        new = np.minimum(*numbers) == UNKNOWN
        if not (has_any(new) and has_any(new := new & countable)):
            return numbers
        named = (end.unique() for end in window.records[:, ENDS].filter(new))
        self._describe(pl.concat([self.cells["cell_id"], *named]), window.cells)
        return [window.rows.numbers(end, self._numbering) for end in ENDS]

    def _describe(self, seen: pl.Series, inventory: Cells) -> None:
        """Replaces `cells` by those `seen` and those that the inventory lists for this region."""
        listed = inventory.table.filter(pl.col("region").fill_null(DEFAULT_REGION) == self.region)["cell_id"]
        cells = _described(pl.concat([seen, listed]).unique().sort(), inventory, self.region)
        self._inventory = inventory
        if cells.equals(self.cells):
            return
        old_ids, self.cells = self.cells["cell_id"], cells
        self._index_cells()
        number = self._numbering.find(old_ids)
        cluster, covered_ms = np.full(cells.height, -1, np.int64), np.zeros(cells.height)
        cluster[number[number >= 0]] = self.cluster[number >= 0]
        covered_ms[number[number >= 0]] = self.covered_ms[number >= 0]
        self.cluster, self.covered_ms = cluster, covered_ms
        self.graph.renumber(number)
