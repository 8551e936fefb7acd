"""How far a cell's RSRP fell since each user's previous report.

When a cell loses power, all who hear it see the same step at once, wherever they are. Users who walk away do
not. So this tells a weakened cell from an emptied one without locations.
"""

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.monitors.sleeping_cells.arrays import per_cell
from ranwatch.monitors.sleeping_cells.tracks import Tracks

_LARGEST_DB = 16
_UNLISTED_DB = np.float32(1000)
_USUAL_FALL_DB = 4
_STEP_DB = 7
_PRIOR_PAIRS = 30
_PRIOR_SPREAD_DB = 7
_MOST_NATS_EACH = 1.2
_CHANCE_NATS = 3
"""What chance gives now and then. Without this allowance, such windows would add up."""


def steps(tracks: Tracks, weight: Floats, cells: int) -> tuple[Floats, Floats, Floats]:
    """For each cell that stepped down: its users, the sum of their falls in dB, and the evidence in nats.

    Falls are measured against their mean and spread in the whole window, which grow with the users' speed.
    """
    cell, fall_db = tracks.cells[:2].astype(np.intp).ravel(), _falls_db(tracks).ravel()
    weight = (weight * (tracks.level_db[:2] > 0)).ravel()
    pairs = weight.sum() + _PRIOR_PAIRS
    excess_db = fall_db - weight @ fall_db / pairs
    weighted_db = weight * excess_db
    variance = (weighted_db @ excess_db + _PRIOR_PAIRS * _PRIOR_SPREAD_DB**2) / pairs
    users, total_db = per_cell(cell, cells, weight), per_cell(cell, cells, weighted_db)
    nats = np.minimum((total_db - _STEP_DB / 2 * users) * (_STEP_DB / variance), _MOST_NATS_EACH * users)
    stepped = nats > _CHANCE_NATS
    return users * stepped, total_db * stepped, (nats - _CHANCE_NATS) * stepped


def _falls_db(tracks: Tracks) -> Floats:
    """Of each user's previous serving cell and first neighbour, shape (2, reports)."""
    before_db = tracks.level_db[:2]
    # A cell that is no longer listed is at best as strong as the weakest that is.
    weakest_db = (tracks.new_level_db + _UNLISTED_DB * (tracks.new_level_db == 0)).min(axis=0)
    now_db = np.maximum((tracks.same_cell[:, :2] * tracks.new_level_db[:, None]).max(axis=0), weakest_db)
    fall_db = (before_db - now_db) * (before_db > 0)
    # A large fall of the other cell too is the user's own doing, such as going indoors.
    fall_db -= np.maximum(fall_db - _USUAL_FALL_DB, 0)[::-1]
    clipped_db: Floats = fall_db.clip(-_LARGEST_DB, _LARGEST_DB)
    return clipped_db
