"""Sequential evidence that a cell is dead or weakened.

Each window adds what was observed and what was expected to two ledgers per cell, one for each kind of fault.
A ledger's score is the log-likelihood ratio of that fault against health, in nats, and it is emptied when
that falls to zero: Page's CUSUM. So a dense feed decides in one window and a sparse one over many. Three
rules keep it from false alerts:

- Evidence is scaled down until no user, and no place, counts more than a few times.
- A cell's own traffic follows the crowd, so its loss counts only as far as other signs confirm it.
- A gap in a cell's own feed empties its area too. So the score is capped by what the reports of other cells
  show, which such a gap does not change.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.users import distinct

DEAD, WEAK = range(2)
AREA_ODDS = np.array([[0.01], [0.2]], np.float32)
"""What each fault does to the odds that the cell serves a report from its own area."""
PASSERS_BY_RISE = np.array([[2], [1.5]], np.float32)
"""The least that each does to the number of other cells' users in that area."""
_HEARD_LEFT = np.array([[0.1], [0.6]], np.float32)
_TRAFFIC_LEFT = np.array([[0.05], [0.5]], np.float32)
_MOST_TRAFFIC = np.array([[0.12], [0.75]], np.float32)
_MOST_HEARD = np.array([[0.25], [0.85]], np.float32)
_MOST_HEARD_UNSERVING = 0.5
"""A cell that loses power is heard less as it serves less. This is the limit for one that serves nobody."""
_RSRP_DROP_DB = 5.0
RSRP_SPREAD_DB = 8.0
_FAILURE_RISE = 2.0
_COUNTS_PER_USER = 2.0
_COUNTS_PER_SPOT = 3.0
_CLEAR_STEP_NATS = 5
_SERVING_ITS_AREA_NATS = -2
_SCORE_PER_OUTSIDE_NAT = np.array([[2.5], [3.5]], np.float32)
_SCORE_PER_OUTSIDE_NAT_IF_UNKNOWN = 1.8
_NATS_PER_DISPLACED_USER = np.array([[1.2], [0.8]], np.float32)
_FEWEST_DISPLACED = 0.1
"""Of the users that a dead cell would have served."""
_FEWEST_STILL_SERVED = 0.6
"""Of those same users, by any cell. With fewer, the cell has left a hole."""
_HEARD_WIDELY = 0.6
"""Users of other cells who hear a cell, for each that it serves. Below this, they may all be in one venue."""


class Sum(IntEnum):
    """The rows of a ledger. All count users, once in each window."""

    IN_AREA = 0
    """Users in the cell's dominance area."""
    IN_AREA_SERVED = 1
    IN_AREA_EXPECTED = 2
    IN_AREA_NATS = 3
    RSRP_DROP_DB = 4
    LABELLED = 5
    """Users in its area whose report was labelled."""
    FAILING = 6
    FAILING_EXPECTED = 7
    AUDIENCE = 8
    """Users of neighbouring cells."""
    HEARD = 9
    HEARD_EXPECTED = 10
    SERVED = 11
    """Users that it served, anywhere."""
    SERVED_EXPECTED = 12
    STEPPED = 13
    """Users who had heard it before, in windows where they saw its RSRP step down."""
    STEP_DB = 14
    STEP_NATS = 15
    DISPLACED = 16
    """Users of other cells in its area, less `PASSERS_BY_RISE` times their usual number."""


SKETCHES = 4
IN_AREA, IN_AUDIENCE = slice(0, 2), slice(2, 4)
"""The rows of a ledger's sketches: for each, its users and their spots."""


class Nats(NamedTuple):
    """The parts of the score, each of shape (2, cells)."""

    share: Floats
    rsrp: Floats
    failures: Floats
    heard: Floats
    step: Floats
    traffic: Floats
    displaced: Floats

    @property
    def from_other_cells(self) -> Floats:
        """The evidence that holds even if the cell's own reports are missing."""
        return np.maximum(self.heard + self.step + np.maximum(self.displaced, 0), 0)

    def capped(self, total: Floats, feed_unknown: Flags) -> Floats:
        """The score. Where the cell's feed is known to be behind, other cells must show more."""
        factor = np.where(feed_unknown, _SCORE_PER_OUTSIDE_NAT_IF_UNKNOWN, _SCORE_PER_OUTSIDE_NAT)
        return np.minimum(total, factor * self.from_other_cells)

    @property
    def total(self) -> Floats:
        in_area = self.share + self.rsrp + self.failures
        confirmed = np.maximum(np.minimum(in_area, self.heard), 0) + self.step
        confirmed[DEAD] = np.maximum(confirmed[DEAD], (in_area[DEAD] > 0) * self.heard[DEAD] / 2)
        return in_area + self.heard + self.step + np.minimum(self.traffic, confirmed)


def independence(sums: Floats, sketches: Hashes) -> tuple[Floats, Floats]:
    """The share of the reports that count as independent, in the area and in the audience."""
    different = distinct(sketches)
    counts = np.minimum(_COUNTS_PER_USER * different[0::2] - 1, _COUNTS_PER_SPOT * different[1::2])
    # An area with far more users than its cell would serve holds a crowd, and the map has not seen that.
    counts[0] = np.minimum(counts[0], 1.5 * sums[Sum.SERVED_EXPECTED] + 4)
    area, audience = (counts / np.maximum([sums[Sum.IN_AREA], sums[Sum.AUDIENCE]], 1)).clip(0, 1)
    return area, audience


