"""The records that a windower cannot use: why, how many, and from which cells."""

import numpy as np

from ranwatch.core.arrays import Ints
from ranwatch.core.calendar import SECOND_MS
from ranwatch.formats.json_lines import with_iso_times
from ranwatch.formats.validate import as_rejected
from ranwatch.streams.routing import is_own
from ranwatch.streams.windows.closed import RefusalCount, WindowerOutput
from ranwatch.streams.windows.held import HeldRecords
from ranwatch.streams.windows.sources import MAX_CELLS_PER_REGION, NEVER, Sources
from ranwatch.streams.windows.state import WindowerState

LATE = "late: its window had closed"
TOO_OLD = "late: it is older than any history that is kept"
MISDATED = "time is far ahead of the other records"
CROWDED = f"its region has more than {MAX_CELLS_PER_REGION:,} cells"
_LEAST_COUNTED_ROWS = 100
_CELLS_NAMED = 12


class Refusals:
    """Collects refused rows for the rejected output, and counts them for the feed alerts."""

    def __init__(self, state: WindowerState, held: HeldRecords, sources: Sources) -> None:
        self._state, self._held, self._sources = state, held, sources
        self._rows: dict[str, list[Ints]] = {}

    def add(self, rows: Ints, reason: str) -> None:
        if len(rows):
            self._rows.setdefault(reason, []).append(rows)
            self._sources.note_refused(self._held.sources[rows])
            self._state.refused_at_ms = self._state.timeline.newest_ms
            self._state.refusals[reason] = self._state.refusals.get(reason, 0) + len(rows)

    def count_if_due(self, steps: float, output: WindowerOutput) -> None:
        """End the count once it covers the usual records of this many windows."""
        state, refused = self._state, self._sources.columns.refused
        if state.counted_rows < max(_LEAST_COUNTED_ROWS, steps * state.sources.records_per_step):
            return
        worst = self._sources.names((refused > 0) & (refused >= refused.max() / 2)) if state.refusals else ()
        clock_ms = state.sources.clock_ms
        time_ms = max(0, state.timeline.newest_ms if clock_ms == NEVER else clock_ms) // SECOND_MS * SECOND_MS
        count = RefusalCount(int(time_ms), state.counted_rows, state.refusals, worst[:_CELLS_NAMED])
        output.refusal_counts.append(count)
        state.counted_rows, state.refusals = 0, {}

    def give_out(self, output: WindowerOutput) -> None:
        for reason, parts in self._rows.items():
            records = self._held.frame[np.sort(np.concatenate(parts))]
            if (records := records.filter(is_own(records))).height:
                output.outcomes["late" if reason.startswith("late") else "rejected"] += records.height
                output.refused.append(as_rejected(with_iso_times(records), reason))
                output.last_refusal = reason
        self._rows = {}
