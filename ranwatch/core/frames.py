"""Small steps on frames that go around Polars' query engine.

A call of `with_columns`, `drop` or `unique` plans a query, which costs 50 to 200 µs however few the rows.
That is most of the cost of a counter file that arrives by itself.
"""

from typing import Any

import polars as pl


def constant(name: str, value: Any, dtype: pl.DataType | type[pl.DataType], length: int) -> pl.Series:
    return pl.Series(name, [value], dtype).new_from_index(0, length)


def with_column(frame: pl.DataFrame, column: pl.Series) -> pl.DataFrame:
    """It replaces a column of the same name.

    >>> frame = with_column(pl.DataFrame({"a": [1], "b": [2]}), constant("a", "x", pl.String, 1))
    >>> frame.row(0), without_column(frame, "a").row(0)
    (('x', 2), (2,))
    """
    if column.name in frame:
        return frame.clone().replace_column(frame.get_column_index(column.name), column)
    return frame.hstack([column])


def without_column(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    frame = frame.clone()
    frame.drop_in_place(name)
    return frame


def distinct(texts: pl.Series) -> list[Any]:
    """In no fixed order. Quick when all are the same, as the regions of a batch usually are."""
    if len(texts) and not texts.has_nulls() and (texts == texts[0]).all():
        return [texts[0]]
    return texts.unique().to_list()
