"""What a monitor is given and what it gives back.

One instance watches one region. It reads no clock, does no I/O and draws only seeded random numbers, so the
same windows always give the same findings, also when it is rebuilt from its `state` between any two of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
import polars as pl

from ranwatch.inventory import Cells
from ranwatch.local_time import Calendar
from ranwatch.monitors.rows import Rows
from ranwatch.records import DEFAULT_REGION
from ranwatch.settings import Settings

Severity = Literal["critical", "major", "minor", "info"]
Json = dict[str, Any]
State = TypeVar("State", bound=msgspec.Struct)


@dataclass(frozen=True)
class Window:
    """A closed span of one stream in one region. Spans in which the feed delivered nothing are left out.

    For `mdt` and `sinr` every window has the same length. For counters a window is one period, whose length
    is learnt from the feed and may change; the rows' own times may jitter around its start, and a cell or a
    relation can, rarely, have two rows.
    """

    start_ms: int
    end_ms: int
    records: pl.DataFrame
    """Canonical columns, without duplicates, in an order that depends on their values alone (not by time).

    Rows of cells under maintenance are included. So are rows of other regions' cells that border this one.
    """
    region: str = DEFAULT_REGION
    cells: Cells = field(default_factory=Cells)
    calendar: Calendar = field(default_factory=Calendar)
    in_maintenance: frozenset[str] = frozenset()
    """Learn nothing about these cells. The engine drops findings about them."""
    converted: Rows | None = None
    """The engine's `rows`, which share their work with the windows that closed at the same time."""

    @property
    def rows(self) -> Rows:
        """The records as arrays."""
        return self.converted or Rows(self.records)

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms


@dataclass(frozen=True)
class Finding:
    """Something that is wrong or noteworthy in this window. Repeat it in every window for which it holds."""

    kind: str
    subject: str
    """What it is about, the same in every window: a cell's id, a relation, a group. Never a user's id."""
    cells: tuple[str, ...]
    severity: Severity
    summary: str
    since_ms: int
    evidence: Json = field(default_factory=dict)
    """Plain JSON values. See docs/alerts.md for the keys that the web page draws."""
    related: tuple[str, ...] = ()
    """Neighbouring cells. Outages that begin together at one site or among neighbours share an alert."""


@dataclass(frozen=True)
class Assessment:
    findings: Sequence[Finding] = ()
    assessed: Container[str] = ()
    """Subjects that this window could judge. Those without a finding are well; all others are unknown,
    which neither fires nor resolves an alert."""
    changed: bool = False
    """`Monitor.current` has something new to say."""


@dataclass(frozen=True)
class Gauge:
    name: str
    """Without the `ranwatch_` prefix and with its unit, by Prometheus' naming rules."""
    help: str
    value: float
    labels: Mapping[str, str] = field(default_factory=dict)
    """Few values each: never a user or a relation. The region is added later."""


@dataclass(frozen=True)
class Status:
    learnt: float
    """From 0 to 1. Below 1 the monitor is still learning and may miss faults."""
    note: str = ""
    """A sentence for the engineer if the feed keeps the monitor from working, with the remedy."""
    gauges: Sequence[Gauge] = ()
    cell_scores: pl.DataFrame | None = None
    """`cell_id` and `score`: how much each cell looks out of service, as a z-score; higher is worse."""


class Adviser(ABC):
    """An immutable snapshot of what one monitor knows, to enrich outage alerts from any monitor."""

    slow: ClassVar[bool] = False
    """Slow advice is worked out aside and follows the alert as an `updated` event."""

    @abstractmethod
    def advise(self, cells: Sequence[str], since_ms: int) -> Json:
        """Entries for the evidence of an outage of `cells`, or none. Called from other threads.

        An entry `on_resolve` is held back, and its entries go into the resolving event's evidence.
        """


class Monitor(ABC, Generic[State]):
    state_type: ClassVar[type[msgspec.Struct]]
    """Its fields all have defaults and hold plain values, Structs, NumPy arrays or Polars frames.
    Bounded in size. A field that is added later takes its default when an old checkpoint is opened."""
    fire_after: ClassVar[int] = 1
    """Findings in a row that turn a pending alert into a firing one."""
    resolve_after: ClassVar[int] = 2
    """Assessments in a row without the finding that resolve it."""

    def __init__(self, settings: Settings, state: State) -> None:
        """`state` is new, or was saved by an earlier run whose settings may have differed."""
        self.settings = settings
        self.state = state

    @abstractmethod
    def assess(self, window: Window) -> Assessment:
        """Judge a window and learn from it. A window without rows changes nothing."""

    @abstractmethod
    def status(self) -> Status:
        """Like all methods below, this leaves the state as it is."""

    def current(self) -> Mapping[str, Json]:
        """The entries of this monitor's compacted topic, by key. No user ids."""
        return {}

    def tables(self) -> Mapping[str, pl.DataFrame]:
        """Files for the output of a replay, by name without `.csv`. Asked for once, at the end."""
        return {}

    def view(self) -> Json:
        """What the web page draws for this monitor: JSON under 500 kB, with no user ids."""
        return {}

    def adviser(self) -> Adviser | None:
        """Asked for after every batch of windows, so it must be cheap."""
        return None
