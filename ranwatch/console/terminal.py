"""Alerts, notes and progress on a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

_COLOURS = {"critical": "bold red", "major": "red", "minor": "yellow", "info": "cyan", "resolved": "green"}
_WIDTHS = {"time": 20, "state": 8, "severity": 8, "kind": 16}
_WIDE_COLUMNS = 120
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text must not move the cursor or recolour the terminal."""
    return _CONTROL.sub("\ufffd", text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class AlertPrinter:
    """A table on a terminal, JSON Lines in a pipe."""

    def __init__(self) -> None:
        self._headed = False

    def print(self, events: Iterable[dict[str, Any]]) -> None:
        events = list(events)
        if events and sys.stdout.isatty():
            Console().print(self._table(events))
        elif events:
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(events))
            sys.stdout.flush()

    def _table(self, events: list[dict[str, Any]]) -> Table:
        # On a narrow terminal the summary needs the room more, and it tells the kind.
        names = list(_WIDTHS)[: None if Console().width >= _WIDE_COLUMNS else -1]
        fixed = (Column(name, width=_WIDTHS[name], no_wrap=True) for name in names)
        table = Table(
            *fixed, Column("summary", overflow="fold"), box=None, show_header=not self._headed, pad_edge=False
        )
        self._headed = True
        for event in events:
            colour = _COLOURS.get(event["state"]) or _COLOURS.get(event["severity"], "")
            table.add_row(
                *(Text(printable(event[name]), "dim" if name == "time" else colour) for name in names),
                Text(printable(event["summary"])),
            )
        return table


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """A bar on a terminal, and nothing elsewhere. Gives `advance(amount=1, total=None)`."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda amount=1, total=None: bar.update(task, advance=amount, total=total)
