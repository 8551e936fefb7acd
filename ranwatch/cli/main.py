"""The `ranwatch` command."""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from ranwatch.core.errors import InputError

# By name: the module of this package, with its function unless that is `command`, and the line for `--help`.
COMMANDS = {
    "demo": ("demo", "Watch a simulated city in which cells fail, with no broker."),
    "replay": ("replay", "Run every monitor over a trace, with no broker."),
    "simulate": ("simulate", "Write a simulated trace with its truth.json."),
    "import": ("import_files", "Turn operators' files into a trace."),
    "worker": ("worker", "Analyse the Kafka topics and publish alerts."),
    "publish": ("publish", "Send a trace to Kafka, inventory first, or the files that arrive in a folder."),
    "record": ("record", "Save the live topics as a trace."),
    "alerts": ("alerts", "Print the alert topic from its start."),
    "incidents": ("incidents", "Print the incidents, worst first."),
    "ack": ("incidents:ack", "Say that someone has taken an incident."),
    "dismiss": ("incidents:dismiss", "Say that an incident was no fault."),
    "maintenance": ("maintenance", "Plan, list or end work during which cells raise no alert."),
    "console": ("console", "Serve the web page over all regions, and forward to Alertmanager."),
    "plan": ("plan", "Advise on tilts around an outage, or on small cells."),
    "compare-models": ("compare_models", "Compare the regressors that predict PRB per megabit."),
    "lists": ("lists", "List neighbours, PCI conflicts, carriers that could sleep and more."),
    "regions": ("regions", "Propose regions of neighbouring sites."),
    "schema": ("schema", "Print the JSON Schema of records and alerts."),
}
_STYLE: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
}


class _LazyCommands(TyperGroup):
    """Imports a command's module only when that command runs, so that `--help` is quick."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in COMMANDS:
            # Loading leaves no garbage, and looking for some would be an eighth of its time.
            gc.disable()
            from ranwatch.cli.options import with_settings_options

            module, _, function = COMMANDS[args[0]][0].partition(":")
            command = getattr(import_module(f"ranwatch.cli.{module}"), function or "command")
            gc.freeze()
            gc.enable()
            loaded = typer.Typer(**_STYLE)
            loaded.command(args[0])(with_settings_options(command))
            self.add_command(typer.main.get_command(loaded))
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyCommands,
    help="A streaming monitor for cellular networks. Start with `ranwatch demo`.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    **_STYLE,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ranwatch {version('ranwatch')}")
        raise typer.Exit


@app.callback()
def _general_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def use_single_threads() -> None:
    """Before NumPy and Polars load. A window's arrays are small: pools cost more CPU than they save."""
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(pool, "1")


def main() -> None:
    use_single_threads()
    try:
        app()
    except (InputError, OSError) as error:
        text = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        print(f"ranwatch: {text}", file=sys.stderr)
        sys.exit(2)
