"""How the monitor is doing, and which cells it cannot judge."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.monitors.base import Gauge, Status
from ranwatch.monitors.roster import MOST_CELLS
from ranwatch.monitors.sleeping_cells.radio.comparisons import Shift
from ranwatch.monitors.sleeping_cells.state import SleepingCellState

_LEARNT_USERS = 60
"""Per cell, counted once in each window."""
_LEARNT_WINDOWS = 12
_FEWEST_USERS = 10
_LONG_UNREPORTED_USERS = 30


def status_of(state: SleepingCellState) -> Status:
    verdicts, baselines, shifts = state.detector.verdicts, state.detector.baselines, state.radio.shifts
    own = np.setdiff1d(list(state.roster.number_of.values()), state.foreign).astype(np.intp)
    if not len(own):
        return Status(0)
    awake, lost = ~np.isin(own, state.resting), shifts.shift[own] == Shift.LOSS
    suspect, out = (verdicts.suspect[own] | lost) & awake, ((verdicts.fault[own] > 0) | lost) & awake
    z = np.maximum(np.sqrt(2 * verdicts.score[own], dtype=float), shifts.z_scores[0, own] * lost) * awake
    users = state.detector.users_learnt / len(state.roster.number_of)
    failing, labelled = baselines.failures.sum(axis=1)
    gauges = [
        ("cells", "Cells that the sleeping-cell monitor watches.", len(own)),
        ("cells_suspect", "Cells with some evidence of a fault, or out.", suspect.sum()),
        ("cells_out", "Cells that MDT reports show out of service or weakened.", out.sum()),
        ("located_ratio", "Share of recent users who reported a location.", baselines.located_share),
        ("failure_like_ratio", "Usual share of reports like a link failure.", failing / max(labelled, 1)),
    ]
    ids = pl.Series(state.roster.ids, dtype=pl.String)
    return Status(
        learnt=min(users / _LEARNT_USERS, state.labelling.windows / _LEARNT_WINDOWS, 1),
        note=_note(state),
        gauges=[Gauge(f"mdt_{name}", text, float(value)) for name, text, value in gauges],
        cell_scores=pl.DataFrame({"cell_id": ids[own], "score": z}),
        unjudged=_unjudged(state, ids, own[~out]),
    )


def _unjudged(state: SleepingCellState, ids: pl.Series, cells: Ints) -> pl.DataFrame:
    """`cells` are those without a fault. The first reason that applies is given."""
    detector, unheard = state.detector, state.unheard
    by_reason = {
        "It is silent, and seems to be switched off to save energy.": np.isin(cells, state.resting),
        "Its MDT reports are behind or set aside.": np.isin(cells, state.feed_unknown),
        "Its MDT reports have stopped, and other cells' reports show no fault.": (
            detector.verdicts.missed_users[cells] >= _LONG_UNREPORTED_USERS
        ),
        "So many users around it have set off at once that a small fault would not show.": (
            state.radio.crowds.until_ms[cells] > state.carrier_sleep.updated_ms
        ),
        "It has had too few MDT reports so far.": detector.baselines.traffic[0, cells] < _FEWEST_USERS,
    }
    parts = {reason: ids[cells[applies]] for reason, applies in by_reason.items()}
    listed, named = pl.Series(unheard.ids, dtype=pl.String), unheard.cleared[: len(unheard.ids)]
    unproven = ~named
    unproven[unheard.missing(state.carrier_sleep.updated_ms)] = False
    parts["It is listed, and serves no MDT reports."] = listed.filter(named)
    parts["It is listed, and too few MDT reports have come from near it."] = listed.filter(unproven)
    frames = (part.to_frame("cell_id").with_columns(reason=pl.lit(reason)) for reason, part in parts.items())
    return pl.concat(frames).unique("cell_id", keep="first", maintain_order=True)


def _note(state: SleepingCellState) -> str:
    if len(state.roster.number_of) >= MOST_CELLS:
        return f"Only the first {MOST_CELLS:,} cells of this region are watched; split it into regions."
    if state.detector.baselines.is_bare:
        return (
            "The reports have neither locations nor neighbours, so only a busy cell that stops at once "
            "is found; add latitude and longitude, or n1_cell_id and n1_rsrp."
        )
    return ""
