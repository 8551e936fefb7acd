"""`ranwatch plan`"""

import gc
from pathlib import Path
from typing import Annotated

import typer

from ranwatch.cli.options import ConfigOption, SetOption, TraceArgument, settings_from


def command(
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
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Advise on tilts around an outage, or on small cells. Nothing in the network is changed."""
    from ranwatch.errors import InputError

    if bool(outage) == small_cells:
        raise InputError("give either --outage CELL or --small-cells")
    if picture and (picture.suffix.lower() not in (".png", ".svg", ".pdf") or not picture.parent.is_dir()):
        raise InputError(f"--picture {picture}: expected a .png, .svg or .pdf file in a folder that exists")

    # Imports and the search make many objects and little garbage, so collect it seldom.
    gc.set_threshold(200_000)
    from ranwatch.cli.plan_run import plan_outage, plan_switching, present

    settings = settings_from(config, assignments, trace)
    present(plan_outage(trace, outage, settings) if outage else plan_switching(trace, settings), picture)
