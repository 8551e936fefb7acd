"""A table's rows with empty ones dropped and numbers in plain spelling."""

from collections.abc import Collection, Iterator

import polars as pl

from ranwatch.producers.tables.numbers import Decimal, decimal_mark, plain_numbers
from ranwatch.producers.tables.table import LINE, PROBLEM, Table

_TOTAL = r"(?i)^((grand )?totals?|sum|合计|总计)(:| \d+ .*)?$"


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
            yield _with_total_marked(frame)


def id_text(column: pl.Series) -> pl.Series:
    """Ids that a typed format holds as numbers. 7.0 was the id 7 before a missing value made it a float."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0").replace("NaN", None) if column.dtype.is_float() else text


def holds_numbers(column: pl.Series) -> bool:
    """Whether most of the values are numbers. A column of remarks is not a KPI."""
    numbers = column.cast(pl.Float64, strict=False).count()
    return numbers > 0 and (2 * numbers >= column.count() or column.n_unique() <= 2 * numbers)


def _with_total_marked(frame: pl.DataFrame) -> pl.DataFrame:
    first_text = next((value for value in frame.row(-1) if isinstance(value, str)), "")
    if not pl.Series([first_text]).str.contains(_TOTAL).item():
        return frame
    is_total = pl.col(LINE) == frame[LINE][-1]
    earlier = pl.col(PROBLEM) if PROBLEM in frame else None
    return frame.with_columns(
        pl.when(is_total).then(pl.lit("a row of totals")).otherwise(earlier).alias(PROBLEM)
    )
