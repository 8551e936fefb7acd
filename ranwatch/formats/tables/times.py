"""Dates and times as people write them, respelt as ISO 8601 or epoch seconds."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.rows import id_text

_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[-+][0-9]{2}:[0-9]{2})?$"
_CLOCK = (
    r"(?:[t_ ,-]+(?<hour>\d\d?)(?:[:.h](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,:](?<fraction>\d+))?)?)?"
    r" ?(?<half>[ap]m)?)? ?(?<utc>z|utc|gmt)?(?:(?<zone_hour>[-+]\d\d?):?(?<zone_minute>\d\d)?)?(?: ?dst)?$"
)
_DATE = r"^(?<a>\d{4}|\d\d?|[a-z]{3})[-/. ]+(?<b>\d\d?|[a-z]{3})[-/., ]+(?<c>\d{4}|\d\d?)" + _CLOCK
_COMPACT = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[t_. ]?(\d\d)(\d\d)(\d\d)?((?:\.\d+)?(?:z|[-+].*)?))?$"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_SERIAL_DAYS = (36_526, 62_093)
"""A spreadsheet's day numbers for the years 2000 to 2069."""
_SERIAL_OF_EPOCH = 25_569
_PLAIN_SECONDS = (3e7, 2e9)
"""Epoch seconds that are no date written as 20260302 or 2026030208."""
_COMPACT_HOUR = r"^(20[0-3][0-9])(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])$"


OtherOrders = Callable[[str], set[str]]
"""The orders that other files of the same kind have had, for dates of a spelling such as "9.9.99"."""


class OpenDateOrderError(InputError):
    """Nothing shows whether the day or the month is first. Another file of the same kind may yet."""


