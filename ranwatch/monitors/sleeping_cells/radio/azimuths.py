"""Where a turned antenna points now.

The tests that find a turn measure only small ones. Between two sectors of one mast the path cancels, so their
difference at each bearing is that of their patterns. The estimate is the azimuth that fits those best.
"""

import numpy as np

from ranwatch.core.arrays import Flags, Floats
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import per_cell
from ranwatch.monitors.sleeping_cells.radio.comparisons import sector_gain_db
from ranwatch.monitors.sleeping_cells.radio.layout import NEAREST_BEARING_M, AntennaLayout
from ranwatch.monitors.sleeping_cells.radio.visits import Visits

_AZIMUTHS_DEG = np.arange(0, 360, 5, dtype=np.float32)
_OWN, _OTHER = np.nonzero(~np.eye(4, dtype=np.bool_))
"""The ranks of each pair of a report's cells, in both orders."""
_SCATTER_DB = 4
_FEWEST_PAIRS = 5


class AzimuthFits(Columns):
    """By cell, for as long as it may have turned."""

    misfit: Floats = column(np.float32, 0, len(_AZIMUTHS_DEG))
    """Cauchy's loss, which reflections and wrong locations do not sway, for each of `_AZIMUTHS_DEG`."""
    pairs: Floats = column(np.float32, 0)

    def add(self, visits: Visits, layout: AntennaLayout, fitted: Flags) -> None:
        """Learn about the `fitted` cells, and forget the others."""
        if len(dropped := (~fitted & (self.pairs > 0)).nonzero()[0]):
            self.reset(dropped)
        if not np.count_nonzero(fitted):
            return
        visits = visits.take(np.flatnonzero(fitted.take(visits.cells).any(axis=0)))
        from_mast_m, site = layout.from_masts_m(visits.place_m, visits.cells), layout.site.take(visits.cells)
        azimuth_deg = layout.azimuth_deg.take(visits.cells)
        usable = visits.comparable & np.isfinite(azimuth_deg) & (abs(from_mast_m) > NEAREST_BEARING_M)
        paired = (
            fitted.take(visits.cells[_OWN]) & usable[_OWN] & usable[_OTHER] & (site[_OWN] == site[_OTHER])
        )
        pair, visit = paired.nonzero()
        own, other = (_OWN[pair], visit), (_OTHER[pair], visit)

        bearing_deg = np.angle(from_mast_m[own], deg=True)
        gain_db = (
            visits.rsrp_dbm[own] - visits.rsrp_dbm[other] + sector_gain_db(bearing_deg - azimuth_deg[other])
        )
        error_db = gain_db[:, None] - sector_gain_db(bearing_deg[:, None] - _AZIMUTHS_DEG)
        weight = visits.weight[visit]
        np.add.at(self.misfit.T, visits.cells[own], weight[:, None] * np.log1p((error_db / _SCATTER_DB) ** 2))
        self.pairs += per_cell(visits.cells[own], len(fitted), weight)

    def turn_deg(self, cell: int, layout: AntennaLayout) -> int | None:
        """Clockwise from the inventory's azimuth. None if too few reports allow a fit."""
        off_deg = _AZIMUTHS_DEG[self.misfit[:, cell].argmin()] - layout.azimuth_deg[cell]
        if self.pairs[cell] < _FEWEST_PAIRS or np.isnan(off_deg):
            return None
        return round((float(off_deg) + 180) % 360 - 180)
