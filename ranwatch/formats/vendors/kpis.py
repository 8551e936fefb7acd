"""What every importer does to KPI columns: finding those that are understood by name, and their units."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache

import polars as pl

from ranwatch.core.records import SCHEMAS
from ranwatch.formats.vendors.meanings import meanings
from ranwatch.formats.vendors.names import Names, name_key
from ranwatch.formats.vendors.sources import ColumnFinder, Source
from ranwatch.formats.vendors.units import HIGH_SHARES, LOW_SHARES

NAMED_KPIS = tuple(
    field.name for field in (*SCHEMAS["kpis"].fields, *SCHEMAS["kpis"].occasional) if field.kind == "number"
)
_RESERVED = {name_key(name) for name in (*NAMED_KPIS, "time", "time_ms", "cell_id", "arrived", "arrived_ms")}
_RESERVED |= {"sourcecellid", "targetcellid", "startms", "endms", "validfromms", "validuntilms"}
_COUNTED_AGAINST = {
    "rrc_successes": "rrc_attempts",
    "bearer_successes": "bearer_attempts",
    "handover_successes": "handover_attempts",
}
_ALWAYS_A_SHARE_BELOW = 1.5
_MOST_USUAL_DROP_SHARE = 0.03
_MOST_USUAL_MBPS = 1000

KpiSources = dict[str, list[Source]]
"""For each KPI that is understood by name, the sources that a table has for it, best first."""


def kpi_sources(
    columns: ColumnFinder, names: Names, guessed_from: Sequence[str], sure_only: bool
) -> KpiSources:
    """A KPI's own name is best, then the vendors' names, then what the names in `guessed_from` say."""
    known, said = names.sources("kpis"), meanings("kpis", guessed_from)
    listed = {
        kpi: list(filter(None, (columns.source(kpi, text, True) for text in [kpi, *known.get(kpi, [])])))
        for kpi in NAMED_KPIS
    }
    taken = {column for sources in listed.values() for source in sources for column in source.columns}
    found: KpiSources = {}
    for kpi, sources in listed.items():
        guesses = [
            columns.by_meaning(meaning)
            for meaning in said.get(kpi, [])
            if meaning.column not in taken and (meaning.is_sure or not sure_only)
        ]
        taken.update(guess.columns[0] for guess in guesses)
        found[kpi] = list({source.description: source for source in sources + guesses}.values())
    for successes, attempts in _COUNTED_AGAINST.items():
        if found[successes] and found[attempts]:
            _keep_one_scope(found, attempts, successes)
        elif rates := found[successes.replace("successes", "success_rate")]:
            found[attempts].sort(key=lambda source: source.scope != rates[0].scope)
    return {kpi: sources for kpi, sources in found.items() if sources}


def _keep_one_scope(found: KpiSources, attempts: str, successes: str) -> None:
    """Keeps sources that count the same cases. Intra-frequency successes over all attempts look bad."""
    counted = {source.scope for source in found[successes]}
    scope = next((one.scope for one in found[attempts] if one.scope in counted), found[attempts][0].scope)
    for kpi in (attempts, successes):
        found[kpi] = [source for source in found[kpi] if source.scope == scope]


def with_units(found: KpiSources, numbers: pl.DataFrame) -> KpiSources:
    """Settles from the values whether rates are shares or percent, and throughputs Mbit/s or kbit/s.

    A header's "%" does not settle it, since a workbook shows 100% where it holds 1. A drop rate of 0.2 could
    be either, so it follows the table's success rates. A source without values stays open.
    """
    settled: KpiSources = {kpi: list(sources) for kpi, sources in found.items()}
    examples: list[tuple[str, Source, str]] = []
    for kpi in (*HIGH_SHARES, *LOW_SHARES, "dl_throughput", "ul_throughput"):
        for place, source in enumerate(found.get(kpi, [])):
            if source.unit_is_sure or (source.unit and kpi.endswith("throughput")):
                continue
            values = numbers.with_columns(_value=source.value)["_value"]
            typical, most = values.filter(values > 0).median(), values.max()
            if not (isinstance(typical, float) and isinstance(most, float)):
                continue
            if kpi in HIGH_SHARES:
                unit = "%" if typical > _ALWAYS_A_SHARE_BELOW else "share"
                examples.append((kpi, source, unit))
            elif kpi in LOW_SHARES:
                unit = _unit_of_low_share(kpi, source, typical, most, examples)
            else:
                unit = _unit_of_throughput(kpi, source, typical)
            settled[kpi][place] = replace(source, unit=unit, unit_is_sure=True)
    return settled


def _unit_of_low_share(
    kpi: str, source: Source, typical: float, most: float, examples: list[tuple[str, Source, str]]
) -> str:
    if typical > 1 or (kpi != "drop_rate" and most > _ALWAYS_A_SHARE_BELOW):
        return "%"
    if kpi != "drop_rate" and not source.unit:
        return "share"
    has_own_name = source.columns == (kpi,)
    alike = [
        unit
        for other_kpi, other, unit in reversed(examples)
        if (other.unit == source.unit or not source.unit) and (other.columns == (other_kpi,)) == has_own_name
    ]
    if alike or source.unit or has_own_name:
        return alike[0] if alike else source.unit or "share"
    return "%" if most > 1 or typical > _MOST_USUAL_DROP_SHARE else "share"


def _unit_of_throughput(kpi: str, source: Source, typical: float) -> str:
    if source.columns == (kpi,) or typical <= _MOST_USUAL_MBPS:
        return "mbps"
    return "kbps" if typical <= 1000 * _MOST_USUAL_MBPS else "bps"


@lru_cache(maxsize=20_000)
def kpi_name(written: str) -> str:
    """A name for any other KPI, which neither `replay` nor Polars gives a meaning of its own."""
    name = " ".join(written.split()).lstrip("_^ ")
    is_reserved = name_key(re.sub(r" \(column \d+\)$", "", name)) in _RESERVED or name in ("", "*")
    return f"{name} (counter)".lstrip() if is_reserved else name


def chosen(kpis: list[str], patterns: Sequence[str]) -> list[str]:
    """Those that match a pattern such as "pmRrc*". Without patterns, all."""
    return [kpi for kpi in kpis if not patterns or any(fnmatch(kpi.lower(), one.lower()) for one in patterns)]


def without_sentinels(values: pl.Series, names: Names) -> pl.Series:
    least, most = values.min(), values.max()
    if not isinstance(least, float) or not isinstance(most, float):
        return values
    present = [float(value) for value in names.sentinels_of(values.name) if least <= value <= most]
    return values.set(values.is_in(present), None) if present else values
