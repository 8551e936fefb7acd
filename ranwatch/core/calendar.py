"""Event times as people keep them: the local clock, days off and ISO 8601."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

if TYPE_CHECKING:
    from holidays import HolidayBase

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(time_ms: int) -> datetime:
    """In UTC."""
    return _EPOCH + timedelta(milliseconds=time_ms)


def iso(time_ms: int) -> str:
    """
    >>> iso(1772438400000), iso(1772438400500)
    ('2026-03-02T08:00:00Z', '2026-03-02T08:00:00.500Z')
    """
    return (
        moment(time_ms)
        .isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")
        .replace("+00:00", "Z")
    )


def epoch_ms(text: str) -> int:
    """The inverse of `iso`."""
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(milliseconds=1)


@dataclass(frozen=True)
class Calendar:
    """A region's time zone and holidays. Each holiday entry is an ISO date or a code such as FI or DE-BY."""

    timezone: str = "UTC"
    holidays: tuple[str, ...] = ()

    def local(self, time_ms: int) -> datetime:
        return datetime.fromtimestamp(time_ms / SECOND_MS, ZoneInfo(self.timezone))

    def local_hour(self, time_ms: int) -> int:
        """Hours on the local clock, counted so that `// 24` is the date's ordinal and `% 24` the hour.

        >>> divmod(Calendar("Asia/Tokyo").local_hour(0), 24) == (date(1970, 1, 1).toordinal(), 9)
        True
        """
        local = self.local(time_ms)
        return 24 * local.toordinal() + local.hour

    def is_holiday(self, day: date) -> bool:
        return any(day in holiday_dates(entry, day.year) for entry in self.holidays)

    def weekend(self, year: int) -> frozenset[int] | None:
        """The country's weekly days off, with Monday as 0. None if no country is named.

        Monitors ask `DaysOff`, which learns them from the traffic in that case.

        >>> sorted(Calendar(holidays=("SA",)).weekend(2027)), Calendar().weekend(2027)
        ([4, 5], None)
        """
        countries = [entry for entry in self.holidays if not _is_date(entry)]
        return _country_weekend(countries[0], year) if countries else None


@lru_cache(maxsize=256)
def holiday_dates(entry: str, year: int) -> frozenset[date]:
    """Raises ValueError for an entry that is neither a date nor a known country."""
    return frozenset([date.fromisoformat(entry)] if _is_date(entry) else _country(entry, year))


@lru_cache(maxsize=256)
def _country_weekend(entry: str, year: int) -> frozenset[int]:
    # Countries have moved their weekends, so ask about one week of that year.
    country, week = _country(entry, year), (date(year, 12, day) for day in range(1, 8))
    return frozenset(day.weekday() for day in week if country.is_weekend(day))


def _is_date(entry: str) -> bool:
    return entry[:1].isdigit()


def _country(entry: str, year: int) -> "HolidayBase":
    import holidays

    country, _, subdivision = entry.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdivision or None, years=year)
    except NotImplementedError as error:
        raise ValueError(f"{entry!r} is neither a date (2027-12-24) nor a country code (FI)") from error
