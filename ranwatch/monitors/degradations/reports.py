"""What is listed rather than alerted: cells that were always bad, and cells that cannot be judged."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats
from ranwatch.core.calendar import DAY_MS
from ranwatch.monitors.degradations.indicators import CHRONIC, DAYS_NEEDED, FLOOR, INDICATORS, STEP
from ranwatch.monitors.degradations.state import DegradationState

_LEARNING_DAYS = int(DAYS_NEEDED.max())


def is_chronic(state: DegradationState) -> tuple[Flags, Flags]:
    """By indicator and cell: bad on the whole, and bad at some hour of many days."""
    usual, bad_day = _present_levels(state)
    return usual > CHRONIC, (bad_day > np.maximum(CHRONIC, FLOOR)) & np.isfinite(FLOOR)


def _present_levels(state: DegradationState) -> tuple[Floats, Floats]:
    baselines = state.baselines
    return baselines.usual + baselines.decline, baselines.bad_day + baselines.decline


def chronic_cells(state: DegradationState) -> pl.DataFrame:
    """One row for each cell and KPI, worst first. Throughputs are those of an unloaded cell."""
    (usual, bad_day), (always, at_times) = _present_levels(state), is_chronic(state)
    rows, cells = np.nonzero(always | at_times)
    levels = np.stack([usual[rows, cells], bad_day[rows, cells], CHRONIC[rows, 0]])
    excess = (np.where(always[rows, cells], levels[0], levels[1]) - levels[2]) / STEP[rows, 0]
    values: Floats = np.empty(levels.shape)
    for row, indicator in enumerate(INDICATORS):
        values[:, rows == row] = indicator.scale.value(levels[:, rows == row])
    table = pl.DataFrame(
        {
            "cell_id": pl.Series(state.ids, dtype=pl.String).gather(cells),
            "kpi": pl.Series([indicator.kpi for indicator in INDICATORS]).gather(rows),
            "symptom": pl.Series([indicator.symptom for indicator in INDICATORS]).gather(rows),
            "when": pl.Series(["at its worst hours", "always"]).gather(always[rows, cells].astype(np.intp)),
            **dict(zip(("usual", "bad_day", "limit"), values, strict=True)),
        }
    )
    order = np.lexsort((-excess, ~always[rows, cells]))
    return table[order].with_columns(pl.col("usual", "bad_day", "limit").round_sig_figs(4))


def coverage(state: DegradationState, in_use: Flags) -> tuple[list[str], pl.DataFrame]:
    """The cells that can be judged, and the others with their reasons."""
    has_limit = ~np.isnan(state.baselines.limit).all(axis=0)
    is_new = state.baselines.days.dates().max(axis=0) - state.first_day <= _LEARNING_DAYS
    without_limit = in_use & state.has_kpis & ~has_limit
    stale = state.heard_until_ms - state.judged_until_ms > DAY_MS
    without_kpis = in_use & ~state.has_kpis
    reasons = {
        "Its rows have no success rate, drop rate, throughput, CQI, interference or PRB use.": without_kpis,
        "Its usual quality is still being learnt.": without_limit & is_new,
        "It carries too little traffic to judge its quality.": without_limit & ~is_new,
        "Its quality KPIs have been empty for over a day.": has_limit & stale,
    }
    ids, holds = pl.Series(state.ids, dtype=pl.String), np.array(list(reasons.values()))
    reason, cell = holds.nonzero()
    unjudged = pl.DataFrame({"cell_id": ids[cell], "reason": pl.Series(list(reasons))[reason]})
    return ids.filter(in_use & ~holds.any(axis=0)).to_list(), unjudged


def learnt(state: DegradationState) -> float:
    """How far the typical cell is through the days that its KPIs need."""
    if not state.has_kpis.any():
        return float(state.has_had_rows)
    baselines, has_kpis = state.baselines, state.has_kpis
    known = baselines.days_known[:, has_kpis]
    progress = np.where(known > 0, known / DAYS_NEEDED, np.inf).min(axis=0)
    # A cell that is too quiet to judge will never be done, and is listed as such.
    waited = (baselines.days.dates().max(axis=0) - state.first_day)[has_kpis] / (_LEARNING_DAYS + 1)
    return float(np.median(np.maximum(np.where(np.isinf(progress), 0, progress), waited)).clip(0, 1))
