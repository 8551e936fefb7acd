"""The KPIs of a table: those that are understood by name, and the others under their own names."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.core.records import SCHEMAS
from ranwatch.formats.tables.numbers import Decimal
from ranwatch.formats.tables.rows import holds_numbers
from ranwatch.formats.tables.table import LINE, Table, listed
from ranwatch.formats.validate import MAX_KPI_COLUMNS
from ranwatch.formats.vendors.kpis import NAMED_KPIS, chosen, kpi_name, with_units, without_sentinels
from ranwatch.formats.vendors.names import Names, name_key
from ranwatch.formats.vendors.units import PERIOD_S, split_unit
from ranwatch.producers.importers.field_values import as_numbers, number_values, text_values, with_own_units
from ranwatch.producers.importers.mapping import Mapping
from ranwatch.producers.importers.report import UNREADABLE_VALUES

_TRAFFIC = ("users", "dl_volume", "ul_volume")
"""An export of several technologies may fill these with 0 for the cells of the others."""
UNRELIABLE = "(?i)^(unreliable|不可信|不可靠)$"
_TIMES_KEPT_PER_CELL = 8

Periods = Callable[[], Iterator[tuple[pl.DataFrame, pl.Series]]]
"""Reads the table from its start: its rows, and their times in milliseconds."""


class TableKpis:
    """Reads the KPI columns of one table, frame by frame."""

    def __init__(self, table: Table, mapping: Mapping, names: Names, only: tuple[str, ...]) -> None:
        self.sources = mapping.kpis
        self.others_found: dict[str, None] = {}
        self._mapping = mapping
        self._names = names
        self._inputs = list(
            dict.fromkeys(name for found in self.sources.values() for one in found for name in one.columns)
        )
        self._others = chosen(self._other_columns(table), only)
        if len(self._others) + len(mapping.kinds) > MAX_KPI_COLUMNS:
            raise InputError(
                f"{table.label}: more than the limit of {MAX_KPI_COLUMNS:,} KPI columns; "
                "choose some with --only"
            )
        self.columns = list(dict.fromkeys([*self._inputs, *self._others]))

    def begin(self, decimal: Decimal, whole_table: Periods) -> None:
        """`whole_table` is read only if one frame does not settle a cell's column or its period."""
        self._decimal, self._whole_table = decimal, whole_table

    def values(self, rows: pl.DataFrame, left_out: Counter[str]) -> dict[str, pl.Series]:
        numbers = self._numbers(rows, self.columns)
        found = {name: numbers[name] for name in self._others if holds_numbers(numbers[name])}
        self.others_found |= dict.fromkeys(found)
        kpis = {kpi_name(name): column for name, column in found.items()}
        if any((one.unit or "").startswith("seconds-") for one in self.sources.get("availability", [])):
            numbers = numbers.with_columns(self._period_s(rows).alias(PERIOD_S))
        self.sources = with_units(self.sources, numbers)
        cells = self._cells(rows)
        for kpi in self.sources:
            kpis[kpi] = self._of_each_cell(kpi, numbers, cells, left_out)
        if flags := self._mapping.sources.get("reliability"):
            is_unreliable = text_values(flags, rows).str.contains(UNRELIABLE).fill_null(False)
            left_out["unreliable rows' values"] += sum(
                one.filter(is_unreliable).count() for one in kpis.values()
            )
            kpis = {name: column.set(is_unreliable, None) for name, column in kpis.items()}
        return kpis

    def description(self) -> list[str]:
        lines = [f"{kpi} = {'; else '.join(map(str, found[:4]))}" for kpi, found in self.sources.items()]
        copied = {found[0].columns[0] for found in self.sources.values() if found[0].is_column}
        if originals := [name for name in self.others_found if name in copied]:
            lines.append(f"also kept under their own names: {listed(originals, 8)}")
        if others := [name for name in self.others_found if name not in copied]:
            lines.append(f"{len(others)} other KPIs: {listed(others, 8)}")
        return lines

    def _other_columns(self, table: Table) -> list[str]:
        """A column that --map names is renamed, as is the best one for users, volume or availability.

        Those that are recognised as other KPIs also stay, since programs may read them by the vendor's name.
        """
        mapping, known = self._mapping, self._names.sources("kpis")
        describing = (text for name in ("node", "period", "ue_id", "site_id") for text in known[name])
        labels = {
            name_key(text) for text in (*self._names.labels, *describing, *NAMED_KPIS, *mapping.declared)
        }
        renamed = [
            self.sources[field.name][0] for field in SCHEMAS["kpis"].fields if field.name in self.sources
        ]
        renamed += [
            found[0]
            for name, found in self.sources.items()
            if name in mapping.declared and found[0].is_column
        ]
        taken = mapping.columns_of() | {
            name for one in (*renamed, *mapping.other_ids) for name in one.columns
        }
        return [
            name
            for name in table.columns
            if name not in taken and not labels & {name_key(name), name_key(split_unit(name)[0])}
        ]

    def _numbers(self, rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        packed = {
            name for found in self.sources.values() for one in found if one.packed for name in one.columns
        }
        columns = (
            rows[name] if name in packed else without_sentinels(as_numbers(rows[name]), self._names)
            for name in names
        )
        return pl.DataFrame([rows[LINE], *columns])

    def _cells(self, rows: pl.DataFrame) -> pl.Series:
        return text_values(self._mapping.sources["cell_id"], rows).alias("cell")

    def _of_each_cell(
        self, kpi: str, numbers: pl.DataFrame, cells: pl.Series, left_out: Counter[str]
    ) -> pl.Series:
        """A cell keeps to one column, since two may differ in their unit or in what they count."""
        best, *others = self.sources[kpi]
        written = number_values(kpi, best, numbers, self._decimal)
        values = written.cast(pl.Float64, strict=False)
        left_out[UNREADABLE_VALUES] += written.count() - values.count()
        if not others or cells.filter(_is_filled(kpi, values)).n_unique() == cells.n_unique():
            return values
        places = cells.to_frame().join(self._choices, "cell", how="left", maintain_order="left")[kpi]
        for place, source in enumerate(others, 1):
            if (is_chosen := (places == place).fill_null(False)).any():
                own = number_values(kpi, source, numbers, self._decimal).cast(pl.Float64, strict=False)
                values = own.zip_with(is_chosen, values)
        return values

    @cached_property
    def _choices(self) -> pl.DataFrame:
        """For each cell and KPI, the place of the best source that has values for it in the table."""
        several = {kpi: found for kpi, found in self.sources.items() if len(found) > 1}
        choices = pl.DataFrame(schema={"cell": pl.String} | dict.fromkeys(several, pl.Int32))
        for rows, _ in self._whole_table():
            numbers = self._numbers(rows, self._inputs).with_columns(pl.lit(1.0).alias(PERIOD_S))
            places = {}
            for kpi, found in several.items():
                values = [
                    number_values(kpi, one, numbers, self._decimal).cast(pl.Float64, strict=False)
                    for one in found
                ]
                tests = [_is_filled(kpi, one) for one in values] + [one.is_not_null() for one in values]
                places[kpi] = pl.coalesce(
                    pl.when(test).then(pl.lit(at, pl.Int32)) for at, test in enumerate(tests)
                )
            choices = (
                pl.concat([choices, self._cells(rows).to_frame().with_columns(**places)])
                .group_by("cell")
                .min()
            )
        return choices.with_columns(pl.col(kpi) % len(found) for kpi, found in several.items())

    def _period_s(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's period, as the table states it, or else the shortest step between its cell's times."""
        stated = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
        if source := self._mapping.sources.get("period"):
            inputs = self._numbers(rows, list(source.columns))
            if source.unit:
                stated = number_values("period", source, inputs, self._decimal).cast(pl.Float64, strict=False)
            elif source.is_column:
                stated = with_own_units("period", inputs[source.columns[0]], self._decimal)
        if not stated.has_nulls():
            return stated
        steps_s = self._cells(rows).to_frame().join(self._steps_s, "cell", how="left", maintain_order="left")
        return stated.fill_null(steps_s["step_s"])

    @cached_property
    def _steps_s(self) -> pl.DataFrame:
        seen = pl.DataFrame(schema={"cell": pl.String, "time_ms": pl.Int64})
        for rows, times_ms in self._whole_table():
            seen = pl.concat([seen, pl.DataFrame({"cell": self._cells(rows), "time_ms": times_ms})])
            seen = seen.drop_nulls().unique().sort("time_ms").group_by("cell").head(_TIMES_KEPT_PER_CELL)
        steps = seen.group_by("cell").agg(step_s=pl.col("time_ms").sort().diff().min() / 1000)
        return steps.with_columns(pl.col("step_s").fill_null(pl.col("step_s").median()))


def _is_filled(kpi: str, values: pl.Series) -> pl.Series:
    return (values != 0).fill_null(False) if kpi in _TRAFFIC else values.is_not_null()
