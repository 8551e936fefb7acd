"""Telling a counter row that comes again from a correction, which has the same key and other values."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Hashes
from ranwatch.core.sorting import first_sightings, run_starts
from ranwatch.core.stable_hash import text_hashes, timed_hashes
from ranwatch.streams.windows.state import WindowerState

_NAN_BITS = np.float64(np.nan).view(np.uint64)
# So many values fit in a processor's cache.
_VALUES_AT_ONCE = 100_000
_PERIODS_KEPT = 24
_LEAST_KEPT, _MOST_KEPT = 2000, 400_000


def fingerprints(rows: pl.DataFrame, subjects: Hashes, values_count: bool = True) -> Hashes:
    """Equal for rows with the same subject, time and values, whatever empty columns their batches had.

    Without `values_count`, for rows with the same subject and time that fill the same columns.
    """
    prints = timed_hashes(subjects, rows.get_column("time_ms").to_numpy())
    names = [name for name, kind in zip(rows.columns, rows.dtypes, strict=True) if kind == pl.Float64]
    names = [name for name in names if not name.startswith("_")]
    weights = text_hashes(names) | np.uint64(1)
    numbers, length = rows[:, names], _VALUES_AT_ONCE // (len(names) + 1) + 100
    for first in range(0, numbers.height, length):
        values = numbers.slice(first, length).to_numpy().T
        # An empty value becomes zero, and adds nothing to the sum.
        bits = (values if values_count else np.where(np.isnan(values), np.nan, 0)).view(np.uint64) ^ _NAN_BITS
        # Round numbers differ only in their top bits, most of which a product would lose.
        bits ^= bits >> np.uint64(32)
        prints[first : first + length] += np.einsum("c,cr->r", weights, bits)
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
