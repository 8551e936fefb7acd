"""Carriers that are switched off while the load is low, and whose sector goes on serving on another.

This needs no habit, so it holds from the first night and by day. A carrier that is still silent when the load
is back is reported then.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, Calendar
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout

_LOW_LOAD, _FULL_LOAD = 0.55, 0.85
"""Of the region's peak: a carrier may fall asleep below the first, and must be awake above the second."""
_LOAD_MEMORY_MS = 10 * MINUTE_MS
_PEAK_MEMORY_MS = 5 * DAY_MS
_LONGEST_SLEEP_MS = 16 * HOUR_MS
_BEDTIME_H, _LATEST_BEDTIME_H, _LATEST_WAKING_H = 23, 5, 9
"""Local hours that count as low load, also before any peak has been seen."""
_SAME_SECTOR_DEG = 35
_BELOW_1_GHZ = np.array([2400, 2750, 3450, 3800, 5010, 6450, 8690, 9770, 9870, 9920, 68586, 68936])
"""The starts and ends of EARFCN ranges, from 3GPP TS 36.101 table 5.7.3-1."""


class CarrierSleep(msgspec.Struct):
    """The region's load, and the cells that are taken to be asleep."""

    users: float = 0
    """Per window, smoothed."""
    peak_users: float = 0
    windows: int = 0
    updated_ms: int = 0
    asleep: list[int] = []

    def note_load(self, users: float, now_ms: int) -> None:
        self.windows += 1
        elapsed_ms, self.updated_ms = max(now_ms - self.updated_ms, 0), now_ms
        self.users += (users - self.users) * max(1 / self.windows, min(elapsed_ms / _LOAD_MEMORY_MS, 0.3))
        faded = self.peak_users * max(1 - elapsed_ms / _PEAK_MEMORY_MS, 0)
        self.peak_users = max(faded, self.users * (self.windows >= 12))

    def update(
        self,
        newly_silent: Ints,
        out_since_ms: Ints,
        well: Flags,
        layout: AntennaLayout,
        calendar: Calendar,
    ) -> None:
        """`out_since_ms` is by cell, and 0 for one that is in service."""
        hour, load = calendar.local(self.updated_ms).hour, self.users / max(self.peak_users, self.users, 1e-9)
        cells = list(self.asleep)
        if load < _LOW_LOAD or not _LATEST_BEDTIME_H <= hour < _BEDTIME_H:
            cells += newly_silent.tolist()
        if load > _FULL_LOAD and _LATEST_WAKING_H <= hour < _BEDTIME_H:
            cells = []
        earliest_ms = self.updated_ms - _LONGEST_SLEEP_MS
        self.asleep = [
            cell
            for cell in cells
            if out_since_ms[cell] > earliest_ms and _has_other_carrier(cell, well, layout)
        ]


def _has_other_carrier(cell: int, well: Flags, layout: AntennaLayout) -> bool:
    """Whether its sector has a working carrier that reaches as far. A low band is never the one to sleep."""
    others = layout.at_mast_of(cell)
    others = others[well[others] & (layout.earfcn[others] != layout.earfcn[cell])]
    off_deg = (layout.azimuth_deg[others] - layout.azimuth_deg[cell] + 180) % 360 - 180
    is_low = np.searchsorted(_BELOW_1_GHZ, layout.earfcn[[cell, *others]] - 1, "right") % 2
    return bool(((abs(off_deg) <= _SAME_SECTOR_DEG) & (is_low[1:] >= is_low[0])).any())
