"""Measurements to rows of `kpis` or `handovers`, one per cell or relation and period."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats, Ints
from ranwatch.formats.tables.table import MAX_TRACE_KPIS
from ranwatch.formats.validate import MAX_KPI_COLUMNS
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.kpis import (
    NAMED_KPIS,
    KpiSources,
    chosen,
    kpi_name,
    kpi_sources,
    with_units,
    without_sentinels,
)
from ranwatch.formats.vendors.measured_cells import may_be_cells, with_cells
from ranwatch.formats.vendors.measurements import Measurements, WrittenValues, as_numbers, joined
from ranwatch.formats.vendors.names import Names
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.vendors.sources import ColumnFinder, Source
from ranwatch.formats.vendors.units import PERIOD_S

MAX_COUNTER_NAMES = 50_000
NO_CELLS = "objects that are no cells"
_CELLS_PER_FRAME = 4_000_000
_MAX_DIFFERING_REPEATS = 9
_COUNTERS_OF_A_RECORD = MAX_KPI_COLUMNS - len(NAMED_KPIS) - 10
_COLUMNS_WITH_BINS = 1000
_COUNTED = {"kpis": NAMED_KPIS, "handovers": ("attempts", "successes")}


class CounterRows:
    """Turns measurements into rows. It raises ValueError past the limit on columns.

    `read_as`, `left_out`, `columns` and `sites` grow with each call.
    """

    def __init__(
        self,
        objects: ObjectNames,
        names: Names,
        cell_ids: CellIds,
        left_out: Counter[str],
        maps: Mapping[str, str] | None = None,
        only: tuple[str, ...] = (),
    ) -> None:
        self.read_as: dict[str, dict[str, bool]] = {}
        """By field: each source that was chosen for it, and whether that gave any value."""
        self.left_out = left_out
        self.columns: set[str] = set()
        self._unwanted_vectors: set[str] = set()
        """The counters none of whose bins has a column or makes a field."""
        self._used_vectors: set[str] = set()
        self.sites: dict[str, str] = {}
        self.differing_repeats = 0
        self._objects = objects
        self._names = names
        self._cell_ids = cell_ids
        self._maps = maps or {}
        self._only = only

    def measurements(self, written: WrittenValues) -> Measurements:
        """Reads only the values that `frames` may need, often a third. Raises LongVectorError."""
        is_wanted = may_be_cells(written.objects, self._objects, self._maps)
        measured = as_numbers(written, is_wanted, self._unwanted_vectors, self.left_out)
        self.left_out[NO_CELLS] += int((~is_wanted).sum())
        return measured

    def frames(self, measured: Measurements, streams: tuple[str, ...]) -> Iterator[tuple[str, pl.DataFrame]]:
        """Raw frames for `validate`, each with its stream. The objects' bookkeeping columns stay."""
        if len(measured.names) > MAX_COUNTER_NAMES:
            raise ValueError(f"more than the limit of {MAX_COUNTER_NAMES:,} counters and bins of vectors")
        objects = with_cells(measured.objects, self._objects, self._cell_ids, self._maps)
        is_cell = objects["cell"].is_not_null().to_numpy()
        self.left_out[NO_CELLS] += int((~is_cell).sum())
        names = [name if name in NAMED_KPIS else kpi_name(name) for name in measured.names]
        measured = joined([replace(measured, objects=objects, names=names).of_objects(is_cell)])
        measured = self._shortest_periods(self._without_corrected(measured))
        is_relation = measured.objects["target"].is_not_null().to_numpy()
        for stream, wanted in (("kpis", ~is_relation), ("handovers", is_relation)):
            if stream not in streams:
                self.left_out[f"objects that belong in {stream}"] += int(wanted.sum())
            elif wanted.any():
                finish = self._kpis if stream == "kpis" else self._handovers
                for rows, counters in self._pivoted(measured.of_objects(wanted)):
                    yield stream, finish(rows, counters)

    def _without_corrected(self, measured: Measurements) -> Measurements:
        """Where a later file gives an object's counter again, its value stands, as it would if sent alone."""
        objects = measured.objects
        same = pl.struct("cell", "object", "start_ms", "period_s")
        if (
            "_file" not in objects
            or objects.select(same).n_unique() == objects.select(same, "_file").n_unique()
        ):
            return measured
        values = _per_value(measured, same=same, file=pl.col("_file").rle_id())
        is_last = values.select(pl.col("file") == pl.col("file").max().over("same", "name")).to_series()
        self.left_out["values that a later file gives again"] += int((~is_last).sum())
        return measured.of_values(is_last.to_numpy())

    def _shortest_periods(self, measured: Measurements) -> Measurements:
        """Of a counter that two jobs report, say hourly and quarter-hourly, keeps the shorter period."""
        if measured.objects["period_s"].n_unique() < 2:
            return measured
        period = pl.col("period_s")
        values = _per_value(measured, "cell", "period_s", "start_ms", end=pl.col("start_ms") + 1000 * period)
        unbeaten = (period == period.min().over("cell", "name", edge) for edge in ("start_ms", "end"))
        shortest = values.select(pl.all_horizontal(unbeaten)).to_series().to_numpy()
        self.left_out["values also counted over shorter periods"] += int((~shortest).sum())
        kept, count = measured.of_values(shortest), measured.objects.height
        had_values, has_values = (np.bincount(m.object_of, minlength=count) > 0 for m in (measured, kept))
        return kept.of_objects(has_values | ~had_values)

    def _pivoted(self, measured: Measurements) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        keys = ["start_ms", "cell", "target"]
        of_row = pl.col("is_central").all().over(keys), pl.col("site").max().over(keys)
        rows = measured.objects.with_columns(of_row).unique(keys, keep="first", maintain_order=True)
        # Cells of one technology have the same counters, and a message leaves out those that all lack.
        rows = rows.sort("start_ms", "technology", maintain_order=True)
        numbered = rows.select(*keys, row=pl.int_range(pl.len(), dtype=pl.Int32))
        matched = measured.objects.select(keys).join(
            numbered, keys, how="left", nulls_equal=True, maintain_order="left"
        )
        row_of = matched["row"].to_numpy().take(measured.object_of)
        step = _CELLS_PER_FRAME // max(int(np.count_nonzero(np.bincount(measured.name_of))), 1)
        for start in range(0, rows.height, step):
            part = rows.slice(start, step)
            inside = (row_of >= start) & (row_of < start + step) if step < rows.height else slice(None)
            values = (row_of[inside] - np.int32(start), measured.name_of[inside], measured.values[inside])
            yield part, pl.DataFrame(list(self._counter_columns(measured, part.height, *values)))

    def _counter_columns(
        self, measured: Measurements, height: int, row_of: Ints, name_of: Ints, values: Floats
    ) -> Iterator[pl.Series]:
        """A counter that is repeated counts once. A repeat with another value goes to "name #2"."""
        for repeat in range(1, _MAX_DIFFERING_REPEATS + 1):
            if not len(values):
                return
            used = np.bincount(name_of) > 0
            place = ((np.cumsum(used) - 1) * height).take(name_of) + row_of
            table = np.full(int(used.sum()) * height, np.nan)
            table[place[::-1]] = values[::-1]
            for name, column in zip(np.flatnonzero(used).tolist(), table.reshape(-1, height), strict=True):
                label = measured.names[name] + (f" #{repeat}" if repeat > 1 else "")
                yield pl.Series(label, column, nan_to_null=True)
            differs = np.flatnonzero(table.take(place) != values)
            self.differing_repeats += len(differs) * (repeat == 1)
            row_of, name_of, values = row_of[differs], name_of[differs], values[differs]
        self.left_out["further repeats of a counter"] += len(values)

    def _kpis(self, rows: pl.DataFrame, counters: pl.DataFrame) -> pl.DataFrame:
        counters = pl.DataFrame([without_sentinels(column, self._names) for column in counters])
        fields = self._fields("kpis", rows, counters)
        others = self._admitted(counters, [name for name in counters.columns if name not in fields])
        self.sites.update(rows.select("cell", "site").drop_nulls().iter_rows())
        return _located(rows, cell_id="cell").hstack([*fields.values(), *(counters[name] for name in others)])

    def _handovers(self, rows: pl.DataFrame, counters: pl.DataFrame) -> pl.DataFrame:
        fields = self._fields("handovers", rows, counters)
        frame = _located(rows, source_cell_id="cell", target_cell_id="target").hstack(list(fields.values()))
        counted = frame.drop_nulls("attempts") if "attempts" in fields else frame.clear()
        lacking = "a value for attempts"
        if "attempts" not in fields and counters.width:
            lacking = f"a known counter of attempts (add, say, --map attempts={counters.columns[0]})"
        self.left_out[f"relations without {lacking}"] += frame.height - counted.height
        return counted

    def _fields(self, stream: str, rows: pl.DataFrame, counters: pl.DataFrame) -> dict[str, pl.Series]:
        """One import may mix vendors, so each row takes the first source for which it has values."""
        found = _sources(stream, tuple(counters.columns), self._names, tuple(self._maps.items()))
        used = dict.fromkeys(name for sources in found.values() for one in sources for name in one.columns)
        inputs = rows.select(pl.col("period_s").alias(PERIOD_S)).hstack([counters[name] for name in used])
        self._used_vectors.update(name.partition("[")[0] for name in used)
        fields = {}
        for name, sources in with_units(found, inputs).items():
            values = _evaluated(name, sources, inputs)
            fields[name] = values.select(pl.coalesce(pl.all()).alias(name)).to_series()
            read_as = self.read_as.setdefault(name, {})
            for source, column in zip(sources, values, strict=True):
                read_as[str(source)] = read_as.get(str(source), False) or column.count() > 0
            if name == "availability":
                fields[name] = _lowest_availability(
                    fields[name], sources, inputs, counters, rows["is_central"]
                )
        return fields

    def _admitted(self, counters: pl.DataFrame, names: list[str]) -> list[str]:
        """Chooses the counters that get a column. Bins of vectors get only the room that is left."""
        names = chosen(names, self._only)
        plain = [name for name in names if not name.endswith("]")]
        self.columns.update(plain)
        is_wide = len(plain) > _COUNTERS_OF_A_RECORD
        most = (
            counters[plain].select(pl.all().is_not_null()).sum_horizontal().max() if is_wide else len(plain)
        )
        if int(most) > _COUNTERS_OF_A_RECORD or len(self.columns) > MAX_TRACE_KPIS:  # type: ignore[arg-type]
            limit = MAX_TRACE_KPIS if len(self.columns) > MAX_TRACE_KPIS else MAX_KPI_COLUMNS
            raise ValueError(
                f"more than the limit of {limit:,} KPI columns; choose some, as in --only 'pmRrc*'"
            )
        bins = [name for name in names if name not in self.columns]
        room = max((_COUNTERS_OF_A_RECORD if self._only else _COLUMNS_WITH_BINS) - len(self.columns), 0)
        self.columns.update(bins[:room])
        crowded = "bins of vectors, for lack of columns (choose some with --only)"
        self.left_out[crowded] = max(self.left_out[crowded], len(bins[room:]))
        vectors = {name.partition("[")[0] for name in counters.columns if name.endswith("]")}
        self._used_vectors.update(name.partition("[")[0] for name in self.columns if name.endswith("]"))
        self._unwanted_vectors.update(vectors - self._used_vectors)
        return [name for name in names if name in self.columns]


