"""Choosing which columns of a table name its cells."""

import re
from collections.abc import Collection
from functools import partial

import polars as pl

from ranwatch.formats.vendors.objects import ObjectNames, local_cell_id
from ranwatch.formats.vendors.sources import Source
from ranwatch.producers.importers.recognition import Recogniser

_LOCAL_NUMBER = "^[0-9]{1,3}$"
_NR_NODE = re.compile("gnodeb|gnb|nrbts", re.IGNORECASE)
_NR = r"(?i)^(5g|nr)"
_NODE_FIELDS = {"cell_id": "node", "source_cell_id": "node", "target_cell_id": "target_node"}


def cell_sources(table: Recogniser, taken: Collection[str]) -> list[Source]:
    """The source of the cells' ids, and then those of their other names and numbers.

    A cell's number within its node gives way to a name, which site plans and counter files also have.
    """
    found = table.candidates("cell_id", taken=taken)
    found = [source for source in found if table.has_values(source)] or found[:1]
    if not found:
        return []
    table.refuse_differing_twin("cell_id", found[0])
    is_local = [table.mostly(source, _LOCAL_NUMBER) for source in found]
    whole = [
        with_node(table, "cell_id", source) if local else source
        for source, local in zip(found, is_local, strict=True)
    ]
    best = whole[0] or found[0]
    if is_local[0] and found[0].columns != ("cell_id",):
        names = (source for source, local in zip(found, is_local, strict=True) if not local)
        best = next((name for name in names if _tells_as_much(table, name, best)), best)
    return [best, *(source for source in whole if source and source is not best and source.columns)]


def with_node(table: Recogniser, field: str, cell: Source) -> Source | None:
    """Joins a cell number such as 1 or 48 to its node, since it is unique only within the node."""
    node = table.best(_NODE_FIELDS[field])
    parent = node or (table.best("site") if field == "cell_id" else None)
    if not (parent and table.has_values(parent) and table.mostly(cell, _LOCAL_NUMBER)):
        return None
    technology = table.best("technology") if field == "cell_id" else None
    is_nr = technology.value.str.contains(_NR) if technology else pl.lit(bool(_NR_NODE.search(str(parent))))
    ids = [pl.format(local_cell_id("{}", name, "{}"), parent.value, cell.value) for name in ("NR", "LTE")]
    columns = parent.columns + cell.columns + (technology.columns if technology else ())
    joined = Source(pl.when(is_nr).then(ids[0]).otherwise(ids[1]), columns, f"{parent} and {cell}")
    is_repeated = _distinct(table, joined) > _distinct(table, cell)
    # A vendor's cell number beside its node is local even in the export of a single node.
    return joined if is_repeated or (node and field not in map(str.lower, cell.columns)) else None


def object_sources(table: Recogniser, objects: ObjectNames, stream: str) -> dict[str, Source]:
    """The fields that a column of distinguished names gives, as in Huawei's pmresult files."""
    column = table.best("object")
    if column is None or not table.mostly(column, "[=/]"):
        return {}
    parts = {"cell_id": "cell", "site_id": "site"}
    if stream == "handovers":
        parts = {"source_cell_id": "cell", "target_cell_id": "target"}
    return {
        field: Source(
            column.value.map_batches(partial(_part_of_names, objects, stream, part), pl.String),
            column.columns,
            f"the {part} in {column}",
            packed=True,
        )
        for field, part in parts.items()
    }


def _part_of_names(objects: ObjectNames, stream: str, part: str, names: pl.Series) -> pl.Series:
    distinct = names.drop_nulls().unique()
    cells = (objects.cell_of("", "", name) for name in distinct)
    parts = [
        getattr(cell, part) if cell and bool(cell.target) == (stream == "handovers") else None
        for cell in cells
    ]
    return names.replace_strict(
        distinct, pl.Series(parts, dtype=pl.String), default=None, return_dtype=pl.String
    )


def _tells_as_much(table: Recogniser, name: Source, number: Source) -> bool:
    is_complete = table.values(name).count() >= table.values(number).count()
    return is_complete and _distinct(table, name) >= _distinct(table, number)


def _distinct(table: Recogniser, source: Source) -> int:
    return table.values(source).drop_nulls().n_unique()
