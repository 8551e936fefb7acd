"""`ranwatch compare-models`"""

from typing import Annotated

import typer

from ranwatch.cli.options import ConfigOption, SetOption, TraceArgument, settings_from


def command(
    trace: TraceArgument,
    reports: Annotated[
        int, typer.Option(metavar="N", min=100, max=20_000, help="How many reports to sample.")
    ] = 4000,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Compare the regressors that predict PRB per megabit, on users that they were not trained on."""
    from ranwatch.cli.plan_run import mdt_frames
    from ranwatch.console.plan_comparison import compare, sample_of
    from ranwatch.console.plan_text import print_comparison
    from ranwatch.producers.trace.reader import Trace

    frames = mdt_frames(Trace(trace, settings_from(config, assignments, trace)))
    print_comparison(compare(sample_of(frames, reports)))
