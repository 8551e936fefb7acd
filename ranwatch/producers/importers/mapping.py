"""Deciding which stream a table holds, and which of its columns make which fields."""

import re
from dataclasses import dataclass, field, replace

import polars as pl

from ranwatch.core.records import DATA_STREAMS, SCHEMAS
from ranwatch.formats.tables.header import listed_columns
from ranwatch.formats.tables.table import IsKnown, Table, UnknownColumnsError
from ranwatch.formats.validate import ARRIVED
from ranwatch.formats.vendors.kpis import NAMED_KPIS, KpiSources, kpi_name, kpi_sources
from ranwatch.formats.vendors.meanings import meanings
from ranwatch.formats.vendors.names import Layout, Names, name_key
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.vendors.sources import Source, column_names_in
from ranwatch.formats.vendors.units import split_unit, units_of
from ranwatch.producers.importers.cell_columns import cell_sources, object_sources, with_node
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.recognition import Recogniser
from ranwatch.producers.importers.reports import NEIGHBOUR_NUMBERS, NEIGHBOUR_PARTS, NOT_SERVING, SERVING

HELPER_FIELDS = {
    "cells": {"mechanical_tilt": "number", "electrical_tilt": "number"},
    "kpis": {"period": "number", "site_id": "text", "reliability": "text"},
    "handovers": {"reliability": "text"},
    "sinr": {"technology": "text"},
    "mdt": dict.fromkeys(["x", "y", "pci"], "number")
    | dict.fromkeys(["technology", "is_serving", "report"], "text"),
}
"""Columns that are read only to work out other fields, and are then dropped."""
_NEIGHBOUR_FIELDS = {
    f"n{n}_{part}": "text" if part == "cell_id" else "number"
    for n in NEIGHBOUR_NUMBERS
    for part in NEIGHBOUR_PARTS
}
_MOST_SPECIFIC_FIRST = ("handovers", "mdt", "sinr", "kpis", "cells")
_EXAMPLE_CONSTANTS = {"time": "const:2026-03-02", "cell_id": "const:NAME", "ue_id": "const:NAME"}
_CLOCK = r"(?i)^[0-9]{1,2}([:.][0-9]{2}([:.][0-9]{2}([.,][0-9]+)?)?)? ?([ap]m)?$"
_PCI = r"^-?([0-9]{1,3}|100[0-7])(\.0)?$"
_RECEIVED_SIGNAL = re.compile(
    r"(?i)^(?!.*(power|pwr|min|thr|offset|target))"
    r".*(rsrp|rsrq|rscp|rssi|sinr|snr|rx ?lev|signal)|^level$|^dbm$"
)
"""A site plan may have a cell's signal power or thresholds, but nothing that a phone received."""


@dataclass
class Mapping:
    """Where each field of a stream comes from in one table."""

    stream: str
    kinds: dict[str, str]
    """Of each field that may be made: text, number or time."""
    layout: Layout | None
    sources: dict[str, Source] = field(default_factory=dict)
    kpis: KpiSources = field(default_factory=dict)
    """The KPIs that are understood by name. They are not among `sources`."""
    other_ids: list[Source] = field(default_factory=list)
    """The cells' other names and numbers."""
    declared: set[str] = field(default_factory=set)
    """The fields that `--map` names."""
    object_column: str | None = None
    """The column of distinguished names from which the cells are taken, if any."""

    def columns_of(self, kind: str | None = None) -> set[str]:
        chosen = (source for name, source in self.sources.items() if kind in (None, self.kinds[name]))
        return {column for source in chosen for column in source.columns}


def known_names(names: Names, options: ImportOptions) -> IsKnown:
    texts = [*options.maps.values(), *(text for layout in names.layouts for text in layout.when)]
    streams = [options.stream] if options.stream else list(SCHEMAS)
    for stream in streams:
        texts += [field.name for field in SCHEMAS[stream].fields]
        texts += [text for sources in names.sources(stream).values() for text in sources]
    keys = {name_key(name) for text in texts for name in (text, *column_names_in(text))} - {""}

    def is_known(name: str) -> bool:
        if len(name) >= 200 or not any(map(str.isalpha, name)):
            return name_key(name[:200]) in keys
        is_listed = name_key(name) in keys or name_key(split_unit(name)[0]) in keys
        return is_listed or any(
            found[0].is_sure for one in streams for found in meanings(one, [name]).values()
        )

    return is_known