class TimeReader:
    """Reads one column. Where a value is ambiguous it looks through the whole column, once."""

    def __init__(
        self,
        whole_column: Callable[[], Iterator[pl.Series]],
        date_order: str | None,
        label: str,
        other_orders: OtherOrders = lambda spelling: set(),
    ) -> None:
        self.settled: dict[str, str] = {}
        """The dates' spelling with their order, once the user or a date has settled that."""
        self.is_order_borrowed = False
        self._other_orders = other_orders
        self._spelling = ""
        self._whole_column = whole_column
        self._given_order = date_order
        self._label = label

    def plain(self, column: pl.Series) -> pl.Series:
        """A value that is no time stays as written, for validation to reject."""
        if column.dtype == pl.Date:
            return column.cast(pl.Datetime("ms"))
        if column.dtype == pl.Datetime:
            return column
        distinct = column.drop_nulls().unique()
        numbers = distinct.cast(pl.Float64, strict=False)
        is_seconds = (numbers < _SERIAL_DAYS[0]) | numbers.is_between(*_PLAIN_SECONDS)
        if not numbers.has_nulls() and is_seconds.all():
            return column.cast(pl.Float64, strict=False)
        texts, written = id_text(column), id_text(distinct).drop_nulls()
        if not written.str.contains(_ISO).all():
            return texts.replace_strict(written, self._respelt(written), default=None, return_dtype=pl.String)
        return texts.str.replace(" ", "T", literal=True) if written.str.contains(" ").any() else texts

    def _respelt(self, written: pl.Series) -> pl.Series:
        is_hours = written.str.contains(_COMPACT_HOUR).any() and self._holds_compact_hours
        parts = _parts(written.str.replace(_COMPACT_HOUR, "$1-$2-$3 $4") if is_hours else written)
        if len(open_dates := parts.filter("open")["text"]) and not self._spelling:
            self._spelling = _spelling_of(open_dates.sort()[0])
        order = self._order if len(open_dates) else "ymd"
        a, b, c, number = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("number")
        order_of_row = (
            pl.when(a.str.len_chars() == 4).then(pl.lit("ymd"))
            .when(a.str.contains("[a-z]")).then(pl.lit("mdy"))
            .when(b.str.contains("[a-z]") | (order == "ymd") & (c.str.len_chars() == 4)).then(pl.lit("dmy"))
            .otherwise(pl.lit(order))
        )  # fmt: skip
        year = pl.when(order_of_row == "ymd").then(a).otherwise(c)
        month = pl.when(order_of_row == "mdy").then(a).otherwise(b)
        day = pl.when(order_of_row == "ymd").then(c).when(order_of_row == "mdy").then(b).otherwise(a)
        date = pl.format(
            "{}-{}-{}",
            pl.when(year.str.len_chars() == 2).then("20" + year).otherwise(year),
            month.replace(_MONTHS, [str(n) for n in range(1, 13)]).str.zfill(2),
            day.str.zfill(2),
        )
        if parts["number"].is_between(*_SERIAL_DAYS).any() and self._holds_serial_days:
            seconds = ((number - _SERIAL_OF_EPOCH) * 86_400).round().cast(pl.Int64)
            from_number = pl.from_epoch(seconds).dt.strftime("%Y-%m-%dT%H:%M:%S")
        else:
            # No recording is dated after the year 5000, so larger numbers count ms, µs or ns.
            per_second = 1000.0 ** ((number.log10() - 8) // 3).clip(0, 3).fill_nan(0)
            from_number = (number / per_second).cast(pl.String)
        return parts.select(pl.coalesce(date + "T" + _clock(), from_number, "written")).to_series()

    @cached_property
    def _holds_serial_days(self) -> bool:
        numbers = (_parts(part.cast(pl.String).unique())["number"] for part in self._whole_column())
        return all(part.is_between(*_SERIAL_DAYS).all() for part in numbers)

    @cached_property
    def _holds_compact_hours(self) -> bool:
        return all(id_text(part).str.contains(_COMPACT_HOUR).all() for part in self._whole_column())

    @cached_property
    def _order(self) -> str:
        if order := self._given_order or self._shown_order():
            self.settled[self._spelling] = order
        return order or "dmy"

    def _shown_order(self) -> str | None:
        """None if every order gives the same dates."""
        a, b = (pl.col(name).cast(pl.Int32) for name in "ab")
        example = None
        for column in self._whole_column():
            dates = _parts(column.cast(pl.String).unique(maintain_order=True)).filter("open")
            # 25/10/07 can also be year first, so a short year settles nothing.
            full_year = pl.col("c").str.len_chars() == 4
            day_first = dates.filter(full_year, a.is_between(13, 31), b <= 12)["written"]
            month_first = dates.filter(full_year, b.is_between(13, 31), a <= 12)["written"]
            if len(day_first) and len(month_first):
                cause = f"{day_first[0]!r} has the day first and {month_first[0]!r} the month"
                raise InputError(self._asking_for_order(cause))
            if len(day_first) or len(month_first):
                return "dmy" if len(day_first) else "mdy"
            doubtful = dates.filter(~full_year | (a != b) & (a <= 12) & (b <= 12))
            example = example or doubtful["written"].first()
        if not example:
            return None
        if len(others := self._other_orders(self._spelling)) == 1:
            self.is_order_borrowed = True
            return min(others)
        cause = f"{example!r} may have the day or the month first"
        cause += ", and other files like this one differ in that" if others else ""
        raise OpenDateOrderError(self._asking_for_order(cause))

    def _asking_for_order(self, cause: str) -> str:
        return (
            f"{self._label}: {cause}; add --date-order dmy or --date-order mdy "
            "(to replay: --set imports.date_order=dmy)"
        )


def _spelling_of(date: str) -> str:
    """
    >>> _spelling_of("4.01.2027 08:00"), _spelling_of("12/22/26")
    ('9.9.99', '9/9/9')
    """
    return re.sub(r"\d\d?", "9", "".join(re.findall(r"\D*\d+", date)[:3]))


def _parts(written: pl.Series) -> pl.DataFrame:
    """The fields of each date, and whether its order is `open`; or else the `number` that the value is."""
    text = (
        pl.col("written")
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.strip_chars()
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", "")
        .str.replace(f"({'|'.join(_MONTHS)})[a-z]*", "$1")
        .str.replace_many(["年", "月", "日"], ["-", "-", " "])
        .str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6$7")
        .str.replace(r" ::$|:(z|[-+].*)?$", "$1")
        .str.strip_chars()
    )
    a, b = pl.col("a"), pl.col("b")
    return (
        written.to_frame("written")
        .with_columns(text=text)
        .with_columns(
            pl.col("text").str.extract_groups(_DATE).struct.unnest(),
            number=pl.col("text").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False),
        )
        .with_columns(open=a.str.contains("^[0-9]{1,2}$") & b.str.contains("^[0-9]"))
    )


def _clock() -> pl.Expr:
    hour, half, zone_hour = pl.col("hour").cast(pl.Int32, strict=False), pl.col("half"), pl.col("zone_hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")).cast(pl.String)
    zone = pl.format(
        "{}:{}", zone_hour.str.replace(r"^(.)(\d)$", "${1}0$2"), pl.col("zone_minute").fill_null("00")
    )
    return pl.format(
        "{}:{}:{}{}{}",
        hour.fill_null("0").str.zfill(2),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        ("." + pl.col("fraction")).fill_null(""),
        pl.coalesce(zone, pl.when(pl.col("utc").is_not_null()).then(pl.lit("Z")), pl.lit("")),
    )
