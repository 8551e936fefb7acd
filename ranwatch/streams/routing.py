"""Which regions a record goes to: its own, and as a guest those that need it to judge a border cell."""

from functools import lru_cache

import numpy as np
import polars as pl

from ranwatch.core.cell_index import CellIndex
from ranwatch.core.frames import constant, with_column
from ranwatch.core.inventory import Cells, east_north_m
from ranwatch.core.records import DEFAULT_REGION, SCHEMAS
from ranwatch.formats.neighbours import with_neighbour_cells

# One ring of a hexagonal layout, with room for irregular ones.
_BORDERING_SITES = 8
# In units of the distance to a site's third nearest: further than this, sites do not share users.
_BORDER_REACH = 2.0


def with_regions(stream: str, records: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """Set `_region`: the cell's region in the inventory, else the one that is there, else the default.

    Guests and forwarded records keep theirs, so that workers whose inventories differ for a moment do not
    pass a record back and forth.
    """
    records = with_neighbour_cells(records, cells)
    regions = records.get_column("_region", default=None)
    if cells.region_of:
        listed = _regions_of(records[SCHEMAS[stream].cell_column], cells)
        for mark in {"_guest", "_via"}.intersection(records.columns):
            listed = listed.set(records[mark].is_not_null(), None)
        regions = listed.fill_null(regions) if regions is not None and listed.has_nulls() else listed
    if regions is None:
        regions = constant("", DEFAULT_REGION, pl.String, records.height)
    elif regions.has_nulls():
        regions = regions.fill_null(DEFAULT_REGION)
    return with_column(records, regions.alias("_region"))


def guests_of(stream: str, records: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """Copies of routed records for other regions, marked `_guest`, in the order of the originals."""
    if not _has_borders(stream, cells):
        return records.clear()
    if "_guest" in records.columns:
        records = records.filter(pl.col("_guest").is_null())
    if stream == "handovers":
        copies = records.with_columns(_host=_regions_of(records["target_cell_id"], cells))
    else:
        copies = records.join(_bordering_regions(cells), on="cell_id", maintain_order="left_right")
    crossing = copies.filter(pl.col("_host") != pl.col("_region"))
    return crossing.with_columns(_region="_host", _guest=True).drop("_host")


def with_guests(stream: str, records: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    """Routed records in their order, each followed by its guest copies."""
    routed = with_regions(stream, records, cells)
    if not _has_borders(stream, cells):
        return routed
    routed = routed.with_row_index("_order")
    both = [routed.with_columns(_guest=False), guests_of(stream, routed, cells)]
    return pl.concat(both, how="diagonal").sort("_order", maintain_order=True).drop("_order")


def is_own(records: pl.DataFrame) -> pl.Series:
    """False for guests, which are judged but never counted."""
    if "_guest" in records.columns:
        return ~records["_guest"].fill_null(False)
    return constant("", True, pl.Boolean, records.height)


def _has_borders(stream: str, cells: Cells) -> bool:
    return stream in ("mdt", "handovers") and _region_count(cells) > 1


def _regions_of(cell_ids: pl.Series, cells: Cells) -> pl.Series:
    """Null for a cell that the inventory gives no region."""
    index, regions = _region_index(cells)
    return regions.gather(index.find(cell_ids) + 1)


@lru_cache(maxsize=2)
def _region_index(cells: Cells) -> tuple[CellIndex, pl.Series]:
    """The regions follow a null, which stands for any cell that is not listed."""
    regions = pl.concat([constant("region", None, pl.String, 1), cells.table["region"]], rechunk=True)
    return CellIndex(cells.table["cell_id"]), regions


@lru_cache(maxsize=2)
def _region_count(cells: Cells) -> int:
    return cells.table["region"].drop_nulls().n_unique()


@lru_cache(maxsize=2)
def _bordering_regions(cells: Cells) -> pl.DataFrame:
    """`cell_id` and `_host`: the other regions with a site next to this cell's.

    By place and not by the neighbours in a report, because nobody hears a dead cell.
    """
    from scipy.spatial import KDTree

    place = ["latitude", "longitude"]
    located = cells.table.drop_nulls([*place, "region"]).with_columns(pl.col(place).round(4))
    sites = located.select(*place, "region").unique().sort(*place, "region")
    if sites.height < 2:
        return pl.DataFrame(schema={"cell_id": pl.String, "_host": pl.String})
    latitude, longitude = sites["latitude"].to_numpy(), sites["longitude"].to_numpy()
    positions_m = east_north_m(latitude, longitude, (float(np.median(latitude)), float(longitude[0])))
    distance_m, nearest = KDTree(positions_m).query(positions_m, k=min(_BORDERING_SITES + 1, sites.height))
    reach_m = _BORDER_REACH * distance_m[:, min(3, sites.height - 1)]
    site, rank = np.nonzero(distance_m <= reach_m[:, None])
    one, other = np.r_[site, nearest[site, rank]], np.r_[nearest[site, rank], site]
    pairs = sites[one].with_columns(_host=sites["region"].gather(other))
    crossing = pairs.filter(pl.col("_host") != pl.col("region")).unique()
    return located.join(crossing, on=[*place, "region"]).select("cell_id", "_host").sort("cell_id", "_host")
