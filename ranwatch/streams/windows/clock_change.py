"""The hour that happens twice when daylight saving ends."""

from datetime import timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from ranwatch.core.arrays import Flags, Hashes
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, moment
from ranwatch.core.sorting import first_sightings


def repeated_hour_near(timezone: str, time_ms: int) -> tuple[int, int] | None:
    """The start and end of its first passing, if that is within a day or two.

    >>> from ranwatch.core.calendar import epoch_ms, iso
    >>> [iso(one) for one in repeated_hour_near("Europe/Helsinki", epoch_ms("2026-10-25T09:00:00Z"))]
    ['2026-10-25T00:00:00Z', '2026-10-25T01:00:00Z']
    """
    return _around_day(timezone, time_ms // DAY_MS)


def are_second_values(seen: dict[str, Hashes], keys: Hashes, prints: Hashes) -> Flags:
    """Which counter rows of that hour are from its second passing: those whose key has had its values.

    `seen` has the keys and the fingerprints of the first passing, and is added to.
    """
    first = np.zeros(len(keys), np.bool_)
    first[first_sightings(keys)] = True
    first &= ~np.isin(keys, seen.get("keys", keys[:0]))
    for name, values in (("keys", keys), ("prints", prints)):
        seen[name] = np.concatenate([seen.get(name, values[:0]), values[first]])
    # A sleeping cell gives the same values twice, so only a whole delivery of old values is a repeat.
    return ~(first | np.isin(prints, seen["prints"]).all())


@lru_cache(maxsize=64)
def _around_day(timezone: str, day: int) -> tuple[int, int] | None:
    def offset(time_ms: int) -> timedelta:
        return moment(time_ms).astimezone(ZoneInfo(timezone)).utcoffset() or timedelta()

    times_ms = range((day - 2) * DAY_MS, (day + 2) * DAY_MS, 15 * MINUTE_MS)
    if offset(times_ms[0]) - offset(times_ms[-1]) != timedelta(hours=1):
        return None
    change_ms = next(time_ms for time_ms in times_ms if offset(time_ms) != offset(times_ms[0]))
    return change_ms - HOUR_MS, change_ms
