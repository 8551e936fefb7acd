"""Differences between two cells in one report, and which change to an antenna would explain them.

Walls and handsets move all levels in a report alike, by 10 dB or more, and leave their differences alone.
Between two sectors of one mast, shadowing cancels too. A report of four cells has six pairs.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Floats, Ints
from ranwatch.models.radio.antenna import parabolic_loss_db
from ranwatch.monitors.sleeping_cells.radio.layout import ANGLE_BINS, ANGLES_DEG

FIRST, SECOND = np.triu_indices(4, 1)
"""The ranks of each pair's two cells in a report."""
_IS_FIRST, _IS_SECOND = (np.eye(4, dtype=np.float32)[:, ranks] for ranks in (FIRST, SECOND))
_IS_EITHER = _IS_FIRST + _IS_SECOND
SUBTRACT = (_IS_FIRST - _IS_SECOND).T
"""Turns levels of shape (4, reports) into differences of shape (6, reports)."""
DOUBTED_Z = 4
UNIT_LOSS_DB = 3
UNIT_TURN_DEG = 20
_TYPICAL_TURN_DEG = 30


class Shift(IntEnum):
    """What may have happened to a cell's signal. Sizes count in `UNIT_LOSS_DB` or `UNIT_TURN_DEG`."""

    LOSS = 0
    CLOCKWISE = 1
    ANTICLOCKWISE = 2
    GAIN = 3
    """No fault, but it would otherwise pass for a loss of the cells around."""


def sector_gain_db(off_axis_deg: Floats) -> Floats:
    """The 65° sector pattern of 3GPP TR 38.901, with the front-to-back ratio that reports show."""
    return -parabolic_loss_db(((off_axis_deg + 180) % 360 - 180) / 65, most_db=22)


def _effects_db() -> Floats:
    """What one unit of each shift does at each angle."""
    effects = np.zeros((len(Shift), ANGLE_BINS + 1), np.float32)
    effects[Shift.LOSS], effects[Shift.GAIN] = -UNIT_LOSS_DB, UNIT_LOSS_DB
    for shift, turn_deg in (Shift.CLOCKWISE, _TYPICAL_TURN_DEG), (Shift.ANTICLOCKWISE, -_TYPICAL_TURN_DEG):
        change_db = sector_gain_db(ANGLES_DEG - turn_deg) - sector_gain_db(ANGLES_DEG)
        effects[shift, :-1] = change_db * (UNIT_TURN_DEG / _TYPICAL_TURN_DEG)
    return effects


_EFFECTS_AND_SQUARES = _effects_db(), _effects_db() ** 2


class Comparisons(NamedTuple):
    """How far each pair's difference is from what was expected. The last axis is by report."""

    cells: Ints
    """Shape (4, reports)."""
    angle_bins: Ints
    """Shape (4, reports)."""
    surprise_db: Floats
    """Shape (6, reports): the first cell's level less the second's, beyond the expected."""
    weight: Floats
    """Shape (6, reports): about one over the variance, and 0 for a pair that says nothing."""

    def fit(self, cells: int) -> Floats:
        """Weighted least squares of each shift of each cell alone: shape (2, len(Shift), cells).

        The first row is the score U and the second the information I. The size is U / I, and z is U / √I.
        """
        return self.fit_of(*self.by_rank(), cells)

    def by_rank(self) -> tuple[Floats, Floats]:
        """Both of shape (4, reports): the weighted surprise of each cell's pairs, and their weight."""
        return SUBTRACT.T @ (self.weight * self.surprise_db), _IS_EITHER @ self.weight

    def fit_owed_to_others(self, z: Floats) -> Floats:
        """The part of `fit` from pairs whose other cell is in doubt, and in more doubt. `z` is by cell."""
        rows = np.flatnonzero((z >= DOUBTED_Z).take(self.cells).any(axis=0))
        some = Comparisons._make(np.take(field, rows, axis=1) for field in self)
        doubt = z.take(some.cells)
        first, second = doubt[FIRST], doubt[SECOND]
        by_second = some.weight * (second >= np.maximum(first, DOUBTED_Z))
        by_first = some.weight * (first >= np.maximum(second, DOUBTED_Z))
        score = _IS_FIRST @ (by_second * some.surprise_db) - _IS_SECOND @ (by_first * some.surprise_db)
        return some.fit_of(score, _IS_FIRST @ by_second + _IS_SECOND @ by_first, len(z))

    def fit_of(self, score: Floats, information: Floats, cells: int) -> Floats:
        """`fit` from sums as `by_rank` gives them."""
        where = (self.angle_bins * cells + self.cells).ravel()
        fit = np.empty((2, len(Shift), cells), np.float32)
        for row, values, effects in zip(fit, (score, information), _EFFECTS_AND_SQUARES, strict=True):
            by_angle = np.zeros((ANGLE_BINS + 1, cells), np.float32)
            np.add.at(by_angle.ravel(), where, values.ravel())
            np.matmul(effects, by_angle, out=row)
        return fit
