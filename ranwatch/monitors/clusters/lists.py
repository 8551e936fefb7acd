"""The lists that optimisers need, from the graph, the clusters and the inventory.

Each is about the region's own cells. Where a cell's frequency is unknown, `same_frequency` is empty, and the
lists that depend on it leave the cell out.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.errors import InputError
from ranwatch.models.clusters.missing import likely_missing
from ranwatch.models.clusters.sectors import between
from ranwatch.monitors.clusters import carriers
from ranwatch.monitors.clusters.neighbours import LEAST_SHARE, MOST_NEIGHBOURS, outflows, overlaps
from ranwatch.monitors.clusters.network import HandoverNetwork, group_numbers, places_km, sector_numbers

# A relation is unused below this share of its source's attempts, which must be enough to tell.
_UNUSED_SHARE = 1e-4
_ENOUGH_ATTEMPTS = 200
LISTS = {
    "clusters": "Each cell's cluster",
    "compensation_neighbours": "Cells that overlap a cell most, to cover for it in an outage",
    "offload_neighbours": "Cells that a cell's users reach most, to take its load",
    "pci_conflicts": "PCI collisions and confusions on one frequency",
    "missing_relations": "Neighbour relations that are likely missing",
    "unused_relations": "Neighbour relations that carry next to nothing",
    "sleep_candidates": "Carriers that could sleep because others cover them",
    "aggregation_sets": "Partners on other frequencies, for carrier aggregation",
    "coordination_sets": "Partners on the same frequency, for CoMP, distributed MIMO and SFN",
    "tracking_areas": "Handovers that cross tracking areas, beside those that cross clusters",
    "tracking_area_borders": "The same for each border between tracking areas",
}
_FLAGS = ("same_frequency", "same_site", "same_cluster")


class _Pairs:
    """Makes frames with a row for a cell and a neighbour, and what the two have in common."""

    def __init__(self, network: HandoverNetwork) -> None:
        cells = network.cells
        self.cells = cells.with_columns(
            pl.col("earfcn", "pci").cast(pl.Int64, strict=False),
            cluster=network.cluster,
            site=group_numbers(cells, "site_id"),
            sector=sector_numbers(cells),
        )

    def summed(self, cell: Ints, neighbour: Ints, weight: Floats) -> pl.DataFrame:
        """Sums the weights of each own cell and neighbour. A cell's neighbours come by falling `share`."""
        edges = between(cell, neighbour, weight, self.cells.height).tocoo()
        share = edges.data / np.bincount(edges.row, edges.data)[edges.row]
        return self.of(edges.row, edges.col, attempts=edges.data, share=share)

    def of(self, cell: Ints, neighbour: Ints, share: Floats, **values: np.ndarray) -> pl.DataFrame:
        order = np.lexsort([-share, cell])
        order = order[self.cells["cluster"].to_numpy()[cell[order]] >= 0]
        facts = self.cells.select("cell_id", "earfcn", "pci", "tac", "cluster", "site")
        one, other = facts[cell[order]], facts[neighbour[order]]
        return one.with_columns(
            *(pl.Series(name, column[order]) for name, column in (values | {"share": share}).items()),
            *(other[name].alias(f"neighbour_{name}") for name in ("earfcn", "pci", "tac")),
            neighbour_id=other["cell_id"],
            same_frequency=one["earfcn"] == other["earfcn"],
            same_site=one["site"] == other["site"],
            same_cluster=one["cluster"] == other["cluster"],
        )


def optimiser_lists(network: HandoverNetwork) -> dict[str, pl.DataFrame]:
    graph, retired, pairs = network.graph, network.cells["retired"].to_numpy(), _Pairs(network)
    live = ~(retired[graph.source] | retired[graph.target])
    source, target, attempts = graph.source[live], graph.target[live], network.attempts[live].astype(float)
    sent = np.bincount(source, attempts)[source]
    outgoing = pairs.of(source, target, attempts / np.where(sent > 0, sent, 1), attempts=attempts, sent=sent)
    overlap = pairs.summed(*overlaps(source, target, attempts))
    offload = pairs.summed(*outflows(source, target, attempts - network.failures[live]))
    unused = outgoing.filter(pl.col("share") < _UNUSED_SHARE, pl.col("sent") >= _ENOUGH_ATTEMPTS)
    lists = {
        "compensation_neighbours": _ranked(overlap),
        "offload_neighbours": _ranked(offload),
        "pci_conflicts": _pci_conflicts(overlap, outgoing),
        "missing_relations": _missing_relations(pairs, source, target, attempts),
        "unused_relations": unused.select("cell_id", "neighbour_id", "attempts", "share", *_FLAGS),
        "sleep_candidates": carriers.sleep_candidates(pairs.cells, overlap),
        "aggregation_sets": carriers.aggregation_sets(pairs.cells, overlap),
        "coordination_sets": carriers.coordination_sets(overlap),
        **_tracking_areas(outgoing, pairs.cells),
    }
    shares = pl.selectors.ends_with("share")
    rounded = shares.round_sig_figs(4), (pl.selectors.float() - shares).round(2)
    return {name: table.with_columns(rounded) for name, table in lists.items()}


