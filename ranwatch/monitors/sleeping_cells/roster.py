"""The cells that have served reports, numbered for the detector's tables."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from ranwatch.models.sleeping_cells.arrays import Flags, Ints, widened

MOST_CELLS = 100_000
"""In one region. Cells beyond it are not watched."""


class Roster(msgspec.Struct, dict=True):
    ids: list[str | None] = msgspec.field(default_factory=lambda: [None])
    """By number. None marks `NO_CELL` and numbers that are free again."""
    earfcn: Ints = msgspec.field(default_factory=lambda: np.zeros(1, np.int32))
    """The carrier that each cell's reports last gave, plus one. 0 is unknown."""

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {cell: number for number, cell in enumerate(self.ids) if cell is not None}

    @cached_property
    def _lookup(self) -> tuple[pl.Enum, Ints]:
        return pl.Enum(list(self.number_of)), np.array([*self.number_of.values(), 0])

    def numbers(self, ids: pl.Series) -> Ints:
        """`NO_CELL` for a null or unknown id."""
        names, numbers = self._lookup
        codes = ids.cast(names, strict=False).to_physical().to_numpy()
        return numbers.take(np.fmin(codes, np.float32(len(numbers) - 1)).astype(np.intp))

    def name(self, number: int) -> str:
        return self.ids[number] or ""

    def flags(self, ids: Iterable[str]) -> Flags:
        flags = np.zeros(len(self.ids), np.bool_)
        flags[[self.number_of[cell] for cell in ids if cell in self.number_of]] = True
        return flags

    def admit(self, ids: Iterable[str]) -> None:
        newcomers = sorted(ids)[: MOST_CELLS - len(self.number_of)]
        if not newcomers:
            return
        free = [number for number, cell in enumerate(self.ids) if number and cell is None]
        for number, cell in zip(free, newcomers, strict=False):
            self.ids[number] = cell
        self.ids += newcomers[len(free) :]
        self.earfcn = widened(self.earfcn, len(self.ids))
        self.__dict__.clear()

    def remove(self, cells: Flags) -> None:
        for number in np.flatnonzero(cells):
            self.ids[number] = None
        self.earfcn[cells] = 0
        self.__dict__.clear()
