"""What a scenario gives, and how scenarios are found."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import polars as pl

from ranwatch.core.calendar import iso
from ranwatch.core.errors import InputError
from ranwatch.core.records import Stream
from ranwatch.producers.simulator import scenarios

Batch = Mapping[Stream, pl.DataFrame]


@dataclass(frozen=True)
class Simulation:
    """A simulated network and its records."""

    cells: pl.DataFrame
    """The inventory, in canonical form."""
    start_ms: int
    end_ms: int
    batches: Iterator[Batch]
    """Canonical frames, made as they are asked for. Each stream is in order of time, or of arrival."""
    truth: dict[str, Any] = field(default_factory=dict)
    """Becomes `truth.json`. No monitor sees it."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Becomes `ranwatch.toml`: `timezone` and `holidays` only."""
    maintenance: pl.DataFrame | None = None


Scenario = Callable[[int], Simulation]
"""Takes a seed. The first line of its docstring describes it to users."""


def expected_event(cell: str, start_ms: int, deadline_ms: int, end_ms: int, **details: Any) -> dict[str, Any]:
    """A fault as `truth.json` has it. An alert must name the cell between the start and the deadline."""
    return {"cell": cell, **details, "start": iso(start_ms), "deadline": iso(deadline_ms), "end": iso(end_ms)}


def alert_check(kind: str, events: list[dict[str, Any]], **details: Any) -> dict[str, Any]:
    """A check of `truth.json`. Unless `details` say otherwise, every event must be found and nothing else."""
    limits = {"find_at_least": len(events), "others_at_most": 0}
    return {"alerts": {"kind": kind, **limits, **details, "events": events}}


def all_scenarios() -> dict[str, Scenario]:
    found: dict[str, Scenario] = {}
    for module in pkgutil.iter_modules(scenarios.__path__, f"{scenarios.__name__}."):
        found |= import_module(module.name).SCENARIOS
    return found


def simulation_from(scenario: str, seed: int) -> Simulation:
    scenarios = all_scenarios()
    if scenario not in scenarios:
        raise InputError(f"no scenario {scenario!r}; choose from {', '.join(sorted(scenarios))}")
    return scenarios[scenario](seed)
