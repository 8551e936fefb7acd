"""Splitting a batch of routed records."""

import polars as pl

from ranwatch.core.frames import distinct, without_column


def by_region(records: pl.DataFrame) -> list[tuple[str, pl.DataFrame]]:
    """Each region's records, in their order and without `_region`."""
    if records.is_empty():
        return []
    if len(names := distinct(records["_region"])) == 1:
        return [(names[0], without_column(records, "_region"))]
    parts = records.partition_by("_region", as_dict=True, include_key=False)
    return [(name, rows) for (name,), rows in parts.items()]
