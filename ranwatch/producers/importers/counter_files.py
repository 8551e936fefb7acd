"""Counter files in XML, and VES events, to raw records. Many small files are turned into rows together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter, length_hint

import numpy as np
import polars as pl

from ranwatch.core.errors import InputError
from ranwatch.formats.tables.files import InputFile
from ranwatch.formats.tables.json_rows import json_documents
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.formats.vendors.counters import NO_CELLS, CounterRows
from ranwatch.formats.vendors.kpis import NAMED_KPIS
from ranwatch.formats.vendors.measurements import MeasuredObject, Measurements, from_objects, joined
from ranwatch.formats.vendors.names import Names
from ranwatch.formats.vendors.objects import ObjectNames
from ranwatch.formats.ves import ves_measurements
from ranwatch.formats.xml_files.mdc import mdc_objects
from ranwatch.formats.xml_files.omes import omes_objects
from ranwatch.formats.xml_files.performance import performance_measurements
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.importers.report import Report

COUNTER_STREAMS = ("kpis", "handovers")
_MAPPABLE = ["cell_id", "source_cell_id", "target_cell_id", "attempts", "successes", *NAMED_KPIS]
_BATCH_VALUES = 1_500_000
_FIRST_BATCH_SHARE = 0.1
"""The first batch is small, since it shows which vectors the later ones can skip."""
_VALUES_PER_OBJECT = 10
"""What an object weighs in memory, beside its values."""
_MOST_SHARE_THAT_WAITS = 0.8
"""A node that all but fills a batch is cut, so that memory stays bounded."""
_VES_BATCH_BYTES = 4_000_000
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
        for piece in self._pieces(files):
            self.objects_read += piece.objects.height
            held.append(piece)
            weight += len(piece.values) + _VALUES_PER_OBJECT * piece.objects.height
            if weight > most_weight:
                ready, rest = _split_before_last_node(joined(held))
                held, weight, most_weight = [rest], len(rest.values), _BATCH_VALUES
                yield from self._frames(ready)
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
        try:
            yield from self._rows.frames(measured, self._streams)
        except ValueError as error:
            raise InputError(f"{measured.objects['_file'][-1]}: {error}") from None

    def _pieces(self, files: list[tuple[InputFile, str]]) -> Iterator[Measurements]:
        for kind, pairs in groupby(files, itemgetter(1)):
            alike = (file for file, _ in pairs)
            if kind == "performance":
                unwanted = self._rows.unwanted_vectors
                yield from performance_measurements(alike, self._timezone, self._report.left_out, unwanted)
                continue
            for file in alike:
                reader = {"mdc": mdc_objects, "omes": omes_objects}.get(kind)
                pieces = (
                    self._gathered(file, reader(file, self._timezone)) if reader else self._of_events(file)
                )
                for piece in pieces:
                    yield replace(piece, objects=piece.objects.with_columns(_file=pl.lit(str(file))))

    def _gathered(self, file: InputFile, objects: Iterable[MeasuredObject]) -> Iterator[Measurements]:
        held, weight = [], 0
        try:
            for one in objects:
                held.append(one)
                weight += len(one.values) + _VALUES_PER_OBJECT + sum(map(len, filter(None, one.values))) // 20
                if weight > _PIECE_VALUES:
                    yield from_objects(held, self._report.left_out)
                    held, weight = [], 0
            yield from_objects(held, self._report.left_out)
        except ValueError as error:
            raise InputError(f"{file}: {error}") from None

    def _of_events(self, file: InputFile) -> Iterator[Measurements]:
        messages, size = [], 0
        for line, message in json_documents(file):
            messages.append((line, message))
            if (size := size + len(message)) > _VES_BATCH_BYTES:
                yield self._events(file, messages)
                messages, size = [], 0
        yield self._events(file, messages)

    def _events(self, file: InputFile, messages: list[tuple[int, bytes]]) -> Measurements:
        unread = iter(messages)
        try:
            return ves_measurements(unread, self._report.left_out)
        except ValueError as error:
            line, _ = messages[len(messages) - length_hint(unread) - 1]
            raise InputError(f"{file}, line {line}: {error}") from None


def _split_before_last_node(measured: Measurements) -> tuple[Measurements, Measurements]:
    """Keeps the last node for the next batch, since the terms of a ratio may lie far apart in its file."""
    last = (pl.col(name) == pl.col(name).last() for name in ("_file", "node"))
    of_last = measured.objects.select(pl.all_horizontal(last)).to_series().to_numpy()
    if of_last.mean() > _MOST_SHARE_THAT_WAITS:
        of_last = np.zeros_like(of_last)
    return measured.of_objects(~of_last), measured.of_objects(of_last)
