"""Sectors that serve another direction than the inventory's. This needs no past, so it finds old faults too.

Two things must both be true. Users in front of the sector hear another sector of its mast better, and users
far off its azimuth hear it best. The first alone is a weak cell, and the second a mast with few sectors.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, per_cell
from ranwatch.monitors.sleeping_cells.radio.comparisons import FIRST, SECOND
from ranwatch.monitors.sleeping_cells.radio.layout import (
    ANGLES_DEG,
    NEAREST_BEARING_M,
    AntennaLayout,
    bearing_bins,
)
from ranwatch.monitors.sleeping_cells.radio.visits import Visits
from ranwatch.monitors.sleeping_cells.users import distinct, sketch

WON, LOST, ASTRAY, BEST, NORTH, EAST = range(6)
"""The rows of the sums, in visits: in front and the mast's best; in front and not; best and far off the
azimuth; best anywhere; and the unit vectors towards those last ones."""
_IS_ASTRAY = np.append(abs(ANGLES_DEG) > 60, False)
_VISITS_PER_SPOT = 2
_PROOF_VISITS = 9
_PROOF_AFTER_SHIFT = 3
"""So few visits are enough where a signal at the mast is known to have changed."""
_PROOF_OF_PARTNER = 2
"""So few are enough where another sector has taken this one's direction."""
_FOCUS = 0.6
"""The least length of the mean unit vector. A location that is wrong scatters the bearings."""
_ALIGNED_VISITS = 20
_MENDED_VISITS = 10
_LONGEST_WAIT_MS = 300_000


class BearingVerdicts(Columns):
    """All by cell."""

    sums: Floats = column(np.float32, 0, 6)
    spots: Hashes = column(np.uint64, 0, 2)
    """Sketches of where the lost and the astray visits were."""
    since_ms: Ints = column(np.int64, 0)
    lead: Ints = column(np.int64, NO_CELL)
    """For a misdirected cell, the one that its alert goes by. Crossed cells share it."""
    aligned_visits: Floats = column(np.float32, 0)
    """Won less lost, before the trouble."""
    mended_visits: Floats = column(np.float32, 0)
    mended_ms: Ints = column(np.int64, 0)
    accepted: Flags = column(np.bool_, False)
    """An operator has said that its direction is right."""

    @property
    def misdirected(self) -> Flags:
        misdirected: Flags = self.lead != NO_CELL
        return misdirected

    @property
    def net_visits(self) -> Floats:
        """Visits that speak for a wrong direction, net of those against."""
        lost, astray = np.minimum(self.sums[LOST : ASTRAY + 1], _VISITS_PER_SPOT * distinct(self.spots))
        focused = np.hypot(self.sums[NORTH], self.sums[EAST]) >= _FOCUS * self.sums[BEST]
        net: Floats = np.minimum(lost, astray) * focused - 2 * self.sums[WON]
        return net

    def was_aligned(self, cell: int) -> bool:
        return bool(self.aligned_visits[cell] >= _ALIGNED_VISITS / 2)

    def note_change(self, cells: Ints, start_ms: Ints) -> None:
        """These cells' signals were seen to change, so they have not always pointed as they do."""
        self.aligned_visits[cells], self.since_ms[cells] = _ALIGNED_VISITS, start_ms

    def forget(self, cells: Ints) -> None:
        """Forget these cells and the sectors that they are crossed with, so that all are judged anew."""
        self.reset(np.union1d(cells, np.flatnonzero(self.misdirected & np.isin(self.lead, self.lead[cells]))))

    def accept(self, cells: Flags) -> None:
        self.forget(np.flatnonzero(cells))
        self.accepted |= cells

    def bearing_deg(self, cell: int) -> float:
        return float(np.degrees(np.arctan2(self.sums[EAST, cell], self.sums[NORTH, cell])) % 360)

    def add(self, visits: Visits, layout: AntennaLayout, judged: Flags, start_ms: int) -> None:
        sums, spots = _count(visits, layout)
        judged = judged & ~self.accepted
        sums *= judged
        misdirected, net = self.misdirected, sums[WON] - sums[LOST]
        np.putmask(self.mended_ms, self.mended_visits == 0, start_ms)
        self.mended_visits = np.maximum(self.mended_visits + net - sums[ASTRAY] / 2, 0) * misdirected
        self.aligned_visits = np.clip(
            self.aligned_visits + np.maximum(net, 0) * ~misdirected, 0, _ALIGNED_VISITS
        )
        self.sums += sums
        self.spots |= spots
        self.since_ms += (self.since_ms == 0) * start_ms
        kept = judged & (self.sums[LOST] + self.sums[ASTRAY] > 4 * self.sums[WON])
        self.start_afresh(~kept)

    def start_afresh(self, cells: Flags) -> None:
        kept = ~cells | self.misdirected
        for field in (self.sums, self.spots, self.since_ms):
            field *= kept

    def decide(self, layout: AntennaLayout, shifted: Flags, now_ms: int) -> Ints:
        """Returns the cells that are newly known to be misdirected."""
        net, before = self.net_visits, self.misdirected
        needed = np.where(np.isin(layout.site, layout.site[shifted]), _PROOF_AFTER_SHIFT, _PROOF_VISITS)
        for cell in np.flatnonzero((net >= needed) & ~before).tolist():
            ring = [cell]
            other = self._taken_from(cell, layout)
            while other not in ring and net[other] >= _PROOF_OF_PARTNER:
                ring.append(other)
                other = self._taken_from(other, layout)
            # The sector whose direction it has taken may be the other half of a swap, with fewer users.
            undecided = other not in (*ring, NO_CELL) and self.since_ms[other] > 0
            if not undecided or self.since_ms[cell] < now_ms - _LONGEST_WAIT_MS:
                self.lead[ring] = self.lead[ring].max() or max(ring, key=lambda one: bool(shifted[one]))
        return np.flatnonzero(self.misdirected & ~before)

    def mended(self) -> Ints:
        """Crossed cells are mended together, when the visits of all of them show it."""
        cells = np.flatnonzero(self.lead)
        lead = self.lead[cells]
        shortfall = per_cell(lead, len(self.lead), _MENDED_VISITS - self.mended_visits[cells])
        mended: Ints = cells[(shortfall[lead] <= 0)]
        return mended

    def _taken_from(self, cell: int, layout: AntennaLayout) -> int:
        towards = np.array([complex(*self.sums[NORTH:, cell])], np.complex64)
        return int(layout.facing(np.array([cell]), bearing_bins(towards))[0])


