"""When a degradation begins and ends.

Each period adds its score to a CUSUM for every indicator and cell. An *episode* opens when
the sum reaches 1, and closes when good periods have brought it back to 0.
"""

from math import isnan
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.columns import Columns, column
from ranwatch.core.compiled import kernel
from ranwatch.monitors.degradations.indicators import COUNT, SET_UPS_END
from ranwatch.monitors.degradations.measures import Measures, harmed_share
from ranwatch.monitors.degradations.span import Span

_HALF_LIFE_HOURS = 6
"""Evidence that has opened nothing fades, so that unrelated bursts in a quiet cell do not add up."""
_NEGLIGIBLE = 0.1
SUSPECT_FROM = 0.4
MUTED = -1e9
"""The sum of a threshold whose breach was dismissed, until the breach ends."""


class Episodes(Columns):
    """A row for each indicator, then one for each of the operator's thresholds."""

    evidence: Floats = column(np.float32, 0, COUNT)
    is_open: Flags = column(np.bool_, False, COUNT)
    since_ms: Ints = column(np.int64, 0, COUNT)
    """The start of the first bad period."""
    until_ms: Ints = column(np.int64, 0, COUNT)
    """The end of the latest bad period."""
    alert: Ints = column(np.int32, 0, COUNT)
    """The number of the alert that an open episode belongs to, or 0 while it waits for one."""
    peak: Floats = column(np.float32, np.nan, COUNT)
    """The worst badness."""
    observed: Floats = column(np.float32, np.nan, COUNT)
    """In the latest bad period, as are the next three."""
    expected: Floats = column(np.float32, np.nan, COUNT)
    harmed_share: Floats = column(np.float32, np.nan, COUNT)
    users: Floats = column(np.float32, np.nan, COUNT)

    def advance(self, cells: Ints, scores: Floats, heard_until_ms: Ints, span: Span) -> None:
        """`scores` is NaN where a period says nothing. `heard_until_ms` ends each cell's last row."""
        sums = self.evidence, self.is_open, self.since_ms, self.until_ms, self.peak
        _add_scores(*sums, cells, scores, heard_until_ms, span)

    def note_bad_periods(
        self,
        cells: Ints,
        scores: Floats,
        measures: Measures,
        usual: Floats,
        observed: Floats,
        expected: Floats,
    ) -> None:
        """Keeps the figures that a finding gives. All but `cells` have a column for each of the cells."""
        notes = self.peak, self.observed, self.expected, self.harmed_share, self.users
        _note_bad_periods(notes, cells, scores, measures.badness, measures.users, usual, observed, expected)

    def are_under_way(self, cells: Ints) -> Flags:
        """By indicator: open, or gathering evidence."""
        return self.is_open[:COUNT].take(cells, axis=1) | (
            self.evidence[:COUNT].take(cells, axis=1) >= _NEGLIGIBLE
        )

    def select_rows(self, rows: list[int]) -> None:
        """Row -1 is a blank one."""
        for name, blank in self._blanks().items():
            array = getattr(self, name)
            setattr(self, name, np.vstack([array, np.broadcast_to(blank[0], array.shape[1])])[rows])

    def _blanks(self) -> dict[str, NDArray[Any]]:
        rows = len(self.peak)
        return {
            name: np.repeat(blank[:1], rows, 0) for name, blank in msgspec.structs.asdict(Episodes()).items()
        }


@kernel
def _add_scores(
    evidence: Floats,
    is_open: Flags,
    since_ms: Ints,
    until_ms: Ints,
    peak: Floats,
    cells: Ints,
    scores: Floats,
    heard_until_ms: Ints,
    span: Span,
) -> None:
    for row in range(len(scores)):
        for place, cell in enumerate(cells):
            score, before, was_open = scores[row, place], np.float64(evidence[row, cell]), is_open[row, cell]
            is_bad, is_muted = score > 0, before < 0
            if before > 0 and not was_open:
                idle_hours = max(span.start_ms - heard_until_ms[place], 0) / HOUR_MS
                before *= 0.5 ** ((idle_hours + (0.0 if is_bad else span.hours)) / _HALF_LIFE_HOURS)
            stays = isnan(score) or (is_muted and is_bad)
            after = before if stays else min(max(before + score, 0.0), 1.0)
            evidence[row, cell], is_open[row, cell] = after, after > (1e-4 if was_open else 1 - 1e-4)
            if is_bad:
                follows_bad = until_ms[row, cell] >= span.start_ms - (span.end_ms - span.start_ms) // 2
                if before < _NEGLIGIBLE and not was_open and not follows_bad:
                    since_ms[row, cell], peak[row, cell] = span.start_ms, np.nan
                until_ms[row, cell] = span.end_ms


@kernel
def _note_bad_periods(
    notes: tuple[Floats, Floats, Floats, Floats, Floats],
    cells: Ints,
    scores: Floats,
    badnesses: Floats,
    connected: Floats,
    usual: Floats,
    observed: Floats,
    expected: Floats,
) -> None:
    peak, latest_observed, latest_expected, shares, users = notes
    for row in range(len(scores)):
        for place, cell in enumerate(cells):
            if scores[row, place] > 0:
                latest_observed[row, cell] = observed[row, place]
                if row < COUNT:
                    badness = badnesses[row, place]
                    share = harmed_share(
                        observed[:, place], row, np.float64(badness), np.float64(usual[row, place])
                    )
                    peak[row, cell] = np.fmax(peak[row, cell], badness)
                    latest_expected[row, cell], shares[row, cell] = expected[row, place], share
                    # Those who fail to get in are not among the connected users.
                    admitted = max(1 - share, 0.2) if row < SET_UPS_END else 1.0
                    users[row, cell] = connected[place] / admitted
