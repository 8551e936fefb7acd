"""What each cell's feed is like, and the region's clock that follows from them all.

The clock is the time that most sources have reached. It discards nothing: it only tells how late a source
is, so that one can be given up on when it is later than its own habit.
"""

from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.calendar import DAY_MS, HOUR_MS
from ranwatch.core.cell_index import CellIndex
from ranwatch.core.stable_hash import text_hashes

NEVER = -np.inf
MAX_CELLS_PER_REGION = 100_000
_LONGEST_SILENCE_MS = 64 * DAY_MS
_LONGEST_DELAY_HALF_LIFE_MS = 7 * DAY_MS
# In steps of the clock: windows of reports, or periods of counters.
_DELAY_HALF_LIFE_STEPS = 24
_COUNT_HALF_LIFE_STEPS = 48
_RATE_MEMORY_STEPS = 4


class SourceColumns(NamedTuple):
    """One value for each source."""

    latest_ms: Floats
    """The time of its newest record."""
    first_ms: Floats
    judged_ms: Floats
    """KPIs: the start of the last period that was judged."""
    missed_until_ms: Floats
    """KPIs: the end of the last period for which it was called missing."""
    usual_delay_ms: Floats
    """Behind the prompt sources. A delay has to happen twice to become usual."""
    longest_delay_ms: Floats
    heard_at: Floats
    """The region's count of records when it last had one."""
    set_aside: Floats
    """1 while its records are late or misdated."""
    records: Floats
    refused: Floats
    """These two counts fade."""
    period_ms: Floats
    """Counters: 0 until it has reported twice."""
    last_step_ms: Floats
    equal_steps: Floats
    pieces: Floats
    """KPIs: its rows for the newest period, when exporters send different columns."""
    earlier_pieces: Floats
    usual_pieces: Floats
    leader: Floats
    """KPIs: the exporter that began its newest period."""
    trailer: Floats
    trailer_ms: Floats
    """KPIs: an exporter that is whole periods behind, and the newest period that it has sent."""
    last_lag: Floats
    usual_lag: Floats
    """KPIs: by how many periods."""


_BLANK = np.array([NEVER] * 4 + [0] * (len(SourceColumns._fields) - 4))[:, None]


class SourceState(msgspec.Struct):
    """The saved form of `Sources`."""

    ids: list[str] = []
    table: np.ndarray = msgspec.field(default_factory=lambda: _BLANK[:, :0].copy())
    clock_ms: float = NEVER
    lead_ms: float = NEVER
    """The time that the promptest quarter of the sources have reached. Delays count from here."""
    majority: int = 0
    common_delay_ms: float = 0
    """The usual delay of the slowest quarter. Any source is allowed this: if some send files, all may."""
    records_read: int = 0
    read_at_step: int = 0
    records_per_step: float = 0
    tidied_ms: float = NEVER
    short_lived: int = 0
    """Sources that were forgotten after a brief life, at the last tidying."""


