"""The `ranwatch` command."""

import os
import sys
from importlib import import_module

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
)
for name, module in COMMANDS.items():
    app.command(name)(import_module(f"ranwatch.cli.{module}").command)


def use_single_threads() -> None:
    """Before NumPy and Polars load. A window's arrays are small: pools cost more CPU than they save."""
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(pool, "1")


def main() -> None:
    use_single_threads()
    try:
        app()
    except (InputError, OSError) as error:
        print(f"ranwatch: {error}", file=sys.stderr)
        sys.exit(2)
