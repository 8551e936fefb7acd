"""What a trace lets the monitors watch, and what it does not."""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

import msgspec
import polars as pl

from ranwatch.core.records import SCHEMAS
from ranwatch.formats.tables.table import listed

_LEAST_USERS = 10
"""Fewer phones than this are a drive test, which cannot show that a cell has stopped serving."""


class _Need(NamedTuple):
    """Something that can be watched, if a cell has values in all the columns of one of the choices."""

    what: str
    stream: str
    choices: tuple[str, ...]


_NEEDS = (
    _Need("outages", "kpis", ("users", "dl_volume", "ul_volume", "availability")),
    _Need(
        "failed set-ups",
        "kpis",
        (
            "rrc_attempts and rrc_successes",
            "bearer_attempts and bearer_successes",
            "rrc_success_rate",
            "bearer_success_rate",
        ),
    ),
    _Need("drops", "kpis", ("bearer_releases and bearer_drops", "drop_rate")),
    _Need("failed handovers", "kpis", ("handover_attempts and handover_successes", "handover_success_rate")),
    _Need("throughput", "kpis", ("dl_throughput", "ul_throughput")),
    _Need("congestion", "kpis", ("dl_prb_use", "ul_prb_use")),
    _Need("radio quality", "kpis", ("cqi",)),
    _Need("interference", "kpis", ("ul_interference_dbm",)),
    _Need("pattern changes", "kpis", ("any KPI",)),
    _Need("outages and clusters", "handovers", ("attempts",)),
    _Need("sleeping cells", "mdt", ("rsrp",)),
    _Need("antenna faults and tilt advice", "mdt", ("latitude and longitude",)),
    _Need("user mobility", "sinr", ("sinr_db",)),
)


class StreamCoverage(msgspec.Struct):
    """Which columns have values for which cells of one stream."""

    filled: pl.DataFrame
    """A row for each `cell`, with a flag for each column that some need names."""
    users: set[int]
    """Enough of the phones in `mdt` to tell a drive test. This is saved, so each is 16 bits of a checksum."""

    def is_complete_for(self, stream: str) -> bool:
        """One that another release saved may lack a column."""
        return self.filled.columns == ["cell", *_needed_columns(stream)]


def _needed_columns(stream: str) -> list[str]:
    choices = (choice for need in _NEEDS if need.stream == stream for choice in need.choices)
    return sorted({name for choice in choices for name in choice.split(" and ")})


def _has_any_kpi(records: pl.DataFrame) -> pl.Series:
    kpis = [column for column in records if column.dtype == pl.Float64]
    fullest = min(kpis, key=pl.Series.null_count)
    return (pl.DataFrame(kpis).max_horizontal() if fullest.has_nulls() else fullest).is_not_null()


class WatchableCells:
    """Gathers the coverage of each stream, and says what it lets the monitors watch."""

    def __init__(self) -> None:
        self.streams: dict[str, StreamCoverage] = {}

    def add(self, stream: str, records: pl.DataFrame) -> None:
        tests = {
            name: pl.col(name).is_not_null() if name in records else pl.lit(False)
            for name in _needed_columns(stream)
        }
        if stream == "kpis":
            tests["any KPI"] = pl.lit(_has_any_kpi(records))
        filled = records.select(cell=SCHEMAS[stream].cell_column, **tests).drop_nulls("cell")
        users = records["ue_id"].drop_nulls().unique().head(_LEAST_USERS) if stream == "mdt" else ()
        self.merge(stream, StreamCoverage(filled, {crc32(user.encode()) & 0xFFFF for user in users}))

    def merge(self, stream: str, more: StreamCoverage) -> None:
        known = self.streams.setdefault(stream, StreamCoverage(more.filled.clear(), set()))
        known.filled = pl.concat([known.filled, more.filled]).group_by("cell").max()
        if len(known.users) < _LEAST_USERS:
            known.users |= more.users

    def lines(self, cells: pl.DataFrame) -> Iterator[str]:
        """`cells` is the trace's inventory."""
        # A row with only a site comes from a KPI export, and so would match that.
        planned = cells.filter(pl.any_horizontal(pl.exclude("cell_id", "site_id").is_not_null()))
        can, cannot = [], []
        for need in (need for need in _NEEDS if need.stream in self.streams):
            filled, users = self.streams[need.stream].filled, self.streams[need.stream].users
            tests = (pl.all_horizontal(choice.split(" and ")) for choice in need.choices)
            count, columns = filled.filter(pl.any_horizontal(tests)).height, ", or ".join(need.choices)
            title = f"  {need.what}, from {need.stream}: "
            if 0 < len(users) < _LEAST_USERS:
                cannot.append(f"{title}{len(users)} phone(s) cannot show how a cell serves all its users")
            elif need.what.startswith("antenna") and not planned.drop_nulls(["latitude", "azimuth"]).height:
                cannot.append(f"{title}needs a site plan with places and azimuths")
            elif count:
                lacking = f"; {filled.height - count:,} more lack {columns}" if count < filled.height else ""
                can.append(f"{title}{count:,} cells{lacking}")
            else:
                cannot.append(f"{title}needs {columns}")
        absent = [need for need in _NEEDS if need.stream not in self.streams]
        for stream in dict.fromkeys(need.stream for need in absent):
            cannot.append(
                f"  without {stream}: {', '.join(need.what for need in absent if need.stream == stream)}"
            )
        yield from ["Can be watched:", *can] if can else ()
        yield from ["Cannot be watched:", *cannot] if cannot else ()
        yield from self._matches(planned["cell_id"])

    def _matches(self, planned: pl.Series) -> Iterator[str]:
        if planned.is_empty():
            yield "Inventory: no site plan, so no cell has a place, an azimuth or a PCI"
            return
        for stream, coverage in self.streams.items():
            filled = coverage.filled
            strangers = filled["cell"].filter(~filled["cell"].is_in(planned.implode())).sort()
            matched = filled.height - len(strangers)
            line = f"Inventory: has {matched:,} of the {filled.height:,} cells in {stream}"
            examples = f"; not {listed(strangers.to_list(), 3)}. Its own ids are like {planned[0]!r}"
            yield line + (examples if len(strangers) else "")
