"""What the traffic test is shown of one period."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.table import Field, Table
from ranwatch.monitors.counters.period import Period


class Observation(Table):
    """One period of some cells, with a record for each of `cells`."""

    period: Period
    cells: Ints
    counts_per_unit: float
    """How many independent events one unit of traffic stands for in this period."""
    unsettled: bool = False
    """Many cells of the region are off their usual day."""

    traffic = Field[Floats](np.float32, np.nan)
    """NaN for a cell that is neither to be judged nor learnt from."""
    usual = Field[Floats](np.float32, np.nan)
    expected = Field[Floats](np.float32, np.nan)
    usually_empty = Field[Flags](np.bool_, False)
    starved = Field[Flags](np.bool_, False)
    """Its traffic is low because of others, and is not to become a habit of its own."""
