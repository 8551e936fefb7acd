"""The windows of reports from their first report until they are handed to the monitors."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.core.records import Schema
from ranwatch.streams.routing import is_own
from ranwatch.streams.windows.closed import ClosedWindow, WindowerOutput
from ranwatch.streams.windows.duplicates import unique_reports
from ranwatch.streams.windows.held import NO_ROWS, HeldRecords
from ranwatch.streams.windows.sampling import count_in, in_sample
from ranwatch.streams.windows.state import OpenWindow, WindowerState
from ranwatch.streams.windows.waiting_reports import WINDOW_MS, WaitingReports

# Windows are made a few at a time, since each step copies them.
_REPORTS_AT_ONCE = 250_000


class OpenWindows:
    """A cut only notes what was accepted and closed. The frames are moved once for a batch, in `give_out`."""

    def __init__(self, schema: Schema, state: WindowerState, held: HeldRecords) -> None:
        self._schema, self._state, self._held = schema, state, held
        self._waiting = WaitingReports()
        self._accepted: list[Ints] = []
        self._closed: list[tuple[ClosedWindow, OpenWindow]] = []
        self._has_halved = False
        self._moved_positions = NO_ROWS

    def accept(self, rows: Ints) -> None:
        self._accepted.append(rows)
        if len(rows) and count_in(self._state.open_windows, self._held.times_ms[rows]):
            self._has_halved = True
            if self._state.samples_users is None:
                # Some feeds give one id to everyone.
                self._state.samples_users = self._held.frame["ue_id"].gather(rows).n_unique() > 16

    def close(self, start_ms: int, unknown: tuple[str, ...]) -> None:
        was, end_ms = self._state.open_windows.pop(start_ms), start_ms + WINDOW_MS
        window = ClosedWindow("judge", start_ms, end_ms, unknown=unknown, sample_share=0.5**was.halvings)
        self._closed.append((window, was))
        self._state.closed_until_ms = end_ms

    def give_out(self, output: WindowerOutput) -> None:
        if self._has_halved:
            pieces = self._waiting.take_pieces()
            while pieces:
                self._waiting.add(self._sampled(pieces.pop(), self._state.open_windows, output))
        self.store(np.concatenate([NO_ROWS, *self._accepted]), output)
        closed, self._closed, self._accepted, self._has_halved = self._closed, [], [], False
        while closed:
            count = int(np.cumsum([was.reports for _, was in closed]).searchsorted(_REPORTS_AT_ONCE)) + 1
            some, closed = closed[:count], closed[count:]
            if (reports := self._waiting.take_before(some[-1][0].end_ms)) is not None:
                reports = self._sampled(reports, {window.start_ms: was for window, was in some}, output)
                unique_reports(self._schema, reports, [window for window, _ in some], output)

    def store(self, rows: Ints, output: WindowerOutput) -> None:
        """Move these rows out of the held records."""
        held = self._held
        if len(rows):
            chosen = np.zeros(len(held.times_ms), np.bool_)
            chosen[rows] = True
            moved_positions = held.positions[held.moved[chosen[held.moved]]]
            self._moved_positions = np.concatenate([self._moved_positions, moved_positions])
            self._waiting.add(self._sampled(held.select(chosen), self._state.open_windows, output))

    def positions(self) -> tuple[Ints, Ints]:
        """Of the stored reports, and of those among them that were moved to the repeated hour."""
        waiting = np.sort(np.concatenate([NO_ROWS, *self._waiting.positions()]))
        self._moved_positions = self._moved_positions[np.isin(self._moved_positions, waiting)]
        return waiting, self._moved_positions

    def _sampled(
        self, reports: pl.DataFrame, windows: Mapping[int, OpenWindow], output: WindowerOutput
    ) -> pl.DataFrame:
        """The reports that their windows keep. The others were sound, and count as accepted."""
        if not any(window.halvings for window in windows.values()):
            return reports
        kept = in_sample(reports, windows, bool(self._state.samples_users))
        output.outcomes["accepted"] += int(np.count_nonzero(is_own(reports).to_numpy() & ~kept))
        return reports.filter(kept)
