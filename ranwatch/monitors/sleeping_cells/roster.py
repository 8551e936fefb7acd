"""The cells that have served reports, numbered for the detector's tables."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from ranwatch.models.sleeping_cells.arrays import Flags, Hashes, Ints, widened
from ranwatch.models.sleeping_cells.witnesses import slot_of

MOST_CELLS = 100_000
"""In one region. Cells beyond it are not watched."""


def hashed(ids: pl.Series) -> Hashes:
    """Polars may change its hash in any release, so no cell's is saved."""
    hashes: Hashes = ids.hash().to_numpy()
    return hashes


class _Index:
    """Finds numbers by hash: a short walk along sorted hashes, faster than a cast to an Enum."""

    def __init__(self, ids: list[str | None]) -> None:
        names = pl.Series(ids, dtype=pl.String)
        hashes = hashed(names)
        order = np.argsort(hashes)
        self._hashes = np.append(hashes[order], np.uint64(2**64 - 1))
        self._numbers = np.append(order * names.is_not_null().to_numpy()[order], 0)
        slots = 4 * len(ids)
        occupants = np.bincount(slot_of(hashes, slots), minlength=slots)
        self._first = occupants.cumsum() - occupants

    def find(self, hashes: Hashes) -> Ints:
        position = self._first.take(slot_of(hashes, len(self._first)))
        behind = np.flatnonzero(self._hashes.take(position) < hashes)
        while len(behind):
            position[behind] += 1
            behind = behind.compress(self._hashes.take(position.take(behind)) < hashes.take(behind))
        numbers: Ints = self._numbers.take(position) * (self._hashes.take(position) == hashes)
        return numbers


class Roster(msgspec.Struct, dict=True):
    ids: list[str | None] = msgspec.field(default_factory=lambda: [None])
    """By number. None marks `NO_CELL` and numbers that are free again."""
    earfcn: Ints = msgspec.field(default_factory=lambda: np.zeros(1, np.int32))
    """The carrier that each cell's reports last gave, plus one. 0 is unknown."""

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {cell: number for number, cell in enumerate(self.ids) if cell is not None}

    @cached_property
    def _index(self) -> _Index:
        return _Index(self.ids)

    def numbers(self, hashes: Hashes) -> Ints:
        """Of `hashed` ids, in any shape. `NO_CELL` for a null or unknown one."""
        return self._index.find(hashes.ravel()).reshape(hashes.shape)

    def name(self, number: int) -> str:
        return self.ids[number] or ""

    def flags(self, ids: Iterable[str]) -> Flags:
        flags = np.zeros(len(self.ids), np.bool_)
        flags[[self.number_of[cell] for cell in ids if cell in self.number_of]] = True
        return flags

    def admit(self, ids: Iterable[str]) -> None:
        newcomers = sorted(ids)[: MOST_CELLS - len(self.number_of)]
        number = 0
        self.ids += [None] * (len(self.number_of) + len(newcomers) + 1 - len(self.ids))
        for cell in newcomers:
            number = self.ids.index(None, number + 1)
            self.ids[number], self.number_of[cell] = cell, number
        self.earfcn = widened(self.earfcn, len(self.ids))
        self.__dict__.pop("_index", None)

    def remove(self, cells: Flags) -> None:
        for number in np.flatnonzero(cells):
            self.ids[number] = None
        self.earfcn[cells] = 0
        self.__dict__.clear()
