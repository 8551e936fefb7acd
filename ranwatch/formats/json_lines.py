"""JSON Lines to raw columns, and canonical records back to JSON Lines."""

from collections.abc import Container
from contextlib import suppress
from io import BytesIO

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.core.records import SCHEMAS, TIME_COLUMNS
from ranwatch.formats.validate import ARRIVED, ARRIVED_COLUMN, MAX_KPI_COLUMNS, TICKS, literal_name

MAX_LINE_BYTES = 8 << 20
# Written by ranwatch itself: a tick, a recorded region, a copy for a bordering region (false on an original
# whose copies have been made), and the partition that a record was forwarded from.
MARKS = {"_tick": pl.String(), "_region": pl.String(), "_guest": pl.Boolean(), "_via": pl.Int64()}
MAX_BATCH_COLUMNS = 10_000
_MAX_BATCH_CELLS = 50_000_000
"""A frame has room for every column in every row, so a batch of very many lines gets fewer columns."""
_KEPT_TEXT_BYTES = 100_000
_SHORT_BYTES, _SCANNED_BYTES = 1 << 13, 1 << 18
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NULL = msgspec.Raw(b"null")
_UNREADABLE = (msgspec.MsgspecError, RecursionError, UnicodeError)


def decode_lines(stream: str, data: bytes, line_count: int | None = None) -> pl.DataFrame:
    """One row per line that is not blank, numbered from 1 in `_line`. A bad line has a `_problem`."""
    data = data.rstrip()
    line_count = line_count or count_newlines(data) + 1
    with suppress(pl.exceptions.PolarsError, *_UNREADABLE):
        frame = _read_uniform(stream, data)
        if frame is not None and frame.height == line_count:
            return frame.hstack([pl.Series("_line", np.arange(1, line_count + 1))])
    return _read_line_by_line(stream, data)


def count_newlines(data: bytes) -> int:
    """Five times as fast as `bytes.count`, unless the data is short."""
    return data.count(b"\n") if len(data) < _SHORT_BYTES else _count(data, b"\n")


def contains(data: bytes, text: bytes, rare_pair: bytes) -> bool:
    """`text in data`, several times as fast if the two bytes `rare_pair`, which it holds, are not there.

    >>> [contains(data, b"abc", b"bc") for data in (b"", b"abc", b" abc", b"bc")]
    [False, True, True, False]
    """
    return bool(_count(data, rare_pair)) and text in data


def _count(data: bytes, text: bytes) -> int:
    """How often a text of one, two or four bytes occurs, by comparing numbers of that size."""
    size, count = len(text), 0
    wanted = np.frombuffer(text, f"u{size}")
    # It can start at any byte of a number. The passes after the first find their block in the cache.
    for block in range(0, len(data), _SCANNED_BYTES):
        for start in range(block, min(block + size, len(data))):
            length = min(_SCANNED_BYTES, len(data) - start) // size
            count += int(np.count_nonzero(np.frombuffer(data, wanted.dtype, length, start) == wanted))
    return count


def line_starts(data: bytes) -> Ints:
    """Zero, and the index after each newline."""
    return np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]


def kept_text(unreadable: bytes) -> str:
    """What the rejected output shows of it."""
    return unreadable[:_KEPT_TEXT_BYTES].decode(errors="replace")


def encode_lines(records: pl.DataFrame) -> bytes:
    """Times become ISO 8601 in UTC. Columns with no value at all are left out."""
    return lines_of(as_written(records))


def lines_of(written: pl.DataFrame) -> bytes:
    """Encodes some rows of what `as_written` gave."""
    filled = [column for column in written if column.null_count() < written.height]
    pl.DataFrame(filled).write_ndjson(lines := BytesIO())
    return lines.getvalue()


