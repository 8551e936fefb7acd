"""Changes to antennas in the inventory, after which older reports of a cell mislead."""

import polars as pl

from ranwatch.monitors.base import Window

_SETTINGS = ["azimuth", "tilt", "height", "power_dbm"]


def antennas_in(window: Window) -> pl.DataFrame:
    """The antenna settings of the cells in the window's own region."""
    own = window.cells.table.filter(pl.col("region").eq(window.region).fill_null(True))
    return own.select("cell_id", *_SETTINGS)


def moved_cells(before: pl.DataFrame, after: pl.DataFrame) -> set[str]:
    """Cells whose antenna differs between two inventories."""
    differs = pl.any_horizontal(pl.col(name) != pl.col(f"{name}_right") for name in _SETTINGS)
    return set(before.join(after, on="cell_id").filter(differs)["cell_id"])
