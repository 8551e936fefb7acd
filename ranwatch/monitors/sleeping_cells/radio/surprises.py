"""How far each user's differences between cells have moved since its earlier reports.

A slow user's differences hardly change, so a step of a few dB stands out. Each user's levels are smoothed as
in a Kalman filter, and its surprises are weighted by how steady it has been.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Floats
from ranwatch.monitors.sleeping_cells.radio.comparisons import FIRST, SECOND, SUBTRACT
from ranwatch.monitors.sleeping_cells.tracks import Tracks

_PRIOR_VARIANCE = np.array([[30], [70]], np.float32)
"""Of a pair's surprise in dB², for sectors of one mast and for others."""
_LEAST_VARIANCE = 3
_MEASUREMENT_VARIANCE = 6
_VARIANCE_FADING = np.float32(0.08)
_MOST_SMOOTHING = 0.8
_CLIP_SIGMAS = 3.5
_OWN_MOVE_DB = 7
"""A user whose levels all change by this much has gone indoors or out, which changes the differences too."""
_TO_PAIRS, _TO_KINDS = "kpr,kr->pr", "kpr,pr->kr"
"""For `einsum`, by kind of pair (of one mast or not), pair and report."""


def surprises(tracks: Tracks, comparable: Flags, one_mast: Flags, worth: Floats) -> tuple[Floats, Floats]:
    """Each pair's surprise in dB and its weight. It also updates the tracks' smoothed levels and variances.

    `comparable` has shape (4, reports), `one_mast` (6, reports), and `worth` is by report.
    """
    level_db, before_db = tracks.new_level_db * comparable, tracks.by_new_rank(tracks.smoothed_db)
    matched = (before_db > 0) & comparable
    count = np.maximum(matched.sum(axis=0, dtype=np.float32), 1)
    change_db = (level_db - before_db) * matched
    common_db = change_db.sum(axis=0) / count
    paired = matched.take(FIRST, axis=0) & matched.take(SECOND, axis=0)
    kinds = np.array([paired & one_mast, paired & ~one_mast], np.float32)

    # A new user may be a driver, so it is trusted only as its reports show that it is steady.
    doubt = _PRIOR_VARIANCE / (1 + tracks.counts) ** 2
    variance = np.maximum(tracks.squares / np.maximum(tracks.counts, 1) + doubt, _LEAST_VARIANCE)
    np.minimum(variance[0], variance[1], out=variance[0])
    limit_db = np.einsum(_TO_PAIRS, kinds, _CLIP_SIGMAS * np.sqrt(variance))
    surprise_db = SUBTRACT @ change_db
    np.minimum(surprise_db, limit_db, out=surprise_db)
    np.maximum(surprise_db, -limit_db, out=surprise_db)
    weight = worth * (abs(common_db) < _OWN_MOVE_DB) / variance
    # The pairs of one report share their cells, so together they say less.
    weight[1] *= 2 / count

    pairs = kinds.sum(axis=1)
    seen = np.minimum(pairs, 1)
    mean_squares = np.einsum(_TO_KINDS, kinds, surprise_db**2) / (pairs + 1 - seen)
    tracks.squares += mean_squares - _VARIANCE_FADING * seen * tracks.squares
    tracks.counts += seen * (1 - _VARIANCE_FADING * tracks.counts)
    smoothing = np.minimum(_MEASUREMENT_VARIANCE / variance[1], _MOST_SMOOTHING)
    tracks.smoothed_db[:] = level_db - smoothing * (change_db - common_db) * matched
    return surprise_db, np.einsum(_TO_PAIRS, kinds, weight)


def increments_db(tracks: Tracks) -> Floats:
    """Each pair's change since the previous report alone. It means something only where it has a weight."""
    increments: Floats = SUBTRACT @ (tracks.new_level_db - tracks.by_new_rank(tracks.level_db))
    return increments
