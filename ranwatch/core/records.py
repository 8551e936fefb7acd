"""The columns of each stream, and the values that they may hold.

From the decoder on, records are a Polars frame in *canonical form*: `time_ms` (Int64, epoch milliseconds)
in place of `time`, ids as String and measurements as Float64, with null for missing. Every column
in `Schema.fields` is present. A `kpis` frame also has whatever numeric columns its rows brought.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal

import polars as pl

Stream = Literal["mdt", "handovers", "sinr", "kpis"]
DATA_STREAMS: tuple[Stream, ...] = ("mdt", "handovers", "sinr", "kpis")
DEFAULT_REGION = "default"
TRIGGERS = ("periodic", "handover", "rlf")
NEIGHBOURS = ("n1", "n2", "n3")
TIME_COLUMNS = ("time_ms", "start_ms", "end_ms", "valid_from_ms", "valid_until_ms")


@dataclass(frozen=True)
class Field:
    """One column as users write it."""

    name: str
    kind: Literal["text", "number", "time"]
    required: bool = False
    low: float = -inf
    high: float = inf
    choices: tuple[str, ...] = ()

    @property
    def column(self) -> str:
        """Its name in canonical form."""
        return f"{self.name}_ms" if self.kind == "time" else self.name

    @cached_property
    def dtype(self) -> pl.DataType:
        return {"text": pl.String(), "number": pl.Float64(), "time": pl.Int64()}[self.kind]


@dataclass(frozen=True)
class Schema:
    """The columns of one stream."""

    fields: tuple[Field, ...]
    cell_column: str = "cell_id"
    """The cell that reported a record, and so decides its region."""
    key: tuple[str, ...] = ()
    """Records that agree on these are duplicates. Empty means the whole row."""
    counters: bool = False
    """Rows describe a period that starts at their time, rather than an instant."""
    open_ended: bool = False
    """Undeclared numeric columns are kept."""
    occasional: tuple[Field, ...] = ()
    """These are checked like `fields`, but a frame has them only if its records give them."""

    @cached_property
    def dtypes(self) -> dict[str, pl.DataType]:
        """By column, in canonical order. Do not change it."""
        return {field.column: field.dtype for field in self.fields}


def _rsrp(name: str, required: bool = False) -> Field:
    return Field(name, "number", required, -160, -20)


def _rsrq(name: str) -> Field:
    return Field(name, "number", low=-45, high=20)


def _count(name: str, required: bool = False) -> Field:
    return Field(name, "number", required, low=0)


def _share(name: str) -> Field:
    return Field(name, "number", low=0, high=1)


def _pci(name: str) -> Field:
    return Field(name, "number", low=0, high=1007)


_TIME = Field("time", "time", required=True)
_CELL = Field("cell_id", "text", required=True)
_PLACE = (Field("latitude", "number", low=-90, high=90), Field("longitude", "number", low=-180, high=180))

SCHEMAS: Mapping[str, Schema] = {
    "cells": Schema(
        (
            _CELL,
            Field("site_id", "text"),
            Field("sector_id", "text"),
            Field("region", "text"),
            *_PLACE,
            Field("azimuth", "number", low=-360, high=360),
            Field("tilt", "number", low=-90, high=90),
            Field("tilt_min", "number", low=-90, high=90),
            Field("tilt_max", "number", low=-90, high=90),
            Field("horizontal_beamwidth", "number", low=1, high=360),
            Field("vertical_beamwidth", "number", low=1, high=180),
            Field("height", "number", low=0, high=1000),
            Field("power_dbm", "number", low=-60, high=90),
            _count("earfcn"),
            _pci("pci"),
            Field("tac", "text"),
            Field("valid_from", "time"),
            Field("valid_until", "time"),
        )
    ),
    "maintenance": Schema(
        (
            Field("start", "time", required=True),
            Field("end", "time", required=True),
            Field("cell_id", "text"),
            Field("site_id", "text"),
            Field("region", "text"),
            Field("reason", "text"),
        )
    ),
    "mdt": Schema(
        (
            _TIME,
            Field("ue_id", "text"),
            _CELL,
            Field("trigger", "text", choices=TRIGGERS),
            *_PLACE,
            _count("earfcn"),
            _rsrp("rsrp", required=True),
            _rsrq("rsrq"),
            Field("sinr", "number", low=-100, high=110),
            Field("phr", "number", low=-100, high=100),
            *(
                field
                for n in NEIGHBOURS
                for field in (Field(f"{n}_cell_id", "text"), _rsrp(f"{n}_rsrp"), _rsrq(f"{n}_rsrq"))
            ),
            _count("prb_per_mbit"),
        ),
        occasional=tuple(field for n in NEIGHBOURS for field in (_pci(f"{n}_pci"), _count(f"{n}_earfcn"))),
    ),
    "handovers": Schema(
        (
            _TIME,
            Field("source_cell_id", "text", required=True),
            Field("target_cell_id", "text", required=True),
            _count("attempts", required=True),
            _count("successes"),
        ),
        cell_column="source_cell_id",
        key=("time_ms", "source_cell_id", "target_cell_id"),
        counters=True,
    ),
    "sinr": Schema(
        (_TIME, Field("ue_id", "text", required=True), _CELL, Field("sinr_db", "number", True, -100, 110)),
        key=("time_ms", "ue_id", "cell_id"),
    ),
    "kpis": Schema(
        (
            _TIME,
            _CELL,
            _count("users"),
            _count("dl_volume"),
            _count("ul_volume"),
            _share("availability"),
        ),
        key=("time_ms", "cell_id"),
        counters=True,
        open_ended=True,
        occasional=(
            _count("energy_saving_seconds"),
            _count("locked_seconds"),
            _count("rrc_attempts"),
            _count("rrc_successes"),
            _count("bearer_attempts"),
            _count("bearer_successes"),
            _count("bearer_releases"),
            _count("bearer_drops"),
            _count("handover_attempts"),
            _count("handover_successes"),
            _share("rrc_success_rate"),
            _share("bearer_success_rate"),
            _share("drop_rate"),
            _share("handover_success_rate"),
            _count("dl_throughput"),
            _count("ul_throughput"),
            _share("dl_prb_use"),
            _share("ul_prb_use"),
            # LTE and NR count to 15, HSDPA to 30.
            Field("cqi", "number", low=0, high=30),
            # A cell that measured nothing often writes 0.
            Field("ul_interference_dbm", "number", low=-160, high=-20),
        ),
    ),
}


def canonical(stream: str, frame: pl.DataFrame | None = None) -> pl.DataFrame:
    """Complete a frame of trusted values to canonical form. Without a frame, an empty one.

    >>> canonical("sinr", pl.DataFrame({"time_ms": [0], "cell_id": ["7"], "sinr_db": [3]})).row(0)
    (0, None, '7', 3.0)
    """
    schema = SCHEMAS[stream]
    if frame is None:
        return pl.DataFrame(schema=schema.dtypes)
    given = set(frame.columns)
    extra = sorted(given - set(schema.dtypes)) if schema.open_ended else []
    dtypes = schema.dtypes | dict.fromkeys(extra, pl.Float64())
    filled = frame.with_columns(pl.lit(None).alias(name) for name in dtypes if name not in given)
    return filled[list(dtypes)].cast(pl.Schema(dtypes))
