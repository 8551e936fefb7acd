"""`ranwatch lists`."""

from pathlib import Path
from typing import Annotated

import typer

from ranwatch.cli.options import ConfigOption, SetOption, TraceArgument, settings_from

LISTS = {
    "clusters": "Each cell's cluster",
    "compensation_neighbours": "Cells that overlap a cell most, to cover for it in an outage",
    "offload_neighbours": "Cells that a cell's users reach most, to take its load",
    "pci_conflicts": "PCI collisions and confusions on one frequency",
    "missing_relations": "Neighbour relations that are likely missing",
    "unused_relations": "Neighbour relations that carry next to nothing",
    "sleep_candidates": "Carriers that could sleep because others cover them",
    "aggregation_sets": "Partners on other frequencies, for carrier aggregation",
    "coordination_sets": "Partners on the same frequency, for CoMP, distributed MIMO and SFN",
    "tracking_areas": "Handovers that cross tracking areas, beside those that cross clusters",
    "tracking_area_borders": "The same for each border between tracking areas",
}


def command(
    trace: TraceArgument,
    name: Annotated[
        str | None, typer.Argument(metavar="LIST", help=f"The list to print: {', '.join(LISTS)}.")
    ] = None,
    cell: Annotated[str | None, typer.Option(metavar="ID", help="Only the rows that name this cell.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write every list here, as CSV.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """List neighbours, PCI conflicts, carriers that could sleep and more, from a trace's handovers."""
    from ranwatch.errors import InputError

    name = name and name.replace("-", "_")
    if name is not None and name not in LISTS:
        raise InputError(f"there is no list {name!r}; choose from {', '.join(LISTS)}")

    import polars as pl

    from ranwatch.cli.lists_run import about_cell, lists_of, print_list, write_lists

    if out:
        out.mkdir(parents=True, exist_ok=True)
    tables = lists_of(trace, settings_from(config, assignments, trace))
    if cell is not None:
        tables = about_cell(tables, cell)
    if out:
        write_lists(tables, out)
    rows = [tables[one].height for one in LISTS]
    print_list(
        tables[name] if name else pl.DataFrame({"list": [*LISTS], "rows": rows, "what": [*LISTS.values()]})
    )