def map_columns(table: Table, sample: pl.DataFrame, names: Names, options: ImportOptions) -> Mapping:
    """`sample` is the table's first rows, as text."""
    found: dict[str, Mapping] = {}
    causes: dict[str, UnknownColumnsError] = {}
    for stream in [options.stream] if options.stream else _MOST_SPECIFIC_FIRST:
        try:
            mapping = found[stream] = _Mapper(table, sample, stream, names, options).mapping()
        except UnknownColumnsError as error:
            causes[stream] = error
            continue
        # Nearly any table has a cell, and many a time too. So these two must show more than that.
        is_doubtful = stream == "cells" or (stream == "kpis" and not (options.stream or mapping.kpis))
        if not is_doubtful:
            return mapping
    if options.stream in causes:
        raise causes[options.stream]
    has_signal = any(map(_RECEIVED_SIGNAL.search, sample.columns))
    if "cells" in found:
        placing = found["cells"].sources.keys() & {"azimuth", "pci", "latitude"}
        ids = sample.with_columns(_id=found["cells"].sources["cell_id"].value)["_id"].drop_nulls()
        has_time = Recogniser(table, sample, "mdt", names).best("time") is not None
        is_repeating = 2 * ids.is_duplicated().sum() > len(ids)
        is_drive_test = has_signal and (is_repeating or (has_time and "azimuth" not in placing))
        if is_drive_test and options.stream:
            raise UnknownColumnsError(
                f"{table.label}: it holds measurements, not a site plan; use --stream mdt"
            )
        if is_drive_test and ("latitude" in placing or "kpis" not in found):
            raise causes["mdt"]
        # A site plan has a place for each cell, and may have a date.
        if (
            options.stream
            or (placing and "kpis" not in found)
            or ("azimuth" in placing and ids.is_unique().all())
        ):
            return found["cells"]
    if "kpis" in found:
        return found["kpis"]
    if has_signal and "mdt" in causes:
        raise causes["mdt"]
    if "cells" in causes and not options.maps:
        raise causes["cells"]
    raise UnknownColumnsError(
        f"{table.label}: add --stream; the columns do not tell it. Found {listed_columns(sample.columns)}"
    )


