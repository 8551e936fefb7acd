"""Sequential evidence that a cell is dead or weakened.

Each window adds what was observed and what was expected to two ledgers per cell, one for each kind of fault.
A ledger's score is the log-likelihood ratio of that fault against health, in nats, and it is emptied when
that falls to zero: Page's CUSUM. So a dense feed decides in one window and a sparse one over many. Two rules
keep it honest on reports that are not independent:

- Evidence is scaled down until no user, and no place, counts more than a few times.
- A cell's own traffic follows the crowd, so its loss can at most double what others have witnessed.
"""

from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.models.sleeping_cells.arrays import Flags, Floats, Hashes, Ints, widened
from ranwatch.models.sleeping_cells.witnesses import distinct

DEAD, WEAK = range(2)
AREA_ODDS = np.array([[0.01], [0.15]], np.float32)
"""What each fault does to the odds that the cell serves a report from its own area."""
_HEARD_LEFT = np.array([[0.1], [0.55]], np.float32)
_TRAFFIC_LEFT = np.array([[0.05], [0.4]], np.float32)
_RSRP_DROP_DB = 5.0
RSRP_SPREAD_DB = 8.0
_FAILURE_RISE = 2.0
_COUNTS_PER_USER = 2.0
_COUNTS_PER_PLACE = 6.0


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


AREA_USERS, AREA_PLACES, AUDIENCE_USERS = range(3)
"""The rows of a ledger's sketches."""


class Nats(NamedTuple):
    """The parts of the score, each of shape (2, cells)."""

    share: Floats
    rsrp: Floats
    failures: Floats
    heard: Floats
    traffic: Floats

    @property
    def witnessed(self) -> Floats:
        return self.share + self.rsrp + self.failures + self.heard

    @property
    def total(self) -> Floats:
        witnessed = self.witnessed
        return witnessed + np.minimum(self.traffic, np.maximum(witnessed, 0))


def independence(sums: Floats, sketches: Hashes) -> tuple[Floats, Floats]:
    """The part of the reports that counts, in the area and in the audience."""
    users, places, listeners = distinct(sketches)
    in_area = np.minimum(_COUNTS_PER_USER * users, _COUNTS_PER_PLACE * places)
    return (
        np.minimum(in_area / np.maximum(sums[Sum.IN_AREA], 1), 1),
        np.minimum(_COUNTS_PER_USER * listeners / np.maximum(sums[Sum.AUDIENCE], 1), 1),
    )


def weigh(sums: Floats, sketches: Hashes) -> Nats:
    """`sums` has shape (len(Sum), 2, cells) and `sketches` (3, 2, cells)."""
    area, audience = independence(sums, sketches)
    excess_drop_db = sums[Sum.RSRP_DROP_DB] - _RSRP_DROP_DB / 2 * sums[Sum.IN_AREA]
    return Nats(
        area * sums[Sum.IN_AREA_NATS],
        area * excess_drop_db * (_RSRP_DROP_DB / RSRP_SPREAD_DB**2),
        area * _poisson(sums[Sum.FAILING], sums[Sum.FAILING_EXPECTED], np.float32(_FAILURE_RISE)),
        audience * _poisson(sums[Sum.HEARD], sums[Sum.HEARD_EXPECTED], _HEARD_LEFT),
        _poisson(sums[Sum.SERVED], sums[Sum.SERVED_EXPECTED], _TRAFFIC_LEFT),
    )


def _poisson(observed: Floats, expected: Floats, factor: Floats | np.float32) -> Floats:
    """The log-likelihood ratio of a rate changed by `factor`."""
    nats: Floats = observed * np.log(factor) + expected * (1 - factor)
    return nats


def fits_fault(sums: Floats) -> Flags:
    """Whether every kind of report that the feed has points the same way. Shape (2, cells).

    A crowd that arrives leaves the cell's own traffic as it was. One that leaves, and a gap in the cell's own
    feed, leave it heard as before. A new neighbour that takes over does not lower the RSRP.
    """
    lost_traffic = sums[Sum.SERVED] <= np.array([[0.15], [0.6]], np.float32) * sums[Sum.SERVED_EXPECTED]
    heard_limit = np.array([[0.3], [0.8]], np.float32) * sums[Sum.HEARD_EXPECTED]
    less_heard = (sums[Sum.HEARD] <= heard_limit) | (sums[Sum.HEARD_EXPECTED] < 1)
    fits: Flags = lost_traffic & less_heard
    located = sums[Sum.IN_AREA, WEAK] > sums[Sum.SERVED_EXPECTED, WEAK] / 4
    lower_rsrp = sums[Sum.RSRP_DROP_DB, WEAK] >= _RSRP_DROP_DB / 2 * sums[Sum.IN_AREA, WEAK]
    much_less_heard = sums[Sum.HEARD, WEAK] < 0.6 * sums[Sum.HEARD_EXPECTED, WEAK]
    fits[WEAK] &= np.where(located, lower_rsrp, much_less_heard)
    return fits


class Ledgers(msgspec.Struct):
    sums: Floats = msgspec.field(default_factory=lambda: np.zeros((len(Sum), 2, 1), np.float32))
    sketches: Hashes = msgspec.field(default_factory=lambda: np.zeros((3, 2, 1), np.uint64))
    since_ms: Ints = msgspec.field(default_factory=lambda: np.zeros((2, 1), np.int64))
    """The start of a ledger's first window, or 0 while it is empty."""

    def make_room(self, cells: int) -> None:
        self.sums = widened(self.sums, cells)
        self.sketches = widened(self.sketches, cells)
        self.since_ms = widened(self.since_ms, cells)

    def add(self, sums: Floats, sketches: Hashes, start_ms: int) -> None:
        self.sums += sums
        self.sketches |= sketches
        self.since_ms += (self.since_ms == 0) * start_ms

    def keep(self, kept: Flags) -> None:
        self.sums *= kept
        self.sketches *= kept
        self.since_ms *= kept
