"""Raw columns to canonical records: a bad required value rejects its row, a bad optional one goes missing.

Columns that start with `_` are bookkeeping and pass through. `_problem` rejects a row with that reason, and
`_text` is the row as it was written, where the columns could not be read.
"""

from dataclasses import dataclass
from math import inf, isfinite

import polars as pl

from ranwatch.core.frames import constant
from ranwatch.core.records import DATA_STREAMS, SCHEMAS, Field
from ranwatch.formats.times import LATEST_MS, to_epoch_ms

MAX_TEXT_BYTES = 1024
MAX_KPI_COLUMNS = 2000
"""The most values that one record may have."""
TICKS = ("due", "now", "forwarded", "idle", "end", "silent")
ARRIVED = Field("arrived", "time")
ARRIVED_COLUMN = "_arrived_ms"
"""When a record reached Kafka, if its trace says so. It is bookkeeping, and no monitor sees it."""


@dataclass(frozen=True)
class Checked:
    """The good rows of a frame in canonical form, and the others with their reasons."""

    records: pl.DataFrame
    rejected: pl.DataFrame
    """Bookkeeping columns, `_reason`, and the row as JSON text in `_record`."""
    blanked: int
    """Optional values that became missing."""


def validate(stream: str, raw: pl.DataFrame, timezone: str) -> Checked:
    schema = SCHEMAS[stream]
    raw = raw.clone()
    raw.columns = list(map(literal_name, raw.columns))
    given = {column.name: column for column in raw.get_columns()}
    arrived = given.pop(ARRIVED.name, None) if stream in DATA_STREAMS else None
    nothing = constant("", None, pl.String, raw.height)
    declared = {name for field in schema.fields for name in (field.name, field.column)}
    extra = sorted(name for name in given if name not in declared and not name.startswith("_"))
    occasional = {field.name: field for field in schema.occasional}
    kept = (
        name
        for name in extra
        if schema.open_ended or (name in occasional and given[name].null_count() < raw.height)
    )
    fields = [*schema.fields, *(occasional.get(name) or Field(name, "number") for name in kept)]
    undeclared = set(extra) - occasional.keys()
    subjects = raw[:, [name for name in schema.key if name in given]] if schema.counters else None

    columns, blanked = [], 0
    reasons = given.get("_problem", nothing)
    for field in fields:
        written = given.get(field.name, nothing)
        if field.name in undeclared and _holds_finite_numbers(written):
            # A row can have a thousand such counters, and the calls below would be most of their cost.
            columns.append(written)
            continue
        if written.dtype == pl.String and field.kind != "time" and written.min() == "":
            written = written.replace("", None)
        values = _convert(field, written, timezone, subjects)
        columns.append(values.alias(field.column))
        if field.required and values.has_nulls():
            reasons = reasons.fill_null(_reasons(field, written, values, given.get("_tick", nothing)))
        elif field.name in declared or field.name in occasional or values.null_count() < len(values):
            blanked += values.null_count() - written.null_count()

    bookkeeping = [
        given[name] for name in given if name.startswith("_") and name not in ("_problem", "_text")
    ]
    if arrived is not None:
        bookkeeping.append(_convert(ARRIVED, arrived, timezone, None).alias(ARRIVED_COLUMN))
    records = pl.DataFrame(columns + bookkeeping)
    if "latitude" in declared:
        records, placeless = _without_null_island(records)
        blanked += 2 * placeless
    reasons = _whole_row_reasons(stream, records, reasons)
    if reasons.null_count() == raw.height:
        return Checked(records, _NONE_REJECTED, blanked)
    bad = reasons.is_not_null()
    return Checked(records.filter(~bad), as_rejected(raw.filter(bad), reasons.drop_nulls()), blanked)


