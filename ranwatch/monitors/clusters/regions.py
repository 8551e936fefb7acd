"""A proposal of regions for a whole inventory."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from ranwatch.core.cell_index import UNKNOWN, CellIndex
from ranwatch.core.errors import InputError
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import canonical
from ranwatch.models.clusters.regions import proposed_regions
from ranwatch.models.clusters.sectors import Sectors
from ranwatch.monitors.clusters.network import ENDS, IMPOSSIBLE_ATTEMPTS, group_numbers, places_km


def summed_relations(frames: Iterable[pl.DataFrame], advance: Callable[[int], object]) -> pl.DataFrame:
    """The attempts of each relation over all frames. `advance` is given the rows of each."""
    totals = canonical("handovers").select(*ENDS, "attempts")
    for frame in frames:
        possible = frame.filter(pl.col("attempts") < IMPOSSIBLE_ATTEMPTS)
        totals = pl.concat([totals, possible[totals.columns]]).group_by(ENDS).sum()
        advance(frame.height)
    return totals.sort(ENDS)


def inventory_with_regions(
    versions: pl.DataFrame, relations: pl.DataFrame, cells_per_region: int
) -> tuple[pl.DataFrame, list[str]]:
    """Every version of every cell with its proposed region, and sentences that sum the proposal up."""
    if versions.is_empty():
        versions = canonical(
            "cells", pl.concat(relations[end] for end in ENDS).unique().sort().to_frame("cell_id")
        )
    if versions.is_empty():
        raise InputError("the trace has no cells and no handovers to make regions from")
    regions, notes = propose(Inventory(versions).latest.table, relations, cells_per_region)
    table = versions.drop("region").join(regions, "cell_id", maintain_order="left")
    return table.select(_whole(column) for column in table if column.null_count() < table.height), notes


def _whole(column: pl.Series) -> pl.Series:
    """As integers if all values are whole, so that a PCI is written as 200 and not 200.0."""
    whole = column.dtype.is_float() and (column == column.round()).all() and (column.abs() < 2**53).all()
    return column.cast(pl.Int64) if whole else column


def propose(
    cells: pl.DataFrame, relations: pl.DataFrame, cells_per_region: int
) -> tuple[pl.DataFrame, list[str]]:
    """Each `cell_id` with a `region`, and sentences on how good that division is.

    `cells` is canonical, with one row per cell. Relations with an end that is not among them are left out.
    """
    place_km = places_km(cells)
    known = pl.Series(np.isfinite(place_km.sum(axis=1)))
    # Without a site's id, cells at one place are taken for a site.
    mast = pl.when(pl.col("site_id").is_null() & known).then(pl.format("@{} {}", "latitude", "longitude"))
    site = group_numbers(cells, pl.coalesce("site_id", mast, "sector_id"))
    ends = np.array([CellIndex(cells["cell_id"]).find(relations[end]) for end in ENDS])
    listed = (ends != UNKNOWN).all(axis=0)
    (source, target), attempts = ends[:, listed], relations["attempts"].to_numpy()[listed]
    sites = Sectors.of_cells(site, place_km, source, target, attempts)
    unplaced = int(sites.cells @ (~sites.located & (np.diff(sites.handovers.indptr) == 0)))
    if unplaced == cells.height > cells_per_region:
        raise InputError("the cells have neither latitude and longitude nor handovers between sites")
    region = proposed_regions(sites, cells_per_region)[site]
    sizes = np.bincount(region)
    notes = [f"Regions: {len(sizes)}, of {sizes.min():,} to {sizes.max():,} cells."]
    if attempts.any():
        crossing_share = attempts @ (region[source] != region[target]) / attempts.sum()
        notes.append(f"{crossing_share:.1%} of handovers cross between them.")
    if unplaced and len(sizes) > 1:
        notes.append(f"{unplaced:,} cells have neither coordinates nor handovers; check their regions.")
    number = pl.Series(region + 1).cast(pl.String).str.zfill(len(str(len(sizes))))
    return cells.select("cell_id", region="region-" + number), notes
