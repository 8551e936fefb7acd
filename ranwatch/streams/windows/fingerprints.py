"""Telling a counter row that comes again from a correction, which has the same key and other values."""

from zlib import crc32

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Hashes
from ranwatch.core.records import Schema
from ranwatch.core.sorting import first_sightings, run_starts
from ranwatch.streams.windows.state import WindowerState

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# So many values fit in a processor's cache.
_VALUES_AT_ONCE = 32_000
_PERIODS_KEPT = 24
_LEAST_KEPT, _MOST_KEPT = 2000, 400_000


def fingerprints(schema: Schema, rows: pl.DataFrame, values_count: bool = True) -> Hashes:
    """Equal for rows with the same key and values, whatever empty columns their batches had.

    Without `values_count`, for rows with the same key that fill the same columns.
    """
    prints = rows[:, list(schema.key)].hash_rows().to_numpy().copy()
    names = [name for name, kind in zip(rows.columns, rows.dtypes, strict=True) if kind == pl.Float64]
    names = [name for name in names if not name.startswith("_")]
    salts = np.array([crc32(name.encode()) for name in names], np.uint64)[:, None] * _MIXER
    numbers, length = rows[:, names], _VALUES_AT_ONCE // (len(names) + 1) + 100
    for first in range(0, numbers.height, length):
        values = numbers.slice(first, length).to_numpy().T
        mixed = (values if values_count else np.zeros_like(values)).view(np.uint64) ^ salts
        for _ in range(2):
            mixed ^= mixed >> np.uint64(31)
            mixed *= _MIXER
        mixed[np.isnan(values)] = 0
        prints[first : first + length] += mixed.sum(axis=0)
    return prints


def note_new(state: WindowerState, prints: Hashes, may_be_old: Flags) -> Flags:
    """Returns which of a cut's fingerprints have not come lately, and remembers those."""
    is_new = run_starts(np.sort(prints))
    if not is_new.all():
        is_new[:] = False
        is_new[first_sightings(prints)] = True
    if state.fingerprints and may_be_old.any():
        remembered = pl.Series(np.concatenate(state.fingerprints)).implode()
        is_new[may_be_old] &= ~pl.Series(prints[may_be_old]).is_in(remembered).to_numpy()
    state.fingerprints.append(prints[is_new])
    if len(state.fingerprints) > 16:
        state.fingerprints = [np.concatenate(state.fingerprints)]
    return is_new


def forget_old(state: WindowerState) -> None:
    kept = int(min(max(_PERIODS_KEPT * state.sources.records_per_step, _LEAST_KEPT), _MOST_KEPT))
    if sum(map(len, state.fingerprints)) > 1.1 * kept:
        state.fingerprints = [np.concatenate(state.fingerprints)[-kept:]]
