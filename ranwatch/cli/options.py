"""Options that several commands share."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from ranwatch.core.settings import Settings
from ranwatch.monitors.registry import load_settings

TraceArgument = Annotated[Path, typer.Argument(metavar="TRACE", help="A trace folder.", show_default=False)]
ConfigOption = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings, in TOML.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="One setting, such as timezone=Europe/Helsinki. May be repeated."
    ),
]
BrokerOption = Annotated[
    str,
    typer.Option(
        "--broker", metavar="HOST:PORT", envvar="RANWATCH_BROKER", help="Kafka brokers, separated by commas."
    ),
]
HostOption = Annotated[str, typer.Option("--host", metavar="ADDRESS", help="The address to serve on.")]
PortOption = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to serve on.")]
SeedOption = Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same records.")]
RegionsOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only this region. May be repeated.")
]
DEFAULT_BROKER = "127.0.0.1:9092"
LOOPBACK = "127.0.0.1"


def settings_from(config: Path | None, assignments: list[str] | None, trace: Path | None = None) -> Settings:
    return load_settings([config] if config else [], assignments or (), trace=trace)


def with_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose first parameter is `settings` gets `--config` and `--set` in its place."""
    own = list(signature(command).parameters.values())
    if own[0].name != "settings":
        return command

    def run(*, config: ConfigOption = None, assignments: SetOption = None, **options: Any) -> None:
        command(settings_from(config, assignments, options.get("trace")), **options)

    shared = list(signature(run).parameters.values())[:-1]
    run.__doc__, run.__signature__ = command.__doc__, Signature(own[1:] + shared)  # type: ignore[attr-defined]
    return run
