"""Every monitor. Modules load when their stream first has data."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ranwatch.errors import InputError
from ranwatch.monitors.base import Monitor
from ranwatch.records import Stream
from ranwatch.settings import Settings


@dataclass(frozen=True)
class Registration:
    name: str
    """Also its module in this package and its section of the settings."""
    class_name: str
    stream: Stream
    slow: bool = False
    """It fits models for seconds at a time, so it runs apart from the stream's outage monitor."""
    topic: str | None = None
    """The compacted topic that holds `Monitor.current`."""

    def load(self) -> type[Monitor[Any]]:
        monitor: type[Monitor[Any]] = getattr(
            import_module(f"ranwatch.monitors.{self.name}"), self.class_name
        )
        return monitor


REGISTRY = (
    Registration("sleeping_cells", "SleepingCellMonitor", "mdt"),
    Registration("planner", "PlannerMonitor", "mdt"),
    Registration("kpi_outages", "KpiOutageMonitor", "kpis"),
    Registration("patterns", "PatternMonitor", "kpis", slow=True, topic="patterns"),
    Registration("handover_outages", "HandoverOutageMonitor", "handovers"),
    Registration("clusters", "ClusterMonitor", "handovers", slow=True, topic="clusters"),
    Registration("mobility", "MobilityMonitor", "sinr", topic="groups"),
)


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


def enabled(settings: Settings) -> list[Registration]:
    names = [entry.name for entry in REGISTRY]
    if unknown := set(settings.monitors) - set(names):
        raise InputError(f"setting monitors: no {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    return [entry for entry in REGISTRY if entry.name in (settings.monitors or names)]


def load_everything(settings: Settings) -> None:
    """For a runner with threads: SciPy can deadlock when two of them import it for the first time."""
    for entry in enabled(settings):
        entry.load()
    for module in _LOADED_ON_DEMAND:
        import_module(module)
