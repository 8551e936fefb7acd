"""`ranwatch regions`."""

from pathlib import Path
from typing import Annotated

import typer

from ranwatch.cli.options import ConfigOption, SetOption, TraceArgument, settings_from


def command(
    trace: TraceArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV file. Unset: standard output.")
    ] = None,
    size: Annotated[int, typer.Option(metavar="CELLS", min=1, help="The cells in a region, roughly.")] = 3000,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Propose regions of neighbouring sites, and write the cells with a region column."""
    from ranwatch.cli.regions_run import write_regions

    write_regions(trace, settings_from(config, assignments, trace), size, out)
