"""The `ranwatch` command."""

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from ranwatch.errors import InputError

# Each is the function `command` in a module of this package.
COMMANDS = {
    "demo": "demo",
    "replay": "replay",
    "simulate": "simulate",
    "import": "import_files",
    "worker": "worker",
    "publish": "publish",
    "record": "record",
    "alerts": "alerts",
    "console": "console",
    "plan": "plan",
    "compare-models": "compare_models",
    "lists": "lists",
    "regions": "regions",
    "schema": "schema",
}

app = typer.Typer(
    help="A streaming monitor for cellular networks. Start with `ranwatch demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for name, module in COMMANDS.items():
    command = import_module(f"ranwatch.cli.{module}").command
    # Left to itself, Typer cuts a long summary short.
    app.command(name, short_help=(command.__doc__ or "").partition("\n\n")[0])(command)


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


def _in_plain_words(error: Exception) -> str:
    return (
        f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
    )


def main() -> None:
    use_single_threads()
    try:
        app()
    except (InputError, OSError) as error:
        print(f"ranwatch: {_in_plain_words(error)}", file=sys.stderr)
        sys.exit(2)