def as_written(records: pl.DataFrame) -> pl.DataFrame:
    """ISO 8601 times, and whole numbers without ".0", which take half the time to write.

    >>> as_written(pl.DataFrame({"time_ms": [0, 0], "a": [1.0, None], "b": [1, 1e30]}, strict=False)).row(0)
    ('1970-01-01T00:00:00Z', 1, 1.0)
    """
    return pl.DataFrame([_whole_if_exact(column) for column in with_iso_times(records)])


def _whole_if_exact(values: pl.Series) -> pl.Series:
    if values.dtype != pl.Float64 or (len(values) and (values[0] or 0) % 1):
        return values
    whole = values.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(values) else values


def with_iso_times(records: pl.DataFrame) -> pl.DataFrame:
    times = (*TIME_COLUMNS, ARRIVED_COLUMN)
    return pl.DataFrame([_spelt(column) if column.name in times else column for column in records])


def _spelt(times_ms: pl.Series) -> pl.Series:
    """Each distinct time is formatted once: records share few."""
    distinct = times_ms.unique().sort(nulls_last=True)
    spelt = distinct.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    return spelt.gather(distinct.search_sorted(times_ms, "left")).alias(
        times_ms.name.removesuffix("_ms").lstrip("_")
    )


def _read_uniform(stream: str, data: bytes) -> pl.DataFrame | None:
    """The quick way, for a batch that is spelt and typed like its first record."""
    start = 0
    while data.startswith(b'{"_tick"', start) and (next_start := data.find(b"\n", start) + 1):
        start = next_start
    first_line = data[start : data.find(b"\n", start) + 1 or None]
    first = _OBJECT.decode(first_line)
    fields = {field.name: field for field in SCHEMAS[stream].fields}
    fields |= {ARRIVED.name: ARRIVED} if ARRIVED.name in first else {}
    if stream == "mdt" and contains(data, b'_pci"', b'i"'):
        fields |= {field.name: field for field in SCHEMAS[stream].occasional}
    if len(first) > MAX_KPI_COLUMNS or any(_spelling(key, fields) != key for key in first):
        return None
    open_ended = SCHEMAS[stream].open_ended
    names = first if open_ended and "_tick" not in first else fields
    quoted = {key for key, value in first.items() if bytes(value).startswith(b'"')}
    textual = quoted | {name for name, field in fields.items() if field.kind == "text"}
    schema: dict[str, pl.DataType] = {
        name: pl.String() if name in textual else pl.Float64() for name in names if not name.startswith("_")
    }
    # A column costs time even if no line has it.
    marks = MARKS if _count(data, b'"_') else {}
    frame = pl.read_ndjson(data, schema=schema | marks)
    ticks = frame["_tick"].count() if marks else 0

    required = (name for name, field in fields.items() if field.required)
    if any(name not in schema or frame[name].null_count() > ticks for name in required):
        return None
    if not _has_only_keys(frame, data) and (open_ended or _has_other_spellings(data, fields)):
        return None
    return _with_true_marks(frame)


def _has_only_keys(frame: pl.DataFrame, data: bytes) -> bool:
    """Whether the frame accounts for every key in the data, so that no line has a column that it lacks."""
    unexplained = _count(data, b'":') - sum(len(column) - column.null_count() for column in frame)
    if unexplained:
        unexplained -= _count(data, b'":nu')
    return not unexplained or bool(unexplained == data.count(b'": null'))


def _has_other_spellings(data: bytes, fields: Container[str]) -> bool:
    """Whether any line names a field with capitals or blanks. Other unknown keys are simply ignored."""
    odd_keys = pl.Series([data]).cast(pl.String).str.extract_all(r'"[\w ]*[A-Z ][\w ]*"\s*:').explode()
    return any(_spelling(key.split('"')[1], fields) in fields for key in odd_keys.drop_nulls().unique())


