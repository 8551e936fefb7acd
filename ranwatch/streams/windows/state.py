"""What a windower saves."""

import msgspec
import numpy as np

from ranwatch.streams.windows.held import HeldPositions
from ranwatch.streams.windows.sources import NEVER, SourceState
from ranwatch.streams.windows.timeline import Timeline

FIRST_CUT_ROWS = 64


class OpenWindow(msgspec.Struct, array_like=True):
    """A window of reports that has not closed."""

    reports: int = 0
    """About how many it holds."""
    halvings: int = 0
    """How often its users have been halved, to save memory."""


class WindowerState(msgspec.Struct):
    """All that a windower knows of its feed."""

    sources: SourceState = msgspec.field(default_factory=SourceState)
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    held: HeldPositions = msgspec.field(default_factory=HeldPositions)
    closed_until_ms: float = NEVER
    first_cut_rows: int = FIRST_CUT_ROWS
    """Until the feed is known, the log is cut at ever larger counts."""
    counted_rows: int = 0
    refusals: dict[str, int] = {}
    """By reason, among the rows counted."""
    refused_at_ms: float = NEVER
    """Where the timeline was when a row was last refused."""

    # Reports only.
    open_windows: dict[int, OpenWindow] = {}
    first_lead_ms: float = NEVER
    """How far the feed was when a source first came with a delay."""
    samples_users: bool | None = None
    disorder_ms: float = 0
    """How far out of order one cell's own reports usually are, where that is more than the grace period."""
    late_steps: int = 0
    late_reports: int = 0

    # Counters only.
    period_ms: int = 0
    overtaken: bool = False
    """A later period has begun, or the feed has gone quiet: rows for the clock's period are now behind."""
    fingerprints: list[np.ndarray] = []
    """Of the recent rows, by cut."""
    repeated_hour: dict[str, np.ndarray] = {}

    def start_again(self, sources: SourceState) -> None:
        """Forget everything but the period."""
        for name, value in msgspec.structs.asdict(WindowerState(sources, period_ms=self.period_ms)).items():
            setattr(self, name, value)
