"""`ranwatch demo`."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from ranwatch.cli.options import LOOPBACK, HostOption, PortOption, SeedOption
from ranwatch.console.demo import DemoRun
from ranwatch.core.settings import Settings
from ranwatch.producers.simulator.simulation import simulation_from


def command(
    settings: Settings,
    once: Annotated[bool, typer.Option("--once", help="Run at full speed, serve nothing, and exit.")] = False,
    scenario: Annotated[
        str, typer.Option(metavar="NAME", help="`ranwatch simulate` lists them.")
    ] = "city-week",
    seed: SeedOption = 0,
    host: HostOption = LOOPBACK,
    port: PortOption = 8080,
) -> None:
    """Watch a simulated city in which cells fail, with no broker."""

    simulation = simulation_from(scenario, seed)
    settings = settings.model_validate(simulation.settings | settings.model_dump(exclude_unset=True))
    run = DemoRun(simulation, settings)
    if once:
        run.play(paced=False)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            run.serve(host, port)