class Sources:
    """The cells that one stream of one region has heard from. A source is a column of the table."""

    def __init__(self, state: SourceState) -> None:
        self.state = state
        self._hashes = text_hashes([])
        self._ranks: Ints | None = None
        self._rebuild(state.ids, state.table)

    @property
    def known(self) -> Flags:
        return self.columns.latest_ms > NEVER

    def hashes(self) -> Hashes:
        """Of the ids."""
        if new := self.state.ids[len(self._hashes) :]:
            self._hashes = np.concatenate([self._hashes, text_hashes(new)])
        return self._hashes

    def ranks(self) -> Ints:
        """Each source's place in the order of the ids."""
        if self._ranks is None:
            self._ranks = self.index.ids.arg_sort().to_numpy().argsort()
        return self._ranks

    def numbers(self, cell_ids: pl.Series) -> Ints:
        """A new cell gets a blank column, which counts for nothing until one of its records is taken."""
        numbers = self.index.find(cell_ids)
        if len(numbers) and numbers.min() < 0:
            new = cell_ids.filter(numbers < 0).unique(maintain_order=True).to_list()
            table = np.hstack([self.state.table, _BLANK.repeat(len(new), axis=1)])
            self._rebuild(self.state.ids + new, table)
            numbers = self.index.find(cell_ids)
        return numbers

    def find(self, cell_ids: pl.Series) -> Ints:
        """-1 for a cell that is no source."""
        return self.index.find(cell_ids)

    def names(self, chosen: Flags | Ints) -> tuple[str, ...]:
        return tuple(
            sorted(self.state.ids[number] for number in np.arange(len(self.state.ids))[chosen].tolist())
        )

    def count(self, sources: Ints) -> Ints:
        return np.bincount(sources, minlength=len(self.state.ids))

    def admitted(self, sources: Ints) -> Flags | None:
        """Which records are from sources that the region has room for. None means all."""
        if len(self.state.ids) <= MAX_CELLS_PER_REGION:
            return None
        known = self.known
        newcomers, firsts = np.unique(sources[~known[sources]], return_index=True)
        known[newcomers[firsts.argsort()][: max(0, MAX_CELLS_PER_REGION - np.count_nonzero(known))]] = True
        return known[sources]

    def note_usable(self, sources: Ints) -> Flags:
        """Returns the sources that have any of these records."""
        counts = self.count(sources)
        heard = counts > 0
        self.state.records_read += len(sources)
        self.columns.records[:] += counts
        self.columns.heard_at[heard], self.columns.set_aside[heard] = self.state.records_read, 0
        return heard

    def set_aside(self, sources: Ints) -> None:
        self.columns.set_aside[sources] = self.columns.latest_ms[sources] > NEVER

    def note_refused(self, sources: Ints) -> None:
        counts = self.count(sources) * self.known
        self.columns.records[:] += counts
        self.columns.refused[:] += counts

    def learn_delays(self, sources: Ints, delays_ms: Floats, at_once: bool) -> None:
        """They become usual without a second time for a new source, and for all if `at_once`."""
        worst_ms = np.zeros(len(self.state.ids))
        np.maximum.at(worst_ms, sources, delays_ms)
        usual_ms, longest_ms = self.columns.usual_delay_ms, self.columns.longest_delay_ms
        is_new = ~(self.columns.latest_ms > self.columns.first_ms + 2 * worst_ms)
        np.maximum(
            usual_ms, np.where(is_new | at_once, worst_ms, np.minimum(worst_ms, longest_ms)), out=usual_ms
        )
        np.maximum(longest_ms, worst_ms, out=longest_ms)
        self.state.common_delay_ms = self.upper_quartile(usual_ms)

    def allowed_delays_ms(self) -> Floats:
        """By source: its usual delay, or the common one if that is longer."""
        return np.maximum(self.columns.usual_delay_ms, self.state.common_delay_ms)

    def upper_quartile(self, values: Floats) -> float:
        values = values[self.known]
        return _nth_highest(values, len(values) // 4 + 1) if len(values) else 0

    def advance_clock(self, progress_ms: Floats, step_ms: int, starting: bool) -> bool:
        """Move the clock to where most of the active sources are. Returns whether it moved."""
        state = self.state
        # A source stops counting once the others have sent two rounds of records without it.
        two_rounds = 2 * state.records_per_step * (1 + state.common_delay_ms / step_ms) + 8
        active = self.known
        if not starting:
            active &= self.columns.heard_at > state.records_read - two_rounds
        if not (count := int(np.count_nonzero(active))):
            return False
        before, state.majority = state.majority, count // 2 + 1
        needed = state.majority if starting else min(before or count, state.majority)
        state.lead_ms = max(state.lead_ms, _nth_highest(progress_ms, (needed + 1) // 2))
        clock_ms = _nth_highest(progress_ms, needed)
        if clock_ms <= state.clock_ms and not starting:
            return False
        if clock_ms > state.clock_ms > NEVER:
            self._age(clock_ms - state.clock_ms, step_ms)
        state.clock_ms = clock_ms
        if clock_ms - state.tidied_ms >= max(6 * step_ms, HOUR_MS // 6):
            self._forget_silent(step_ms)
        return True

    def skip_to(self, clock_ms: float) -> None:
        """All sources have reached this time, by periods that do not count in the statistics."""
        self.state.clock_ms, self.state.lead_ms = clock_ms, max(self.state.lead_ms, clock_ms)

    def forget_all(self) -> None:
        """The sources keep their numbers."""
        self.state.table[:] = _BLANK
        self.state = SourceState(self.state.ids, self.state.table)

    def drop_blank(self, in_use: Ints) -> Ints:
        """Give back the room of forgotten sources. Returns the new numbers of those `in_use`."""
        kept = self.known
        kept[in_use] = True
        if 4 * np.count_nonzero(kept) >= 3 * len(kept):
            return in_use
        ids, self._hashes = self.state.ids, self._hashes[kept[: len(self._hashes)]]
        self._rebuild([ids[number] for number in kept.nonzero()[0].tolist()], self.state.table[:, kept])
        return (kept.cumsum() - 1)[in_use]

    def _age(self, elapsed_ms: float, step_ms: int) -> None:
        state, columns = self.state, self.columns
        # Files move the clock in fits and starts, so the rate is a mean over several of them.
        memory_steps = _RATE_MEMORY_STEPS + 4 * state.common_delay_ms / step_ms
        steps = min(elapsed_ms / step_ms, memory_steps / 2)
        records = state.records_read - state.read_at_step
        if state.records_per_step:
            state.records_per_step += (records - steps * state.records_per_step) / memory_steps
        else:
            state.records_per_step = records / max(1, steps)
        state.read_at_step = state.records_read
        fading = 0.5 ** (elapsed_ms / step_ms / _COUNT_HALF_LIFE_STEPS)
        columns.records[:] *= fading
        columns.refused[:] *= fading
        if columns.longest_delay_ms.any():
            usual_ms = columns.usual_delay_ms
            usual_ms *= 0.5 ** (elapsed_ms / (_DELAY_HALF_LIFE_STEPS * step_ms + 16 * usual_ms))
            columns.longest_delay_ms[:] *= 0.5 ** (
                elapsed_ms / max(_LONGEST_DELAY_HALF_LIFE_MS, 30 * step_ms)
            )
            for delays_ms in (usual_ms, columns.longest_delay_ms):
                delays_ms[delays_ms < 0.5] = 0
            state.common_delay_ms = self.upper_quartile(usual_ms)

    def _forget_silent(self, step_ms: int) -> None:
        """The longer a source has lived, the longer it is remembered, so changing ids cost little."""
        state, columns, known = self.state, self.columns, self.known.nonzero()[0]
        life_ms = columns.latest_ms[known] - columns.first_ms[known]
        least_ms = 3 * np.maximum(columns.period_ms[known], step_ms) + 2 * columns.longest_delay_ms[known]
        memory_ms = np.minimum(8 * life_ms, _LONGEST_SILENCE_MS) + least_ms + 2 * state.common_delay_ms
        gone = state.clock_ms - columns.latest_ms[known] > memory_ms
        state.table[:, known[gone]] = _BLANK
        state.tidied_ms, state.short_lived = state.clock_ms, int(np.count_nonzero(gone & (life_ms < DAY_MS)))

    def _rebuild(self, ids: list[str], table: Floats) -> None:
        self.state.ids, self.state.table = ids, np.ascontiguousarray(table)
        self.columns = SourceColumns(*self.state.table)
        self.index = CellIndex(ids)
        self._ranks = None


def _nth_highest(values: Floats, rank: int) -> float:
    # Sorting beats partitioning when most values are equal, as here.
    return float(np.sort(values)[-rank])
