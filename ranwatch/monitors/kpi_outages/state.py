"""What the KPI monitor remembers."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Ints
from ranwatch.core.table import Field, Table
from ranwatch.monitors.counters.traffic import TrafficTest
from ranwatch.monitors.days_off import DaysOff
from ranwatch.monitors.kpi_outages.downtime import DowntimeTest
from ranwatch.monitors.kpi_outages.signals import Signals
from ranwatch.monitors.kpi_outages.stall import StallTest
from ranwatch.monitors.roster import RosterState


class LatestRows(Table):
    """What each cell's latest live row showed."""

    end_ms = Field[Ints](np.int64, 0)
    serving = Field[Flags](np.bool_, False)
    """It was in service."""
    tells_sleep = Field[Flags](np.bool_, False)
    in_feed_fault = Field[Flags](np.bool_, False)
    """Its rows have stopped since, together with those of many others."""


class KpiState(RosterState):
    """The three tests, and what they share."""

    signals: Signals = msgspec.field(default_factory=Signals)
    traffic: TrafficTest = msgspec.field(default_factory=TrafficTest)
    downtime: DowntimeTest = msgspec.field(default_factory=DowntimeTest)
    stall: StallTest = msgspec.field(default_factory=StallTest)
    days_off: DaysOff = msgspec.field(default_factory=DaysOff)
    latest: LatestRows = msgspec.field(default_factory=LatestRows)
    latest_end_ms: int = 0
    """Of any live row that was not blank."""
