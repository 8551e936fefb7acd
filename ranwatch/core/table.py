"""State with one record per cell or relation: compiled loops see the records, and NumPy code the columns."""

from functools import cache
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ranwatch.core.columns import Columns

Array = TypeVar("Array", bound=NDArray[Any])
Records = NDArray[Any]
Record = Any
"""One entry of `Table.records` in compiled code, where the table's fields are its attributes."""


class Field(Generic[Array]):
    """A field of each record. On the table it reads as an array of shape (entries, *shape)."""

    def __init__(self, dtype: DTypeLike, blank: float, *shape: int) -> None:
        self.dtype, self.blank, self.shape = dtype, blank, shape

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, table: "Table", owner: type) -> Array:
        return table.records[self.name]  # type: ignore[return-value]

    def __set__(self, table: "Table", values: Array | float) -> None:
        table.records[self.name] = values


class Table(Columns, kw_only=True):
    """A subclass lists its `Field`s. One that is added later is blank when old state is opened.

    >>> class Counts(Table):
    ...     total = Field(np.float32, 0)
    ...     days = Field(np.int16, 1)
    >>> counts = Counts.of(total=np.array([2.0, 5.0]))
    >>> counts.days[0] += 1
    >>> counts.total.tolist(), counts.days.tolist()
    ([2.0, 5.0], [2, 1])
    """

    records: Records = msgspec.field(default_factory=lambda: np.zeros(1, []))

    def __post_init__(self) -> None:
        given, blank = self.records, _blank_record(type(self))
        if given.dtype is not blank.dtype:
            self.records = self.blank(len(given))
            for name in set(given.dtype.names or ()) & set(blank.dtype.names or ()):
                self.records[name] = given[name]

    @classmethod
    def blank(cls, length: int) -> Records:
        record = _blank_record(cls)
        # NumPy repeats records several times slower than Python repeats bytes.
        return np.frombuffer(bytearray(record.tobytes()) * length, record.dtype)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From arrays for one or more of its `Field`s, and values for its other attributes."""
        others = {name: values.pop(name) for name in cls.__struct_fields__ if name in values}
        table = cls(records=cls.blank(len(next(iter(values.values())))), **others)
        for name, column in values.items():
            table.records[name] = column
        return table


@cache
def _blank_record(table_type: type) -> Records:
    fields = [one for one in vars(table_type).values() if isinstance(one, Field)]
    # NumPy is far quicker on aligned columns. Its own padding would hold stray bytes, which would be saved.
    fields.sort(key=lambda one: -np.dtype(one.dtype).alignment)
    layout = [(one.name, one.dtype, one.shape) for one in fields]
    padding = -np.dtype(layout).itemsize % np.dtype(fields[0].dtype).alignment
    record = np.zeros(1, [*layout, *[(f"_padding_{byte}", np.uint8) for byte in range(padding)]])
    for one in fields:
        record[one.name] = one.blank
    return record
