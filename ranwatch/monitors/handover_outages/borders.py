"""Rows from other regions are copies, which are missing for a period when that region's feed is late."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.inventory import Cells
from ranwatch.monitors.base import Window
from ranwatch.monitors.roster import CellRoster


class Borders:
    """Which of a roster's cells belong to which region. It is worked out anew only when either changes."""

    def __init__(self, roster: CellRoster) -> None:
        self._roster = roster
        self._cells: Cells | None = None
        self._changes: int | None = None
        self._region: Ints = np.zeros(0, np.intp)
        self._foreign: Flags | None = None
        self._own: Flags = np.zeros(0, np.bool_)
        self._ids = pl.Series(dtype=pl.String)

    def follow(self, window: Window) -> None:
        """Call this once the roster has admitted the window's cells."""
        roster = self._roster
        if window.cells is self._cells and roster.changes == self._changes:
            return
        self._cells, self._changes = window.cells, roster.changes
        regions = [window.cells.region_of.get(cell or "", window.region) for cell in roster.state.ids]
        names, self._region = np.unique(regions, return_inverse=True)
        foreign = names != window.region
        self._foreign, self._own = foreign if foreign.any() else None, ~foreign[self._region]
        self._ids = pl.Series(roster.state.ids, dtype=pl.String)

    def own(self) -> Flags:
        """The cells of this region. Those that came after the latest window count as its own."""
        return np.pad(self._own, (0, len(self._roster) - len(self._own)), constant_values=True)

    def own_among(self, chosen: Flags) -> tuple[Ints, pl.Series]:
        """The numbers and ids of the chosen cells that are of this region."""
        cells = (chosen & self._own).nonzero()[0]
        return cells, self._ids if len(cells) == len(chosen) else self._ids[cells]

    def unheard(self, source: Ints, attempts: Floats) -> Flags:
        """The cells of other regions from which no attempt came.

        `source` and `attempts` are by relation.
        """
        if self._foreign is None:
            return np.zeros(len(self._region), np.bool_)
        heard = np.bincount(self._region[source], attempts, len(self._foreign)) > 0
        unheard: Flags = (self._foreign & ~heard)[self._region]
        return unheard
