"""`ranwatch compare-models`"""

from time import process_time
from typing import Annotated

import typer

from ranwatch.cli.options import TraceArgument
from ranwatch.cli.plan import mdt_frames
from ranwatch.console.terminal.notes import progress
from ranwatch.console.terminal.plan_text import print_comparison
from ranwatch.core.settings import Settings
from ranwatch.models.planning.qos import RECIPES
from ranwatch.monitors.planner.comparison import compare, sample_of
from ranwatch.producers.trace.reader import Trace


def command(
    settings: Settings,
    trace: TraceArgument,
    reports: Annotated[
        int, typer.Option(metavar="N", min=100, max=20_000, help="How many reports to sample.")
    ] = 4000,
) -> None:
    """Compare the regressors that predict PRB per megabit, on users that they were not trained on."""

    frames = mdt_frames(Trace(trace, settings))
    sample = sample_of(frames, reports)
    with progress("Training models", len(RECIPES)) as advance:
        comparison = compare(sample, RECIPES, process_time, advance)
    print_comparison(comparison)
