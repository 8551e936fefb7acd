"""Runs the counter monitors on a few made-up days, so that real records find their loops compiled.

A worker does this as it starts. `python -m ranwatch.monitors.rehearsal` does it after an installation.
"""

from collections.abc import Iterable
from itertools import permutations

import polars as pl

from ranwatch.core.calendar import DAY_MS, epoch_ms
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.registry import MonitorType, installed

_CELLS = [str(number) for number in range(12)]
_START_MS = epoch_ms("2026-01-05T00:00Z")
_DAYS = 3


def rehearse(monitors: Iterable[MonitorType]) -> None:
    """Leaves out the monitors of other packages, which may not expect it."""
    sources, targets = zip(*permutations(_CELLS, 2), strict=True)
    relations = pl.DataFrame({"source_cell_id": sources, "target_cell_id": targets})
    samples = {
        "kpis": pl.DataFrame({"cell_id": _CELLS}).with_columns(users=5.0, dl_volume=9.0, cqi=9.0),
        "handovers": relations.with_columns(attempts=9, successes=9),
    }
    for monitor_type in monitors:
        if monitor_type.stream in samples and monitor_type.__module__.startswith("ranwatch."):
            monitor, stream = monitor_type(Settings(), monitor_type.state_type()), monitor_type.stream
            for day in range(_DAYS):
                start_ms = _START_MS + day * DAY_MS
                records = canonical(stream, samples[stream].with_columns(time_ms=start_ms))
                take = monitor.assess if day else monitor.learn_history
                take(Window(start_ms, start_ms + DAY_MS, records))
            monitor.status()


if __name__ == "__main__":
    rehearse(installed().values())
