"""Closed rows without their duplicates, in an order that does not depend on how they arrived."""

from collections.abc import Sequence
from itertools import compress

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Hashes, Ints
from ranwatch.core.records import Schema
from ranwatch.core.sorting import rising_order, run_starts
from ranwatch.monitors.rows import Rows
from ranwatch.streams.routing import is_own
from ranwatch.streams.windows.closed import ClosedWindow, WindowerOutput
from ranwatch.streams.windows.held import HeldRecords
from ranwatch.streams.windows.sources import Sources

# Sorting ignores at most so many of a hash's lowest bits.
_PLACE_BITS = 24


def unique_reports(
    schema: Schema, reports: pl.DataFrame, windows: Sequence[ClosedWindow], output: WindowerOutput
) -> None:
    """Share the reports out among their windows. Of two samples with one key, the stronger stands."""
    content = reports[:, list(schema.dtypes)]
    times_ms = content["time_ms"].to_numpy()
    places = np.searchsorted([window.end_ms for window in windows], times_ms, "right")
    hashes = content[:, list(schema.key or schema.dtypes)].hash_rows().to_numpy()
    rows, firsts, stops = _in_hash_order(hashes, places, len(windows))
    if firsts.all() or not schema.key:
        merged = content[rows[firsts]]
    else:
        merged = (
            content[rows].group_by(pl.Series("_key", firsts.cumsum()), maintain_order=True).max().drop("_key")
        )
    own = is_own(reports).to_numpy()[rows]
    output.outcomes.update(
        accepted=int(np.count_nonzero(own & firsts)), duplicate=int(np.count_nonzero(own & ~firsts))
    )
    _share_out(merged, Rows(merged.clone()), windows, stops, [], output)


def merged_counters(
    schema: Schema,
    held: HeldRecords,
    sources: Sources,
    windows: Sequence[tuple[ClosedWindow, Ints]],
    output: WindowerOutput,
) -> None:
    """Give each window its rows of `held`. Rows with one key merge, and a column's later value stands.

    The rows are ordered by their subjects, so a cell or a relation has the same place in every period.
    Cells are in the order of their ids, as in the monitors' arrays, which are then read from end to end.
    """
    frame = held.frame if held.parts else pl.DataFrame(schema=schema.dtypes)
    extra = sorted(name for name in frame.columns if name not in schema.dtypes and not name.startswith("_"))
    content = frame[:, [*schema.dtypes, *extra]]
    rows = np.concatenate([rows for _, rows in windows])
    places = np.arange(len(windows)).repeat([len(rows) for _, rows in windows])
    if schema.open_ended:
        ranks = sources.ranks().view(np.uint64)
        hashes = (ranks << np.uint64(64 - len(ranks).bit_length()))[held.sources[rows]]
    else:
        # A window of handovers can hold several periods of one relation.
        starts_ms = np.array([window.start_ms for window, _ in windows])
        into_window_ms = content["time_ms"].to_numpy()[rows] - starts_ms[places]
        hashes = held.subjects[rows] + (into_window_ms << _PLACE_BITS).view(np.uint64)
    order, firsts, stops = _in_hash_order(hashes, places, len(windows))
    rows = rows[order]
    if firsts.all():
        is_stretch = len(rows) and (np.diff(rows) == 1).all()
        merged = content.slice(rows[0], len(rows)) if is_stretch else content[rows]
    else:
        keys = firsts.cumsum()
        groups = content[rows[np.lexsort((rows, keys))]].group_by(
            pl.Series("_key", keys), maintain_order=True
        )
        merged, rows = groups.agg(pl.all().drop_nulls().last()).drop("_key"), rows[firsts]
    converted = Rows(merged.clone())
    converted.note_numbers(schema.cell_column, sources.index, held.sources[rows])
    gappy = [column.name for column in merged.get_columns()[len(schema.dtypes) :] if column.has_nulls()]
    _share_out(merged, converted, [window for window, _ in windows], stops, gappy, output)


def _in_hash_order(hashes: Hashes, places: Ints, window_count: int) -> tuple[Ints, Flags, Ints]:
    """Sort rows by the place of their window, then by hash.

    Also gives which of them are the first with their hash, and where each window stops among those.
    """
    keys = hashes
    if bits := (window_count - 1).bit_length():
        # One sort does both, when the place takes the top bits and the hash gives up its lowest.
        keys = places.view(np.uint64) << np.uint64(64 - bits) | hashes >> np.uint64(bits)
    order = rising_order(keys)
    places = places.take(order)
    firsts = run_starts(hashes.take(order)) | run_starts(places)
    return order, firsts, places[firsts].searchsorted(np.arange(window_count), "right")


def _share_out(
    records: pl.DataFrame,
    rows: Rows,
    windows: Sequence[ClosedWindow],
    stops: Ints,
    gappy: list[str],
    output: WindowerOutput,
) -> None:
    """A window leaves out the undeclared columns that only other windows brought."""
    starts = np.concatenate([[0], stops[:-1]])
    # Whether each window has a value in each of those columns.
    is_filled = np.zeros((len(windows), len(gappy)), np.bool_)
    if gappy and records.height:
        known = ~np.isnan(records[:, gappy].to_numpy())
        is_filled[stops > starts] = np.logical_or.reduceat(known, starts[stops > starts])
    is_whole = np.asarray(is_filled.all(axis=1)).tolist()
    for place, (window, start, stop) in enumerate(zip(windows, starts.tolist(), stops.tolist(), strict=True)):
        frame = records.slice(start, stop - start)
        if not is_whole[place]:
            absent = set(compress(gappy, ~is_filled[place]))
            frame = frame[:, [name for name in frame.columns if name not in absent]]
        if stop > start or window.missing:
            output.windows.append((msgspec.structs.replace(window, records=frame), rows.stretch(start, stop)))