def weigh(sums: Floats, sketches: Hashes) -> Nats:
    """`sums` has shape (len(Sum), 2, cells) and `sketches` (SKETCHES, 2, cells)."""
    area, audience = independence(sums, sketches)
    excess_drop_db = sums[Sum.RSRP_DROP_DB] - _RSRP_DROP_DB / 2 * sums[Sum.IN_AREA]
    return Nats(
        area * sums[Sum.IN_AREA_NATS],
        area * excess_drop_db * (_RSRP_DROP_DB / RSRP_SPREAD_DB**2),
        area * _poisson(sums[Sum.FAILING], sums[Sum.FAILING_EXPECTED], np.float32(_FAILURE_RISE)),
        audience * _poisson(sums[Sum.HEARD], sums[Sum.HEARD_EXPECTED], _HEARD_LEFT),
        sums[Sum.STEP_NATS],
        _poisson(sums[Sum.SERVED], sums[Sum.SERVED_EXPECTED], _TRAFFIC_LEFT),
        area * sums[Sum.DISPLACED] * _NATS_PER_DISPLACED_USER,
    )


def _poisson(observed: Floats, expected: Floats, factor: Floats | np.float32) -> Floats:
    """The log-likelihood ratio of a rate changed by `factor`."""
    nats: Floats = observed * np.log(factor) + expected * (1 - factor)
    return nats


def fits_fault(sums: Floats, nats: Nats) -> Flags:
    """Whether every kind of report that the feed has points the same way. Shape (2, cells).

    A crowd that arrives leaves the cell's own traffic as it was, and a gap in the cell's own feed leaves it
    heard as before. A cell that its users leave, or that a new neighbour relieves, is served and heard less,
    like a weakened one; but then RSRP has not fallen, neither in a step nor across its area. When a building
    empties, its cell's area is left to passers-by; but there are no more of them than before. And
    a cell that serves the users left in its area as well as ever is not at fault, however many have gone.
    """
    fits: Flags = sums[Sum.SERVED] <= _MOST_TRAFFIC * sums[Sum.SERVED_EXPECTED]
    traffic_left = sums[Sum.SERVED] / np.maximum(sums[Sum.SERVED_EXPECTED], 1)
    most_heard = np.minimum(_MOST_HEARD, _MOST_HEARD_UNSERVING + traffic_left)
    less_heard = sums[Sum.HEARD] <= most_heard * sums[Sum.HEARD_EXPECTED]
    fits &= np.where(sums[Sum.HEARD_EXPECTED] >= 1, less_heard, (nats.rsrp > 0) & (sums[Sum.DISPLACED] > 0))
    displaced = sums[Sum.DISPLACED] > _FEWEST_DISPLACED * sums[Sum.SERVED_EXPECTED]
    heard_widely = sums[Sum.HEARD_EXPECTED] >= _HEARD_WIDELY * sums[Sum.SERVED_EXPECTED]
    fits &= heard_widely | displaced | (nats.step > 0)
    as_strong = sums[Sum.RSRP_DROP_DB] < _RSRP_DROP_DB * sums[Sum.IN_AREA]
    fits &= ~(as_strong & (nats.share < _SERVING_ITS_AREA_NATS))
    share, rsrp, step = nats.share[WEAK], nats.rsrp[WEAK], nats.step[WEAK]
    area_lost = (np.minimum(share, rsrp) > 0) & (share + rsrp >= nats.total[WEAK] / 6)
    half_heard = sums[Sum.HEARD, WEAK] < sums[Sum.HEARD_EXPECTED, WEAK] / 2
    fits[WEAK] &= area_lost | (step >= _CLEAR_STEP_NATS) | (half_heard & (np.maximum(step, rsrp) >= 1.5))
    return fits


class Ledgers(Columns):
    """For each cell, the sums since the evidence for a dead and for a weakened cell was last zero."""

    sums: Floats = column(np.float32, 0, len(Sum), 2)
    sketches: Hashes = column(np.uint64, 0, SKETCHES, 2)
    since_ms: Ints = column(np.int64, 0, 2)
    """The start of a ledger's first window, or 0 while it is empty."""

    def add(self, sums: Floats, sketches: Hashes, start_ms: int) -> None:
        self.sums += sums
        self.sketches |= sketches
        self.since_ms += (self.since_ms == 0) * start_ms

    def has_lost_users(self, cell: int, located_share: float) -> bool:
        """Whether clearly fewer users report from a silent cell's area than it would have served."""
        sums = self.sums[:, DEAD, cell]
        fewest = _FEWEST_STILL_SERVED * located_share * sums[Sum.SERVED_EXPECTED]
        return bool(sums[Sum.IN_AREA] < fewest - 2 * np.sqrt(fewest))

    def keep(self, kept: Flags) -> None:
        self.sums *= kept.astype(np.float32)
        self.sketches *= kept.astype(np.uint64)
        self.since_ms *= kept
