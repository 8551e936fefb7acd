"""The model of a healthy cell: the states in which it can carry little traffic, and how likely each is.

    NOISE    it works, and few users happened to come in this period
    SLOW     it works, and these hours are slow, as hours vary from day to day or as it has been before
    RESTING  its users are away (a day off, other working hours), so it runs at its lowest usual level
    ASLEEP   it saves energy without saying so

Each state has a cost to enter it and a cost to stay in it, given the period's traffic. A cost is minus the
log of a probability, learnt from the cell's `habits`. The traffic test follows the cheapest path through the
states (Viterbi's algorithm), and raises an alarm when even that one costs too much.
"""

from math import log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from ranwatch.core.arrays import clip
from ranwatch.core.compiled import jitable
from ranwatch.models.student import both_tails
from ranwatch.monitors.counters.habits import FEW_USERS, Habit, days_under, naps_at_load, share_as_low
from ranwatch.monitors.counters.past import ASLEEP_SHARE, Past
from ranwatch.monitors.counters.period import Period

STATES = NOISE, SLOW, RESTING, ASLEEP = range(4)
IMPOSSIBLE = 1000.0
_LOOKS_PER_HOUR = 4.0
_MARGIN = 0.85
"""Traffic above this share of an earlier low is nothing new."""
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


class Low(NamedTuple):
    """One low period of a cell. Traffic is in users, or in a unit of about that size."""

    traffic: float
    expected: float
    usual: float
    before: float
    """The traffic just before this period, or before the run if that is already suspicious."""
    was_asleep: bool
    """The period before had next to no traffic."""
    unsettled: bool
    """Many cells of the region are off their usual day."""


class Costs(NamedTuple):
    """Of one state."""

    enter: float
    stay: float


@jitable
def explain(low: Low, noise: float, period: Period, habit: Habit, past: Past) -> tuple[Costs, ...]:
    """By state. `noise` is what it costs to enter `NOISE`."""
    dozes = low.traffic <= ASLEEP_SHARE * np.fmax(low.expected, habit.mean_at_any_hour)
    share_of_hour = min(1.0, period.length_h)
    # However quiet a cell is, an hour with nothing at all is rare if it has not had such hours.
    least = _EMPTY_HOUR * share_of_hour if low.traffic == 0 and not habit.sleeps else 0.0
    slow, resting = _slow(low, period, habit, past, dozes), _resting(low, period, habit, dozes)
    asleep = _asleep(low, period, habit, past, dozes)
    return (
        Costs(max(noise, least), IMPOSSIBLE),
        Costs(max(slow.enter, least), max(slow.stay * share_of_hour, least)),
        Costs(max(resting.enter, least), max(resting.stay * share_of_hour, least)),
        Costs(asleep.enter, asleep.stay * share_of_hour),
    )


@jitable
def noise_alone(noise: float) -> tuple[Costs, ...]:
    """What `explain` gives for a cell whose daily cycle is not known yet."""
    impossible = Costs(IMPOSSIBLE, IMPOSSIBLE)
    return Costs(noise, IMPOSSIBLE), impossible, impossible, impossible


@jitable
def _slow(low: Low, period: Period, habit: Habit, past: Past, dozes: bool) -> Costs:
    cost = _cost_below(low.expected, low, period, habit) + log(2)
    if low.traffic == 0:
        # Demand does not vary down to nothing. A cell that does get empty is covered by `_asleep`.
        cost, precedent = max(cost, 1.5 + 2 * low.expected * max(1.0, period.length_h) ** 0.25), IMPOSSIBLE
    else:
        cost *= _experience(period, habit)
        # Lows that keep coming back vary among themselves, so the next may be well under them.
        margin = _MARGIN / 2 if days_under(past, low.usual / 3) >= 3 else _MARGIN
        at_usual_level = low.traffic * max(low.usual / (low.expected + 1e-9), 1.0)
        precedent = _cost(share_as_low(past, at_usual_level / margin, dozes))
    return Costs(min(cost, precedent), min(_SLOW_HOURS_WEIGHT * cost, 0.2 * precedent))


