"""Closed rows without their duplicates, in an order that does not depend on how they arrived."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ranwatch.records import Schema
from ranwatch.streams.engine.watermark import Indices, Span
from ranwatch.streams.routing import is_own


@dataclass(frozen=True)
class Unique:
    frames: list[pl.DataFrame]
    """One per span, in canonical form."""
    accepted: int
    duplicate: int


def without_duplicates(schema: Schema, held: pl.DataFrame, spans: list[Span]) -> Unique:
    """Where duplicates disagree the larger value stands, in any order: a zero is the usual mistake."""
    declared = schema.dtypes
    extra = sorted(name for name in held.columns if name not in declared and not name.startswith("_"))
    content = held[[*declared, *extra]]
    # Without the time in its hash, a counter's subject has the same place in every period.
    hashed = [name for name in schema.key or declared if not (schema.counters and name == "time_ms")]
    hashes = content[hashed].hash_rows().to_numpy()
    times_ms = content["time_ms"].to_numpy()

    ordered, firsts = [], []
    for span in spans:
        identity = hashes[span.rows]
        if schema.counters:
            identity += (times_ms[span.rows] - span.start_ms).astype(np.uint64)
        order = identity.argsort()
        identity = identity[order]
        first = np.ones(len(order), np.bool_)
        first[1:] = identity[1:] != identity[:-1]
        ordered.append(span.rows[order])
        firsts.append(first)
    rows, first = np.concatenate(ordered), np.concatenate(firsts)

    informative = first
    if first.all() or not schema.key:
        merged = content[rows[first]]
    else:
        repeated = content[rows]
        merged = repeated.group_by(pl.Series("_key", first.cumsum()), maintain_order=True).max().drop("_key")
        if schema.open_ended:
            informative = _bring_a_column(repeated, rows, first)
    own = is_own(held).to_numpy()[rows]

    frames, start = [], 0
    gappy = [name for name in extra if merged[name].has_nulls()]
    for length in map(np.count_nonzero, firsts):
        frame = merged.slice(start, int(length))
        absent = [name for name in gappy if frame[name].null_count() == length]
        frames.append(frame[[name for name in frame.columns if name not in absent]] if absent else frame)
        start += int(length)
    return Unique(frames, int((own & informative).sum()), int((own & ~informative).sum()))


def _bring_a_column(repeated: pl.DataFrame, arrivals: Indices, first: np.ndarray) -> np.ndarray:
    """Which rows were the first of their key to give a value for some column."""
    never = arrivals.max() + 1
    starts = first.nonzero()[0]
    brought = np.zeros(never + 1, np.bool_)
    for column in repeated:
        brought[np.minimum.reduceat(np.where(column.is_null().to_numpy(), never, arrivals), starts)] = True
    return brought[arrivals]
