"""The quick way from JSON Lines to columns, for lines that are all sound and keep to one type for a key.

It judges nothing: whatever it cannot read is left to `json_lines`, which says what is wrong with each line.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints

Kind = Literal["number", "text", "flag", "whole", "ignored"]
Kinds = dict[str, Kind]
"""By key."""
_TYPES: dict[Kind, Any] = {
    "number": float | None,
    "text": str | int | float | None,
    "flag": bool | None,
    "whole": int | None,
    "ignored": Any,
}
_DTYPES: dict[Kind, pl.DataType] = {"text": pl.String(), "flag": pl.Boolean(), "whole": pl.Int64()}
# Each value is a Python object for a moment. So many stay in the processor's cache.
_VALUES_AT_ONCE = 30_000
_MOST_WIDENINGS = 20


def read_columns(
    data: bytes, starts: Ints, kinds_of: Callable[[bytes], Kinds], most_keys: int
) -> pl.DataFrame | None:
    """A row for each line, or None. `kinds_of` tells how to read the keys of a line that has new ones.

    >>> read_columns(b'{"a":1}', np.array([0]), lambda line: {"a": "text"}, 9).rows()
    [('1',)]
    """
    # The decoder does not mind where lines end. This and the count of its rows leave one object a line.
    if starts[-1] >= len(data) or (np.frombuffer(data, np.uint8)[starts] != ord("{")).any():
        return None
    bounds, kinds, frames = np.append(starts, len(data) + 1), Kinds(), []
    unread = data[: bounds[1] - 1]
    for _ in range(_MOST_WIDENINGS):
        new = {key: kind for key, kind in kinds_of(unread).items() if key not in kinds}
        if not new or len(kinds := kinds | new) > most_keys:
            break
        reader = _ColumnReader(kinds)
        bounds = bounds[reader.read(data, bounds) :]
        frames.append(reader.frame())
        if len(bounds) == 1:
            return pl.concat(frames, how="diagonal", rechunk=True) if len(frames) > 1 else frames[0]
        unread = reader.first_refused(data, bounds)
    return None


class _ColumnReader:
    """Gathers lines that have no other keys than these."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds, self._decoder = kinds, _decoder(tuple(kinds.items()))
        self._lines_at_once = _VALUES_AT_ONCE // len(kinds) + 1
        self._numbers = [np.zeros((0, len(kinds)))]
        self._others = {
            key: pl.Series(key, [], _DTYPES[kind]) for key, kind in kinds.items() if kind in _DTYPES
        }
        self._other_places = [(place, key) for place, key in enumerate(kinds) if kinds[key] != "number"]

    def read(self, data: bytes, bounds: Ints) -> int:
        """Gives the number of lines read. It stops before the first piece that holds a line it refuses."""
        for first in range(0, len(bounds) - 1, self._lines_at_once):
            stop = min(first + self._lines_at_once, len(bounds) - 1)
            try:
                rows = self._decoder.decode_lines(memoryview(data)[bounds[first] : bounds[stop] - 1])
            except msgspec.ValidationError:
                return first
            if len(rows) != stop - first:
                raise msgspec.DecodeError("a line does not hold one object")
            self._add(rows)
        return len(bounds) - 1

    def first_refused(self, data: bytes, bounds: Ints) -> bytes:
        for line in data[bounds[0] : bounds[: self._lines_at_once + 1][-1] - 1].split(b"\n"):
            try:
                self._decoder.decode(line)
            except msgspec.ValidationError:
                break
        return line

    def frame(self) -> pl.DataFrame:
        numbers = np.empty((len(self._kinds), sum(map(len, self._numbers))))
        np.concatenate([piece.T for piece in self._numbers], axis=1, out=numbers)
        return pl.DataFrame(
            [
                pl.Series(key, numbers[place], nan_to_null=True)
                if kind == "number"
                else self._others[key].rechunk()
                for place, (key, kind) in enumerate(self._kinds.items())
                if kind != "ignored"
            ]
        )

    def _add(self, rows: list[Any]) -> None:
        """All numbers go through one call, since a row can have a thousand."""
        values: list[Any] = []
        for row in map(msgspec.structs.astuple, rows):
            values += row
        width, zeros = len(self._kinds), [0.0] * len(rows)
        for place, key in self._other_places:
            if (column := self._others.get(key)) is not None:
                column.append(_column(values[place::width], column.dtype))
            values[place::width] = zeros
        self._numbers.append(pl.Series(values, dtype=pl.Float64).to_numpy().reshape(-1, width))


@lru_cache(maxsize=64)
def _decoder(kinds: tuple[tuple[str, Kind], ...]) -> msgspec.json.Decoder[Any]:
    fields = [
        (f"key_{place}", _TYPES[kind], msgspec.field(default=None, name=key))
        for place, (key, kind) in enumerate(kinds)
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Line", fields, forbid_unknown_fields=True, gc=False))


def _column(values: list[Any], dtype: pl.DataType) -> pl.Series:
    try:
        return pl.Series(values, dtype=dtype)
    except TypeError:
        if dtype != pl.String:
            raise ValueError("a number is out of range") from None
        # Ids that are written as numbers. 7.0 is "7".
        whole = [int(value) if type(value) is float and value.is_integer() else value for value in values]
        return pl.Series(whole, dtype=dtype, strict=False)