def _count(visits: Visits, layout: AntennaLayout) -> tuple[Floats, Hashes]:
    """Each visit counts once for each mast that it hears, by the strongest sector."""
    cells, site = len(layout.site), layout.site.take(visits.cells)
    best = visits.comparable & (visits.angle_bins < len(ANGLES_DEG))
    one_mast = site[FIRST] == site[SECOND]
    ahead = visits.rsrp_dbm[FIRST] >= visits.rsrp_dbm[SECOND]
    for pair, (first, second) in enumerate(zip(FIRST, SECOND, strict=True)):
        best[first] &= ~one_mast[pair] | ahead[pair]
        best[second] &= ~(one_mast[pair] & ahead[pair])
    from_mast_m = layout.from_masts_m(visits.place_m, visits.cells)
    at = np.flatnonzero(best & (abs(from_mast_m) > NEAREST_BEARING_M))
    visit, cell, from_mast_m = at % len(visits.user), visits.cells.take(at), from_mast_m.take(at)
    weight, spot = visits.weight.take(visit), visits.spot.take(visit)
    facing = layout.facing(cell, bearing_bins(from_mast_m))
    won, towards = facing == cell, weight * from_mast_m / abs(from_mast_m)
    lost_by, astray = facing * ~won, cell * _IS_ASTRAY.take(visits.angle_bins.take(at))
    counted = [(cell * won, weight), (lost_by, weight), (astray, weight), (cell, weight)]
    counted += [(cell, towards.real), (cell, towards.imag)]
    sums = np.array([per_cell(who, cells, values) for who, values in counted])
    sums[:, NO_CELL] = 0
    return sums, np.vstack([sketch(who.astype(np.intp), cells, spot[None]) for who in (lost_by, astray)])
