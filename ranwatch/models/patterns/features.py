"""From a day's statistics to a *profile*, which is stored, and on to a *point*, which is compared.

A profile, shape (4, KPIs), is on a logarithmic scale that never changes. A point is a profile z-scored
(the paper's eq. 1), weighted and flattened by the latest training.
"""

import msgspec
import numpy as np

from ranwatch.core.arrays import Floats, Ints, clip, has_any
from ranwatch.models.patterns.arrays import distance, known_mean, known_median, or_zero, take
from ranwatch.models.patterns.daily import MEAN, P5, STATISTICS

_KNEE_SHARE = 0.1
_ZERO_BELOW = 1e-15
_CONSTANT_BELOW = 1e-5
# One rare counter must not outweigh all other KPIs.
_LARGEST_Z = 4.0
_LEAST_WEIGHT = 0.3


class LogScale(msgspec.Struct):
    """`asinh(x / knee) - centre`: logarithmic for traffic, near linear for dBm and ratios, defined at zero.

    Centring lets float16 tell 99.90% from 99.91%.
    """

    knee: Floats
    """Shape (KPIs,). NaN until the KPI is first other than zero."""
    centre: Floats
    """Shape (4, KPIs). NaN until the KPI first has a value."""

    @classmethod
    def blank(cls) -> "LogScale":
        return cls(np.zeros(0, np.float32), np.zeros((len(STATISTICS), 0), np.float32))

    def select(self, kpis: Ints) -> "LogScale":
        return LogScale(take(self.knee, kpis, -1), take(self.centre, kpis, -1))

    def is_lacking(self, statistics: Floats) -> bool:
        """Whether these days, shape (cells, 4, KPIs), hold a KPI that has no scale yet."""
        if not has_any(np.isnan(self.knee + self.centre[MEAN])):
            return False
        means = statistics[:, MEAN]
        lacks_knee = np.isnan(self.knee) & (np.abs(means) > _ZERO_BELOW)
        return bool((lacks_knee | np.isnan(self.centre[MEAN]) & ~np.isnan(means)).any())

    def learn(self, statistics: Floats) -> None:
        """Fix the scale of the KPIs that have none yet from one day, shape (cells, 4, KPIs)."""
        new = np.isnan(self.knee)
        if new.any():
            size = np.abs(statistics[:, MEAN, new])
            self.knee[new] = _KNEE_SHARE * known_median(np.where(size > _ZERO_BELOW, size, np.nan))
        new = np.isnan(self.centre[MEAN])
        if new.any():
            self.centre[:, new] = known_median(self._logarithm(statistics)[..., new])

    def profiles(self, statistics: Floats) -> Floats:
        return (self._logarithm(statistics) - self.centre).astype(np.float16)

    def statistics(self, profiles: Floats) -> Floats:
        """Back in the KPIs' own units."""
        logarithm = profiles + self.centre
        # What float16 cannot tell from zero was zero.
        zero = np.abs(logarithm) <= 1e-3 * np.abs(self.centre)
        return np.where(zero, 0, np.sinh(logarithm) * or_zero(self.knee))

    def _logarithm(self, statistics: Floats) -> Floats:
        return np.asarray(np.arcsinh(statistics / np.where(np.isnan(self.knee), 1, self.knee)))


class Space(msgspec.Struct):
    """Points are scaled so that 1 is the root mean square distance between two cells of the region.

    KPIs that were added after it was fitted are left out.
    """

    mean: Floats
    """Shape (4, KPIs), as are the next two."""
    deviation: Floats
    weight: Floats
    noise: float = 0.0
    """How far an ordinary working day is from its cell's mean."""

    @classmethod
    def fit(cls, days: Floats) -> "Space":
        """`days` are profiles of working days, shape (cells, days, 4, KPIs), padded with NaN."""
        days = days.astype(np.float32)
        cells = known_mean(days, axis=1)
        mean = known_mean(cells, axis=0)
        between = or_zero(known_mean((cells - mean) ** 2, axis=0))
        within = or_zero(known_mean((days - cells[:, None]) ** 2, axis=(0, 1)))
        varies = between + within > _CONSTANT_BELOW**2
        variance = np.where(varies, between + within, 1)
        # A statistic counts by how much of its variance tells cells apart, rather than days.
        weight = np.where(varies, np.maximum(np.sqrt(between / variance), _LEAST_WEIGHT), 0)
        # An import keeps a vendor's column beside the KPI that is copied from it. The two share one weight.
        spreads = np.concatenate([between, within])
        weight /= np.sqrt(np.isclose(spreads[..., None], spreads[:, None], 1e-4, 0).all(axis=0).sum(axis=0))
        space = cls(or_zero(mean), np.sqrt(variance), weight)

        points = space.points(cells)
        scatter = distance(space.points(days), points[:, None])
        noise = float(np.median(scatter[scatter > 0])) if scatter.any() else 0.0
        spread = float(np.sqrt(2 * np.mean(distance(points, known_mean(points, axis=0)) ** 2)))
        # Among cells that are all alike, the distance between two of them is noise and no yardstick.
        unit = max(spread, 4 * noise) or 1.0
        return cls(space.mean, space.deviation, weight / np.float32(unit), noise / unit)

    @property
    def width(self) -> int:
        """The number of KPIs that it was fitted on."""
        return int(self.mean.shape[-1])

    def z_scores(self, profiles: Floats) -> Floats:
        """Shape (..., 4, KPIs)."""
        z = (profiles[..., : self.width].astype(np.float32) - self.mean) / self.deviation
        return clip(z, -_LARGEST_Z, _LARGEST_Z)

    def points(self, profiles: Floats) -> Floats:
        """Shape (..., 4 × KPIs)."""
        return self._flattened(self.z_scores(profiles))

    def filled_points(self, profiles: Floats) -> Floats:
        """For the map and the forest: an unknown 5th percentile is taken to rank as the mean does."""
        z = self.z_scores(profiles)
        z[..., P5, :] = np.where(np.isnan(z[..., P5, :]), z[..., MEAN, :], z[..., P5, :])
        return self._flattened(z)

    def _flattened(self, z_scores: Floats) -> Floats:
        return (z_scores * self.weight).reshape(*z_scores.shape[:-2], self.weight.size)
