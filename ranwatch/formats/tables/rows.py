"""A table's rows with empty ones dropped and numbers in plain spelling."""

import re
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from ranwatch.formats.tables.numbers import Decimal, decimal_mark, plain_numbers
from ranwatch.formats.tables.table import LINE, PROBLEM, Table

_TOTAL = re.compile(r"((grand )?totals?|sum|合计|总计)(:| \d+ .*)?", re.IGNORECASE)


def plain_rows(
    table: Table, numeric: Collection[str], decimal: Decimal | None, stream: str
) -> Iterator[pl.DataFrame]:
    """A `numeric` column comes as Float64, or as text if some of its values are not numbers."""
    decimal = decimal or decimal_mark(table, numeric, are_counts=stream == "handovers")
    numeric = set(numeric)
    for frame in table.frames(numeric if decimal == "point" else ()):
        frame = pl.DataFrame(
            [plain_numbers(column, decimal) if column.name in numeric else column for column in frame]
        )
        if all(frame[name].has_nulls() for name in table.columns):
            frame = frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        if frame.height:
            yield _with_non_data_marked(frame, table.columns)


def id_text(column: pl.Series) -> pl.Series:
    """Turns numeric ids into text. One missing value makes a column floats, so 7.0 becomes "7"."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0").replace("NaN", None) if column.dtype.is_float() else text


def holds_numbers(column: pl.Series) -> bool:
    """Whether most of the values are numbers. A column of remarks is not a KPI."""
    numbers = column.cast(pl.Float64, strict=False).count()
    return numbers > 0 and (2 * numbers >= column.count() or column.n_unique() <= 2 * numbers)


def _with_non_data_marked(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Marks repeated headers, totals and notes. In a site plan they would pass for cells."""
    first, marks = frame[columns[0]], []
    if first.dtype == pl.String and (is_header := first == first.name).any():
        marks.append(pl.when(is_header).then(pl.lit("the header again")))
    if footer := _footer(frame[columns].tail(2).rows()):
        marks.append(pl.when(pl.col(LINE) == frame[LINE][-1]).then(pl.lit(footer)))
    if not marks:
        return frame
    return frame.with_columns(pl.coalesce(*marks, frame.get_column(PROBLEM, default=None)).alias(PROBLEM))


def _footer(last_rows: list[tuple[object, ...]]) -> str | None:
    """Names the last row if it is no data. A note is a lone phrase below a row that starts with an id."""
    above, last = ([value for value in last_rows[at] if value is not None] for at in (0, -1))
    if _TOTAL.fullmatch(next((value for value in last if isinstance(value, str)), "")):
        return "a row of totals"
    if len(last) == 1 and " " in str(last[0]) and len(above) > 1 and " " not in str(above[0]):
        return "a note below the table"
    return None
