"""Version 1 added up one day for the whole region. Now each cell has its own open days."""

from typing import Any

import numpy as np

from ranwatch.core.calendar import DAY_MS, HOUR_MS
from ranwatch.monitors.patterns.local_time import LocalPeriod
from ranwatch.monitors.patterns.open_days import SIGNS_OF_LIFE, OpenDays

_GONE = ("cells", "hour", "period_hours", "today", "idle_night_hours", "serviced_today", "traffic_kpis")


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    new = {name: value for name, value in old.items() if name not in _GONE}
    last_seen = old["history"]["last_seen"]
    new |= {
        "ids": old["cells"],
        "place": np.full((3, len(last_seen)), np.nan),
        "silent_days": (old["day"] - last_seen).astype(np.int16),
    }
    new["day"] = old["day"] if old["hour"] is None else old["day"] - 1
    new["history"] = old["history"] | {
        "period_ms": np.zeros_like(last_seen),
        "last_ended": np.minimum(last_seen, new["day"]),
        "awaits_judgement": np.zeros(len(last_seen), bool),
    }
    if old["catalogue"]:
        # The cells on each neuron are now counted when they are shown.
        new["catalogue"] = {name: value for name, value in old["catalogue"].items() if name != "neuron_cells"}
    new["open_days"] = _open_days(old)
    return new


def _open_days(old: dict[str, Any]) -> OpenDays:
    open_days = OpenDays.blank()
    open_days.select_cells(np.full(len(old["cells"]), -1))
    open_days.select_kpis(np.full(len(old["kpis"]), -1))
    open_days.traffic_kpis = old["traffic_kpis"]
    if old["hour"] is None:
        return open_days

    cells = np.flatnonzero(old["history"]["last_seen"] == old["day"])
    entries, today = open_days.entries(cells, old["day"]), old["today"]
    sums, (periods, hours) = today["sums"][:, cells], today["counts"][:, cells]
    # Only the number of hours was kept, so the day's first hours stand for them.
    closed = open_days.statistics
    closed.moments[:, entries], closed.extremes[:, entries] = sums[1:], today["extremes"][:, cells]
    closed.counted_hours[entries] = _first_bits(hours)
    # The mean of the hour that was open becomes its first row.
    table = np.full((len(cells), len(old["kpis"]) + len(SIGNS_OF_LIFE)), np.nan)
    np.divide(sums[0], periods, out=table[:, : len(old["kpis"])], where=periods > 0)
    period_ms = round(old["period_hours"] * HOUR_MS)
    open_days.add(cells, LocalPeriod(old["day"], old["hour"], 0, period_ms, DAY_MS, False), table.T)
    tallies = open_days.tallies
    tallies["delivered_hours"][entries] = _first_bits(hours.max(initial=0) + 1)
    tallies["idle_night_hours"][entries] = _first_bits(old["idle_night_hours"][cells] / old["period_hours"])
    tallies["in_maintenance"][entries] = old["serviced_today"][cells]
    return open_days


def _first_bits(count: Any) -> Any:
    return (1 << np.asarray(count).astype(np.int64)) - 1