class _Mapper:
    """Makes the mapping of one table to one stream, or raises UnknownColumnsError."""

    def __init__(
        self, table: Table, sample: pl.DataFrame, stream: str, names: Names, options: ImportOptions
    ) -> None:
        self._label = table.label
        self._names = names
        self._options = options
        self._table = Recogniser(table, sample, stream, names)
        schema = SCHEMAS[stream]
        kinds: dict[str, str] = {field.name: field.kind for field in (*schema.fields, *schema.occasional)}
        kinds |= HELPER_FIELDS.get(stream, {}) | (_NEIGHBOUR_FIELDS if stream == "mdt" else {})
        kinds |= {ARRIVED.name: ARRIVED.kind} if stream in DATA_STREAMS else {}
        self._mapping = Mapping(stream, kinds, self._table.layout)

    def mapping(self) -> Mapping:
        mapping = self._mapping
        for name, text in self._options.maps.items():
            self._declare(name, text)
        self._join_date_and_clock()
        if mapping.stream == "mdt":
            self._recognise_if("is_serving", f"{SERVING}|{NOT_SERVING}")
            self._recognise_if("pci", _PCI)
        self._recognise_cells()
        required = [field.name for field in SCHEMAS[mapping.stream].fields if field.required]
        self._recognise(required)
        waived = {"cell_id"} if mapping.stream == "mdt" and "pci" in mapping.sources else set()
        if missing := [name for name in required if name not in mapping.sources.keys() | waived]:
            raise self._unknown(missing)
        self._recognise([name for name in mapping.kinds if name not in (*NAMED_KPIS, "is_serving")])
        if mapping.stream == "kpis":
            self._recognise_kpis()
        for name, source in mapping.sources.items():
            index = f"{self._options.indices}-index"
            if index in units_of(name) and not (name in mapping.declared and source.unit):
                mapping.sources[name] = replace(source, unit=index)
        return mapping

    def _declare(self, written: str, text: str) -> None:
        kinds, stream = self._mapping.kinds, self._mapping.stream
        name = next((name for name in kinds if name_key(name) == name_key(written)), kpi_name(written))
        if name not in kinds and not SCHEMAS[stream].open_ended:
            fields = ", ".join(field.name for field in SCHEMAS[stream].fields)
            raise UnknownColumnsError(f"--map {written}: {stream} has no such field; it has {fields}")
        self._mapping.declared.add(name)
        if not text:
            return
        source = self._table.columns.source(
            name, text, kinds.setdefault(name, "number") == "number", declared=True
        )
        if source is None:
            raise UnknownColumnsError(
                f"{self._label}: --map {written}={text}: no such column among "
                f"{listed_columns(self._table.sample.columns)}; for a constant write {written}=const:{text}"
            )
        self._mapping.sources[name] = source

    def _is_open(self, name: str) -> bool:
        mapping = self._mapping
        return name in mapping.kinds and name not in mapping.declared and name not in mapping.sources

    def _recognise(self, names: list[str]) -> None:
        mapping = self._mapping
        for name in filter(self._is_open, names):
            # The node or technology that is part of a cell's id is also a field.
            taken = set() if name in ("site_id", "technology") else mapping.columns_of()
            if source := self._table.best(name, mapping.kinds[name] == "number", taken):
                mapping.sources[name] = source

    def _recognise_if(self, name: str, pattern: str) -> None:
        """Takes a column only if its values match, since other tools use its name for the cell's id."""
        found = self._table.candidates(name) if self._is_open(name) else []
        if source := next((one for one in found if self._table.mostly(one, pattern)), None):
            self._mapping.sources[name] = source

    def _recognise_cells(self) -> None:
        mapping, table = self._mapping, self._table
        sources = mapping.sources
        if mapping.stream == "handovers":
            pair = ["source_cell_id", "target_cell_id"]
            self._recognise(pair)
            joined = {name: with_node(table, name, sources[name]) for name in pair if name in sources}
            if all(joined.values()) and not mapping.declared.intersection(pair):
                sources.update({name: source for name, source in joined.items() if source})
        elif mapping.stream == "mdt" and any(table.candidates(f"n{n}_cell_id") for n in (0, 1)):
            # The serving cells must be named as the neighbours are.
            self._recognise(["cell_id"])
        elif self._is_open("cell_id") and (found := cell_sources(table, mapping.columns_of())):
            sources["cell_id"], *mapping.other_ids = found
        if self._is_open("cell_id") and mapping.stream == "mdt":
            source = table.columns.source("cell_id", "serving cell identity", numeric=False)
            if source and source.columns[0] not in mapping.columns_of():
                sources["cell_id"] = source
        elif mapping.stream in ("kpis", "handovers"):
            for name, source in object_sources(table, ObjectNames(self._names), mapping.stream).items():
                if self._is_open(name) and not (name == "site_id" and table.candidates(name)):
                    sources[name] = source
                    mapping.object_column = mapping.object_column if name == "site_id" else source.columns[0]

    def _recognise_kpis(self) -> None:
        mapping, table = self._mapping, self._table
        declared = {name: [mapping.sources.pop(name)] for name in NAMED_KPIS if name in mapping.sources}
        taken = mapping.columns_of() | {column for found in declared.values() for column in found[0].columns}
        labels = {name_key(name) for name in (*self._names.labels, *self._names.fields["ue_id"])}
        free = [name for name in table.sample.columns if name not in taken and name_key(name) not in labels]
        for name, found in kpi_sources(table.columns, self._names, free, sure_only=False).items():
            found = [source for source in found if not (source.is_column and source.columns[0] in taken)]
            if found and name not in mapping.declared:
                table.refuse_differing_twin(name, found[0])
                mapping.kpis[name] = found
        mapping.kpis |= declared

    def _join_date_and_clock(self) -> None:
        if not self._is_open("time"):
            return
        date, clock = self._table.best("date"), self._table.best("clock")
        if date and clock and self._table.mostly(clock, _CLOCK):
            day = date.value.str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "")
            value = pl.concat_str(day, clock.value, separator=" ")
            self._mapping.sources["time"] = Source(value, date.columns + clock.columns, f"{date} and {clock}")

    def _unknown(self, missing: list[str]) -> UnknownColumnsError:
        found = ", ".join(f"{name} = {source}" for name, source in self._mapping.sources.items()) or "none"
        additions = " ".join(f"--map {name}=COLUMN" for name in missing)
        constants = [
            f"--map {name}={_EXAMPLE_CONSTANTS[name]}" for name in missing if name in _EXAMPLE_CONSTANTS
        ]
        return UnknownColumnsError(
            f"{self._label}: no column for {', '.join(missing)}. "
            f"Found {listed_columns(self._table.sample.columns)}; "
            f"recognised: {found}. Add {additions}" + (f", or {' '.join(constants)}" if constants else "")
        )
