"""Windows of KPIs. A cell's row is judged at the first cut after it arrives, and waits for no other cell."""

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.core.sorting import run_starts
from ranwatch.streams.windows import periods, pieces
from ranwatch.streams.windows.closed import ClosedWindow, Tick
from ranwatch.streams.windows.counters import CounterWindower
from ranwatch.streams.windows.held import NO_ROWS
from ranwatch.streams.windows.sources import NEVER

_MOST_MISSING_PERIODS = 48


class KpiWindower(CounterWindower):
    """Gives the rows that have arrived, period by period, and the cells whose rows are overdue."""

    is_sparse = False

    def _place(self, rows: Ints) -> None:
        held = self.held
        jitters_ms = np.minimum(self.periods_ms() * periods.JITTER, self.jitter_ms)
        self._note_progress(rows, jitters_ms)
        is_unjudged = held.times_ms[rows] > (self.sources.columns.judged_ms + jitters_ms)[held.sources[rows]]
        held.waiting = np.concatenate([held.waiting, rows[is_unjudged]])
        self.add_history(rows[~is_unjudged])

    def _note_progress(self, rows: Ints, jitters_ms: Floats) -> None:
        """`jitters_ms` is by source."""
        held, columns = self.held, self.sources.columns
        rows, before_ms = self.in_source_order(rows)
        times_ms, sources = held.times_ms[rows], held.sources[rows]
        jitter_ms = jitters_ms[sources]
        steps_ms = times_ms - before_ms
        is_newer = steps_ms > jitter_ms
        moving, starts_ms = sources[is_newer], times_ms[is_newer]
        self.note_newest(moving, starts_ms, steps_ms[is_newer])
        self.note_delays(moving, starts_ms)
        is_current = times_ms >= columns.latest_ms[sources] - jitter_ms
        pieces.count_pieces(columns, moving[run_starts(moving)], sources[is_current])
        exporters = self._exporters()[rows]
        columns.leader[moving] = exporters[is_newer]
        if len(moving) < len(rows):
            pieces.note_trailers(columns, sources[~is_newer], times_ms[~is_newer], exporters[~is_newer])

    def _exporters(self) -> Floats:
        """Of all held rows, worked out once for a batch."""
        held = self.held
        if len(held.exporters) < len(held.times_ms):
            held.exporters = pieces.exporters_of(held.frame)
        return held.exporters

    def _is_settled(self) -> bool:
        columns, known = self.sources.columns, self.sources.known
        counts = columns.pieces, columns.earlier_pieces, columns.usual_pieces
        return super()._is_settled() and all((count == known).all() for count in counts)

    def _close(self, tick: Tick | None, is_full: bool) -> None:
        held, columns, clock_ms = self.held, self.sources.columns, self.state.sources.clock_ms
        rows, held.waiting = held.waiting, NO_ROWS
        times_ms, sources = held.times_ms[rows], held.sources[rows]
        lengths_ms = self.periods_ms()[sources]
        waits = pieces.must_wait(columns, sources, times_ms, lengths_ms, clock_ms)
        if waits.any() and not (tick and tick.kind == "end"):
            held.waiting, rows, lengths_ms = rows[waits], rows[~waits], lengths_ms[~waits]
            times_ms, sources = times_ms[~waits], sources[~waits]
        np.maximum.at(columns.judged_ms, sources, times_ms)
        row_count = len(rows)
        for missing, starts_ms, periods_ms in self._missing():
            sources, times_ms = np.concatenate([sources, missing]), np.concatenate([times_ms, starts_ms])
            lengths_ms = np.concatenate([lengths_ms, periods_ms])
        early_ms = clock_ms - self.jitter_ms if self.state.period_ms else NEVER
        for start_ms, end_ms, places in periods.by_period(times_ms, lengths_ms, self.jitter_ms):
            missing_cells: tuple[str, ...] = ()
            if len(sources) > row_count:
                missing_cells = self.sources.names(sources[places[places >= row_count]])
                if len(places := places[places < row_count]):
                    shift_ms = int(times_ms[places[0]]) - start_ms
                    start_ms, end_ms = start_ms + shift_ms, end_ms + shift_ms
            is_early = start_ms >= early_ms or not len(places)
            window = ClosedWindow("judge", start_ms, end_ms, missing=missing_cells, is_early=is_early)
            self.closed.append((window, rows[places]))

    def _expected_ms(self) -> Floats:
        """By source: the start of the first period for which it has neither a row nor been called missing."""
        return np.maximum(self.progress_ms(), self.sources.columns.missed_until_ms)

    def _lacking(self) -> Ints:
        """The sources that lack a period which most others have."""
        columns = self.sources.columns
        is_behind = self._expected_ms() + columns.period_ms <= self.state.sources.clock_ms + self.jitter_ms
        return (is_behind & (columns.period_ms > 0) & (columns.set_aside == 0)).nonzero()[0]

    def _missing(self) -> list[tuple[Ints, Floats, Floats]]:
        """Sources whose row is later than it has ever been, with the starts and lengths of those periods."""
        if not len(sources := self._lacking()):
            return []
        columns, found = self.sources.columns, []
        delays_ms = np.maximum(
            columns.longest_delay_ms, self.sources.upper_quartile(columns.longest_delay_ms)
        )
        starts_ms, periods_ms = self._expected_ms()[sources], columns.period_ms[sources]
        surplus = (
            self.state.sources.clock_ms - delays_ms[sources] - starts_ms
        ) // periods_ms - _MOST_MISSING_PERIODS
        starts_ms += np.maximum(surplus, 0) * periods_ms
        while (late := self.is_later_than(delays_ms[sources], starts_ms + periods_ms)).any():
            sources, starts_ms, periods_ms = sources[late], starts_ms[late], periods_ms[late]
            found.append((sources, starts_ms, periods_ms))
            starts_ms = starts_ms + periods_ms
            columns.missed_until_ms[sources] = starts_ms
        return found

    def _is_waiting(self) -> bool:
        return not self.state.overtaken and bool(len(self._lacking()))
