"""What a windower gives out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import polars as pl

from ranwatch.monitors.rows import Rows

TickKind = Literal["due", "now", "forwarded", "idle", "end", "silent"]
_NO_RECORDS = pl.DataFrame()


@dataclass(frozen=True)
class Tick:
    """A note in the log that wall-clock time has passed.

    - `due`: deliveries are complete, so judge what can be. The wall clock vouches for times up to `time_ms`.
    - `now`: it vouches likewise, but records are still coming.
    - `forwarded`: no more forwarded records up to `time_ms` are on their way.
    - `idle`: nothing more is expected up to `time_ms`, so close those windows.
    - `end`: the same at the end of a trace.
    - `silent`: nothing has come, and it is now `time_ms`.
    """

    kind: TickKind
    time_ms: int


class ClosedWindow(msgspec.Struct, frozen=True):
    """Work for a stream's monitors. The fields mean what they do in `Window`.

    Three kinds have no records. At a `jump` a monitor's state is kept aside, a `rewind` goes back to it, and
    `settled` says that this will not happen. A `restart` goes back to knowing nothing.
    """

    kind: Literal["judge", "history", "jump", "rewind", "settled", "restart"]
    start_ms: int = 0
    end_ms: int = 0
    records: pl.DataFrame = _NO_RECORDS
    missing: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    sample_share: float = 1.0
    is_early: bool = False
    """It says nothing of the feed's progress: most sources have not reached it, or its length is a guess."""


@dataclass(frozen=True)
class RefusalCount:
    """How many of a stretch of records could not be used."""

    time_ms: int
    records: int
    reasons: dict[str, int]
    cells: tuple[str, ...]
    """A few of the cells that lose most."""


@dataclass
class WindowerOutput:
    """What follows from some records or a tick."""

    windows: list[tuple[ClosedWindow, Rows | None]] = field(default_factory=list)
    refused: list[pl.DataFrame] = field(default_factory=list)
    """In the form of `Checked.rejected`."""
    last_refusal: str = ""
    outcomes: Counter[str] = field(default_factory=Counter)
    refusal_counts: list[RefusalCount] = field(default_factory=list)


@dataclass(frozen=True)
class Backlog:
    """What a windower is waiting for, so that a ticker can tell when a tick would help."""

    has_pending: bool = False
    """A `due` tick would do something."""
    idle_until_ms: int | None = None
    """The time for an `idle` tick, if one would do something."""
    patience_s: float = 0
    """How long the feed must be quiet before that."""
    flowing_until_ms: int | None = None
    """The time for an `idle` tick that is wanted even though records keep coming."""
    forwarded_ms: tuple[int, int, int] | None = None
    """See `forwarded.progress_ms`."""
