"""An operator's table to raw records, as its `Mapping` says."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.inventory import EARTH_RADIUS_M
from ranwatch.core.settings.imports import ImportSettings
from ranwatch.formats.neighbours import numbers_of
from ranwatch.formats.tables.numbers import Decimal, decimal_mark
from ranwatch.formats.tables.rows import plain_rows
from ranwatch.formats.tables.table import LINE, PROBLEM, Table, listed
from ranwatch.formats.tables.times import OpenDateOrderError, OtherOrders, TimeReader
from ranwatch.formats.times import to_epoch_ms
from ranwatch.formats.vendors.counters import NO_CELLS
from ranwatch.formats.vendors.names import Names
from ranwatch.formats.vendors.sources import ColumnFinder
from ranwatch.producers.importers.field_values import as_ids, as_numbers, as_text, number_values, text_values
from ranwatch.producers.importers.mapping import map_columns
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.reports import OTHER_TECHNOLOGY, one_row_per_report
from ranwatch.producers.importers.table_kpis import UNRELIABLE, TableKpis

OTHER_ID = "_other_id_"
"""With a number, the name of a column that holds the cells' other names or numbers."""
_SAMPLE_ROWS = 2000
_SAMPLE_TIMES = 20
_NO_AZIMUTH = "(?i)^(omni.*|indoor|ibs|das|全向|室分|室内)$"
_UNKNOWN_CELL = ["2147483647", "9223372036854775807", "268435455", "-1"]
"""What Android reports for a cell whose identity it has not read."""


