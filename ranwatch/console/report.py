"""The page, saved with its data as one file."""

from collections.abc import Iterable, Mapping
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from ranwatch.console.board import Board
from ranwatch.console.messages import AlertEvent
from ranwatch.console.page import render
from ranwatch.inventory import Cells
from ranwatch.streams.reports import Snapshot


def write_report(
    path: Path,
    cells: Cells,
    alerts: Iterable[Mapping[str, Any]],
    views: Mapping[tuple[str, str], dict[str, Any]],
    snapshot: Snapshot,
) -> None:
    """`alerts` are all events in order; `views` are by region and monitor."""
    board = Board(kept_resolved=inf)
    board.set_cells(cells)
    for event in alerts:
        board.add_event(msgspec.convert(event, AlertEvent))
    board.set_run(snapshot, views)
    path.write_bytes(render(board.changes()))
