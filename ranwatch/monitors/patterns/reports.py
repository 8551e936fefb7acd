"""The current patterns as tables, topic entries, gauges and the web page's view."""

from math import isnan
from typing import SupportsFloat

import numpy as np
import polars as pl

from ranwatch.core.calendar import DAY_MS, SECOND_MS
from ranwatch.models.patterns.arrays import known_mean
from ranwatch.models.patterns.daily import MEAN, STATISTICS
from ranwatch.monitors.base import Gauge, Json
from ranwatch.monitors.patterns.catalogue import NO_PATTERN, UNLABELLED
from ranwatch.monitors.patterns.state import PatternState

_STATISTICS_TABLE = {
    "pattern": pl.String,
    "description": pl.String,
    "cells": pl.Int64,
    "kpi": pl.String,
    **dict.fromkeys([*STATISTICS, "z", "importance"], pl.Float64),
}
_BYTES_OF_CELLS_IN_VIEW = 350_000
_MOST_KPIS_IN_VIEW = 30


def label(pattern: int) -> str:
    return "none" if pattern == NO_PATTERN else str(pattern)


def description(state: PatternState, pattern: int) -> str:
    return state.descriptions.get(pattern, "fits no pattern")


def rounded(value: SupportsFloat) -> float | None:
    """To the four digits that a profile holds. None for NaN."""
    return None if isnan(value) else float(f"{float(value):.4g}")


def cell_labels(state: PatternState) -> dict[str, str]:
    patterns = zip(state.ids, state.history.patterns.tolist(), strict=True)
    return dict(
        sorted((cell, label(pattern)) for cell, pattern in patterns if cell and pattern != UNLABELLED)
    )


def summaries(state: PatternState) -> list[Json]:
    """Each pattern, with the four statistics of each KPI averaged over its cells' working days."""
    if state.catalogue is None:
        return []
    entries = []
    for pattern, text in state.descriptions.items():
        anchors = state.history.anchors[state.history.patterns == pattern]
        statistics = known_mean(state.scale.statistics(anchors), axis=0)
        z = known_mean(state.catalogue.space.z_scores(anchors)[:, MEAN], axis=0)
        kpis = {
            state.kpis[kpi]: {
                **dict(zip(STATISTICS, map(rounded, statistics[:, kpi]), strict=True)),
                "z": round(float(z[kpi]), 2),
                "importance": round(state.importances[kpi], 4),
            }
            for kpi in np.flatnonzero(~np.isnan(z))
        }
        entries.append({"id": label(pattern), "description": text, "size": len(anchors), "kpis": kpis})
    return entries


def current(state: PatternState) -> dict[str, Json]:
    patterns = {f"pattern/{entry['id']}": entry for entry in summaries(state)}
    cells = {f"cell/{cell}": {"cell_id": cell, "pattern": name} for cell, name in cell_labels(state).items()}
    return patterns | cells


def tables(state: PatternState) -> dict[str, pl.DataFrame]:
    statistics = [
        (entry["id"], entry["description"], entry["size"], kpi, *values.values())
        for entry in summaries(state)
        for kpi, values in entry["kpis"].items()
    ]
    labels = list(cell_labels(state).items())
    return {
        "patterns": pl.DataFrame(labels, {"cell_id": pl.String, "pattern": pl.String}, orient="row"),
        "pattern_statistics": pl.DataFrame(statistics, _STATISTICS_TABLE, orient="row"),
    }


def gauges(state: PatternState) -> list[Gauge]:
    if state.catalogue is None:
        return []
    patterns = state.history.patterns
    meaning = "Cells in each behaviour pattern; `none` counts those that fit no pattern."
    return [
        Gauge("patterns", "Behaviour patterns that the latest training found.", len(state.descriptions)),
        Gauge(
            "pattern_model_age_seconds",
            "Time since the patterns were trained.",
            (state.day - state.trained_day) * DAY_MS // SECOND_MS,
        ),
        *(
            Gauge("pattern_cells", meaning, int((patterns == pattern).sum()), {"pattern": label(pattern)})
            for pattern in (*state.descriptions, NO_PATTERN)
        ),
    ]


def view(state: PatternState) -> Json:
    catalogue = state.catalogue
    if catalogue is None:
        return {}
    som = np.full(catalogue.map_shape, None)
    som.flat[catalogue.places] = [
        label(pattern) if pattern in state.descriptions else None
        for pattern in catalogue.neuron_patterns.tolist()
    ]
    counts = np.zeros(catalogue.map_shape, int)
    counts.flat[catalogue.places] = catalogue.cells_by_neuron(state.history.anchors, state.history.patterns)
    telling = [state.kpis[kpi] for kpi in np.argsort(state.importances)[::-1][:_MOST_KPIS_IN_VIEW]]
    patterns = summaries(state)
    for entry in patterns:
        kpis = entry.pop("kpis")
        entry["profile"] = {kpi: kpis[kpi]["z"] for kpi in telling if kpi in kpis}
    return {
        "cells": _cells_in_view(cell_labels(state)),
        "som": som.tolist(),
        "som_counts": counts.tolist(),
        "patterns": patterns,
        "cells_without_pattern": int((state.history.patterns == NO_PATTERN).sum()),
    }


def _cells_in_view(labels: dict[str, str]) -> dict[str, str]:
    """As many cells as fit in the view. Patterns take turns, so that only the largest are cut short."""
    table = pl.DataFrame(
        {"cell": list(labels), "label": list(labels.values())}, dict.fromkeys(("cell", "label"), pl.String)
    )
    in_turns = table.sort(pl.int_range(pl.len()).over("label"), maintain_order=True)
    size = pl.col("cell").str.len_bytes() + pl.col("label").str.len_bytes() + len('"":"",')
    return dict(in_turns.filter(size.cum_sum() <= _BYTES_OF_CELLS_IN_VIEW).sort("cell").iter_rows())
