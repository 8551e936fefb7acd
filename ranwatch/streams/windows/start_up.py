"""The start of a feed of reports, when there may be sites that have not been heard yet."""

from dataclasses import dataclass

import numpy as np

from ranwatch.core.calendar import MINUTE_MS
from ranwatch.streams.windows.sources import Sources
from ranwatch.streams.windows.state import WindowerState
from ranwatch.streams.windows.waiting_reports import WINDOW_MS

LONGEST_FIRST_FILE_MS = 16 * MINUTE_MS
_MOST_CELLS_OF_A_SITE = 18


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
        """The feed comes in files, and most sites have yet to show how long theirs are."""
        if not (self.is_on and self.state.sources.common_delay_ms):
            return False
        return self._age_ms < MINUTE_MS + 1.5 * float(self.sources.columns.longest_delay_ms.max())

    def may_be_one_site(self, listed_cells: int) -> bool:
        """Whether all that has come may be one site's first file."""
        if not self.is_on or self.state.sources.common_delay_ms:
            return False
        heard = int(np.count_nonzero(self.sources.known))
        are_few = heard <= _MOST_CELLS_OF_A_SITE and heard < 0.8 * (listed_cells or np.inf)
        return self._age_ms < LONGEST_FIRST_FILE_MS and (are_few or 2 * heard < listed_cells)

    @property
    def _age_ms(self) -> float:
        return self.state.sources.clock_ms - self.state.timeline.first_ms
