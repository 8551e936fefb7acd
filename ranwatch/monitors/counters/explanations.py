"""The model of a healthy cell: the states in which it can carry little traffic, and how likely each is.

    NOISE    it works, and few users happened to come in this period
    SLOW     it works, and these hours are slow, as hours vary from day to day or as it has been before
    RESTING  its users are away (a day off, other working hours), so it runs at its lowest usual level
    ASLEEP   it saves energy without saying so

Each state has a cost to enter it and a cost to stay in it, given the period's traffic. A cost is minus the
log of a probability, learnt from the cell's `habits`. `TrafficTest` follows the cheapest path through the
states (Viterbi's algorithm), and raises an alarm when even that one costs too much.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from ranwatch.core.arrays import Flags, Floats, clip
from ranwatch.monitors.counters.habits import ASLEEP_SHARE, FEW_USERS, Habit, Summaries
from ranwatch.monitors.counters.period import Period

STATES = NOISE, SLOW, RESTING, ASLEEP = range(4)
IMPOSSIBLE = 1000.0
_LOOKS_PER_HOUR = 4.0
_MARGIN = 0.85
"""Traffic above this share of an earlier low is nothing new."""
_NEAR_HOURS = np.array([0.1, 1, 0.1])
"""What an earlier low counts if it came an hour before this time of day, at it, or an hour after."""
_SLOW_HOURS_WEIGHT = 0.8
"""Slow hours go together, so a further one counts for less than the first."""
_UNEXPECTED_REST = 4.0
_UNKNOWN_REST_SHARE = 0.05
"""Of its usual traffic: how far a cell may fall on the first day off that is seen."""
_EMPTY_HOUR = 2.5
_NAP_EDGE = 2.5
_NIGHT_NAPS = 0.05
_UNSEEN_NAPS = 0.002
"""A cell that sleeps at all is credited with so many naps at loads at which none was seen."""


@dataclass
class Explanations:
    """The costs of one low period, for some cells. Traffic is in users, or in a unit of about that size."""

    period: Period
    summaries: Summaries
    hour: int
    """The period's place among the hours of the summaries."""
    traffic: Floats
    expected: Floats
    usual: Floats
    before: Floats
    """The traffic just before this period, or before the run if that is already suspicious."""
    was_asleep: Flags
    """The period before had next to no traffic."""
    unsettled: bool
    """Many cells of the region are off their usual day."""

    def __post_init__(self) -> None:
        self._habit = habit = Habit(*self.summaries["habit"][:, self.hour].T.astype(np.float64, order="C"))
        self._empty = self.traffic == 0
        self._dozes = self.traffic <= ASLEEP_SHARE * np.fmax(self.expected, habit.mean_at_any_hour)
        # The first days have shown little of what a cell does when healthy.
        self._experience = 1 if self.period.is_long else np.minimum(1, (habit.days + 1) / 5)

    def costs(self, noise: Floats) -> Floats:
        """Shape (2, states, cells): to enter each state and to stay in it. `noise` is what `NOISE` costs."""
        lowest, share_of_hour = self._resting_level(), min(1, self.period.length_h)
        below_expected, below_before, below_lowest = self._cost_below(self.expected, self.before, lowest)
        costs = np.empty((2, len(STATES), len(noise)))
        costs[0, NOISE] = noise
        costs[:, SLOW] = self._slow(below_expected)
        costs[:, RESTING] = self._resting(lowest, below_before, below_lowest)
        costs[:, ASLEEP] = self._asleep()
        costs[1] *= share_of_hour
        costs[1, NOISE] = IMPOSSIBLE
        # However quiet a cell is, an hour with nothing at all is rare if it has not had such hours.
        least_awake = _EMPTY_HOUR * share_of_hour * (self._empty & (self._habit.sleeps == 0))
        np.maximum(costs[:, :ASLEEP], least_awake, out=costs[:, :ASLEEP])
        return costs

    def _slow(self, below_expected: Floats) -> tuple[Floats, Floats]:
        cost = below_expected + np.log(2)
        # Demand does not vary down to nothing. A cell that does get empty is covered by `_asleep`.
        emptiness = 1.5 + self.expected * (2 * max(1, self.period.length_h) ** 0.25)
        cost = np.where(self._empty, np.maximum(cost, emptiness), cost * self._experience)
        precedent = IMPOSSIBLE if self._empty.all() else self._precedent()
        return np.minimum(cost, precedent), np.minimum(_SLOW_HOURS_WEIGHT * cost, 0.2 * precedent)

    def _precedent(self) -> Floats:
        """The cost by how often the cell has been as low around this hour, and not empty."""
        hours = slice(self.hour, self.hour + 3)
        around = self.summaries["traffic"][:, hours].astype(np.float32)
        at_usual_level = self.traffic * np.fmax(self.usual / (self.expected + 1e-9), 1)
        # Lows that keep coming back vary among themselves, so the next may be well under them.
        margin = np.where((around[:, 1] < self.usual[:, None] / 3).sum(axis=1) >= 3, _MARGIN / 2, _MARGIN)
        as_low = around <= np.where(self._empty, -1, at_usual_level / margin)[:, None, None]
        as_low &= self._dozes[:, None, None] | ~(around <= self.summaries["asleep_up_to"][:, hours])
        return _cost(as_low.sum(axis=2) @ _NEAR_HOURS / np.maximum((around[:, 1] >= 0).sum(axis=1), 1))

    def _resting_level(self) -> Floats:
        habit = self._habit
        if not self.period.is_long:
            return habit.resting_level
        # A long period shows no nights, which tell how low a cell can run.
        first_rest = (habit.days_like_today == 0) | (habit.days < 6)
        return np.fmin(
            habit.resting_level, np.where(first_rest, 2 * _UNKNOWN_REST_SHARE * self.usual, np.nan)
        )

    def _resting(self, lowest: Floats, below_before: Floats, below_lowest: Floats) -> tuple[Floats, Floats]:
        """A fault is a fall, while a day off is a rise that does not come. A long period shows neither."""
        period, habit, empty = self.period, self._habit, self._empty
        enter: Floats | float = _UNEXPECTED_REST if period.is_long else 1
        if not (period.is_long or self.unsettled):
            # A cell that comes from its resting level has not fallen, whatever its last period's noise.
            was_resting = np.fmin(self.before, habit.mean_an_hour_ago) < 2 * lowest + 1
            was_resting &= (self.usual > 3 * lowest) & (self.before < 4 * lowest)
            enter = np.where(was_resting, 1, below_before + (_UNEXPECTED_REST - period.day_off))
        emptiness = 1.5 + np.fmax(lowest, 0)
        level = np.where(empty, np.maximum(below_lowest, emptiness), below_lowest * self._experience)
        # A carrier that sleeps by load does so when its users are away. One on a timer does not.
        by_load = _cost(np.minimum(habit.irregular_share, 0.6)) * np.where(empty, 1, 0.2)
        if not (self.unsettled or period.day_off):
            by_load = np.maximum(by_load, clip(np.log1p(self.expected), 1.5, 3) * empty)
        by_load[~self._dozes] = IMPOSSIBLE
        # Ordinary variation about the resting level must not add up over a long day.
        stay = _SLOW_HOURS_WEIGHT * np.where(empty, level, np.maximum(level - 2, 0))
        return enter + np.minimum(level, by_load), np.minimum(stay, by_load)

    def _asleep(self) -> tuple[Floats, Floats]:
        """By how often the cell has slept around this hour, or at hours with at least today's load."""
        habit, at_night = self._habit, self.period.at_night
        as_busy = self.summaries["load"] >= 0.7 * np.fmin(habit.mean_now, self.expected)[:, None]
        naps, hours = (as_busy[:, None].astype(np.float32) @ self.summaries["hours_asleep_and_known"]).T[:, 0]
        # Operators switch night sleep off for a week and on again, and move its hours.
        by_hour = np.maximum(habit.nap_chance, _NIGHT_NAPS * at_night)
        chance = np.maximum(by_hour, (naps + _UNSEEN_NAPS) / (hours + 1)) * habit.sleeps
        goes_on = (habit.naps_that_went_on + 3 * chance**0.25) / (habit.naps + 3)
        enter, stay = _cost(np.array([chance, np.maximum(goes_on, np.maximum(chance, 0.7 * at_night))]))
        # Dozing is typical of sleep and not of a fault. More traffic than that fits only the edge of a nap.
        if not self._empty.all():
            enter += _NAP_EDGE * ~self._dozes
            stay *= np.where(self._empty, 1, 0.4)
            stay += np.where(self.was_asleep, 1, 2 * _NAP_EDGE) * ~self._dozes
        return enter, stay

    def _cost_below(self, *levels: Floats) -> Floats:
        """Of so little traffic from a cell that runs at each level. Nothing is charged down to the level."""
        users = np.array(levels) + FEW_USERS
        # The spread was measured at the usual level. Fewer users than that vary more.
        fewer = np.maximum(1 / users - 1 / (self.usual + FEW_USERS), 0)
        variance = self._habit.spread**2 + fewer / (_LOOKS_PER_HOUR * max(self.period.length_h, 0.5))
        z_scores = np.log((self.traffic + FEW_USERS) / users) / np.sqrt(variance)
        return _cost(2 * stdtr(self._habit.freedom, np.fmin(z_scores, 0)))


def _cost(chance: Floats) -> Floats:
    return np.where(chance > 0, -np.log(clip(chance, 1e-30, 1)), IMPOSSIBLE)
