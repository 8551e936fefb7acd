"""What the detector is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.monitors.sleeping_cells.arrays import Places
from ranwatch.monitors.sleeping_cells.users import crowd_weights, mixed

PASSED_OVER_DB = 6
"""Above any usual handover margin."""
_SPOT_DB = 8


class Conditions(NamedTuple):
    """What else holds in a window. The flags are by cell."""

    span_ms: tuple[int, int]
    in_maintenance: Flags
    feed_unknown: Flags
    """The cell's own reports are behind or set aside."""
    as_strong_as_ever: Flags
    """Its level against its neighbours' rules out a loss that would cost it users."""
    in_moving_crowd: Flags
    """So many users around it have set off that their levels say little about it."""
    alert_z: float


@dataclass(frozen=True)
class UserReports:
    """One report from each user in a window."""

    user: Hashes
    cells: Ints
    """Shape (4, reports): the serving cell and three neighbours."""
    rsrp_dbm: Floats
    """Of each of `cells`, or NaN."""
    on_one_carrier: Flags
    """Whether the first neighbour shares the serving cell's."""
    located: Ints
    """Which of the reports have a place."""
    place: Hashes
    """For each of `located`."""
    place_m: Places
    """For each report. NaN if unknown."""
    sample_share: float
    """The share of the feed's users that these reports come from."""

    @property
    def serving(self) -> Ints:
        serving: Ints = self.cells[0]
        return serving

    @property
    def neighbours(self) -> Ints:
        return self.cells[1:]

    @cached_property
    def passed_over(self) -> Ints:
        """The neighbour that is far stronger than the serving cell, or `NO_CELL`."""
        stronger = self.rsrp_dbm[1] >= self.rsrp_dbm[0] + PASSED_OVER_DB
        cell: Ints = self.cells[1] * (stronger & self.on_one_carrier)
        return cell

    @cached_property
    def spot(self) -> Hashes:
        """Shared by users who stand together: their place, or failing that what they hear."""
        if len(self.place) == len(self.user):
            return mixed(self.place)
        level = (self.rsrp_dbm[0] * (-1 / _SPOT_DB)).astype(np.int64)
        spot = (self.cells[0] << 40 | self.cells[1] << 20 | level).view(np.uint64)
        spot[self.located] = self.place
        return mixed(spot)

    @cached_property
    def weight(self) -> Floats:
        return crowd_weights(self.spot)

    @cached_property
    def listening(self) -> Floats:
        """The weight of each user's neighbour list as evidence of what can be heard around its cell.

        From one spot a crowd need not hear the usual neighbours. A user who lists none may not be measuring.
        """
        listening: Floats = self.weight**2 * self.neighbours.any(axis=0)
        return listening
