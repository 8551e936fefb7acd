"""What every table format offers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from ranwatch.core.errors import InputError

MAX_COLUMNS = 4000
MAX_TRACE_KPIS = 3900
"""What an import may write, with room for the columns that are understood by name."""
CELLS_PER_FRAME = 4_000_000
LINE, PROBLEM = "_line", "_problem"

IsKnown = Callable[[str], bool]
"""Whether a text is the name of a wanted column. This is how the header is told from a title."""


class UnknownColumnsError(InputError):
    """The table is not of the kind asked for. Another sheet of the workbook or file of the archive may be."""


@dataclass(frozen=True)
class Table:
    """A table's column names, and a way to read its rows any number of times."""

    label: str
    """The file, and the sheet if there is one."""
    columns: Sequence[str]
    frames: Callable[[Collection[str]], Iterator[pl.DataFrame]]
    """Reads all rows from the start, as `columns`, `_line` and perhaps `_problem`.

    The columns passed to it may come as numbers. The others are `trimmed` text, unless the format has types.
    """
    notes: Sequence[str] = ()
    """What was skipped on the way to the data."""
    separator: str = ""
    subheadings: Mapping[str, str] = field(default_factory=dict)
    """By column: the unit or counter id that stands below its name."""


def rows_per_frame(columns: int) -> int:
    return min(200_000, CELLS_PER_FRAME // max(columns, 1))


def sound_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """Leaves out the rows that will be rejected for their `PROBLEM`."""
    return frame.filter(pl.col(PROBLEM).is_null()) if PROBLEM in frame else frame


def trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    """Text without the space around it, and null where that leaves nothing."""
    return pl.DataFrame([_trimmed(column) if column.dtype == pl.String else column for column in frame])


def _trimmed(texts: pl.Series) -> pl.Series:
    texts = texts.str.strip_chars()
    return texts.replace("", None) if (texts == "").any() else texts


def listed(names: Sequence[str], most: int = 40) -> str:
    """Column names for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + more
