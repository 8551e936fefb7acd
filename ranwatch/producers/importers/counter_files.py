"""Counter files in XML, and VES events, to raw records. Many small files are turned into rows together."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.json_rows import json_documents
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.counters import NO_CELLS, CounterRows
from ranwatch.formats.vendors.kpis import NAMED_KPIS
from ranwatch.formats.vendors.measurements import (
    LongVectorError,
    MeasuredObject,
    Measurements,
    WrittenValues,
    from_objects,
    joined,
)
from ranwatch.formats.vendors.names import Names
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.ves import ves_objects
from ranwatch.formats.xml_files.mdc import mdc_objects
from ranwatch.formats.xml_files.omes import omes_objects
from ranwatch.formats.xml_files.performance import performance_values
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.readings import Reading
from ranwatch.producers.importers.report import Report

COUNTER_STREAMS = ("kpis", "handovers")
_MAPPABLE = ["cell_id", "source_cell_id", "target_cell_id", "attempts", "successes", *NAMED_KPIS]
_BATCH_VALUES = 1_000_000
_FIRST_BATCH_SHARE = 0.1
"""The first batch is small, since it shows which vectors the later ones can skip."""
_VALUES_PER_OBJECT = 10
"""What an object weighs in memory, beside its values."""
_CHARACTERS_PER_VALUE = 20
"""A long text, such as a vector, weighs more than one value."""
_MOST_SHARE_THAT_WAITS = 0.8
"""A node that all but fills a batch is cut, so that memory stays bounded."""
_PIECE_VALUES = 200_000


class CounterFiles:
    """Reads the counter files of one import."""

    def __init__(
        self, names: Names, cell_ids: CellIds, options: ImportOptions, timezone: str, report: Report
    ) -> None:
        self.objects_read = 0
        self._rows = CounterRows(
            ObjectNames(names), names, cell_ids, report.left_out, options.maps, options.only
        )
        self.sites = self._rows.sites
        self._streams = (options.stream,) if options.stream else COUNTER_STREAMS
        self._maps = options.maps
        self._timezone = timezone
        self._report = report
        self._first_start_ms: dict[str, int] = {}

    def frames(self, files: list[tuple[InputFile, str]]) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each file comes with its kind. Each frame has `_file` and comes with its stream."""
        if files and self._streams[0] not in COUNTER_STREAMS:
            raise InputError(f"{files[0][0]}: holds counters; use --stream kpis or --stream handovers")
        if files and (unknown := sorted(self._maps.keys() - _MAPPABLE)):
            raise InputError(
                f"{files[0][0]}: --map {unknown[0]}: in counter files, map {', '.join(_MAPPABLE)}"
            )
        held: list[Measurements] = []
        weight, most_weight = 0, _FIRST_BATCH_SHARE * _BATCH_VALUES
        for piece in map(self._measurements, _pieces(files, self._timezone)):
            held.append(piece)
            weight += len(piece.values) + len(piece.names) + _VALUES_PER_OBJECT * piece.objects.height
            if weight > most_weight:
                ready, held = _split_before_last_node(held)
                weight, most_weight = sum(len(one.values) for one in held), _BATCH_VALUES
                yield from self._frames(joined(ready))
        if held:
            yield from self._frames(joined(held))
        for name, text in self._maps.items():
            if text and self.objects_read and not name.endswith("cell_id") and name not in self._rows.read_as:
                self._report.warn(f"--map {name}={text} matched no counter")
        for name, sources in self._rows.read_as.items():
            if not any(sources.values()):
                self._report.warn_of_empty_source(name, next(iter(sources)).replace("seconds-", "seconds "))
        if self.objects_read and self.objects_read == self._report.left_out[NO_CELLS]:
            self._report.warn("no object is a cell; if some are, name them as in --map cell_id={object}")

    def readings(self, files: Iterable[InputFile]) -> Iterator[Reading]:
        """Those of the files that had measurements. Ask once `frames` has ended."""
        clock, naming = f"local times in {self._timezone}", {self._maps.get("cell_id", "")}
        for file in files:
            if (start_ms := self._first_start_ms.get(str(file))) is not None:
                for stream in self._streams:
                    yield Reading(file, str(file), stream, clock, times_ms=start_ms, cell_ids=naming)

    def description(self) -> list[str]:
        if not self.objects_read:
            return ["valid, and without measurements"]
        lines = ["time = the start of each period", "cells = named by the measured objects"]
        lines += [f"{name} = {' or '.join(sources)}" for name, sources in self._rows.read_as.items()]
        if self._rows.columns:
            lines.append(f"{len(self._rows.columns):,} KPIs under their counters' names")
        if repeats := self._rows.differing_repeats:
            lines.append(
                f"{repeats:,} values differ from the first of their counter; a KPI keeps them as 'NAME #2'"
            )
        return lines

    def _frames(self, measured: Measurements) -> Iterator[tuple[str, pl.DataFrame]]:
        if measured.objects.is_empty():
            return
        try:
            yield from self._rows.frames(measured, self._streams)
        except ValueError as error:
            raise InputError(f"{measured.objects['_file'][-1]}: {error}") from None

    def _measurements(self, written: WrittenValues) -> Measurements:
        self.objects_read += written.objects.height
        for label, start_ms in written.objects.group_by("_file").agg(pl.first("start_ms")).iter_rows():
            self._first_start_ms.setdefault(label, start_ms)
        try:
            return self._rows.measurements(written)
        except LongVectorError as error:
            file, line = written.objects["_file", "_line"].row(error.place)
            raise InputError(f"{file}, line {line}: {error}") from None


