"""What a cell's past weeks say about its low periods: how it varies, how low it runs and when it sleeps.

Quiet cells are low in most periods, and reading three weeks of history each time would cost more than all the
rest. So the history is summed up for half a day at a time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.monitors.counters.period import DAYS_KEPT

ASLEEP_SHARE = 0.04
"""Of the traffic when awake. A cell that saves energy wakes for moments, so its hours are rarely empty."""
FEW_USERS = 0.25
"""Added before taking logs, since so little traffic more or less is chance."""
HOURS_AT_ONCE = 12
_MIDDLE = 12
_FIRST, _STOP = _MIDDLE - HOURS_AT_ONCE // 2, _MIDDLE + HOURS_AT_ONCE // 2
_LEAST_SPREAD = 0.15
_TWO_DAYS_SPAN_H = 20
"""Empty hours that lie closer together may be one fault, wherever the days are cut."""
_NAN = np.float32(np.nan)


class Habit(NamedTuple):
    """Of some cells at one hour. Each array has shape (cells,). The comparable days are those like today, or
    all days where there are too few of those."""

    days: Floats
    """The days on which this hour is known."""
    days_like_today: Floats
    mean_at_any_hour: Floats
    mean_now: Floats
    """On the comparable days, as is the next."""
    mean_an_hour_ago: Floats
    resting_level: Floats
    spread: Floats
    """The standard deviation of log traffic from day to day, around this hour."""
    freedom: Floats
    """The degrees of freedom of the spread."""
    sleeps: Floats
    """1 if it has been quite empty on two days, or on one of its first. Once may have been a fault."""
    irregular_share: Floats
    """Of its hours asleep, those at a time of day at which it is sometimes awake."""
    nap_chance: Floats
    """The share of the comparable days on which it slept around this hour."""
    naps: Floats
    """The hours asleep just before this one, over the comparable days."""
    naps_that_went_on: Floats


SUMMARY = np.dtype(
    [
        ("habit", np.float32, (HOURS_AT_ONCE, len(Habit._fields))),
        # The comparable days and the level of sleep, with an hour more at each end.
        ("traffic", np.float16, (HOURS_AT_ONCE + 2, DAYS_KEPT)),
        ("asleep_up_to", np.float32, (HOURS_AT_ONCE + 2, 1)),
        # For each hour of the days like today and then of the others: its mean, and how often it was seen.
        ("load", np.float32, 48),
        ("hours_asleep_and_known", np.uint8, (48, 2)),
    ]
)
Summaries = NDArray[Any]
"""One `SUMMARY` for each cell."""


def summarise(past: Floats, like_today: Flags, is_long: bool) -> Summaries:
    """`past` has shape (cells, days, 24), the latest day first and the half day in the middle of each.

    `like_today` has shape (days, 24). A cell's summary does not depend on the other cells.
    """
    known, by_type = past >= 0, np.array([like_today, ~like_today])
    days, mean = known.sum(axis=1), _mean(past, axis=(1, 2))
    sleeps = _hours_spanned(past == 0) >= np.where(days[:, _MIDDLE] < 5, 1, _TWO_DAYS_SPAN_H + 24 * is_long)
    # Only a cell that has been quite empty is taken to doze at other times.
    awake = np.fmax(np.fmax.reduce(past, axis=1), mean[:, None])
    asleep_up_to = np.where(sleeps[:, None], ASLEEP_SHARE * awake, _NAN)
    asleep = past <= asleep_up_to[:, None]
    typed = np.where(by_type, past[:, None], _NAN)
    typed_hours, typed_naps = (typed >= 0).sum(axis=2), (asleep[:, None] & by_type).sum(axis=2)
    comparable = np.where(typed_hours[:, :1] >= 3, typed[:, 0], past)
    usual, comparable_days = _mean(comparable, axis=1), np.maximum((comparable >= 0).sum(axis=1), 1)

    # The very lowest hour is partly chance, so the third lowest stands for the resting level.
    levels = _mean(np.where((asleep | (past == 0))[:, None], _NAN, typed), axis=2).reshape(len(past), -1)
    resting_level = np.fmax.reduce(np.sort(levels)[:, :3], axis=1)
    naps = typed_naps.sum(axis=1)
    irregular_share = sleeps * ((naps * (naps < 0.8 * days)).sum(axis=1) + 1) / (naps.sum(axis=1) + 1)
    noisy = np.where((asleep & (past > 0)) | ((past == 0) & (mean > 1)[:, None, None]), _NAN, past)
    habit = Habit(
        _at(days),
        _at(typed_hours[:, 0]),
        mean[:, None],
        _at(usual),
        _at(usual, -1),
        resting_level[:, None],
        *_spread(noisy, like_today, _at(comparable_days), is_long),
        sleeps[:, None].astype(np.float32),
        irregular_share[:, None],
        *_naps(asleep, comparable >= 0, comparable_days),
    )
    summaries = np.empty(len(past), SUMMARY)
    for place, values in enumerate(habit):
        summaries["habit"][..., place] = values
    summaries["traffic"] = comparable[..., _FIRST - 1 : _STOP + 1].swapaxes(1, 2)
    summaries["asleep_up_to"] = asleep_up_to[:, _FIRST - 1 : _STOP + 1, None]
    summaries["load"] = _mean(typed, axis=2).reshape(len(past), -1)
    summaries["hours_asleep_and_known"] = np.stack([typed_naps, typed_hours], -1).reshape(len(past), -1, 2)
    return summaries


def _hours_spanned(flags: Flags) -> Ints:
    """From each cell's first flagged hour to its last, or 0 without any."""
    in_order = flags[:, ::-1].reshape(len(flags), -1)
    return (in_order.shape[1] - in_order.argmax(axis=1) - in_order[:, ::-1].argmax(axis=1)) * in_order.any(
        axis=1
    )