def literal_name(name: str) -> str:
    """Polars would take `*` and `^...$` for patterns of columns."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def as_rejected(rows: pl.DataFrame, reasons: pl.Series | str) -> pl.DataFrame:
    """Rows in the form of `Checked.rejected`."""
    content = [name for name in rows.columns if not name.startswith("_")]
    record = pl.struct(content).struct.json_encode() if content else pl.lit("{}")
    return rows.select(
        *(name for name in ("_line", "_position") if name in rows.columns),
        _reason=pl.lit(reasons),
        _record=pl.coalesce("_text", record) if "_text" in rows.columns else record,
    )


_NONE_REJECTED = pl.DataFrame(
    schema={"_line": pl.Int64, "_position": pl.Int64, "_reason": pl.String, "_record": pl.String}
)


def _without_null_island(records: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Exports write an unknown place as 0, 0. Also gives the number of such rows."""
    unknown = (records["latitude"].to_numpy() == 0) & (records["longitude"].to_numpy() == 0)
    if unknown.any():
        records = records.with_columns(pl.when(pl.Series(~unknown)).then(pl.col("latitude", "longitude")))
    return records, int(unknown.sum())


def _holds_finite_numbers(written: pl.Series) -> bool:
    return written.dtype == pl.Float64 and isfinite(written.sum())


def _convert(field: Field, written: pl.Series, timezone: str, subjects: pl.DataFrame | None) -> pl.Series:
    if written.null_count() == len(written) or written.dtype.is_nested():
        return constant("", None, field.dtype, len(written))
    if field.kind == "time":
        # A maintenance window or a cell may be open-ended, which people write as the year 9999.
        latest_ms = LATEST_MS if field.name == "time" else inf
        return _within(
            to_epoch_ms(written, timezone, subjects if subjects is None or subjects.width else None),
            0,
            latest_ms,
        )
    if field.kind == "number":
        values = written.cast(pl.Float64, strict=False)
        if written.dtype == pl.String and values.null_count() > written.null_count():
            values = written.str.strip_chars().cast(pl.Float64, strict=False)
        return _within(values, field.low, field.high)
    text = written.cast(pl.String, strict=False)
    if field.choices:
        if text.is_in(field.choices).all():
            return text
        text = text.str.strip_chars().str.to_lowercase()
        return text.set(~text.is_in(field.choices), None)
    too_long = text.str.len_bytes() > MAX_TEXT_BYTES
    return text.set(too_long, None) if too_long.any() else text


def _within(values: pl.Series, low: float, high: float) -> pl.Series:
    least, most, total = values.min(), values.max(), values.sum()
    if not isinstance(least, int | float) or not isinstance(most, int | float):
        return values
    if low <= least and most <= high and isfinite(total):
        return values
    return values.set(~(values.is_between(low, high) & values.cast(pl.Float64).is_finite()), None)


def _reasons(field: Field, written: pl.Series, values: pl.Series, ticks: pl.Series) -> pl.Series:
    """Why each missing required value is missing. Ids are never quoted, since one may be a user's."""
    shown = pl.lit("?") if written.dtype.is_nested() else pl.lit(written).cast(pl.String).str.slice(0, 40)
    limits = f"from {field.low:g}" + (f" to {field.high:g}" if field.high < inf else " up")
    unusable = {
        "text": pl.lit(f"{field.name} is not text of at most {MAX_TEXT_BYTES} bytes"),
        "number": pl.format(f"{field.name} {{}} is not a number {limits}", shown),
        "time": pl.format(
            f"{field.name} {{}} is not a time that exists, in ISO 8601 or epoch seconds, from 1970 to 2069",
            shown,
        ),
    }[field.kind]
    needless = pl.lit(ticks).cast(pl.String).is_in(TICKS) & (field.kind != "time")
    return pl.select(
        pl.when(pl.lit(values).is_not_null() | needless)
        .then(None)
        .when(pl.lit(written).is_null())
        .then(pl.lit(f"{field.name} is missing"))
        .otherwise(unusable)
    ).to_series()


def _whole_row_reasons(stream: str, records: pl.DataFrame, reasons: pl.Series) -> pl.Series:
    if stream != "maintenance":
        return reasons
    aimless = pl.all_horizontal(pl.col("cell_id", "site_id", "region").is_null())
    found = (
        pl.when(aimless)
        .then(pl.lit("it names no cell_id, site_id or region"))
        .when(pl.col("end_ms") <= pl.col("start_ms"))
        .then(pl.lit("end is not after start"))
    )
    return reasons.fill_null(records.select(found).to_series())
