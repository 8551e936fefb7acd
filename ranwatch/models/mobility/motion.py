"""Reports become one time step, and the steps tell who is at rest."""

from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.compiled import jitable, kernel
from ranwatch.models.mobility.entries import distinct_pairs, strongest

ASSUMED_NOISE_DB = 2.0
"""The error of one report, for users who report too seldom to show their own."""
_MAX_NOISE_DB = 5.0
"""Wider swings within a step come from moving through shadows."""
_WATCHED_CELLS = 2


class TimeStep(NamedTuple):
    """What each user heard on average during one window."""

    cells: Ints
    """(users, slots), strongest first."""
    levels_db: Floats
    """(users, slots)"""
    error_db2: Floats
    """(users): the variance that noise alone gives these levels."""


def average_reports(users: Ints, cells: Ints, levels_db: Floats, user_count: int, slots: int) -> TimeStep:
    """The mean of what was reported, so lost reports and uneven times bias nothing."""
    user, cell, link = distinct_pairs(users, cells)
    reports = np.bincount(link)
    mean_db = np.bincount(link, levels_db) / reports
    scatter = np.bincount(link, levels_db**2) - reports * mean_db**2

    def per_user(values: Floats) -> Floats:
        # Levels near the floor are cut off by it and look quieter than they are.
        return np.bincount(user, values * mean_db, user_count) / np.maximum(weight, 1e-9)

    weight = np.bincount(user, mean_db, user_count)
    noise_db2 = (per_user(scatter) + ASSUMED_NOISE_DB**2 / 2) / (per_user(reports - 1.0) + 1 / 2)
    noise_db2 = np.minimum(noise_db2, _MAX_NOISE_DB**2)
    return TimeStep(*strongest(user, cell, mean_db, user_count, slots), noise_db2 * per_user(1 / reports))


def at_rest(cells: Ints, levels_db: Floats, error_db2: Floats, still_db: float) -> Flags:
    """Whose strongest cells stay audible, and vary by no more than `still_db` beyond twice their noise.

    `cells` and `levels_db` are (users, steps, slots), and each user has some step. `error_db2` is by both.
    """
    is_still = np.empty(len(cells), np.bool_)
    _judge_rest(is_still, cells, levels_db, error_db2, float(still_db), np.empty(cells.shape[1], np.intp))
    return is_still


@kernel
def _judge_rest(
    is_still: Flags, cells: Ints, levels_db: Floats, error_db2: Floats, still_db: float, known: Ints
) -> None:
    """`known` is room for a user's known steps."""
    for user in range(len(cells)):
        count, error = 0, 0.0
        for step in range(len(known)):
            if levels_db[user, step, 0] > 0:
                known[count], error = step, error + error_db2[user, step]
                count += 1
        # Each cell counts by its mean level.
        weight = heard = scatter = freedom = 0.0
        # A mover may linger under one cell, so the best cells of its first, middle and last steps count.
        for step in (known[0], known[(count - 1) // 2], known[count - 1]):
            for slot in range(_WATCHED_CELLS):
                if levels_db[user, step, slot] > 0:
                    steps, mean_db, squares = _course(cells[user], levels_db[user], cells[user, step, slot])
                    weight, heard = weight + mean_db, heard + mean_db * steps
                    scatter, freedom = scatter + mean_db * squares, freedom + mean_db * (steps - 1)
        is_audible = heard >= weight * count / 2
        is_still[user] = is_audible and scatter / max(freedom, 1e-9) <= still_db**2 + 2 * error / count


@jitable
def _course(cells: Ints, levels_db: Floats, cell: int) -> tuple[int, float, float]:
    """The steps in which a user heard this cell, its mean level and the sum of the squared deviations."""
    steps, total_db, squares = 0, 0.0, 0.0
    for step in range(cells.shape[0]):
        level_db = 0.0
        for slot in range(cells.shape[1]):
            level_db += (cells[step, slot] == cell) * levels_db[step, slot]
        steps, total_db, squares = steps + (level_db > 0), total_db + level_db, squares + level_db**2
    return steps, total_db / steps, squares - total_db**2 / steps
