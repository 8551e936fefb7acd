"""Planned work as operators enter it."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, get_args

import polars as pl

from ranwatch.core.calendar import DAY_MS, Calendar
from ranwatch.core.errors import InputError
from ranwatch.core.feedback import MAX_NOTE_CHARACTERS
from ranwatch.core.inventory import Cells, Inventory
from ranwatch.core.records import DEFAULT_REGION, canonical

Scope = Literal["cell", "site", "region"]
_COLUMNS: dict[Scope, str] = {"cell": "cell_id", "site": "site_id", "region": "region"}
_MAX_DAYS = 366
_WARNINGS_GIVEN = 3
_MAX_NAME_CHARACTERS = 256


@dataclass(frozen=True)
class Maintenance:
    """A span in which a cell, a site or a region raises no alert and teaches the monitors nothing."""

    scope: Scope
    name: str
    start_ms: int
    end_ms: int
    reason: str = ""

    @property
    def column(self) -> str:
        """The column of the inventory that holds its name."""
        return _COLUMNS[self.scope]

    def checked(self) -> "Maintenance":
        """Itself, or InputError."""
        if self.scope not in get_args(Scope) or not 0 < len(self.name.strip()) <= _MAX_NAME_CHARACTERS:
            raise InputError("maintenance needs the name of a cell, a site or a region")
        if not 0 < self.end_ms - self.start_ms <= _MAX_DAYS * DAY_MS:
            raise InputError(f"maintenance must end after its start, and within {_MAX_DAYS} days")
        if len(self.reason) > MAX_NOTE_CHARACTERS:
            raise InputError(f"the reason is longer than {MAX_NOTE_CHARACTERS:,} characters")
        return self

    def row(self) -> pl.DataFrame:
        """As a canonical `maintenance` record."""
        values = {self.column: self.name, "start_ms": self.start_ms, "end_ms": self.end_ms}
        return canonical("maintenance", pl.DataFrame([values | {"reason": self.reason or None}]))

    def cell_count(self, cells: Cells) -> int:
        """How many cells of the inventory it covers."""
        return int((self._names(cells) == self.name).sum())

    def calendar(self, inventory: Inventory) -> Calendar:
        """That of its cells' region."""
        regions = inventory.latest.table["region"].filter(self._names(inventory.latest) == self.name)
        unlisted = self.name if self.scope == "region" else DEFAULT_REGION
        return inventory.calendar_of(next(iter(regions.drop_nulls()), unlisted))

    def warning(self, cells: Cells) -> str:
        """A sentence if it matches no cell of the inventory, else nothing."""
        if self.cell_count(cells):
            return ""
        known = self._names(cells).drop_nulls().unique().to_list()
        similar = get_close_matches(self.name, known, 3, 0.75)
        effect = (
            "It has no effect until the inventory has that site."
            if self.scope == "site"
            else f"It takes effect only if the feed names that {self.scope}."
        )
        hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
        return f"The maintenance of {self.scope} {self.name} matches no cell in the inventory. {effect}{hint}"

    def _names(self, cells: Cells) -> pl.Series:
        names = cells.table[self.column]
        return names.fill_null(DEFAULT_REGION) if self.scope == "region" else names


def maintenance_in(inventory: Inventory) -> list[Maintenance]:
    """All its entries, by start. The narrowest scope that an entry names counts."""
    entries = []
    for row in inventory.maintenance.sort("start_ms").iter_rows(named=True):
        scope = next((scope for scope, column in _COLUMNS.items() if row[column] is not None), None)
        if scope:
            name = row[_COLUMNS[scope]]
            entries.append(Maintenance(scope, name, row["start_ms"], row["end_ms"], row["reason"] or ""))
    return entries


def with_maintenance_ended(rows: pl.DataFrame, scope: Scope, name: str, now_ms: int) -> pl.DataFrame:
    """Ends this name's entries that are under way, or else those that are planned, and marks them `_ends`.

    A planned entry then ends before it starts. Raises InputError if there are neither.
    """
    narrowest = pl.coalesce(f"{one} " + pl.col(column) for one, column in _COLUMNS.items())
    coming = narrowest.eq_missing(f"{scope} {name}") & (pl.col("end_ms") > now_ms)
    under_way = coming & (pl.col("start_ms") <= now_ms)
    rows = rows.with_columns(_ends=under_way if rows.filter(under_way).height else coming)
    if not rows["_ends"].any():
        raise InputError(
            f"{scope} {name} has no maintenance under way or planned; `--list` shows what there is"
        )
    return rows.with_columns(end_ms=pl.when("_ends").then(now_ms).otherwise("end_ms"))


def unmatched_maintenance(inventory: Inventory) -> Iterator[str]:
    """Warnings about the first entries that match no cell. Without an inventory only sites can be checked."""
    cells = inventory.latest
    known = {scope: set(cells.table[column]) for scope, column in _COLUMNS.items()}
    unmatched = {
        (entry.scope, entry.name): entry
        for entry in maintenance_in(inventory)
        if entry.name not in known[entry.scope] and (cells.table.height or entry.scope == "site")
    }
    yield from filter(None, (entry.warning(cells) for entry in list(unmatched.values())[:_WARNINGS_GIVEN]))
    if len(unmatched) > _WARNINGS_GIVEN:
        yield f"The maintenance of {len(unmatched) - _WARNINGS_GIVEN:,} more names matches no cell either."
