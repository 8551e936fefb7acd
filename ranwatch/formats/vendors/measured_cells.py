"""The cell of each measured object, under the id that it has in all other files."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.vendors.sources import ColumnFinder

_NAME = ["prefix", "node", "object"]
_FOUND = {
    "cell": pl.String,
    "target": pl.String,
    "technology": pl.String,
    "site": pl.String,
    "is_central": pl.Boolean,
}
_MAPPED = {"cell_id": "cell", "source_cell_id": "cell", "target_cell_id": "target"}


def may_be_cells(objects: pl.DataFrame, names: ObjectNames, maps: Mapping[str, str]) -> Flags:
    """False only where `with_cells` would find no cell."""
    if _MAPPED.keys() & maps.keys():
        return np.ones(objects.height, bool)
    return names.may_be_cell(objects["object"]).to_numpy()


def with_cells(
    objects: pl.DataFrame, names: ObjectNames, cell_ids: CellIds, maps: Mapping[str, str]
) -> pl.DataFrame:
    """Adds `cell`, `target`, `technology`, `site` and `is_central`. What is no cell has a null `cell`.

    Raises ValueError if one of the user's `maps` for a cell's id cannot be used.
    """
    distinct = (
        objects.filter(names.may_be_cell(objects["object"]))
        .group_by(_NAME, maintain_order=True)
        .agg(first_ms=pl.col("start_ms").min(), last_ms=pl.col("start_ms").max())
    )
    cells = [(row, cell) for row in distinct.iter_rows() if (cell := names.cell_of(*row[:3]))]
    # If an LTE and an NR cell share a name, the LTE cell keeps it.
    cells.sort(key=lambda pair: pair[1].technology == "NR")
    ids = [cell_ids.agreed(cell_ids.claimed(cell, *row[3:])) for row, cell in cells]
    targets = [cell.target and cell_ids.as_target(cell, cell.target) for _, cell in cells]
    rows = [
        (*row[:3], own, target, cell.technology, cell.site, cell.is_central)
        for (row, cell), own, target in zip(cells, ids, targets, strict=True)
    ]
    found = pl.DataFrame(rows, schema=dict.fromkeys(_NAME, pl.String) | _FOUND, orient="row")
    objects = objects.join(found, _NAME, how="left", maintain_order="left")
    for field in _MAPPED.keys() & maps.keys():
        source = ColumnFinder(["node", "object"]).source(field, maps[field], numeric=False)
        if source is None:
            raise ValueError(f"--map {field}: a counter file offers {{node}}, {{object}} and {{object:KEY}}")
        objects = objects.with_columns(pl.coalesce(source.value, _MAPPED[field]).alias(_MAPPED[field]))
    return objects.with_columns(pl.col("is_central").fill_null(False))
