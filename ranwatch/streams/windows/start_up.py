"""The start of a feed of reports, when there may be sites that have not been heard yet."""

from dataclasses import dataclass

import numpy as np

from ranwatch.core.calendar import MINUTE_MS
from ranwatch.streams.windows.sources import Sources
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.waiting_reports import WINDOW_MS

LONGEST_FIRST_FILE_MS = 16 * MINUTE_MS
_MOST_CELLS_OF_A_SITE = 18
_LEAST_SHARE_OF_A_SITE = 0.02


@dataclass(frozen=True)
class StartUp:
    """Tells whether the first windows must stay open for other sites' files."""

    state: WindowerState
    sources: Sources

    @property
    def is_on(self) -> bool:
        """It lasts until a few windows have closed."""
        return self.state.closed_until_ms <= self.state.timeline.first_ms + 2 * WINDOW_MS

    @property
    def is_in_first_files(self) -> bool:
        """The feed comes in files, and not all sites have shown how long theirs are."""
        if not (self.is_on and self.state.sources.common_delay_ms):
            return False
        longest_ms = float(self.sources.columns.longest_delay_ms.max())
        return self._age_ms < MINUTE_MS + 1.5 * longest_ms or self._awaits_second_file

    def may_be_one_site(self, listed_cells: int) -> bool:
        """Whether all that has come may be one site's first file."""
        if not self.is_on or self.state.sources.common_delay_ms:
            return False
        heard = int(np.count_nonzero(self.sources.known))
        are_few = heard <= _MOST_CELLS_OF_A_SITE and heard < 0.8 * (listed_cells or np.inf)
        return (are_few or 2 * heard < listed_cells) and self._age_ms < LONGEST_FIRST_FILE_MS

    @property
    def _awaits_second_file(self) -> bool:
        """A first file may be cut short, and the site that came first has shown no delay at all.

        So sites that are nearer to where the first file ended than to the lead are still waited for.
        """
        columns, first_ms, lead_ms = (
            self.sources.columns,
            self.state.first_lead_ms,
            self.state.sources.lead_ms,
        )
        behind = columns.latest_ms <= (first_ms + lead_ms) / 2 + WINDOW_MS
        is_a_site = columns.records[behind].sum() > _LEAST_SHARE_OF_A_SITE * columns.records.sum()
        return bool(is_a_site and lead_ms < first_ms + LONGEST_FIRST_FILE_MS)

    @property
    def _age_ms(self) -> float:
        return self.state.sources.clock_ms - self.state.timeline.first_ms
