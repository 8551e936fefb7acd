"""Times as records give them, to epoch milliseconds."""

import numpy as np
import polars as pl

from ranwatch.core.calendar import epoch_ms

# Absolute, so that a rerun rejects the same records. Nearer jumps are the windower's to catch.
LATEST_MS = epoch_ms("2070-01-01T00:00:00Z")
_ZONED = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z", "%Y%m%dT%H%M%S%.f%#z")
_LOCAL = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d", "%Y%m%dT%H%M%S%.f")
_MANY = 5000


def to_epoch_ms(times: pl.Series, timezone: str, subjects: pl.DataFrame | None = None) -> pl.Series:
    """ISO 8601 text, epoch seconds or datetimes; null where a value is none of them.

    An hour happens twice when daylight saving ends. Of the rows with such a local time and the same
    `subjects`, the second is taken to mean the later one.

    >>> written = pl.Series(["1970-01-01T00:00:01Z", "2.5", "1970-01-01 03:00", "?"])
    >>> to_epoch_ms(written, "Etc/GMT-3").to_list()
    [1000, 2500, 0, None]
    """
    if times.dtype == pl.Date:
        times = times.cast(pl.Datetime("ms"))
    if isinstance(times.dtype, pl.Datetime):
        if not times.dtype.time_zone:
            return _localise(times, timezone, subjects)
        return times.cast(pl.Int64) if times.dtype.time_unit == "ms" else times.dt.epoch("ms")
    if times.dtype != pl.String:
        return (times.cast(pl.Float64, strict=False) * 1000).round().cast(pl.Int64, strict=False)
    if len(times) > _MANY and (parsed := _by_runs(times)) is not None:
        return parsed

    seconds = times.cast(pl.Float64, strict=False)
    parsed = to_epoch_ms(seconds, timezone) if seconds.null_count() < len(seconds) else seconds.cast(pl.Int64)
    for attempt, layout in enumerate(_ZONED[:1] + _ZONED + _LOCAL):
        if parsed.null_count() == times.null_count():
            break
        if attempt == 1:
            # The usual spelling has had its turn without this cost.
            times = times.str.strip_chars().str.to_uppercase().str.replace(" ", "T", literal=True)
        moments = times.str.to_datetime(layout, strict=False, time_unit="ms")
        if moments.null_count() < len(moments):
            found = to_epoch_ms(moments, timezone, subjects)
            parsed = parsed.fill_null(found) if parsed.null_count() < len(parsed) else found
    return parsed


def _by_runs(times: pl.Series) -> pl.Series | None:
    """Reads a time once for the rows in a row that share it, if all have the usual spelling."""
    starts = np.append(0, times[1:].ne_missing(times[:-1]).arg_true().to_numpy() + 1)
    if 2 * len(starts) > len(times):
        return None
    moments = times.gather(starts).str.to_datetime(_ZONED[0], strict=False, time_unit="ms")
    if moments.has_nulls():
        return None
    return pl.Series(times.name, moments.to_physical().to_numpy().repeat(np.diff(starts, append=len(times))))


def _localise(local: pl.Series, timezone: str, subjects: pl.DataFrame | None) -> pl.Series:
    earlier, later = (
        local.dt.replace_time_zone(timezone, ambiguous=choice, non_existent="null").dt.epoch("ms")
        for choice in ("earliest", "latest")
    )
    if subjects is None or earlier.equals(later):
        return earlier
    keys = subjects.with_columns(_local=local)
    repeated = keys.select(pl.int_range(pl.len()).over(keys.columns) % 2 == 1).to_series()
    return later.zip_with(repeated, earlier)