def _spread(past: Floats, like_today: Flags, comparable_days: Floats, is_long: bool) -> tuple[Floats, Floats]:
    logs = np.log(past + np.float32(FEW_USERS))
    same_type = like_today[1:] == like_today[:-1]
    steps = np.where(same_type, np.minimum(np.abs(logs[:, 1:] - logs[:, :-1]), 4), _NAN)
    if is_long:
        steps = steps[..., _MIDDLE : _MIDDLE + 1].repeat(24, axis=2)
    near = range(-2, 3)
    count, total = _sum_at((steps >= 0).sum(axis=1), near), _sum_at(np.fmax(steps, 0).sum(axis=1), near)
    all_day = _mean(steps, axis=(1, 2))
    mean_step = (total + 10 * np.where(all_day >= 0, all_day, 1)[:, None]) / (count + 10)
    # For normal noise, the mean step between two days is 1.13 standard deviations.
    # The cell's present level explains a part of that, and a median of few days adds to it.
    spread = np.hypot(mean_step / 1.13, _LEAST_SPREAD) * np.sqrt(0.8 + 1 / comparable_days)
    return spread, np.minimum(4 + count / 5, 16)


def _naps(asleep: Flags, comparable: Flags, comparable_days: Floats) -> tuple[Floats, Floats, Floats]:
    asleep = asleep & comparable
    shares = asleep.sum(axis=1) / comparable_days
    chance = np.maximum((_at(shares) + 0.3 * _sum_at(shares, (-1, 1))) / 1.3, _at(shares))
    followed = asleep[..., :-1] & comparable[..., 1:]
    went_on, before = followed & asleep[..., 1:], range(-2, 1)
    return chance, _sum_at(followed.sum(axis=1), before), _sum_at(went_on.sum(axis=1), before)


def _at(by_hour: NDArray[Any], shift_h: int = 0) -> NDArray[Any]:
    """The hours of the half day, or those so much later."""
    return by_hour[:, _FIRST + shift_h : _STOP + shift_h]


def _sum_at(by_hour: NDArray[Any], shifts_h: range | tuple[int, ...]) -> NDArray[Any]:
    return np.add.reduce([_at(by_hour, shift_h) for shift_h in shifts_h])


def _mean(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Of values that are not negative. NaN, with no warning, where none is known."""
    count = (values >= 0).sum(axis=axis, dtype=np.float32)
    return np.fmax(values, 0).sum(axis=axis) / np.where(count > 0, count, _NAN)
