"""The KPIs that are judged, and how much worse than usual each must get.

Each KPI is turned into a *badness*: a scale on which higher is worse and noise is alike at all levels.
That is the square root of a failure rate, the logarithm of a throughput, and the other KPIs as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log, sqrt
from typing import Literal

import numpy as np

from ranwatch.core.arrays import Floats

Symptom = Literal[
    "accessibility",
    "retainability",
    "mobility",
    "throughput",
    "quality",
    "interference",
    "congestion",
    "threshold",
]


@dataclass(frozen=True)
class Scale:
    """From a KPI's own unit to badness and back."""

    badness: Callable[[Floats], Floats]
    value: Callable[[Floats], Floats]


_SUCCESSES = Scale(lambda rate: np.sqrt(1 - rate), lambda badness: 1 - badness**2)
_FAILURES = Scale(np.sqrt, np.square)
_THROUGHPUT = Scale(lambda mbit_s: -np.log(mbit_s), lambda badness: np.exp(-badness))
# The offsets keep usual values near zero, where the baselines' float16 is finest.
_CQI = Scale(lambda cqi: 10 - cqi, lambda badness: 10 - badness)
_DBM = Scale(lambda dbm: dbm + 110, lambda badness: badness - 110)
_SHARE = Scale(lambda share: share, lambda badness: badness)


@dataclass(frozen=True)
class Bars:
    """All but `days` are in units of badness."""

    floor: float
    """Nothing better than this is a degradation."""
    step: float
    """The least that matters, over the cell's usual level."""
    margin: float
    """The least that matters, over the worst period of the cell's bad days."""
    severe: float
    """So far past the limit, one hour is enough."""
    noise: float
    """The standard deviation that remains at any volume."""
    chronic: float
    """A cell that is usually worse than this is listed."""
    days: int
    """Needed before judging. What follows the load needs enough to include a working day."""


_SET_UPS = Bars(sqrt(0.02), 0.08, 0.025, 0.15, 0.015, sqrt(0.02), 2)
_DROPS = Bars(sqrt(0.0075), 0.04, 0.015, 0.11, 0.008, sqrt(0.01), 2)
_HANDOVERS = Bars(sqrt(0.06), 0.12, 0.04, 0.25, 0.025, sqrt(0.05), 2)
_DOWNLINK = Bars(-inf, log(1.8), 0.15, 1.5, 0.18, -log(5), 3)
_UPLINK = Bars(-inf, log(2.2), 0.2, 1.8, 0.25, -log(0.5), 3)
_QUALITY = Bars(-inf, 1.5, 0.3, 4.0, 0.4, 10 - 7, 3)
_INTERFERENCE = Bars(-inf, 5.0, 1.5, 10.0, 1.2, 110 - 105, 3)
_CONGESTION = Bars(0.9, 0.1, 0.05, inf, 0.03, 0.9, 4)


@dataclass(frozen=True)
class Indicator:
    """One KPI that is judged."""

    kpi: str
    words: str
    symptom: Symptom
    scale: Scale
    bars: Bars
    unit: str = "%"


INDICATORS = (
    Indicator("rrc_success_rate", "RRC set-up success", "accessibility", _SUCCESSES, _SET_UPS),
    Indicator("bearer_success_rate", "bearer set-up success", "accessibility", _SUCCESSES, _SET_UPS),
    Indicator("drop_rate", "drop rate", "retainability", _FAILURES, _DROPS),
    Indicator("handover_success_rate", "handover success", "mobility", _SUCCESSES, _HANDOVERS),
    Indicator("dl_throughput", "downlink throughput", "throughput", _THROUGHPUT, _DOWNLINK, " Mbit/s"),
    Indicator("ul_throughput", "uplink throughput", "throughput", _THROUGHPUT, _UPLINK, " Mbit/s"),
    Indicator("cqi", "CQI", "quality", _CQI, _QUALITY, ""),
    Indicator("ul_interference_dbm", "uplink interference", "interference", _DBM, _INTERFERENCE, " dBm"),
    Indicator("dl_prb_use", "downlink PRB use", "congestion", _SHARE, _CONGESTION),
    Indicator("ul_prb_use", "uplink PRB use", "congestion", _SHARE, _CONGESTION),
)
COUNT = len(INDICATORS)
SET_UPS_END = sum(indicator.symptom == "accessibility" for indicator in INDICATORS)
RATES, THROUGHPUTS, CQI, INTERFERENCE, PRB_USES = slice(0, 4), slice(4, 6), 6, 7, slice(8, 10)
FIRST_THROUGHPUT, FIRST_PRB_USE = THROUGHPUTS.start, PRB_USES.start
"""For compiled code, which knows no slices. The rates are the rows before the throughputs."""


def _column(name: str) -> Floats:
    """Shape (indicators, 1), to go with arrays of shape (indicators, cells)."""
    return np.array([[getattr(indicator.bars, name)] for indicator in INDICATORS], np.float32)


FLOOR, STEP, MARGIN, SEVERE, NOISE, CHRONIC, DAYS_NEEDED = map(
    _column, ("floor", "step", "margin", "severe", "noise", "chronic", "days")
)
