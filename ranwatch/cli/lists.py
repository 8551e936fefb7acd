"""`ranwatch lists`."""

import sys
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from ranwatch.api.run import replay_trace
from ranwatch.cli.options import TraceArgument
from ranwatch.console.exporters.replay_folder import spreadsheet_safe
from ranwatch.console.terminal.notes import note, print_csv, print_table, progress
from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.monitors.clusters.lists import LISTS, about_cell
from ranwatch.producers.trace.reader import Trace

_MOST_ROWS_ON_A_TERMINAL = 200
Tables = dict[str, pl.DataFrame]


def command(
    settings: Settings,
    trace: TraceArgument,
    name: Annotated[
        str | None, typer.Argument(metavar="LIST", help=f"The list to print: {', '.join(LISTS)}.")
    ] = None,
    cell: Annotated[str | None, typer.Option(metavar="ID", help="Only the rows that name this cell.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write every list here, as CSV.")] = None,
) -> None:
    """List neighbours, PCI conflicts, carriers that could sleep and more, from a trace's handovers."""

    name = name and name.replace("-", "_")
    if name is not None and name not in LISTS:
        raise InputError(f"there is no list {name!r}; choose from {', '.join(LISTS)}")

    if out:
        out.mkdir(parents=True, exist_ok=True)
    tables = lists_of(trace, settings)
    if cell is not None:
        tables = about_cell(tables, cell)
    if out:
        for one, table in tables.items():
            spreadsheet_safe(table).write_csv(out / f"{one}.csv")
        note(f"The lists are in {out}.")
    rows = [tables[one].height for one in LISTS]
    print_list(
        tables[name] if name else pl.DataFrame({"list": [*LISTS], "rows": rows, "what": [*LISTS.values()]})
    )


def lists_of(path: Path, settings: Settings) -> Tables:
    trace = Trace(path, settings.model_copy(update={"monitors": ("clusters",)}))
    if "handovers" not in trace.streams:
        raise InputError(f"{path}: no handovers file, which the lists are made from")
    trace.streams = ["handovers"]
    with progress("Reading handovers") as advance:
        result = replay_trace(trace, on_progress=advance, keep_history=False)
        if "clusters" not in result.tables:
            raise InputError(f"no usable handovers: {trace.first_refusals.get('handovers', path)}")
    for sentence in result.notes:
        note(sentence)
    return result.tables


def print_list(table: pl.DataFrame) -> None:
    """Aligned on a terminal, CSV in a pipe."""
    if not sys.stdout.isatty():
        print_csv(spreadsheet_safe(table).write_csv())
        return
    print_table(table.columns, table.head(_MOST_ROWS_ON_A_TERMINAL).cast(pl.String).fill_null("").iter_rows())
    if (hidden := table.height - _MOST_ROWS_ON_A_TERMINAL) > 0:
        note(f"And {hidden:,} more rows; --out DIR or a pipe gives them all.")