def _read_line_by_line(stream: str, data: bytes) -> pl.DataFrame:
    schema = SCHEMAS[stream]
    fields = {field.name: field for field in schema.fields}
    lower_case = data.lower()
    fields |= {ARRIVED.name: ARRIVED} if b'"arrived"' in lower_case else {}
    if stream == "mdt" and b"_pci" in lower_case:
        fields |= {field.name: field for field in schema.occasional}
    lines = data.split(b"\n")
    most_columns = max(MAX_KPI_COLUMNS, min(MAX_BATCH_COLUMNS, _MAX_BATCH_CELLS // len(lines)))
    rows: list[tuple[int, bytes]] = []
    problems: list[tuple[int, str, bytes]] = []
    keys: dict[str, None] = dict.fromkeys(fields)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            if len(line) > MAX_LINE_BYTES:
                raise msgspec.DecodeError(f"it is longer than {MAX_LINE_BYTES >> 20} MB")
            found = _OBJECT.decode(line)
            unseen = [key for key in found if key not in keys]
            unseen = [key for key in unseen if schema.open_ended or _spelling(key, fields) in fields]
            if schema.open_ended and len(found) > MAX_KPI_COLUMNS:
                # A record may list another vendor's counters as null.
                filled = {key for key, value in found.items() if value != _NULL}
                unseen = [key for key in unseen if key in filled]
                if len(filled) > MAX_KPI_COLUMNS:
                    raise msgspec.DecodeError(f"it has more than {MAX_KPI_COLUMNS} columns")
            if len(keys) + len(unseen) > most_columns:
                raise msgspec.DecodeError(
                    f"it and the lines before it have over {most_columns} different columns"
                )
        except _UNREADABLE as error:
            problems.append((number, f"not a usable JSON object: {error}", line))
        else:
            keys |= dict.fromkeys(key for key in unseen if key and not key.startswith("_"))
            rows.append((number, line))

    frames = _read_halving(rows, dict.fromkeys(keys, pl.String()) | MARKS, problems)
    spellings: dict[str, list[str]] = {}
    for key in [*keys, *MARKS, "_line"]:
        spellings.setdefault(_spelling(key, fields), []).append(key)
    frames = [
        pl.DataFrame({name: _first_given(frame, written) for name, written in spellings.items()})
        for frame in frames
    ]
    bad = pl.DataFrame(
        [(number, why, kept_text(line)) for number, why, line in problems],
        schema={"_line": pl.Int64, "_problem": pl.String, "_text": pl.String},
        orient="row",
    )
    return _with_true_marks(pl.concat([*frames, bad], how="diagonal").sort("_line"))


def _read_halving(
    rows: list[tuple[int, bytes]], schema: dict[str, pl.DataType], problems: list[tuple[int, str, bytes]]
) -> list[pl.DataFrame]:
    """Polars refuses a few things that are JSON, such as 1e999, and does not say on which line."""
    if not rows:
        return []
    numbers, lines = zip(*rows, strict=True)
    try:
        frame = pl.read_ndjson(b"\n".join(lines), schema=schema)
        return [frame.with_columns(_line=pl.Series(numbers, dtype=pl.Int64))]
    except pl.exceptions.PolarsError:
        if len(rows) == 1:
            problems.append(
                (numbers[0], "not a usable JSON object: a value is out of range or too deep", lines[0])
            )
            return []
    half = len(rows) // 2
    return _read_halving(rows[:half], schema, problems) + _read_halving(rows[half:], schema, problems)


def _first_given(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    values = frame[names[0]]
    for name in names[1:]:
        values = values.fill_null(frame[name])
    return values


def _spelling(key: str, fields: Container[str]) -> str:
    """Declared names are matched whatever their letter case."""
    plain = key.strip().lower()
    return plain if plain in fields else literal_name(key)


def _with_true_marks(frame: pl.DataFrame) -> pl.DataFrame:
    for name in MARKS.keys() & frame.columns:
        if frame[name].null_count() == frame.height:
            frame.drop_in_place(name)
    if "_tick" not in frame.columns:
        return frame
    return frame.with_columns(_tick=pl.when(pl.col("_tick").is_in(TICKS)).then("_tick"))