class TableRecords:
    """Reads one table. Making it raises UnknownColumnsError if the table lacks the columns needed."""

    def __init__(
        self,
        table: Table,
        names: Names,
        options: ImportOptions,
        settings: ImportSettings,
        other_orders: OtherOrders,
    ) -> None:
        self._table = table
        self._options = options
        self._settings = settings
        first = next(table.frames(()), pl.DataFrame(schema=dict.fromkeys(table.columns, pl.String)))
        sample = pl.DataFrame([as_ids(first[name].head(_SAMPLE_ROWS)) for name in table.columns])
        self.mapping = map_columns(table, sample, names, options)
        self.stream = self.mapping.stream
        self._sources = self.mapping.sources
        self._drop_metres_without_origin()
        self._kpis = TableKpis(table, self.mapping, names, options.only) if self.stream == "kpis" else None
        self._times = {
            name: TimeReader(
                partial(self._whole_column, name), settings.date_order, table.label, other_orders
            )
            for name in self._sources
            if self.mapping.kinds[name] == "time"
        }

    def frames(self, left_out: Counter[str]) -> Iterator[pl.DataFrame]:
        """Gives raw records, which may also have `mapping.HELPER_FIELDS` and `OTHER_ID` columns."""
        if self._kpis:
            self._kpis.begin(self._decimal, self._rows_and_times)
        frames = (self._records(rows, left_out) for rows in self._rows(left_out))
        return one_row_per_report(frames, left_out) if self._has_a_row_per_neighbour() else frames

    def date_orders(self) -> dict[str, str]:
        """By the spelling of dates, the order that the rows so far have needed."""
        return {spelling: order for one in self._times.values() for spelling, order in one.settled.items()}

    def find_date_orders(self) -> dict[str, str]:
        """Reads nothing but the times."""
        for name, reader in self._times.items():
            with suppress(OpenDateOrderError):
                for column in islice(self._whole_column(name), 1):
                    reader.plain(column)
        return self.date_orders()

    def clock(self, raw: pl.DataFrame, timezone: str) -> str:
        """In words, what decides the times of these raw records, beside the order of day and month."""
        columns = [column for name in self._times for column in self._sources[name].columns]
        samples = (raw[name].drop_nulls().head(_SAMPLE_TIMES) for name in self._times if name in raw)
        are_local = any(not to_epoch_ms(one, "UTC").equals(to_epoch_ms(one, "Etc/GMT-1")) for one in samples)
        return (listed(columns) or "a constant") + (f" in {timezone}" if are_local else "")

    def chosen(self) -> dict[str, str]:
        """Each field's source, in words."""
        kpis = self._kpis.sources if self._kpis else {}
        best = self._sources | {name: found[0] for name, found in kpis.items()}
        return {name: str(source) for name, source in best.items()}

    def description(self) -> list[str]:
        """Says how each column was read. Call it after `frames` has ended."""
        layout, used = self.mapping.layout, self.mapping.columns_of()
        lines = [f"read as {self.stream}" + (f", in the layout of {layout.name}" if layout else "")]
        lines += [f"{name} = {source}" for name, source in self._sources.items()]
        if any(reader.is_order_borrowed for reader in self._times.values()):
            lines.append(
                f"dates are {min(self.date_orders().values())}, as in other files with these columns"
            )
        if self._kpis:
            lines += self._kpis.description()
            used.update(self._kpis.others_found, *(found[0].columns for found in self._kpis.sources.values()))
        unused = [name for name in self._table.columns if name not in used]
        skipped = [*self._table.notes, *([f"the columns {listed(unused)}"] if unused else [])]
        return lines + [f"left out: {what}" for what in skipped]

    def _drop_metres_without_origin(self) -> None:
        if not self._options.origin:
            self._sources.pop("x", None)
            self._sources.pop("y", None)
        elif not {"x", "y"} <= self._sources.keys():
            raise InputError(f"{self._table.label}: --origin needs --map x=COLUMN --map y=COLUMN")

    def _has_a_row_per_neighbour(self) -> bool:
        """Either a column tells the serving cell's rows, or the neighbour's columns have no number."""
        sources = self._sources
        neighbours = [name for name in sources if re.match(r"n\d+_", name)]
        if "is_serving" in sources:
            return not neighbours
        is_unnumbered = all(
            name[1] == "1" and not re.search(r"\d", sources[name].description) for name in neighbours
        )
        return bool(neighbours) and is_unnumbered and bool(sources.keys() & {"ue_id", "report"})

    @cached_property
    def _numeric_columns(self) -> list[str]:
        mapping = self.mapping
        sources = [*self._sources.values(), *(one for found in mapping.kpis.values() for one in found)]
        texts = mapping.columns_of("text") | mapping.columns_of("time")
        texts.update(
            *(one.columns for one in sources if one.packed), *(one.columns for one in mapping.other_ids)
        )
        numeric = [*sorted(mapping.columns_of("number")), *(self._kpis.columns if self._kpis else ())]
        return [name for name in dict.fromkeys(numeric) if name not in texts]

    @cached_property
    def _decimal(self) -> Decimal:
        are_counts = self.stream == "handovers"
        return self._settings.decimal or decimal_mark(self._table, self._numeric_columns, are_counts)

    def _rows(self, left_out: Counter[str]) -> Iterator[pl.DataFrame]:
        for rows in plain_rows(self._table, self._numeric_columns, self._decimal, self.stream):
            read = [
                name for name in {*self.mapping.columns_of(), *self._numeric_columns, PROBLEM} if name in rows
            ]
            if read and all(rows[name].has_nulls() for name in read):
                rows = rows.filter(pl.any_horizontal(pl.col(read).is_not_null()))
            for what, is_unwanted in self._unwanted(rows):
                left_out[what] += int(is_unwanted.sum())
                rows = rows.with_columns(pl.when(~is_unwanted.fill_null(False)).then(LINE))
            if (rows := rows.drop_nulls(LINE)).height:
                yield rows

    def _unwanted(self, rows: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
        """Each kind of row that is left out, and which rows are of it."""
        mapping, kept = self.mapping, self.mapping.layout.keep if self.mapping.layout else {}
        for name, values in kept.items():
            if column := ColumnFinder(self._table.columns).find(name):
                is_wanted = (
                    as_text(rows[column]).str.to_uppercase().is_in([value.upper() for value in values])
                )
                yield f"rows whose {column} is none of {', '.join(values)}", ~is_wanted
        if "technology" in self._sources and not kept:
            technology = text_values(self._sources["technology"], rows)
            yield "rows of other technologies than LTE and NR", technology.str.contains(OTHER_TECHNOLOGY)
        if "reliability" in self._sources and not self._kpis:
            yield "unreliable rows", text_values(self._sources["reliability"], rows).str.contains(UNRELIABLE)
        if mapping.object_column:
            cells = text_values(self._sources["cell_id" if self._kpis else "target_cell_id"], rows)
            names = rows[mapping.object_column]
            yield NO_CELLS, cells.is_null() & names.is_not_null()

    def _rows_and_times(self) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        for rows in self._rows(Counter()):
            yield rows, to_epoch_ms(self._times["time"].plain(self._field("time", rows)), "UTC")

    def _records(self, rows: pl.DataFrame, left_out: Counter[str]) -> pl.DataFrame:
        fields = {
            name: self._field(name, rows) for name in self._sources if name not in ("period", "reliability")
        }
        fields |= {name: reader.plain(fields[name]) for name, reader in self._times.items()}
        fields |= {f"{OTHER_ID}{at}": text_values(one, rows) for at, one in enumerate(self.mapping.other_ids)}
        self._refuse_undeclared_indices(fields)
        bookkeeping = {name: rows[name] for name in (LINE, PROBLEM) if name in rows}
        frame = pl.DataFrame(bookkeeping | (self._kpis.values(rows, left_out) if self._kpis else {}) | fields)
        if self.stream == "cells":
            return _with_total_tilt(_without_omni_azimuths(frame))
        if self.stream == "mdt" and "cell_id" in frame:
            frame = frame.with_columns(pl.when(~pl.col("cell_id").is_in(_UNKNOWN_CELL)).then("cell_id"))
        return self._placed(frame) if "x" in fields else frame

    def _field(self, name: str, rows: pl.DataFrame) -> pl.Series:
        source, kind = self._sources[name], self.mapping.kinds[name]
        if kind == "time" and source.is_column and rows[source.columns[0]].dtype != pl.String:
            return rows[source.columns[0]]
        if kind != "number":
            return text_values(source, rows, is_time=kind == "time")
        inputs = (
            rows[one] if source.packed else as_numbers(rows[one]) for one in dict.fromkeys(source.columns)
        )
        return number_values(name, source, pl.DataFrame([rows[LINE], *inputs]), self._decimal)

    def _whole_column(self, name: str) -> Iterator[pl.Series]:
        return (self._field(name, rows) for rows in self._table.frames(()))

    def _refuse_undeclared_indices(self, fields: dict[str, pl.Series]) -> None:
        """Refuses report indices without `--indices`, since low RSRQ indices would pass for decibels."""
        for name in fields.keys() & {"rsrp", "rsrq"}:
            values = fields[name].cast(pl.Float64, strict=False).drop_nulls()
            # The extended ranges have a few negative indices, but no RSRP is this strong.
            are_indices = (values >= 0).all() or (name == "rsrp" and (values >= -17).all())
            undeclared = self._sources[name].unit is None
            if undeclared and are_indices and 2 * values.is_between(4, 127).sum() > len(values):
                raise InputError(
                    f"{self._table.label}: {self._sources[name]} is too high for decibels, so it looks like "
                    "3GPP report indices; add --indices lte or --indices nr"
                )

    def _placed(self, frame: pl.DataFrame) -> pl.DataFrame:
        latitude, longitude = self._options.origin or (0, 0)
        east, north = (
            (pl.col(axis).cast(pl.Float64, strict=False) / EARTH_RADIUS_M).degrees() for axis in "xy"
        )
        return frame.with_columns(
            latitude=latitude + north, longitude=longitude + east / pl.lit(latitude).radians().cos()
        ).drop("x", "y")


def _without_omni_azimuths(cells: pl.DataFrame) -> pl.DataFrame:
    """Plans give an antenna without a direction a word, the azimuth -1, or a beam of 360 degrees."""
    if "azimuth" not in cells:
        return cells
    is_omni = cells["azimuth"].cast(pl.String).str.contains(_NO_AZIMUTH).fill_null(False)
    is_omni |= (numbers_of(cells, "horizontal_beamwidth") == 360).fill_null(False)
    return cells.with_columns(
        cells["azimuth"].set(is_omni | (numbers_of(cells, "azimuth") == -1).fill_null(False), None),
        numbers_of(cells, "horizontal_beamwidth").set(is_omni, 360),
    )


def _with_total_tilt(cells: pl.DataFrame) -> pl.DataFrame:
    parts = [numbers_of(cells, name) for name in ("mechanical_tilt", "electrical_tilt")]
    if not any(part.name in cells for part in parts):
        return cells
    total = (parts[0] + parts[1]).fill_null(parts[0]).fill_null(parts[1])
    return cells.with_columns(numbers_of(cells, "tilt").fill_null(total))
