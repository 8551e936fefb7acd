"""What is usual for each cell, as ratios of fading sums."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.evidence import DEAD, Sum
from ranwatch.monitors.sleeping_cells.reports import UserReports

_TRAFFIC_MEMORY_S = 900
_FEWEST_USERS = 60
"""Traffic is remembered for longer where it takes longer to see this many users."""
_REMEMBERED_REPORTS = 5000
_PRIOR_REPORTS = 30


class ServiceBaselines(Columns):
    """The first three have shape (2, cells): a count, and what it is a share of."""

    traffic: Floats = column(np.float32, 0, 2)
    """Users served, of the region's."""
    dominance: Floats = column(np.float32, 0, 2)
    """Users served in its area, of those that the map predicted."""
    failures: Floats = column(np.float32, 0, 2)
    """Failure-like reports in its area, of those labelled."""
    passers_by: Floats = column(np.float32, 0)
    """Users of other cells in its area, over the same time as `traffic`."""

    located_share: float = 0
    with_neighbours_share: float = 0
    windows: int = 0

    @property
    def is_bare(self) -> bool:
        """Whether the feed has next to no locations and no neighbours."""
        return max(self.located_share, self.with_neighbours_share) < 0.02

    @property
    def has_locations(self) -> bool:
        return self.located_share > 0.5

    def note_feed(self, reports: UserReports) -> None:
        self.windows += 1
        rate, users = max(1 / self.windows, 0.01), max(len(reports.user), 1)
        self.located_share += rate * (len(reports.located) / users - self.located_share)
        with_neighbours = int(np.count_nonzero(reports.neighbours[0])) / users
        self.with_neighbours_share += rate * (with_neighbours - self.with_neighbours_share)

    def expected_users(self, users: Floats, feed_unknown: Flags) -> Floats:
        """Each cell's usual share of the present load. A crowd at a few cells does not count as load."""
        share = self.traffic[0] / np.maximum(self.traffic[1], 1)
        delivered = users * ~feed_unknown
        whole = max(share.sum(), 1)
        whole_delivered = max(whole - share[feed_unknown].sum(), 0.01)
        load = delivered.sum() * whole / whole_delivered
        expected: Floats = share * (np.minimum(delivered, 2 * share * load + 3).sum() / whole_delivered)
        return expected

    def expected_passers_by(self, expected_users: Floats) -> Floats:
        expected: Floats = expected_users * self.passers_by / np.maximum(self.traffic[0], 1)
        return expected

    def map_trust(self) -> Floats:
        """Observed serving share over the share that the map predicted, at most 1."""
        served, predicted = self.dominance + _PRIOR_REPORTS
        trust: Floats = np.minimum(served / predicted, 1)
        return trust

    def failure_share(self) -> Floats:
        """The cell's own past, drawn towards the region's while there is little of it."""
        failing, labelled = self.failures
        regional = (failing.sum() + 1) / (labelled.sum() + _PRIOR_REPORTS)
        share: Floats = (failing + regional * _PRIOR_REPORTS) / (labelled + _PRIOR_REPORTS)
        return share

    def learn(
        self,
        window_sums: Floats,
        passers_by: Floats,
        trust: Floats,
        learning: Flags,
        feed_unknown: Flags,
        window_s: float,
    ) -> None:
        sums = window_sums[:, DEAD] * learning
        users = np.where(feed_unknown, window_sums[Sum.SERVED_EXPECTED, DEAD], window_sums[Sum.SERVED, DEAD])
        fading = learning & (self.traffic[0] > _FEWEST_USERS)
        kept = 1 - np.float32(window_s / _TRAFFIC_MEMORY_S) * fading
        self.passers_by = kept * self.passers_by + passers_by * learning
        self.traffic *= kept
        self.traffic[0] += sums[Sum.SERVED]
        self.traffic[1] += users.sum() * learning
        for ratio, count, whole in (
            (self.dominance, sums[Sum.IN_AREA_SERVED], sums[Sum.IN_AREA_EXPECTED] / trust),
            (self.failures, sums[Sum.FAILING], sums[Sum.LABELLED]),
        ):
            ratio[0] += count
            ratio[1] += whole
            ratio *= _REMEMBERED_REPORTS / np.maximum(ratio[1], _REMEMBERED_REPORTS)
