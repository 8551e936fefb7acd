"""What the two counter monitors' migrations share. Old states are nested dictionaries."""

from typing import Any

import numpy as np

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import DAY_MS, SECOND_MS
from ranwatch.core.ring import Ring
from ranwatch.monitors.counters.history import HOURS_KEPT, TrafficHistory
from ranwatch.monitors.counters.runs import Runs
from ranwatch.monitors.counters.traffic import TrafficTest
from ranwatch.monitors.counters.trail import LENGTH, Trail
from ranwatch.monitors.days_off import OFFICE_HOURS, DaysOff
from ranwatch.monitors.roster import BRIEF_DAYS

Old = dict[str, Any]
ABSENT, _ALARMED = -1, -2
"""Version 1 wrote these marks in place of an hour's traffic."""
_COPIED = ("periods_learnt", "recent", "dispersion", "longest_lull_ms", "recovery", "empty")


def roster_fields(old: Old) -> Old:
    kept = {name: old[name] for name in ("ids", "place", "silent_days")}
    days_heard = np.full(len(old["ids"]), BRIEF_DAYS + 1, np.int16)
    return kept | {"days_heard": days_heard, "reviewed_ms": old["day"] * DAY_MS}


def runs_of(old: Old) -> Runs:
    """When a run's latest bad period ended was not kept."""
    return Runs.of(**old)


def hours_of(old_test: Old) -> dict[int, Floats]:
    """The history with its marks, by local hour. Version 1 counted hours from one day later."""
    cycle = old_test["cycle"]
    hours = range(cycle["hour"] - HOURS_KEPT + 1, cycle["hour"] + 1) if cycle["hour"] >= 0 else range(0)
    return {hour + 24: cycle["history"][hour % HOURS_KEPT] for hour in hours}


def traffic_test_of(old: Old) -> TrafficTest:
    count = len(old["recent"])
    hourly = Ring.of(HOURS_KEPT, cells=count, dtype=np.float16)
    for hour, marked in hours_of(old).items():
        # An alarmed hour had no traffic. Set aside, that is stored as -1.
        hourly.put(hour, slice(None), np.where(marked >= 0, marked, np.where(marked == _ALARMED, -1, np.nan)))
    trail, times_s = old["trail"], np.zeros((LENGTH, count), np.uint32)
    places = np.arange(trail["newest"] + 1 - len(trail["times_ms"]), trail["newest"] + 1)
    times_s[places] = np.array(trail["times_ms"], np.int64)[:, None] // SECOND_MS
    observed, expected = trail["values"].swapaxes(0, 1)
    test = TrafficTest.of(
        history=TrafficHistory(hourly, records=TrafficHistory.blank(count)),
        runs=runs_of(old["runs"]),
        trail=Trail.of(observed=observed.T, expected=expected.T, times_s=times_s.T, newest=trail["newest"]),
        counts_per_unit=np.full(count, old["counts_per_unit"], np.float32),
        **{name: old[name] for name in _COPIED},
    )
    # The old evidence was on another scale, so a run that has raised no alarm starts again.
    test.runs.end((~test.runs.alarmed).nonzero()[0])
    return test


def days_off_of(old_test: Old) -> DaysOff:
    """They are worked out from the history, when the next window comes."""
    days_off, cells = DaysOff(), np.arange(len(old_test["recent"]))
    for hour, marked in hours_of(old_test).items():
        if hour % 24 in OFFICE_HOURS:
            days_off.add(hour // 24, cells, marked.astype(np.float32))
    return days_off
