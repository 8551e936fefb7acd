"""A cell's KPI row may come in pieces, from exporters that each send their own columns.

Monitors judge a cell's period once, so a row waits for the pieces that usually follow. Those that come within
the period are counted. An exporter that is whole periods behind, the *trailer*, is known by its columns,
which tell its rows from corrections.
"""

from zlib import crc32

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.streams.windows.sources import SourceColumns

# Waiting for an exporter that is further behind would cost more than its columns are worth.
_MOST_TRAILING_PERIODS = 3


def exporters_of(records: pl.DataFrame) -> Floats:
    """A number that stands for each row's exporter: the least hash among the names of its filled columns."""
    exporters = np.zeros(records.height)
    names = [name for name in records.columns if name not in ("time_ms", "cell_id") and name[:1] != "_"]
    for number, name in sorted((crc32(name.encode()), name) for name in names):
        column = records.get_column(name)
        if column.null_count() < len(column):
            exporters[(exporters == 0) & ~np.isnan(column.to_numpy())] = number
            if not column.has_nulls():
                break
    return exporters


def count_pieces(columns: SourceColumns, moved: Ints, current: Ints) -> None:
    """The sources in `moved` have begun a new period. Those in `current` have each sent a piece of it."""
    columns.usual_pieces[moved] = np.minimum(columns.pieces[moved], columns.earlier_pieces[moved])
    columns.earlier_pieces[moved], columns.pieces[moved] = columns.pieces[moved], 0
    columns.pieces[:] += np.bincount(current, minlength=len(columns.pieces))


def note_trailers(columns: SourceColumns, sources: Ints, times_ms: Floats, exporters: Floats) -> None:
    """Learn from rows, in time order, that were not their source's first for a period."""
    periods_ms = np.maximum(columns.period_ms[sources], 1)
    lags = np.round((columns.latest_ms[sources] - times_ms) / periods_ms)
    goes_on = (times_ms > columns.trailer_ms[sources] + periods_ms / 2) & (lags <= _MOST_TRAILING_PERIODS)
    trails = goes_on & (lags > 0) & (exporters != columns.leader[sources])
    # A lag has to happen twice, so that history which catches up with the feed holds no row back.
    is_habit = trails & (lags == columns.last_lag[sources])
    np.maximum.at(columns.usual_lag, sources[is_habit], lags[is_habit])
    columns.trailer[sources[trails]], columns.last_lag[sources[trails]] = exporters[trails], lags[trails]
    goes_on &= exporters == columns.trailer[sources]
    np.maximum.at(columns.trailer_ms, sources[goes_on], times_ms[goes_on])


def must_wait(
    columns: SourceColumns, sources: Ints, times_ms: Floats, periods_ms: Floats, clock_ms: float
) -> Flags:
    """Which of these rows lack a piece that is not overdue. Half periods allow for jitter."""
    # A source may be most of a period behind the clock without being late.
    now_ms = np.maximum(columns.latest_ms[sources], clock_ms - 2 * periods_ms)
    waits = (columns.pieces[sources] < columns.usual_pieces[sources]) & (now_ms < times_ms + periods_ms / 2)
    if (lags := columns.usual_lag[sources]).any():
        trailer_ms = columns.trailer_ms[sources]
        is_expected = (lags > 0) & (now_ms < trailer_ms + (lags + 1.5) * periods_ms)
        waits |= is_expected & (times_ms > trailer_ms + periods_ms / 2)
    return waits
