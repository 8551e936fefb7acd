"""A proposal of regions for a whole inventory."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ranwatch.models.clusters.regions import proposed_regions
from ranwatch.models.clusters.sectors import Sectors
from ranwatch.monitors.clusters.network import group_numbers, places_km


@dataclass(frozen=True)
class Proposal:
    regions: pl.DataFrame
    """`cell_id` and `region`."""
    crossing_share: float | None
    """Of the handovers, if there are any."""
    unplaced: int
    """Cells whose site has neither coordinates nor handovers, so that their region is arbitrary."""


def propose(cells: pl.DataFrame, relations: pl.DataFrame, cells_per_region: int) -> Proposal:
    """`cells` is canonical, with one row per cell. `relations` has `source_cell_id`, `target_cell_id` and
    `attempts`; those with an end that is not among the cells are left out."""
    place_km = places_km(cells)
    known = pl.Series(np.isfinite(place_km.sum(axis=1)))
    # Without a site's id, cells at one place are taken for a site.
    mast = pl.when(pl.col("site_id").is_null() & known).then(pl.format("@{} {}", "latitude", "longitude"))
    site = group_numbers(cells, pl.coalesce("site_id", mast, "sector_id"))
    ends = pl.col("source_cell_id", "target_cell_id").cast(pl.Enum(cells["cell_id"]), strict=False)
    numbered = relations.select(ends.to_physical().cast(pl.Int64), "attempts").drop_nulls()
    source, target, attempts = (column.to_numpy() for column in numbered)
    sites = Sectors.of_cells(site, place_km, source, target, attempts)
    region = proposed_regions(sites, cells_per_region)[site]
    number = pl.Series(region + 1).cast(pl.String).str.zfill(len(str(region.max() + 1)))
    return Proposal(
        cells.select("cell_id", region="region-" + number),
        float(attempts @ (region[source] != region[target]) / attempts.sum()) if attempts.any() else None,
        int(sites.cells @ (~sites.located & (np.diff(sites.handovers.indptr) == 0))),
    )
