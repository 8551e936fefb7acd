"""`ranwatch replay`."""

from pathlib import Path
from typing import Annotated

import typer

from ranwatch.cli.options import ConfigOption, SetOption, TraceArgument, settings_from


def command(
    trace: TraceArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results to this folder.")] = None,
    report: Annotated[bool, typer.Option(help="Write report.html there too.")] = True,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Run every monitor over a trace, with no broker."""
    from ranwatch.cli.replay_run import ReplayRun

    ReplayRun(trace, settings_from(config, assignments, trace), out).run(report)
