"""An export in JSON Lines, or one JSON array, with any keys. Numbers keep their spelling, as ids need."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import MAX_LINE_BYTES, InputFile
from ranwatch.formats.tables.header import unique_names
from ranwatch.formats.tables.table import LINE, MAX_COLUMNS, PROBLEM, Table, rows_per_frame, trimmed

_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=str)
_ANY = msgspec.json.Decoder(msgspec.Raw)
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_UNREADABLE = (msgspec.MsgspecError, RecursionError, UnicodeError)
_MAX_DEPTH = 8


def array_items(file: InputFile) -> list[bytes] | None:
    """None unless the file is a JSON array."""
    head = file.head().decode(file.text_encoding, "replace").lstrip("\ufeff").strip()
    first_line, _, others = head.partition("\n")
    if not head.startswith("[") or (others and _is_json(first_line)):
        return None
    return list(map(bytes, _decoded_whole(file, _ARRAY)))


def json_documents(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Each line with its number; or, if the file is one JSON text, that text or the items of its array."""
    if (items := array_items(file)) is not None:
        yield from enumerate(items, 1)
        return
    with file.open_text() as text:
        lines = text.read(MAX_LINE_BYTES + 1).lstrip("\ufeff").strip().split("\n", 2)[:2]
    if not any(map(_is_json, lines)):
        yield 1, bytes(_decoded_whole(file, _ANY))
        return
    with file.open_text() as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise InputError(f"{file}, line {number}: longer than the limit of 8 MB")
            if not line.isspace():
                yield number, line.lstrip("\ufeff").encode()


def json_table(file: InputFile) -> Table:
    """A nested value becomes a column such as `position.lat` or `neighbours.1.pci`."""
    keys: dict[str, Any] = {}
    first_problem = None
    for line, values, problem in _rows(file):
        keys |= values
        first_problem = first_problem or (problem and f"line {line}: {problem}")
        if len(keys) > MAX_COLUMNS:
            raise InputError(f"{file}, line {line}: more than the limit of {MAX_COLUMNS:,} columns")
    if not keys:
        raise InputError(f"{file}, {first_problem}" if first_problem else f"{file}: the file has no rows")
    names = unique_names(list(keys))

    def frames(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        rows = _rows(file)
        while batch := list(islice(rows, rows_per_frame(len(names)) // 8)):
            lines, values, problems = zip(*batch, strict=True)
            columns = [_texts(values, key).alias(name) for key, name in zip(keys, names, strict=True)]
            columns += [pl.Series(LINE, lines, pl.Int64), pl.Series(PROBLEM, problems, pl.String)]
            yield trimmed(pl.DataFrame(columns))

    return Table(str(file), names, frames)


def _texts(rows: Iterable[dict[str, Any]], key: str) -> pl.Series:
    texts = [None if (value := row.get(key)) is None else str(value) for row in rows]
    return pl.Series(texts, dtype=pl.String).str.normalize("NFC")


def _rows(file: InputFile) -> Iterator[tuple[int, dict[str, Any], str | None]]:
    for line, document in json_documents(file):
        try:
            values = _DECODER.decode(document)
            is_flat = document.count(b"{") == 1 and b"[" not in document
            yield line, values if is_flat else dict(_flattened(values, "", 1)), None
        except _UNREADABLE as error:
            yield line, {}, f"not a usable JSON object: {_cause(error)}"


def _flattened(value: dict[str, Any] | list[Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > _MAX_DEPTH:
        raise RecursionError
    for key, item in value.items() if isinstance(value, dict) else enumerate(value[: MAX_COLUMNS + 1], 1):
        if isinstance(item, dict | list):
            yield from _flattened(item, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", item


def _decoded_whole(file: InputFile, decoder: msgspec.json.Decoder[Any]) -> Any:
    with file.open_text() as text:
        whole = text.read(MAX_LINE_BYTES + 1).lstrip("\ufeff").encode()
    if len(whole) > MAX_LINE_BYTES:
        raise InputError(f"{file}: one JSON text over the limit of 8 MB; write it as JSON Lines")
    try:
        return decoder.decode(whole)
    except _UNREADABLE as error:
        raise InputError(f"{file}: not valid JSON: {_cause(error)}") from None


def _is_json(line: str) -> bool:
    try:
        _ANY.decode(line)
    except _UNREADABLE:
        return False
    return True


def _cause(error: BaseException) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