def _pieces(files: list[tuple[InputFile, str]], timezone: str) -> Iterator[WrittenValues]:
    """Some megabytes at a time, from however many files. Each object also has its `_file`."""
    for kind, pairs in groupby(files, itemgetter(1)):
        alike = (file for file, _ in pairs)
        if kind == "performance":
            yield from performance_values(alike, timezone)
        else:
            objects_of = {"mdc": mdc_objects, "omes": omes_objects, "ves": _objects_of_events}[kind]
            yield from _gathered((file, one) for file in alike for one in objects_of(file, timezone))


def _gathered(objects: Iterator[tuple[InputFile, MeasuredObject]]) -> Iterator[WrittenValues]:
    while True:
        held, labels, weight = [], [], 0
        for file, one in objects:
            held.append(one)
            labels.append(str(file))
            weight += len(one.values) + _VALUES_PER_OBJECT
            weight += sum(map(len, filter(None, one.values))) // _CHARACTERS_PER_VALUE
            if weight > _PIECE_VALUES:
                break
        if not held:
            return
        piece = from_objects(held)
        yield piece._replace(objects=piece.objects.with_columns(_file=pl.Series(labels)))


def _objects_of_events(file: InputFile, _timezone: str) -> Iterator[MeasuredObject]:
    for line, message in json_documents(file):
        try:
            yield from ves_objects(message, line)
        except ValueError as error:
            raise InputError(f"{file}, line {line}: {error}") from None


def _split_before_last_node(pieces: list[Measurements]) -> tuple[list[Measurements], list[Measurements]]:
    """Keeps the last node for the next batch, since the terms of a ratio may lie far apart in its file."""
    last = (pl.col(name) == pl.col(name).last() for name in ("_file", "node"))
    objects = pl.concat(piece.objects for piece in pieces)
    of_last = objects.select(pl.all_horizontal(last)).to_series().to_numpy()
    if of_last.sum() > _MOST_SHARE_THAT_WAITS * len(of_last):
        return pieces, []
    parts = np.split(of_last, np.cumsum([piece.objects.height for piece in pieces[:-1]], dtype=int))
    pairs = list(zip(pieces, parts, strict=True))
    ready = [piece.of_objects(~waits) for piece, waits in pairs]
    return ready, [piece.of_objects(waits) for piece, waits in pairs if waits.any()]
