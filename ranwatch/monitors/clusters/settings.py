"""The `[clusters]` settings."""

from typing import Literal

from pydantic import Field

from ranwatch.core.calendar import DAY_MS
from ranwatch.core.settings.section import Section

Method = Literal["partition", "location", "distance"]


class ClusterSettings(Section):
    """How clusters are made, and how readily they are revised."""

    method: Method = "partition"
    """`partition` optimises the handover graph; `location` is the paper's method; `distance` is k-means."""
    count: int | None = Field(None, ge=1, le=2000)
    """Clusters in each region. Unset: chosen by the elbow."""
    alpha: float = Field(0.95, ge=0, le=0.99)
    """For `location`: how far handovers pull a sector from its place."""
    period_days: float = Field(7, ge=0.01, le=365)
    """The time between scheduled reclusterings. Handovers lose half their weight in half of it."""
    min_gain: float = Field(0.02, ge=0, le=1)
    """New clusters must save this share of the handovers that cross today's."""

    @property
    def period_ms(self) -> int:
        return round(self.period_days * DAY_MS)
