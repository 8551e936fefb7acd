"""The `meas` elements of a TS 32.423 trace file, as a table with a row for each cell in each report.

The format marks neither where a report ends nor which cell serves. A report is taken to be one user's
measurements within 0.1 s, which is under the shortest reporting interval, and its first cell to be serving.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from math import inf, isfinite

import polars as pl

from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.table import LINE, Table, UnknownColumnsError, rows_per_frame
from ranwatch.formats.vendors.names import name_key
from ranwatch.formats.xml_files.own_elements import own_elements
from ranwatch.formats.xml_files.parsing import (
    Element,
    invalid,
    local_name,
    text_of,
    time_ms,
)

_QUANTITIES = {"rsrp": "rsrp", "rsrq": "rsrq", "sinr": "sinr", "powerheadroom": "phr"}
_SCHEMA = {
    "time": pl.Float64,
    **dict.fromkeys(["ue_id", "cell_id", "report", "is_serving", *_QUANTITIES.values()], pl.String),
    LINE: pl.Int64,
}
_REPORT_S = 0.1
_MAX_CELLS_IN_A_REPORT = 64
_LOWEST_RSRP_INDEX = -17
_PARENTS = {"fileSender": "fileHeader", "traceCollec": "fileHeader", "traceRecSession": "traceCollecFile"}
_PARENTS |= dict.fromkeys(["ue", "msg"], "traceRecSession")

Row = dict[str, object]


def trace_table(file: InputFile, timezone: str) -> Table:
    sender: dict[str, str] = {}
    first = next((row for row in _rows(file, timezone, sender) if "rsrp" in row), None)
    if first is None:
        raise UnknownColumnsError(
            f"{file}: no meas element holds an RSRP. The messages of a trace are in ASN.1, which is not read"
        )
    level = pl.Series([first["rsrp"]]).cast(pl.Float64, strict=False).fill_null(0).item()
    is_nr = "gnb" in sender.get("elementType", "").lower()
    units = dict.fromkeys(["rsrp", "rsrq", "sinr"], "nr-index" if is_nr else "lte-index") | {
        "phr": "phr-index"
    }

    def frames(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        rows = _rows(file, timezone, {})
        while batch := list(islice(rows, rows_per_frame(len(_SCHEMA)) // 4)):
            yield pl.from_dicts(batch, _SCHEMA)

    # Only LTE's scale of power headroom is known.
    names = [name for name in _SCHEMA if name != LINE and not (is_nr and name == "phr")]
    return Table(str(file), names, frames, subheadings=units if level >= _LOWEST_RSRP_INDEX else {})


def _rows(file: InputFile, timezone: str, sender: dict[str, str]) -> Iterator[Row]:
    """Fills `sender` with the attributes of the file's sender."""
    begin, user, report_s, reports = "", None, -inf, 0
    cells: dict[str | None, Row] = {}
    for element in own_elements(file, "meas", _PARENTS):
        match local_name(element):
            case "fileSender":
                sender.update(element.items())  # type: ignore[arg-type]
            case "traceCollec":
                begin = element.get("beginTime", "")
            case "ue":
                user = element.get("idValue")
            case "traceRecSession":
                user, report_s = None, -inf
            case "meas" if quantity := _QUANTITIES.get(name_key(element.get("name", ""))):
                time_s, cell = _time_s(file, element, begin, timezone), element.get("targetCell")
                is_repeat = quantity in cells.get(cell, ()) or len(cells) >= _MAX_CELLS_IN_A_REPORT
                if abs(time_s - report_s) >= _REPORT_S or is_repeat:
                    yield from cells.values()
                    cells, report_s, reports = {}, time_s, reports + 1
                row: Row = {"time": report_s, "ue_id": user, "cell_id": cell, "report": str(reports)}
                row = cells.setdefault(cell, row | {"is_serving": str(not cells), LINE: element.sourceline})
                row[quantity] = text_of(element)
    yield from cells.values()


def _time_s(file: InputFile, meas: Element, begin: str, timezone: str) -> float:
    """A changeTime counts seconds from the file's beginTime."""
    try:
        begin_s = time_ms(begin, timezone) / 1000
    except ValueError as error:
        raise invalid(file, meas, f"beginTime of traceCollec: {error}") from None
    try:
        change_s = float(meas.get("changeTime", ""))
    except ValueError:
        change_s = inf
    if not isfinite(change_s):
        raise invalid(file, meas, "meas has no changeTime in seconds")
    return begin_s + change_s
