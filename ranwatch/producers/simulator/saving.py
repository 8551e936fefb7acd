"""Writes a simulation as a trace folder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ranwatch.core.errors import InputError
from ranwatch.core.records import SCHEMAS
from ranwatch.core.settings import Settings
from ranwatch.producers.simulator.simulation import Simulation
from ranwatch.producers.trace.manifest import write_calendar
from ranwatch.producers.trace.reader import trace_files
from ranwatch.producers.trace.writer import TraceWriter
from ranwatch.streams.order import order_column

_MARK = "simulated_by"


def save(
    simulation: Simulation, path: Path, origin: dict[str, Any], advance: Callable[[int, int], None]
) -> int:
    """Replaces an earlier simulation, but never other data. Gives the number of records.

    `advance` is told the simulated milliseconds that each batch added, and their total.
    """
    truth_file = path / "truth.json"
    earlier = truth_file.is_file() and f'"{_MARK}"'.encode() in truth_file.read_bytes()
    if path.exists() and not earlier and any(path.iterdir()):
        raise InputError(f"{path} holds files that are not a simulated trace; choose a new or empty folder")
    tables = {"cells": simulation.cells, "maintenance": simulation.maintenance}
    written, records, reached_ms = set(), 0, simulation.start_ms
    with TraceWriter(path) as writer:
        for stream, table in tables.items():
            if table is not None and table.height:
                writer.append(stream, table)
                written.add(stream)
        for batch in simulation.batches:
            for stream, frame in batch.items():
                if frame.height:
                    writer.append(stream, frame)
                    written.add(stream)
                    records += frame.height
                    step_ms = max(0, frame[order_column(frame)][-1] - reached_ms)
                    advance(step_ms, simulation.end_ms - simulation.start_ms)
                    reached_ms += step_ms
    for stream in set(SCHEMAS) - written:
        for stale in trace_files(path, stream):
            stale.unlink()
    truth_file.write_text(
        json.dumps({_MARK: origin, "checks": []} | simulation.truth, indent=1) + "\n", "utf-8"
    )
    (path / "ranwatch.toml").unlink(missing_ok=True)
    write_calendar(path, Settings.model_validate(simulation.settings))
    return records
