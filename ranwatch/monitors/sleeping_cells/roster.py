"""The cells that have served reports, numbered for the detector's tables."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Hashes, Ints
from ranwatch.core.cell_index import UNKNOWN, CellIndex
from ranwatch.monitors.roster import MOST_CELLS
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, widened


class ServingCells(msgspec.Struct, dict=True):
    """A cell keeps its number until it is removed.

    Unlike `CellRoster`, this keeps a cell whose azimuth changes or that has long been silent, for either may
    be the fault. It also leaves number 0 to `NO_CELL`.
    """

    ids: list[str | None] = msgspec.field(default_factory=lambda: [None])
    """By number. None marks `NO_CELL` and numbers that are free again."""
    earfcn: Ints = msgspec.field(default_factory=lambda: np.zeros(1, np.int32))
    """The carrier that each cell's reports last gave, plus one. 0 is unknown."""

    @property
    def number_of(self) -> dict[str, int]:
        return self._numbering.number_of

    @cached_property
    def _numbering(self) -> CellIndex:
        return CellIndex(self.ids)

    def numbers(self, hashes: Hashes) -> Ints:
        """Takes the `Series.hash` of ids, in any shape. A null or unknown id gets `NO_CELL`."""
        numbers = self._numbering.find_hashed(hashes.ravel())
        numbers += (numbers == UNKNOWN) * np.int8(NO_CELL - UNKNOWN)
        return numbers.reshape(hashes.shape)

    def name(self, number: int) -> str:
        return self.ids[number] or ""

    def flags(self, ids: Iterable[str]) -> Flags:
        flags = np.zeros(len(self.ids), np.bool_)
        if numbers := [self.number_of[cell] for cell in ids if cell in self.number_of]:
            flags[numbers] = True
        return flags

    def admit(self, ids: Iterable[str]) -> None:
        known, number = len(self.number_of), 0
        newcomers = sorted(ids)[: MOST_CELLS - known]
        if (needed := known + len(newcomers) + 1) > len(self.ids):
            # Some to spare, since growing copies every table.
            self.ids += [None] * (needed + needed // 32 - len(self.ids))
        for cell in newcomers:
            number = self.ids.index(None, number + 1)
            self.ids[number] = cell
        self.earfcn = widened(self.earfcn, len(self.ids))
        self.__dict__.clear()

    def remove(self, cells: Flags) -> None:
        for number in np.flatnonzero(cells):
            self.ids[number] = None
        self.earfcn[cells] = 0
        self.__dict__.clear()
