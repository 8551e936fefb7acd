"""The measurement reports of an MRO file (`bulkPmMrDataFile`), as a table with a row for each neighbour."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter

import polars as pl

from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.header import unique_names
from ranwatch.formats.tables.table import (
    LINE,
    MAX_COLUMNS,
    PROBLEM,
    Table,
    UnknownColumnsError,
    rows_per_frame,
)
from ranwatch.formats.vendors.objects import cell_id_of_eci, local_cell_id
from ranwatch.formats.xml_files.own_elements import own_children, own_elements
from ranwatch.formats.xml_files.parsing import Element, invalid, local_name, text_of

_OF_THE_OBJECT = ["time", "cell_id", "ue_id", "report"]
_SERVING_RSRP = re.compile(r"Sc(SS)?RSRP$", re.IGNORECASE)
_INDEX = re.compile(r"(Lte|NR)[SN]c(?:SS)?(?:RSRP|RSRQ|SINR)$|LteScPHR$", re.IGNORECASE)

Row = tuple[list[str], str | None, str | None, str | None, int, object, str]
"""The names of its values, `_OF_THE_OBJECT`, its line, and the values with spaces between them."""


def mro_table(file: InputFile) -> Table:
    first = next(_rows(file), None)
    if first is None:
        raise UnknownColumnsError(
            f"{file}: no report has a serving RSRP; MRO files are read, MRS files are not"
        )
    written = first[0]
    names = unique_names([*_OF_THE_OBJECT, *written])

    def frames(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        for own_names, rows in groupby(_rows(file), itemgetter(0)):
            while batch := [row[1:] for row in islice(rows, rows_per_frame(len(own_names)) // 4)]:
                yield _frame(batch, own_names, dict(zip(names[len(_OF_THE_OBJECT) :], written, strict=True)))

    indices = ((name, _INDEX.search(name)) for name in names)
    units = {name: f"{(match[1] or 'phr').lower()}-index" for name, match in indices if match}
    return Table(str(file), names, frames, subheadings=units)


def _frame(rows: Sequence[tuple[object, ...]], own_names: list[str], columns: dict[str, str]) -> pl.DataFrame:
    schema = dict.fromkeys(_OF_THE_OBJECT, pl.String) | {LINE: pl.Int64, "_values": pl.String}
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    values = frame.drop_in_place("_values").str.replace_all(r"\s+", " ").str.split(" ")
    places = {name: place for place, name in enumerate(own_names)}
    problem = pl.lit(f"a <v> does not have the {len(own_names)} values that <smr> names")
    return frame.with_columns(
        *(
            values.list.get(places.get(written, MAX_COLUMNS), null_on_oob=True)
            .replace("NIL", None)
            .alias(name)
            for name, written in columns.items()
        ),
        pl.when(values.list.len() != len(own_names)).then(problem).alias(PROBLEM),
    )


def _rows(file: InputFile) -> Iterator[Row]:
    names: list[str] = []
    for number, element in enumerate(own_elements(file, "object", {"smr": "measurement"})):
        if local_name(element) == "smr":
            names = text_of(element).split()
            if len(names) > MAX_COLUMNS:
                raise invalid(file, element, f"more than the limit of {MAX_COLUMNS:,} columns")
            # Other sections hold packet losses, interference and histograms.
            names = names if any(map(_SERVING_RSRP.search, names)) else []
        elif names:
            given = _attributes(element)
            user = given.get("mmeues1apid") or given.get("amfuengapid")
            if user and "mmecode" in given:
                user = f"{given.get('mmegroupid', '')}-{given['mmecode']}-{user}"
            described = (names, given.get("timestamp"), _cell(element, given), user, number)
            yield from ((*described, v.sourceline, text_of(v)) for v in own_children(element, "v"))


def _attributes(element: Element) -> dict[str, str]:
    """ZTE writes "MR." before each name."""
    return {str(name).lower().removeprefix("mr."): str(value).strip() for name, value in element.items()}


def _cell(element: Element, given: dict[str, str]) -> str | None:
    """The id is a cell identity or the cell's number in its node. Some vendors add ":EARFCN:subframe"."""
    cell = (given.get("id") or given.get("objectid") or "").partition(":")[0]
    node = next(element.iterancestors("{*}eNB", "{*}gNB"), None)
    if node is None or not (cell.isascii() and cell.isdecimal() and len(cell) < 20):
        return cell or None
    is_lte, of_node = local_name(node) == "eNB", _attributes(node)
    if int(cell) < 256 and (node_id := of_node.get("id") or of_node.get("enbid")):
        return local_cell_id(node_id, "LTE" if is_lte else "NR", cell)
    return cell_id_of_eci(int(cell)) if is_lte else cell
