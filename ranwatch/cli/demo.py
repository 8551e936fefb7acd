"""`ranwatch demo`."""

from contextlib import suppress
from typing import Annotated

import typer

from ranwatch.cli.options import (
    LOOPBACK,
    ConfigOption,
    HostOption,
    PortOption,
    SeedOption,
    SetOption,
    settings_from,
    simulation_from,
)


def command(
    once: Annotated[bool, typer.Option("--once", help="Run at full speed, serve nothing, and exit.")] = False,
    scenario: Annotated[
        str, typer.Option(metavar="NAME", help="`ranwatch simulate` lists them.")
    ] = "city-week",
    seed: SeedOption = 0,
    host: HostOption = LOOPBACK,
    port: PortOption = 8080,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Watch a simulated city in which cells fail, with no broker."""
    from ranwatch.cli.demo_run import DemoRun

    given = settings_from(config, assignments)
    simulation = simulation_from(scenario, seed)
    settings = given.model_validate(simulation.settings | given.model_dump(exclude_unset=True))
    run = DemoRun(simulation, settings)
    if once:
        run.play(paced=False)
    else:
        with suppress(KeyboardInterrupt):
            run.serve(host, port)
