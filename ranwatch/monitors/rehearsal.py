"""Runs the monitors that have compiled loops on a made-up feed, so that real records find those ready.

A worker does this as it starts. `python -m ranwatch.monitors.rehearsal` does it after an installation.
"""

from collections.abc import Iterable
from itertools import count, permutations

import polars as pl

from ranwatch.core.calendar import DAY_MS, epoch_ms
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.registry import MonitorType, installed

_CELLS = [str(number) for number in range(12)]
_START_MS = epoch_ms("2026-01-05T00:00Z")
_DAYS = 3
_STEPS, _STEP_MS = 4, 5000


def rehearse(monitors: Iterable[MonitorType]) -> None:
    """Leaves out the monitors of other packages, which may not expect it."""
    sources, targets = zip(*permutations(_CELLS, 2), strict=True)
    relations = pl.DataFrame({"source_cell_id": sources, "target_cell_id": targets})
    kpis = pl.DataFrame({"cell_id": _CELLS}).with_columns(users=5.0, dl_volume=9.0, cqi=9.0)
    feeds = {
        "kpis": _windows("kpis", [kpis] * _DAYS, DAY_MS),
        "handovers": _windows("handovers", [relations.with_columns(attempts=9, successes=9)] * _DAYS, DAY_MS),
        "sinr": _windows("sinr", map(_two_convoys, range(_STEPS)), _STEP_MS),
    }
    for monitor_type in monitors:
        if monitor_type.stream in feeds and monitor_type.__module__.startswith("ranwatch."):
            monitor = monitor_type(Settings(), monitor_type.state_type())
            first, *others = feeds[monitor_type.stream]
            monitor.learn_history(first)
            for window in others:
                monitor.assess(window)
            monitor.status()


def _windows(stream: str, tables: Iterable[pl.DataFrame], length_ms: int) -> list[Window]:
    return [
        Window(start_ms, start_ms + length_ms, canonical(stream, table.with_columns(time_ms=start_ms)))
        for start_ms, table in zip(count(_START_MS, length_ms), tables)
    ]


def _two_convoys(step: int) -> pl.DataFrame:
    """Each enters another cell at every step."""
    cells = [_CELLS[step]] * 4 + [_CELLS[-1 - step]] * 4
    return pl.DataFrame({"ue_id": list("abcdefgh"), "cell_id": cells}).with_columns(sinr_db=9.0)


if __name__ == "__main__":
    rehearse(installed().values())
