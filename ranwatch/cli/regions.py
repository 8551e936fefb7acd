"""`ranwatch regions`."""

from pathlib import Path
from typing import Annotated

import typer

from ranwatch.cli.options import TraceArgument
from ranwatch.console.terminal.notes import note, print_csv, progress
from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings
from ranwatch.formats.json_lines import with_iso_times
from ranwatch.monitors.clusters.regions import inventory_with_regions, summed_relations
from ranwatch.producers.trace.reader import Trace


def command(
    settings: Settings,
    trace: TraceArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new CSV file. Unset: standard output.")
    ] = None,
    size: Annotated[int, typer.Option(metavar="CELLS", min=1, help="The cells in a region, roughly.")] = 3000,
) -> None:
    """Propose regions of neighbouring sites, and write the cells with a region column."""

    if out and out.exists():
        raise InputError(f"{out} exists; choose a new file, and put it in place once you have read it")

    source = Trace(trace, settings)
    cells = source.cells
    if problem := source.first_refusals.get("cells"):
        raise InputError(f"{problem}; mend it first, or the new file would lack that row")
    with progress("Reading handovers") as advance:
        frames = source.records("handovers") if "handovers" in source.streams else ()
        relations = summed_relations(frames, advance)
    table, notes = inventory_with_regions(cells, relations, size)
    if out:
        with_iso_times(table).write_csv(out)
    else:
        print_csv(with_iso_times(table).write_csv())
    for sentence in notes:
        note(sentence)
    if blanked := source.blanked["cells"]:
        note(f"{blanked:,} unusable values of the inventory are empty in the new file.")
    if rejected := source.rejected["handovers"]:
        note(f"Left out {rejected:,} bad handover records; `ranwatch replay --out DIR` lists them.")