@jitable
def _resting(low: Low, period: Period, habit: Habit, dozes: bool) -> Costs:
    """A fault is a fall, while a day off is a rise that does not come. A long period shows neither."""
    lowest, enter = habit.resting_level, 1.0
    if period.is_long:
        enter = _UNEXPECTED_REST
        # A long period shows no nights, which tell how low a cell can run.
        if habit.days_like_today == 0 or habit.days < 6:
            lowest = np.fmin(lowest, 2 * _UNKNOWN_REST_SHARE * low.usual)
    elif not low.unsettled:
        # A cell that comes from its resting level has not fallen, whatever its last period's noise.
        was_resting = np.fmin(low.before, habit.mean_an_hour_ago) < 2 * lowest + 1
        if not (was_resting and low.usual > 3 * lowest and low.before < 4 * lowest):
            enter = _cost_below(low.before, low, period, habit) + _UNEXPECTED_REST - period.day_off

    level = _cost_below(lowest, low, period, habit)
    # A carrier that sleeps by load does so when its users are away. One on a timer does not.
    by_load = _cost(min(habit.irregular_share, 0.6))
    if low.traffic == 0:
        stay = level = max(level, 1.5 + np.fmax(lowest, 0.0))
        if not (low.unsettled or period.day_off):
            by_load = max(by_load, clip(log1p(low.expected), 1.5, 3.0))
    else:
        level *= _experience(period, habit)
        # Ordinary variation about the resting level must not add up over a long day.
        stay, by_load = max(level - 2, 0.0), 0.2 * by_load if dozes else IMPOSSIBLE
    return Costs(enter + min(level, by_load), min(_SLOW_HOURS_WEIGHT * stay, by_load))


@jitable
def _asleep(low: Low, period: Period, habit: Habit, past: Past, dozes: bool) -> Costs:
    """By how often the cell has slept around this hour, or at hours with at least today's load."""
    chance = 0.0
    if habit.sleeps:
        naps, hours = naps_at_load(past, 0.7 * np.fmin(habit.mean_now, low.expected))
        # Operators switch night sleep off for a week and on again, and move its hours.
        chance = max(habit.nap_chance, _NIGHT_NAPS * period.at_night, (naps + _UNSEEN_NAPS) / (hours + 1))
    goes_on = (habit.naps_that_went_on + 3 * chance**0.25) / (habit.naps + 3)
    enter, stay = _cost(chance), _cost(max(goes_on, chance, 0.7 * period.at_night))
    # Dozing is typical of sleep and not of a fault. More traffic than that fits only the edge of a nap.
    if low.traffic > 0:
        stay *= 0.4
    if not dozes:
        enter, stay = enter + _NAP_EDGE, stay + (1.0 if low.was_asleep else 2 * _NAP_EDGE)
    return Costs(enter, stay)


@jitable
def _experience(period: Period, habit: Habit) -> float:
    """The first days have shown little of what a cell does when healthy."""
    return 1.0 if period.is_long else min(1.0, (habit.days + 1) / 5)


@jitable
def _cost_below(level: float, low: Low, period: Period, habit: Habit) -> float:
    """Of so little traffic from a cell that runs at this level. Nothing is charged down to the level."""
    if not low.traffic < level:
        return 0.0
    users = level + FEW_USERS
    # The spread was measured at the usual level. Fewer users than that vary more.
    fewer = max(1 / users - 1 / (low.usual + FEW_USERS), 0.0)
    variance = habit.spread**2 + fewer / (_LOOKS_PER_HOUR * max(period.length_h, 0.5))
    return _cost(both_tails(log((low.traffic + FEW_USERS) / users) / sqrt(variance), habit.freedom))


@jitable
def _cost(chance: float) -> float:
    return -log(clip(chance, 1e-30, 1.0)) if chance > 0 else IMPOSSIBLE
