"""Each period's evidence of a degradation, as a share of what opens an episode.

A score is a log-likelihood ratio, and positive past the limit. It is capped, since real KPIs have bursts that
no volume explains.
"""

from math import isnan, sqrt

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.compiled import kernel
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


def indicator_scores(
    measures: Measures, baselines: Baselines, cells: Ints, is_open: Flags, hours: float
) -> Floats:
    """Shape (indicators, cells), like `is_open`. NaN where a period says nothing."""
    scores = np.empty_like(measures.badness)
    _score(scores, measures, baselines.usual, baselines.bad_day, baselines.limit, cells, is_open, hours)
    return scores


@kernel
def _score(
    scores: Floats,
    measures: Measures,
    usuals: Floats,
    bad_days: Floats,
    limits: Floats,
    cells: Ints,
    are_open: Flags,
    hours: float,
) -> None:
    # What lasts an hour weighs the same in one period as in four.
    duration = min(hours, sqrt(hours))
    for row in range(COUNT):
        noise_variance = NOISE[row, 0] ** 2 / min(hours, 1.0)
        for place, cell in enumerate(cells):
            usual, is_open = np.float64(usuals[row, cell]), are_open[row, place]
            rise, variance = measures.badness[row, place] - usual, measures.variance[row, place]
            to_limit, to_bad_day = limits[row, cell] - usual, bad_days[row, cell] - usual
            if isnan(rise + to_limit):
                scores[row, place] = np.nan
                continue
            if is_open:
                to_limit = min(max(_RECOVERED_WITHIN * to_limit, to_bad_day), to_limit)
            # Better than usual counts as usual, so a repair is never evidence of anything.
            rise = max(rise, 0.0)
            excess = (rise**2 - to_limit**2) / (2 * _LOG_ODDS_NEEDED)
            score = excess / (noise_variance + variance)
            if excess <= 0:
                scores[row, place] = max(score, -duration * (_MOST_RECOVERY_PER_HOUR if is_open else 1.0))
            elif rise < measures.chance[row, place] and not is_open:
                scores[row, place] = np.nan
            else:
                # The fewer periods a day has, the less its worst one shows of a cell's range.
                # So its spread counts too.
                spread = to_bad_day * min(hours / 24, 1.0) / _UPPER_QUARTILE_DEVIATIONS
                if_mild = min(excess / (spread**2 + variance + 1e-9), _MOST_IF_MILD * min(duration, 1.0))
                gravity = (rise - np.maximum(to_limit, measures.burst[row, place])) / SEVERE[row, 0]
                if_severe = min(gravity, _HIGHEST_GRAVITY) * min(duration, _LONGEST_DURATION)
                scores[row, place] = min(score, max(if_mild, if_severe))
