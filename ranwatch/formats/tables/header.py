"""Finding the column names among titles, export details and rows of units or counter ids."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.table import LINE, MAX_COLUMNS, PROBLEM, IsKnown, listed

HEAD_ROWS = 60
_NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[\d\s.,:/_TZeE+-]*%?")
_UNIT_OR_COUNTER_ID = re.compile(r"\D+|[A-Za-z][\w.]+|\d{7,}")
_NO_VALUE = re.compile(r"|-+|n/?a|nan|nil|null|none|#.*|[-+]?inf(inity)?", re.IGNORECASE)
_ONLY_IN_DATA = re.compile(
    r"""
    \d[-/.]\d\d?[-/.]\d | \d:\d\d  # a date or a clock time
    | ^[-+]?\d{1,6}([.,]\d+)?$     # a number too short to be a counter's id
    | \s-\d                        # a signal level in a row that was not split
    | \d{11}                       # an IMSI, IMEI or phone number
    | ":                           # a piece of JSON
    """,
    re.VERBOSE,
)

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    """Where a table's column names stand, and what they are."""

    row: int
    """Its place among the rows given, from 0."""
    data_row: int
    names: list[str]
    """One per column, unique. A column without a name is called "column 3"."""
    rank: tuple[int, int]
    """Higher is more surely a header: known names, then the width that the rows below share with it."""
    subheadings: dict[str, str]
    """By name: the unit or counter id in the row below it."""

    def notes(self) -> list[str]:
        notes = [f"{self.row} row(s) above the header"] if self.row else []
        return notes + ["the row of units or counter ids below the header"] * (self.data_row > self.row + 1)


def find_header(rows: Rows, is_known: IsKnown, label: str) -> Header | None:
    """The row with the most known names, or else the first that is as wide as the data. None without rows.

    >>> rows = [["Report", ""], ["Time", "Users"], ["", "M8051C55"], ["2026-01-05", "3"]]
    >>> header = find_header(rows, lambda name: name == "Time", "report.csv")
    >>> header.names, header.data_row
    (['Time', 'Users'], 3)
    """
    rows = [[cell.strip() for cell in row[: MAX_COLUMNS + 1]] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return None
    known = [len(set(filter(is_known, filter(None, row)))) for row in rows]
    usual = Counter(filter(None, filled)).most_common(1)[0][0]
    at = max(
        range(len(rows)), key=lambda row: (known[row] * (2 * filled[row] >= usual), filled[row] >= usual)
    )
    if len(rows[at]) > MAX_COLUMNS:
        raise InputError(f"{label}: more than the limit of {MAX_COLUMNS:,} columns")
    below = [row for row in rows[at + 1 :] if any(row)]
    width = len(rows[at])
    agreed_width = width if not below or 2 * sum(len(row) >= width for row in below) > len(below) else 0
    skipped = len(rows) > at + 2 and _describes_columns(rows[at + 1], below[1:])
    names = unique_names(rows[at])
    subheadings = dict(zip(names, rows[at + 1], strict=False)) if skipped else {}
    return Header(at, at + 1 + skipped, names, (known[at], agreed_width), subheadings)


def unique_names(written: Sequence[str]) -> list[str]:
    """
    >>> unique_names(["a", "", "a"])
    ['a', 'column 2', 'a (column 3)']
    """
    names: dict[str, None] = {}
    for place, text in enumerate(written, 1):
        name = " ".join(text.split()) or f"column {place}"
        # Polars takes "*" and "^...$" for patterns.
        name = name.replace("^", "ˆ", 1) if name.startswith("^") else name
        while name in names or name in (LINE, PROBLEM, "*"):
            name = f"{name} (column {place})"
        names[name] = None
    return list(names)


def listed_columns(names: Sequence[str]) -> str:
    """For a message. In a file without a header the names are a row of data, which may hold a user id."""
    if any(map(_ONLY_IN_DATA.search, names)):
        return "a row that looks like data, where the column names should be"
    return listed(names)


def _describes_columns(row: Sequence[str], data: Rows) -> bool:
    """Whether `row` has only units or counter ids where the data has numbers and dates."""
    if set(row) <= {"", "-"}:
        return "-" in row
    over_numbers = [
        cell
        for place, cell in enumerate(row)
        if any(place < len(other) and _NUMBER_OR_DATE.fullmatch(other[place]) for other in data)
        and not _NO_VALUE.fullmatch(cell)
    ]
    # Huawei's counter ids are long numbers; the empty first column tells them from data.
    numeric_ids_allowed = bool(row) and not row[0]
    return (
        bool(over_numbers)
        and all(
            _UNIT_OR_COUNTER_ID.fullmatch(cell) and (numeric_ids_allowed or not cell.isdigit())
            for cell in over_numbers
        )
        and (len(over_numbers) > 1 or numeric_ids_allowed or not row[0][:1].isalnum())
    )
