"""`ranwatch plan`"""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from ranwatch.cli.options import TraceArgument
from ranwatch.console.terminal.notes import note, progress
from ranwatch.console.terminal.plan_text import print_advice
from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.monitors.planner.history import plan_from_history
from ranwatch.monitors.planner.settings import PlannerSettings
from ranwatch.producers.trace.reader import Trace


def command(
    settings: Settings,
    trace: TraceArgument,
    outage: Annotated[
        list[str] | None, typer.Option(metavar="CELL", help="The cell to make up for. May be repeated.")
    ] = None,
    small_cells: Annotated[
        bool, typer.Option("--small-cells", help="Say which small cells to keep on.")
    ] = False,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw SINR here (.png, .svg or .pdf), not in a temporary file."),
    ] = None,
) -> None:
    """Advise on tilts around an outage, or on small cells. Nothing in the network is changed."""

    if bool(outage) == small_cells:
        raise InputError("give either --outage CELL or --small-cells")
    if picture and (picture.suffix.lower() not in (".png", ".svg", ".pdf") or not picture.parent.is_dir()):
        raise InputError(f"--picture {picture}: expected a .png, .svg or .pdf file in a folder that exists")

    # Imports and the search make many objects and little garbage, so collect it seldom.
    gc.set_threshold(200_000)

    source = Trace(trace, settings)
    plan = plan_from_history(
        mdt_frames(source), source.cells, outage or (), settings.section("planner", PlannerSettings)
    )
    print_advice(plan.advice)
    if plan.effects:
        from ranwatch.console.terminal.plan_picture import draw

        note(f"SINR before and after: {draw(plan, picture)}")


def mdt_frames(trace: Trace) -> Iterator[pl.DataFrame]:
    if "mdt" not in trace.streams:
        raise InputError(f"{trace.path}: no mdt records, which planning works from")
    with progress("Reading reports") as advance:
        for frame in trace.records("mdt"):
            advance(frame.height)
            yield frame
    if rejected := trace.rejected["mdt"]:
        note(f"Left out {rejected:,} bad records; `ranwatch replay --out DIR` lists them.")