@lru_cache(maxsize=16)
def _sources(
    stream: str, counters: tuple[str, ...], names: Names, maps: tuple[tuple[str, str], ...]
) -> KpiSources:
    columns = ColumnFinder(counters, counter_ids=names.counter_ids)
    if stream == "kpis":
        found = kpi_sources(columns, names, counters, sure_only=True)
    else:
        texts = {field: [field, *names.sources(stream)[field]] for field in _COUNTED[stream]}
        found = {
            field: [one for text in texts[field] if (one := columns.source(field, text, True))]
            for field in texts
        }
    for field, text in maps:
        if field in _COUNTED[stream]:
            found[field] = [one] if text and (one := columns.source(field, text, True, declared=True)) else []
    return {field: sources for field, sources in found.items() if sources}


def _evaluated(field: str, sources: list[Source], inputs: pl.DataFrame) -> pl.DataFrame:
    """A column for each source."""
    values = {f"_{place}": source.converted(field) for place, source in enumerate(sources)}
    return inputs.with_columns(**values)[list(values)]


def _lowest_availability(
    first: pl.Series,
    sources: list[Source],
    inputs: pl.DataFrame,
    counters: pl.DataFrame,
    is_central: pl.Series,
) -> pl.Series:
    """Takes the lower of a gNB's two units. A central unit alone cannot show that a cell was up."""
    readings = [first]
    for repeat in range(2, _MAX_DIFFERING_REPEATS + 1):
        names = {name for source in sources for name in source.columns if f"{name} #{repeat}" in counters}
        if names:
            repeated = inputs.with_columns(
                counters[f"{n} #{repeat}"].fill_null(inputs[n]).alias(n) for n in names
            )
            readings.append(
                _evaluated(first.name, sources, repeated).select(pl.coalesce(pl.all())).to_series()
            )
    lowest = pl.DataFrame({str(place): one for place, one in enumerate(readings)}).min_horizontal()
    return lowest.set(is_central & (lowest == 1), None).alias(first.name)


def _located(rows: pl.DataFrame, **cells: str) -> pl.DataFrame:
    time = pl.col("start_ms").cast(pl.Datetime("ms", "UTC"))
    return rows.select(pl.selectors.starts_with("_"), time=time, **cells)


def _per_value(measured: Measurements, *columns: str, **derived: pl.Expr) -> pl.DataFrame:
    """For each value, its counter and the ranks of its object's `columns`, from 0."""
    ranks = measured.objects.select(*columns, **derived).select(pl.all().rank("dense") - 1)
    return ranks[measured.object_of].with_columns(name=pl.Series(measured.name_of))
