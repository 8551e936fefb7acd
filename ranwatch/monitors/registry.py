"""Finds the monitors, ours included, in the entry-point group `ranwatch.monitors`, and their settings."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS
from ranwatch.core.settings import Settings
from ranwatch.core.settings.sources import parse_assignment, read_settings
from ranwatch.monitors.base import Monitor

MonitorType = type[Monitor[Any, Any]]

# What monitors import only when they first fit, so that a short replay starts quickly.
_LOADED_ON_DEMAND = (
    "holidays",
    "minisom",
    "pymetis",
    "ranwatch.monitors.planner.compensation",
    "river.drift",
    "scipy.cluster.hierarchy",
    "sklearn.cluster",
    "sklearn.ensemble",
    "tensorly.decomposition",
)


@cache
def installed() -> Mapping[str, MonitorType]:
    """Every monitor by name. One that cannot be loaded is logged and left out."""
    monitors: dict[str, MonitorType] = {}
    for entry in sorted(entry_points(group="ranwatch.monitors"), key=_ours_first):
        try:
            if entry.name in monitors or entry.name in Settings.model_fields:
                raise ValueError("its name is taken")
            monitors[entry.name] = _checked(entry.name, entry.load())
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            logging.getLogger("ranwatch").error(
                "The monitor %s (%s) cannot be loaded and is left out: %s", entry.name, entry.value, cause
            )
    return monitors


def enabled(settings: Settings) -> list[MonitorType]:
    """The monitors that these settings switch on."""
    names = list(installed())
    if unknown := set(settings.monitors) - set(names):
        raise InputError(f"setting monitors: no {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    return [monitor for name, monitor in installed().items() if name in (settings.monitors or names)]


def load_settings(
    files: Iterable[Path] = (),
    assignments: Iterable[str] = (),
    values: Settings | Mapping[str, Any] | None = None,
    trace: Path | None = None,
) -> Settings:
    """From weakest to strongest: the trace's ranwatch.toml, `files`, variables, `--set` and `values`."""
    own = [trace / "ranwatch.toml"] if trace and (trace / "ranwatch.toml").is_file() else []
    given = values.model_dump(exclude_unset=True) if isinstance(values, Settings) else values or {}
    return read_settings([*own, *files], [*map(parse_assignment, assignments), *given.items()], _sections)


def _sections() -> dict[str, Any]:
    return {name: (monitor.settings_type, monitor.settings_type()) for name, monitor in installed().items()}


def load_everything() -> None:
    """For a runner with threads: SciPy can deadlock when two of them import it for the first time."""
    installed()
    for module in _LOADED_ON_DEMAND:
        import_module(module)


def _ours_first(entry: EntryPoint) -> tuple[bool, str]:
    return not entry.module.startswith("ranwatch."), entry.name


def _checked(name: str, monitor: Any) -> MonitorType:
    if not (isinstance(monitor, type) and issubclass(monitor, Monitor)):
        raise TypeError("it is not a subclass of ranwatch.Monitor")
    if monitor.name != name:
        raise ValueError(f"the class is named {monitor.name!r}, and its entry point must be too")
    if monitor.stream not in DATA_STREAMS:
        raise ValueError(f"its stream must be one of {', '.join(DATA_STREAMS)}")
    # A missing method or a field without a default shows here, and not on the first record.
    monitor(Settings(), monitor.state_type())
    return monitor
