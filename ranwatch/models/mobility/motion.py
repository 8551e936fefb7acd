"""Reports become one time step, and the steps tell who is at rest."""

from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.mobility.slices import numbered, strongest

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
    width = int(cells.max(initial=0)) + 1
    links, link = numbered(users.astype(np.int64) * width + cells)
    user, cell = np.divmod(links, width)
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


def at_rest(cells: Ints, levels_db: Floats, error_db2: Floats, known: Flags, still_db: float) -> Flags:
    """Whose strongest cells stay audible, and vary by no more than `still_db` beyond twice their noise.

    `cells` and `levels_db` are (users, steps, slots); `error_db2` and `known` are (users, steps).
    """
    so_far = known.cumsum(axis=1)
    # A mover may linger under one cell, so the best cells of its first, middle and last steps are watched.
    moments = np.column_stack([(so_far > part * (so_far[:, -1:] - 1)).argmax(axis=1) for part in (0, 0.5, 1)])
    watched = (np.arange(len(known))[:, None], moments, slice(_WATCHED_CELLS))
    # Users are the last axis from here on, since NumPy is slow along a short one.
    shape = (len(known), 3 * _WATCHED_CELLS)
    watched_cells = cells[watched].reshape(shape).T.copy()
    series_db = np.zeros((known.shape[1], *watched_cells.shape), np.float32)
    for slot_cells, slot_db in zip(cells.T.copy(), levels_db.T.copy(), strict=True):
        series_db += (slot_cells[:, None] == watched_cells) * slot_db[:, None]
    series_db *= levels_db[watched].reshape(shape).T > 0

    heard = np.count_nonzero(series_db, axis=0)
    mean_db = series_db.sum(axis=0) / np.maximum(heard, 1)
    scatter = (series_db**2).sum(axis=0) - heard * mean_db**2
    freedom = (mean_db * np.maximum(heard - 1, 0)).sum(axis=0)
    variance_db2 = (mean_db * scatter).sum(axis=0) / np.maximum(freedom, 1e-9)
    steps = np.maximum(so_far[:, -1], 1)
    audible = (mean_db * heard).sum(axis=0) >= (mean_db.sum(axis=0) * steps) / 2
    still: Flags = variance_db2 <= still_db**2 + 2 * (error_db2 * known).sum(axis=1) / steps
    return still & audible
