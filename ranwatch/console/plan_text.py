"""A plan or a comparison of models as a table on a terminal, and as JSON in a pipe."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ranwatch.console.terminal import printable
from ranwatch.monitors.base import Json

_FIGURES = {
    "cell_users_served": ("The cell's users above -6 dB", ".1%"),
    "served": ("The area's users above -6 dB", ".2%"),
    "prb_per_mbit": ("PRB per megabit", ","),
}


def print_advice(advice: Json) -> None:
    if not sys.stdout.isatty():
        print(json.dumps(advice))
        return
    if "on" in advice:
        _say(f"Keep {len(advice['on'])} small cells on: {', '.join(advice['on'])}.")
        _say(f"Switch {len(advice['changes'])} off.")
    elif advice["changes"]:
        rows = ([c["cell_id"], f"{c['tilt_from']:g}°", f"{c['tilt_to']:g}°"] for c in advice["changes"])
        _table(["Cell", "Tilt now", "Advised"], rows)
    if "reason" in advice:
        _say(f"No changes. {advice['reason']}")
    if figures := advice.get("predicted"):
        rows = (
            [label, *(format(figures[f"{name}_{moment}"], form) for moment in ("before", "after"))]
            for name, (label, form) in _FIGURES.items()
            if f"{name}_before" in figures
        )
        _table([f"Predicted from {advice['reports']:,} reports", "Before", "After"], rows)
    for assumption in advice.get("assumed", ()):
        _say(f"Assumed: {assumption}.")


def print_comparison(comparison: Json) -> None:
    if not sys.stdout.isatty():
        print(json.dumps(comparison))
        return
    rows = (
        [
            ", ".join([model["reduction"], f"{model['ensemble']} {model['regressor']}"]).removeprefix(
                "none, "
            )
            + " (default)" * model["default"],
            f"{model['nrmse']:.4f}",
            f"{1 - model['nrmse']:.1%}",
            f"{model['cpu_s']:.2f}",
        ]
        for model in comparison["models"]
    )
    _table(["Model", "NRMSE", "Accuracy", "CPU s"], rows)
    _say(
        "Target: {target}. Trained on {training_reports:,} reports, tested on {test_reports:,}.".format(
            **comparison
        )
    )
    _say(f"Split by {comparison['split_by']}.")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*(Text(printable(value)) for value in row))
    Console().print(table, "")


def _say(sentence: str) -> None:
    print(printable(sentence))
