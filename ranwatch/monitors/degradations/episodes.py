"""When a degradation begins and ends.

Each period adds its log-likelihood ratio to a CUSUM for every indicator and cell. An *episode* opens when
the sum reaches 1, and closes when good periods have brought it back to 0. What one period can add is capped,
since real KPIs have bursts that no volume explains.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints, clip, has_any
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.base import Window
from ranwatch.monitors.degradations.baselines import Baselines
from ranwatch.monitors.degradations.indicators import COUNT, NOISE, SEVERE
from ranwatch.monitors.degradations.measures import Measures

_LOG_ODDS_NEEDED = 8.0
_MOST_IF_MILD = 0.55
"""So a mild degradation takes two hours at least, and never shows in one period alone."""
_HIGHEST_GRAVITY = 4.0
"""So the gravest takes a quarter of an hour."""
_LONGEST_DURATION = 1.8
"""A day's row may owe its excess to a few bad hours, so it counts for no more than those."""
_UPPER_QUARTILE_DEVIATIONS = 0.67
_MOST_RECOVERY_PER_HOUR = 0.34
_RECOVERED_WITHIN = 0.75
"""A share of the way from the usual level to the limit, so a cell at its limit stays in one alert."""
_HALF_LIFE_HOURS = 6
"""Evidence that has opened nothing fades, so that unrelated bursts in a quiet cell do not add up."""
_NEGLIGIBLE = 0.1
SUSPECT_FROM = 0.4
MUTED = -1e9
"""The sum of a threshold whose breach was dismissed, until the breach ends."""


@dataclass(frozen=True)
class EpisodeChanges:
    """What one window did to its cells. Shape (indicators and thresholds, cells)."""

    opened: Flags
    closed: Flags
    is_bad: Flags
    is_open: Flags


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

    def advance(self, cells: Ints, scores: Floats, idle_hours: Floats, window: Window) -> EpisodeChanges:
        """`scores` is NaN where a period says nothing. `idle_hours` are those since each cell's last row."""
        before, was_open = self.evidence.take(cells, axis=1), self.is_open.take(cells, axis=1)
        is_bad, unknown = scores > 0, np.isnan(scores)
        fading = 0.5 ** ((idle_hours + window.length_ms / HOUR_MS * ~is_bad) / _HALF_LIFE_HOURS)
        before = np.where(was_open | (before < 0), before, before * fading)
        after = before + np.where(unknown, 0, scores)
        after = np.where((before < 0) & (is_bad | unknown), before, clip(after, 0, 1))
        is_open = np.where(was_open, after > 1e-4, after > 1 - 1e-4)
        self.evidence[:, cells], self.is_open[:, cells] = after, is_open

        if has_any(is_bad):
            self._date_bad_periods(cells, is_bad, (before < _NEGLIGIBLE) & ~was_open, window)
        return EpisodeChanges(is_open & ~was_open, was_open & ~is_open, is_bad, is_open)

    def _date_bad_periods(self, cells: Ints, is_bad: Flags, was_calm: Flags, window: Window) -> None:
        rows, columns = np.nonzero(is_bad)
        begins = was_calm[rows, columns]
        begins &= self.until_ms[rows, cells[columns]] < window.start_ms - window.length_ms // 2
        self.since_ms[rows[begins], cells[columns[begins]]] = window.start_ms
        self.peak[rows[begins], cells[columns[begins]]] = np.nan
        self.until_ms[rows, cells[columns]] = window.end_ms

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


def indicator_scores(
    measures: Measures, baselines: Baselines, cells: Ints, is_open: Flags, hours: float
) -> Floats:
    """Each period's evidence as a share of what opens an episode. It is positive past the limit."""
    usual, bad_day, limit = (
        array.take(cells, axis=1) for array in (baselines.usual, baselines.bad_day, baselines.limit)
    )
    if has_any(is_open):
        recovered = np.maximum(usual + _RECOVERED_WITHIN * (limit - usual), bad_day)
        limit = np.where(is_open, np.minimum(recovered, limit), limit)
    # Better than usual counts as usual, so a repair is never evidence of anything.
    rise = np.maximum(measures.badness - usual, 0)
    excess = (rise**2 - (limit - usual) ** 2) / (2 * _LOG_ODDS_NEEDED)
    excess[(excess > 0) & (rise < measures.chance) & ~is_open] = np.nan
    # What lasts an hour weighs the same in one period as in four.
    duration = min(hours, hours**0.5)
    scores = excess / (NOISE**2 / min(hours, 1) + measures.variance)

    # The fewer periods a day has, the less its worst one shows of a cell's range. So its spread counts too.
    spread = (bad_day - usual) * (min(hours / 24, 1) / _UPPER_QUARTILE_DEVIATIONS)
    if_mild = np.minimum(excess / (spread**2 + measures.variance + 1e-9), _MOST_IF_MILD * min(duration, 1))
    gravity = (rise - np.maximum(limit - usual, measures.burst)) / SEVERE
    if_severe = np.minimum(gravity, _HIGHEST_GRAVITY) * min(duration, _LONGEST_DURATION)
    least = np.where(is_open, np.float32(-_MOST_RECOVERY_PER_HOUR * duration), np.float32(-duration))
    return np.asarray(np.minimum(np.maximum(scores, least), np.maximum(np.maximum(if_mild, if_severe), 0)))
