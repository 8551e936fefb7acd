"""Text ids as small numbers, which stay the same while an id is in use and are then given out again."""

import msgspec
import numpy as np
import polars as pl

from ranwatch.models.mobility.slices import NONE, Indices, Mask


class Roster(msgspec.Struct):
    table: pl.DataFrame = msgspec.field(default_factory=lambda: pl.DataFrame(schema={"id": pl.String}))
    """An id for each number, null where it is free."""
    seen_ms: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.seen_ms)

    @property
    def ids(self) -> pl.Series:
        return self.table.to_series()

    @property
    def in_use(self) -> Mask:
        return self.ids.is_not_null().to_numpy()

    def number(self, ids: pl.Series, now_ms: int, limit: int) -> Indices:
        """Each id's number. New ids get one while fewer than `limit` are in use, and after that NONE."""
        numbers = self._look_up(ids)
        if len(unknown := np.flatnonzero(numbers == NONE)):
            strangers = ids.gather(unknown)
            self._admit(strangers.unique().sort().head(max(0, limit - self.ids.count())))
            numbers[unknown] = self._look_up(strangers)
        self.seen_ms[numbers[numbers != NONE]] = now_ms
        return numbers

    def release(self, unseen_since_ms: int) -> Indices:
        """Forget the ids last seen at or before that time, and return their numbers."""
        gone = np.flatnonzero(self.seen_ms <= unseen_since_ms)
        if len(gone):
            self.table = self.ids.scatter(gone, None).to_frame()
            self.seen_ms[gone] = np.iinfo(np.int64).max
        return gone

    def _look_up(self, ids: pl.Series) -> Indices:
        numbers = np.append(np.flatnonzero(self.in_use), NONE)
        codes = ids.cast(pl.Enum(self.ids.drop_nulls()), strict=False).to_physical()
        found: Indices = numbers[codes.cast(pl.Int32).fill_null(-1).to_numpy()]
        return found

    def _admit(self, new: pl.Series) -> None:
        added = max(0, len(new) - self.ids.null_count())
        ids = self.ids.extend_constant(None, added)
        self.table = ids.scatter(ids.is_null().arg_true().head(len(new)), new).to_frame()
        self.seen_ms = np.pad(self.seen_ms, (0, added))
