"""Notes, tables and progress on a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich import get_console
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text must not move the cursor or recolour the terminal."""
    return _CONTROL.sub("\ufffd", text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def print_json_lines(values: Iterable[object]) -> None:
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))
    sys.stdout.flush()


def print_csv(text: str) -> None:
    """From Python, since Polars would report a reader that stops early, such as `head`, as an error."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], figures: bool = False) -> None:
    """With `figures`, every column but the first is aligned to the right."""
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for column in table.columns[1:] if figures else ():
        column.justify = "right"
    for row in rows:
        table.add_row(*(Text(printable(value)) for value in row))
    get_console().print(table)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """A bar on a terminal, and nothing elsewhere. Gives `advance(amount=1, total=None)`."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        # Only what is printed through the bar's own console appears above it, and not on its line.
        console=get_console() if sys.stdout.isatty() else Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
    )
    with bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda amount=1, total=None: bar.update(task, advance=amount, total=total)
