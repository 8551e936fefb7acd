"""`ranwatch demo`."""

from contextlib import suppress
from typing import Annotated

import typer

from ranwatch.cli.options import LOOPBACK, ConfigOption, HostOption, PortOption, SetOption, settings_from


def command(
    once: Annotated[bool, typer.Option("--once", help="Run at full speed, serve nothing, and exit.")] = False,
    scenario: Annotated[str, typer.Option(help="`ranwatch simulate` lists them.")] = "city",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same run.")] = 0,
    host: HostOption = LOOPBACK,
    port: PortOption = 8080,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Watch a simulated city in which cells fail, with no broker."""
    from ranwatch.cli.demo_run import DemoRun
    from ranwatch.errors import InputError
    from ranwatch.producers.simulator.simulation import all_scenarios

    given = settings_from(config, assignments)
    scenarios = all_scenarios()
    if scenario not in scenarios:
        raise InputError(f"no scenario {scenario!r}; choose from {', '.join(sorted(scenarios))}")
    simulation = scenarios[scenario](seed)
    run = DemoRun(
        simulation, given.model_validate(simulation.settings | given.model_dump(exclude_unset=True))
    )
    if once:
        run.play(paced=False)
    else:
        with suppress(KeyboardInterrupt):
            run.serve(host, port)