def about_cell(tables: Mapping[str, pl.DataFrame], cell_id: str) -> dict[str, pl.DataFrame]:
    """The rows about one cell. Being on another cell's ranked list does not count."""
    if cell_id not in tables["clusters"]["cell_id"]:
        raise InputError(f"--cell {cell_id}: the trace has no such cell")
    named = pl.any_horizontal(False, pl.selectors.ends_with("cell_id") == cell_id)
    return {name: table.filter(named) for name, table in tables.items()}


def _ranked(pairs: pl.DataFrame) -> pl.DataFrame:
    best = carriers.ranked(pairs.filter(pl.col("share") >= LEAST_SHARE), MOST_NEIGHBOURS)
    return best.select("cell_id", "rank", "neighbour_id", "share", *_FLAGS)


def _pci_conflicts(overlap: pl.DataFrame, outgoing: pl.DataFrame) -> pl.DataFrame:
    """Collision: two cells that exchange handovers look alike. Confusion: two neighbours of a cell do."""
    colliding = overlap.filter("same_frequency", pl.col("pci") == pl.col("neighbour_pci"))
    ids = "cell_id", "neighbour_id"
    collisions = colliding.select(
        kind=pl.lit("collision"),
        cell_id=pl.min_horizontal(ids),
        other_cell_id=pl.max_horizontal(ids),
        confused_cell_id=pl.lit(None, pl.String),
        earfcn="earfcn",
        pci="pci",
        attempts="attempts",
    ).unique(["cell_id", "other_cell_id"], keep="first")
    look = ["cell_id", "neighbour_earfcn", "neighbour_pci"]
    alike = outgoing.drop_nulls(look).filter(pl.struct(look).is_duplicated())
    twins = alike.join(alike, look).filter(pl.col("neighbour_id") < pl.col("neighbour_id_right"))
    confusions = twins.select(
        kind=pl.lit("confusion"),
        cell_id="neighbour_id",
        other_cell_id="neighbour_id_right",
        confused_cell_id="cell_id",
        earfcn="neighbour_earfcn",
        pci="neighbour_pci",
        attempts=pl.col("attempts") + pl.col("attempts_right"),
    )
    order = "kind", -pl.col("attempts"), "cell_id", "other_cell_id", "confused_cell_id"
    return pl.concat([collisions, confusions]).sort(*order)


def _missing_relations(pairs: _Pairs, source: Ints, target: Ints, attempts: Floats) -> pl.DataFrame:
    cell, neighbour, share, one_way = likely_missing(source, target, attempts, pairs.cells.height)
    place_km = places_km(pairs.cells)
    distance_km = np.linalg.norm(place_km[cell] - place_km[neighbour], axis=1)
    return pairs.of(cell, neighbour, share, one_way=one_way, distance_km=distance_km).select(
        "cell_id",
        "neighbour_id",
        pl.when("one_way").then(pl.lit("one_way")).otherwise(pl.lit("common_neighbours")).alias("reason"),
        pl.col("share").alias("expected_share"),
        pl.col("distance_km").fill_nan(None),
        *_FLAGS,
    )


def _tracking_areas(outgoing: pl.DataFrame, cells: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Compares tracking areas with clusters on the handovers between own cells.

    If any cell has a tracking area, only handovers between such cells count.
    """
    own = cells.filter(pl.col("cluster") >= 0)
    inner = outgoing.filter(pl.col("neighbour_id").is_in(own["cell_id"].implode()))
    coded = inner.drop_nulls(["tac", "neighbour_tac"])
    other_area, other_cluster = pl.col("tac") != pl.col("neighbour_tac"), ~pl.col("same_cluster")
    groupings = [("tracking_areas", "tac", other_area)] if coded.height else []
    attempts = pl.col("attempts")
    totals = [
        (coded if coded.height else inner).select(
            grouping=pl.lit(name),
            areas=own[column].drop_nulls().n_unique(),
            largest_area_cells=own[column].drop_nulls().unique_counts().max() or 0,
            crossing_attempts=attempts.filter(crosses).sum(),
            crossing_share=(attempts.filter(crosses).sum() / attempts.sum()).fill_nan(0),
        )
        for name, column, crosses in [*groupings, ("clusters", "cluster", other_cluster)]
    ]
    areas = "tac", "neighbour_tac"
    borders = (
        coded.filter(other_area)
        .group_by(tac=pl.min_horizontal(areas), other_tac=pl.max_horizontal(areas), maintain_order=True)
        .agg(crossing_attempts=attempts.sum(), also_crossing_clusters=attempts.filter(other_cluster).sum())
        .sort("crossing_attempts", descending=True, maintain_order=True)
    )
    return {"tracking_areas": pl.concat(totals), "tracking_area_borders": borders}
