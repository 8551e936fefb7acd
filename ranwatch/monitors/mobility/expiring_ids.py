"""Text ids as small numbers, which stay the same while an id is in use and are then given out again.

`CellRoster` does not serve here: it keeps cells for weeks and follows the inventory, while these ids are
mostly users, and must expire with the last step of the tensor that refers to them.
"""

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.cell_index import CellIndex
from ranwatch.models.mobility.entries import NONE

_FREE = np.iinfo(np.int64).max


class ExpiringIds(msgspec.Struct, dict=True):
    """Numbers for users or cells, which expire when their id has not been seen for a while."""

    names: list[str | None] = []
    """By number. Not a Polars column, whose buffers would keep the text of ids that have gone."""
    seen_ms: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))

    def __post_init__(self) -> None:
        self._numbering = CellIndex(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ids(self) -> pl.Series:
        return pl.Series(self.names, dtype=pl.String)

    @property
    def in_use(self) -> Flags:
        return self.seen_ms != _FREE

    def find(self, ids: pl.Series) -> Ints:
        return self._numbering.find(ids)

    def number(self, ids: pl.Series, now_ms: int, limit: int) -> Ints:
        """Each id's number. New ids get one while fewer than `limit` are in use, and after that NONE."""
        numbers = self.find(ids)
        if len(unknown := np.flatnonzero(numbers == NONE)):
            strangers = ids.gather(unknown)
            room = max(0, limit - int(self.in_use.sum()))
            self._admit(strangers.unique().sort().head(room).to_list())
            numbers[unknown] = self.find(strangers)
        self.seen_ms[numbers[numbers != NONE]] = now_ms
        return numbers

    def release(self, unseen_since_ms: int) -> Ints:
        """Forget the ids last seen at or before that time, and return their numbers."""
        gone = np.flatnonzero(self.seen_ms <= unseen_since_ms)
        for number in gone.tolist():
            self.names[number] = None
        self.seen_ms[gone] = _FREE
        if len(gone):
            self._numbering = CellIndex(self.names)
        return gone

    def _admit(self, new: list[str]) -> None:
        added = max(0, len(new) - int((~self.in_use).sum()))
        self.names += [None] * added
        self.seen_ms = np.pad(self.seen_ms, (0, added), constant_values=_FREE)
        numbers = np.flatnonzero(~self.in_use)[: len(new)]
        for number, name in zip(numbers.tolist(), new, strict=True):
            self.names[number] = name
        self._numbering = CellIndex(self.names)
