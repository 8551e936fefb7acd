"""The operator's own thresholds, as evidence for the same episodes as the built-in indicators."""

from collections.abc import Sequence

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.monitors.base import Window
from ranwatch.monitors.degradations.indicators import INDICATORS
from ranwatch.monitors.degradations.measures import Measures
from ranwatch.monitors.degradations.settings import Threshold

_ROW_OF = {indicator.kpi: row for row, indicator in enumerate(INDICATORS)}


def threshold_values(
    thresholds: Sequence[Threshold], window: Window, rows: Ints | slice, measures: Measures
) -> Floats:
    """Shape (thresholds, rows). A rate is worked out from its counts if the feed has only those."""
    columns = window.rows.values(tuple(threshold.kpi for threshold in thresholds))[:, rows]
    values = columns.clip(-1e38, 1e38).astype(np.float32)
    for own, threshold in zip(values, thresholds, strict=True):
        if threshold.kpi in _ROW_OF:
            own[:] = measures.observed[_ROW_OF[threshold.kpi]]
        own[measures.users < threshold.least_users] = np.nan
    return values


def threshold_scores(thresholds: Sequence[Threshold], values: Floats, is_open: Flags) -> Floats:
    """A breach adds an equal share of what opens an episode. One good period ends a shorter run."""
    above, below, periods = (
        np.array([[getattr(threshold, name)] for threshold in thresholds], np.float32)
        for name in ("above", "below", "periods")
    )
    breached = (values > above) | (values < below)
    scores = np.where(breached, np.where(is_open, 1, 1 / periods), np.where(is_open, -1 / periods, -1))
    return np.where(np.isnan(values), np.nan, scores).astype(np.float32)
