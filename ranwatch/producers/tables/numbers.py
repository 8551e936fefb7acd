"""Numbers as spreadsheets write them: 1,234.5 and 1.234,5 and 1 234,5."""

from collections.abc import Collection
from typing import Literal

import polars as pl

from ranwatch.errors import InputError
from ranwatch.producers.tables.table import LINE, Table

Decimal = Literal["point", "comma"]

_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SPELLING: dict[Decimal, str] = {
    "point": r"^[-+]?(\d*\.\d+([eE][-+]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)$",
    "comma": r"^[-+]?(\d*,\d+([eE][-+]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)$",
}
_ROWS_FIRST_EXAMINED = 200


def decimal_mark(table: Table, columns: Collection[str], are_counts: bool = False) -> Decimal:
    """The table's decimal mark, from the first of its numbers that can be read in only one way."""
    # A point is a decimal point, unless semicolons hint at a country where it parts thousands.
    doubtful = _EITHER if table.separator == ";" else _EITHER.replace("[.,]", ",")
    example = None
    for frame in table.frames(()):
        texts = [name for name in columns if frame.schema[name] == pl.String]
        if not texts:
            break
        for part in (frame.head(_ROWS_FIRST_EXAMINED), frame):
            values = part.unpivot(texts, index=LINE).with_columns(_compact(pl.col("value")))
            marked = values.filter(pl.col("value").str.contains("[.,]"))
            clear = marked["value"].filter(~marked["value"].str.contains(_EITHER))
            points, commas = (clear.str.contains(pattern).sum() for pattern in _SPELLING.values())
            if points or commas:
                return "comma" if commas > points else "point"
        unclear = marked.filter(pl.col("value").str.contains(doubtful))
        example = example or next(unclear.iter_rows(), None)
    if example and are_counts:
        return "point" if "," in example[2] else "comma"
    if example:
        line, column, value = example
        raise InputError(
            f"{table.label}, line {line}: {value} in column {column!r} may be a fraction or thousands; "
            "add --set imports.decimal=point or --set imports.decimal=comma"
        )
    return "point"


def plain_numbers(column: pl.Series, decimal: Decimal) -> pl.Series:
    """Float64, or text in plain spelling if some value is not a number.

    >>> plain_numbers(pl.Series(["1.234,5", "1.234", " 0.5", ""]), "comma").to_list()
    [1234.5, 1234.0, 0.5, None]
    """
    if column.dtype != pl.String:
        return column.cast(pl.Float64 if column.dtype.is_numeric() else pl.String, strict=False)
    if decimal == "point" and (numbers := _all_numbers(column)) is not None:
        return numbers
    value = pl.col("value")
    with_point = value.str.replace_all(",", "", literal=True)
    with_comma = value.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    readings = [(_SPELLING["point"], with_point), (_SPELLING["comma"], with_comma)]
    (usual, as_usual), (other, as_other) = readings if decimal == "point" else readings[::-1]
    plain = (
        column.to_frame("value")
        .select(written=value, value=_compact(value))
        .select(
            pl.when(value.str.contains(usual))
            .then(as_usual)
            .when(value.str.contains(other))
            .then(as_other)
            .when(value.cast(pl.Float64, strict=False).is_not_null())
            .then(value)
            .when(value != "")
            .then("written")
            .alias(column.name)
        )
        .to_series()
    )
    return plain if (numbers := _all_numbers(plain)) is None else numbers


def _all_numbers(texts: pl.Series) -> pl.Series | None:
    numbers = texts.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == texts.null_count() else None


def _compact(value: pl.Expr) -> pl.Expr:
    """With plain digits and a plain minus, and without "%" or spaces and apostrophes between thousands."""
    plain = (
        value.str.normalize("NFKC")
        .str.strip_chars_end("% ")
        .str.strip_chars()
        .str.replace("−", "-", literal=True)
    )
    signed = plain.str.replace(r"^\(([0-9].*)\)$|^([0-9].*)-$", "-$1$2")
    return signed.str.replace_all(r"[ '’](\d{3})\b", "$1")
