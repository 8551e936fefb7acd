"""Counter values as 3GPP files and VES events list them: one by one, each with its object and its name."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints

OBJECT_COLUMNS = {
    "prefix": pl.String,
    "node": pl.String,
    "object": pl.String,
    "start_ms": pl.Int64,
    "period_s": pl.Float64,
    "_line": pl.Int64,
}
MAX_VECTOR_LENGTH = 2000
_NO_VALUE = ["", "nil", "null", "nan", "n/a", "-"]


class MeasuredObject(NamedTuple):
    """One object's counters for one period. The first fields are `OBJECT_COLUMNS`."""

    prefix: str
    node: str
    object: str
    start_ms: int
    period_s: float
    line: int
    is_suspect: bool
    names: Sequence[str]
    values: Sequence[str | None]


class WrittenValues(NamedTuple):
    """What a reader finds: `Measurements` whose values are still text. The objects also have `suspect`."""

    objects: pl.DataFrame
    names: Sequence[str]
    object_of: Ints
    name_of: Ints
    texts: pl.Series


class LongVectorError(ValueError):
    """The object in the row `place` has a vector that is too long."""

    def __init__(self, place: int) -> None:
        super().__init__(f"a vector has more than the limit of {MAX_VECTOR_LENGTH:,} values")
        self.place = place


@dataclass(frozen=True)
class Measurements:
    """Many objects' counter values, each with the place of its object and of its name."""

    objects: pl.DataFrame
    """A row per measured object and period, with `OBJECT_COLUMNS`."""
    names: Sequence[str]
    object_of: Ints
    name_of: Ints
    values: Floats
    """Only the values that are present. An object may have none."""

    def of_objects(self, wanted: Flags) -> "Measurements":
        if wanted.all():
            return self
        kept = self.of_values(wanted.take(self.object_of))
        new_place = np.cumsum(wanted, dtype=np.int32) - 1
        return replace(kept, objects=self.objects.filter(wanted), object_of=new_place.take(kept.object_of))

    def of_values(self, wanted: Flags) -> "Measurements":
        if wanted.all():
            return self
        return Measurements(
            self.objects, self.names, self.object_of[wanted], self.name_of[wanted], self.values[wanted]
        )


def joined(pieces: Sequence[Measurements]) -> Measurements:
    """One list of measurements, in which each name occurs once."""
    places: dict[str, int] = {}
    name_of, object_of, objects_before = [], [], 0
    for piece in pieces:
        new_place = np.array([places.setdefault(name, len(places)) for name in piece.names], np.int32)
        name_of.append(new_place.take(piece.name_of))
        object_of.append(piece.object_of + np.int32(objects_before))
        objects_before += piece.objects.height
    objects = pl.concat([piece.objects for piece in pieces], rechunk=True)
    values = np.concatenate([piece.values for piece in pieces])
    return Measurements(objects, list(places), np.concatenate(object_of), np.concatenate(name_of), values)


def from_objects(objects: Sequence[MeasuredObject]) -> WrittenValues:
    schema = OBJECT_COLUMNS | {"suspect": pl.Boolean}
    table = pl.DataFrame([one[: len(schema)] for one in objects], schema=schema, orient="row")
    names, name_of = factorised(pl.Series(list(chain(*(one.names for one in objects))), dtype=pl.String))
    texts = pl.Series(list(chain(*(one.values for one in objects))), dtype=pl.String)
    object_of = np.repeat(np.arange(len(objects), dtype=np.int32), [len(one.names) for one in objects])
    return WrittenValues(table, names.to_list(), object_of, name_of.astype(np.int32), texts)


def factorised(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct texts, and the place of each text among them."""
    distinct = pl.Categories.random()
    coded = texts.cast(pl.Categorical(distinct))
    return distinct.to_series(), coded.to_physical().to_numpy()


def as_numbers(
    written: WrittenValues, is_wanted: Flags, unwanted_vectors: Container[str], left_out: Counter[str]
) -> Measurements:
    """The wanted objects, with their values unless they are `suspect`. Raises LongVectorError."""
    objects, names, object_of, name_of, texts = written
    is_suspect = objects["suspect"].to_numpy()
    left_out["suspect values"] += int(np.count_nonzero(is_suspect.take(object_of)))
    is_read = (is_wanted & ~is_suspect).take(object_of)
    values = texts.cast(pl.Float64, strict=False).to_numpy()
    is_number = np.isfinite(values)
    measured = Measurements(objects.drop("suspect"), names, object_of, name_of, values)
    measured = measured.of_values(is_read & is_number)
    others = np.flatnonzero(is_read & ~is_number)
    others = others[np.array([name not in unwanted_vectors for name in names], bool)[name_of[others]]]
    if len(others):
        measured = _with_bins(measured, object_of[others], name_of[others], texts.gather(others), left_out)
    return measured.of_objects(is_wanted)


def _with_bins(
    measured: Measurements, object_of: Ints, name_of: Ints, texts: pl.Series, left_out: Counter[str]
) -> Measurements:
    """Adds values that are not plain numbers. The vector "4,7" gives `name[0]` and `name[1]`."""
    names, lists = measured.names, texts.fill_null("").str.split(",")
    lengths = lists.list.len().to_numpy().astype(np.int64)
    if lengths.max() > MAX_VECTOR_LENGTH:
        raise LongVectorError(int(object_of[lengths.argmax()]))
    elements = lists.explode()
    if texts.str.contains(r"\s").any():
        elements = elements.str.strip_chars()
    numbers = elements.cast(pl.Float64, strict=False).to_numpy()
    is_number = np.isfinite(numbers)
    unread = elements.filter(~is_number).str.to_lowercase()
    left_out["values that are not numbers"] += int((~unread.is_in(_NO_VALUE)).sum())
    # Each counter gets a run of codes. The first is for a lone value, such as one with spaces around it.
    widths = np.zeros(len(names), np.int64)
    np.maximum.at(widths, name_of, lengths + 1)
    codes = np.repeat((np.cumsum(widths) - widths)[name_of] + (lengths > 1), lengths) + places_within(lengths)
    is_used = np.bincount(codes, minlength=widths.sum()) > 0
    counters, places = np.repeat(np.arange(len(names)), widths), places_within(widths)
    bins = zip(counters[is_used].tolist(), places[is_used].tolist(), strict=True)
    bin_name_of = (np.cumsum(is_used, dtype=np.int32) + (len(names) - 1))[codes]
    return Measurements(
        measured.objects,
        [*names, *(f"{names[name]}[{place - 1}]" if place else names[name] for name, place in bins)],
        np.concatenate([measured.object_of, np.repeat(object_of, lengths)[is_number]]),
        np.concatenate([measured.name_of, bin_name_of[is_number]]),
        np.concatenate([measured.values, numbers[is_number]]),
    )


def places_within(lengths: Ints) -> Ints:
    """
    >>> places_within(np.array([2, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
