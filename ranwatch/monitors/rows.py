"""A window's records as arrays."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats
from ranwatch.core.cell_index import UNKNOWN, CellIndex


@dataclass(slots=True)
class Rows:
    """A stretch of the records that closed together. Each conversion runs once for all of them, since in a
    small region the call costs more than a window's values. The arrays are shared, and so read-only.

    >>> rows = Rows(pl.DataFrame({"cell_id": ["a", "b", "c"], "users": [1.0, None, 3.0]})).stretch(1, 3)
    >>> rows.values(("users", "other")).tolist(), rows.numbers("cell_id", CellIndex(["c"])).tolist()
    ([[nan, 3.0], [nan, nan]], [-1, 0])
    >>> rows = Rows(pl.DataFrame({"cell_id": list("abbab")}))
    >>> [rows.numbers("cell_id", CellIndex(ids)).tolist() for ids in (["b"], ["b", "a"], ["a", None])]
    [[-1, 0, 0, -1, 0], [1, 0, 0, 1, 0], [0, -1, -1, 0, -1]]
    """

    _records: pl.DataFrame
    _start: int = 0
    _stop: int | None = None
    _values: dict[Hashable, NDArray[Any]] = field(default_factory=dict)
    _numbers: dict[tuple[str, CellIndex], NDArray[np.intp]] = field(default_factory=dict)

    def stretch(self, start: int, stop: int) -> "Rows":
        return Rows(self._records, start, stop, self._values, self._numbers)

    def values(self, names: tuple[str, ...]) -> NDArray[np.float64]:
        """Shape (names, rows). NaN for a missing value, and for a column that is absent or no measurement."""
        table = self._values.get(names)
        if table is None:
            table = self._values[names] = np.empty((len(names), self._records.height))
            for row, name in zip(table, names, strict=True):
                column = self._records.get_column(name, default=None)
                row[:] = column.to_numpy() if column is not None and column.dtype.is_float() else np.nan
            table.flags.writeable = False
        return table[:, self._start : self._stop]

    def derived(self, compute: Callable[..., Floats], names: tuple[str, ...], *arguments: Hashable) -> Floats:
        """`compute(values(names), *arguments)`, worked out once for all windows that closed together.

        So `compute` must treat each record alone, and give an array whose last axis is the records.
        """
        key = compute, names, arguments
        table = self._values.get(key)
        if table is None:
            whole = self.stretch(0, self._records.height)
            table = self._values[key] = compute(whole.values(names), *arguments)
            table.flags.writeable = False
        return table[..., self._start : self._stop]

    def times_ms(self) -> NDArray[np.int64]:
        if "time_ms" not in self._values:
            self._values["time_ms"] = self._records.get_column("time_ms").to_numpy()
        return self._values["time_ms"][self._start : self._stop]

    def numbers(self, name: str, numbering: CellIndex) -> NDArray[np.intp]:
        """`numbering.find` of a column of ids."""
        numbers = self._numbers.get((name, numbering))
        if numbers is None:
            self.note_numbers(name, numbering, numbers := self._look_up(name, numbering))
        return numbers[self._start : self._stop]

    def note_numbers(self, name: str, numbering: CellIndex, numbers: NDArray[np.intp]) -> None:
        """Those of all the records, from a caller that has them already."""
        numbers.flags.writeable = False
        self._numbers[name, numbering] = numbers

    def _look_up(self, name: str, numbering: CellIndex) -> NDArray[np.intp]:
        """Where another numbering has found all the ids, each cell is looked up once and not for each row."""
        # A copy, since a slow monitor's thread may add an entry.
        for (column, other), numbers in self._numbers.copy().items():
            if column == name and len(other.ids) < len(numbers) and numbers.min() != UNKNOWN:
                return numbering.find(other.ids).take(numbers)
        return numbering.find(self._records.get_column(name))
