"""Takes rows that came after their period into the history, which keeps only each target's sum by hour.

Rows from a source that the hour has not had yet are added to the sum. Any others replace what the sum is
taken to hold of their relations, going by each relation's usual share.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.calendar import HOUR_MS
from ranwatch.core.ring import Ring
from ranwatch.monitors.counters.history import HOURS_KEPT
from ranwatch.monitors.counters.period import Period

WHOLE_SHARE = 0.9
"""Rows that cover this much of a cell's inbound handovers stand for all of them."""
_CHANCE_DEVIATIONS = 3.0
_CLEARLY_LESS = 0.6
_ONLY = np.zeros(1, np.intp)


class LateInbound(NamedTuple):
    """By target, the attempts in one period's late rows."""

    first: Floats
    """From sources that the period has not had."""
    again: Floats
    share_first: Floats
    """What those sources usually bring."""
    share_again: Floats
    """What the relations that came again usually bring."""
    is_told_of: Flags
    """It has a row, or one of its sources has delivered none for it."""


class CountedHour(msgspec.Struct):
    """What one hour's sums are made of."""

    source_count: int = 0
    """The sources with lower numbers are in to the end of the hour, but for the `lacking` ones."""
    lacking: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))
    lacking_from_ms: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))
    starved: Ints = msgspec.field(default_factory=lambda: np.zeros(0, np.intp))
    """Targets that lacked most of their sources, and whose usual traffic stands in for the sum."""
    highest_sums: Floats = msgspec.field(default_factory=lambda: np.zeros(0, np.float16))
    """Kept from the first correction on, since a piece replaces its share of the sum as it first was."""

    def until_ms(self, cell_count: int) -> Ints:
        """By source, how far into the hour its rows are in."""
        until_ms = np.zeros(cell_count, np.int32)
        until_ms[: self.source_count], until_ms[self.lacking] = HOUR_MS, self.lacking_from_ms
        return until_ms

    def extend(self, until_ms: Ints) -> None:
        until_ms = np.maximum(self.until_ms(len(until_ms)), until_ms.astype(np.int32))
        self.source_count = _count_to_last(until_ms > 0)
        self.lacking = (until_ms[: self.source_count] < HOUR_MS).nonzero()[0].astype(np.int32)
        self.lacking_from_ms = until_ms[self.lacking]

    def mended(self, period: Period, sums: Floats, late: LateInbound, counts_per_unit: float) -> Floats:
        """The cells' traffic in this hour, with the late rows."""
        part_of_hour, expected = min(period.length_h, 1.0), late.share_again * sums * counts_per_unit
        again, kept = late.again / counts_per_unit, sums
        # A piece can differ from its usual share by chance, and would wear the sum down at every sending.
        beyond_chance = expected - late.again > _CHANCE_DEVIATIONS * np.sqrt(expected + late.again)
        if has_any(is_lower := beyond_chance & (late.again < _CLEARLY_LESS * expected)):
            highest = np.maximum(np.pad(self.highest_sums, (0, len(sums) - len(self.highest_sums))), sums)
            self.highest_sums = highest.astype(np.float16)
            kept = sums + is_lower * part_of_hour * (again - late.share_again * highest)
        # A piece does not raise it likewise. Exporters leave out empty rows, so it holds the busier ones.
        by_piece = np.maximum(kept, again * part_of_hour)
        by_whole = sums + period.share_of_hour * (again - late.share_again * sums)
        corrected: Floats = np.where(late.share_again >= WHOLE_SHARE, by_whole, by_piece)
        added = late.first / counts_per_unit
        added[self.starved] -= (late.share_first * sums)[self.starved]
        return corrected + added * part_of_hour


class CountedHours(msgspec.Struct):
    """Whose rows the history holds, by local hour."""

    source_counts: Ring = msgspec.field(default_factory=lambda: Ring.of(HOURS_KEPT))
    """The `source_count` of each hour that was judged with every source."""
    untidy: dict[int, CountedHour] = msgspec.field(default_factory=dict)
    """The hours that lacked sources or have had late rows."""

    def at(self, hour: int) -> CountedHour:
        if hour not in self.untidy:
            if len(self.untidy) > HOURS_KEPT + 24:
                self.untidy = {kept: self.untidy[kept] for kept in sorted(self.untidy)[-HOURS_KEPT:]}
            judged = self.source_counts.get(np.array(hour), _ONLY)
            self.untidy[hour] = CountedHour(int(np.nan_to_num(judged.item())))
        return self.untidy[hour]

    def note_judged(self, period: Period, in_use: Flags, unheard: Flags, starved: Flags) -> None:
        """A judged period stands for its whole hour."""
        for hour in period.hours:
            self.untidy.pop(hour - HOURS_KEPT, None)
            if hour in self.untidy or has_any(unheard):
                counted = self.at(hour)
                counted.extend((in_use & ~unheard) * HOUR_MS)
                counted.starved = np.union1d(counted.starved, starved.nonzero()[0])
            else:
                self.source_counts.put(hour, _ONLY, _count_to_last(in_use))

    def note_late(self, period: Period, sources: Flags) -> Flags:
        """Returns those of these sources whose rows for the period are the first."""
        middle_ms = (period.start_ms + period.length_ms // 2 - period.hour_zero_ms) % HOUR_MS
        are_first: Flags = sources & (self.at(period.hour).until_ms(len(sources)) <= middle_ms)
        for counted in map(self.at, period.hours):
            counted.extend(sources * min(middle_ms + period.length_ms // 2, HOUR_MS))
        return are_first


def _count_to_last(flags: Flags) -> int:
    return len(flags) - int(flags[::-1].argmax())
