"""Kafka messages to routed, canonical records."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ranwatch.core.frames import constant, distinct, with_column
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DEFAULT_REGION, SCHEMAS, canonical
from ranwatch.formats.json_lines import contains, count_newlines, decode_lines, kept_text
from ranwatch.formats.validate import MAX_TEXT_BYTES, Checked, validate
from ranwatch.formats.ves import VES_MARK, ves_records
from ranwatch.streams.engine.failures import FAILURES
from ranwatch.streams.kafka.reading import Message
from ranwatch.streams.kafka.topics import home_partition
from ranwatch.streams.routing import with_regions

LINES_PER_OFFSET = 1 << 23
"""A record's position is its message's offset times this, plus its line in the message."""


def decode_messages(stream: str, messages: Sequence[Message], inventory: Inventory) -> Checked:
    """Messages of one partition, in order. The records have `_position`, `_region` and `_key`."""
    offsets = _offsets(messages)
    raw = read_values(stream, list(map(attrgetter("value"), messages)), offsets)
    keys = list(map(attrgetter("key"), messages))
    names = {key: key[:MAX_TEXT_BYTES].decode(errors="replace") if key else None for key in set(keys)}
    if len(names) == 1:
        raw = with_column(raw, constant("_region", names[keys[0]], pl.String, raw.height))
    else:
        message = offsets.searchsorted(raw["_position"].to_numpy() // LINES_PER_OFFSET)
        raw = raw.with_columns(_region=pl.Series(list(map(names.get, keys)), dtype=pl.String).gather(message))
    raw = _without_cell_keys(stream, raw)

    regions = [DEFAULT_REGION if name is None else name for name in distinct(raw["_region"])] or [
        DEFAULT_REGION
    ]
    zones = {name: inventory.calendar_of(name).timezone for name in regions}
    if len(set(zones.values())) == 1:
        checked = validate(stream, raw, next(iter(zones.values())))
    else:
        zoned = raw.with_columns(_zone=pl.col("_region").fill_null(DEFAULT_REGION).replace_strict(zones))
        parts = [
            validate(stream, rows, zone)
            for (zone,), rows in zoned.partition_by("_zone", as_dict=True, include_key=False).items()
        ]
        checked = _joined(parts)
    keyed = with_column(checked.records, checked.records["_region"].alias("_key"))
    return Checked(with_regions(stream, keyed, inventory.latest), checked.rejected, checked.blanked)


def decode_or_reject(stream: str, messages: Sequence[Message], inventory: Inventory) -> Checked:
    """A message that trips the decoder up is rejected whole, or it would block its partition for good."""
    try:
        return decode_messages(stream, messages, inventory)
    except FAILURES as error:
        if len(messages) > 1:
            half = len(messages) // 2
            return _joined(
                [decode_or_reject(stream, part, inventory) for part in (messages[:half], messages[half:])]
            )
        row = {
            "_position": messages[0].offset * LINES_PER_OFFSET,
            "_reason": f"the message cannot be decoded ({type(error).__name__})",
            "_record": kept_text(messages[0].value or b""),
        }
        nothing = canonical(stream).with_columns(
            _position=pl.lit(0, pl.Int64), _region=pl.lit(""), _key=pl.lit("")
        )
        return Checked(nothing, pl.DataFrame([row]), 0)


def by_home(records: pl.DataFrame, partition: int, partitions: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records to judge on this partition, and those to forward.

    Records that are not keyed by their region are spread over the partitions. All of them are forwarded,
    also those that are at home by chance, or these would run ahead and close the windows on the rest.
    """
    records = records.clone()
    regions, keys = records["_region"], records.drop_in_place("_key")
    strangers = [name for name in distinct(regions) if home_partition(name, partitions) != partition]
    if partitions == 1 or (not strangers and regions.equals(keys)):
        return records, records[:0]
    is_away = regions.is_in(strangers) | regions.ne_missing(keys)
    return records.filter(~is_away), records.filter(is_away)


def read_values(stream: str, values: list[bytes | None], offsets: NDArray[np.int64]) -> pl.DataFrame:
    """Raw columns with `_position`."""
    texts: list[bytes] = [value or b"" for value in values] if None in values else values  # type: ignore[assignment]
    data = b"\n".join(texts)
    if stream == "kpis" and contains(data, VES_MARK, b"tH"):
        return _with_ves_events(texts, offsets)
    positions = offsets * LINES_PER_OFFSET
    if count_newlines(data) >= len(texts):
        if (tidy := list(map(_as_lines, texts))) != texts:
            data = b"\n".join(tidy)
        counts = np.array(list(map(count_newlines, tidy))) + 1
        positions = (positions - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())
    raw = decode_lines(stream, data, len(positions))
    lines = raw.drop_in_place("_line").to_numpy()
    return raw.hstack([pl.Series("_position", positions[lines - 1])])


def _without_cell_keys(stream: str, raw: pl.DataFrame) -> pl.DataFrame:
    """A key that is the record's own cell id names no region. Workers always key by region."""
    cells = raw.get_column(SCHEMAS[stream].cell_column, default=None)
    if cells is None or not (is_cell := raw["_region"] == cells.cast(pl.String)).any():
        return raw
    is_cell = is_cell.fill_null(False)
    for mark in {"_guest", "_via"}.intersection(raw.columns):
        is_cell &= raw[mark].is_null()
    return raw.with_columns(pl.when(~is_cell).then(pl.col("_region")))


def _joined(parts: list[Checked]) -> Checked:
    return Checked(
        pl.concat([part.records for part in parts], how="diagonal").sort("_position"),
        pl.concat([part.rejected for part in parts], how="diagonal").sort("_position"),
        sum(part.blanked for part in parts),
    )


def _offsets(messages: Sequence[Message]) -> NDArray[np.int64]:
    first, last = messages[0].offset, messages[-1].offset
    if last - first + 1 == len(messages):
        return np.arange(first, last + 1)
    return np.fromiter(map(attrgetter("offset"), messages), np.int64)


def _as_lines(text: bytes) -> bytes:
    """One object that is printed over several lines becomes one line."""
    text = text.rstrip()
    is_indented = text.count(b"\n", 0, 3) and text.startswith(b"{") and text.endswith(b"\n}")
    has_too_many_lines = len(text) >= LINES_PER_OFFSET and text.count(b"\n") >= LINES_PER_OFFSET
    return text.replace(b"\n", b" ") if is_indented or has_too_many_lines else text


def _with_ves_events(texts: list[bytes], offsets: NDArray[np.int64]) -> pl.DataFrame:
    frames = [read_values("kpis", [b"" if VES_MARK in text else text for text in texts], offsets)]
    for text, offset in zip(texts, offsets, strict=True):
        if VES_MARK in text:
            try:
                rows = ves_records(text).drop("_line", strict=False)
            except ValueError as error:
                rows = pl.DataFrame({"_problem": [str(error)], "_text": [kept_text(text)]})
            if "time" in rows.columns and rows["time"].dtype.is_temporal():
                rows = rows.with_columns(pl.col("time").dt.to_string("iso:strict"))
            frames.append(rows.with_columns(_position=offset * LINES_PER_OFFSET + np.arange(rows.height)))
    return pl.concat(frames, how="diagonal_relaxed").sort("_position")
