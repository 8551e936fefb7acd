"""The cells that a monitor knows, numbered for its arrays. They come, move, retire and fade."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.cell_index import UNKNOWN, CellIndex
from ranwatch.core.columns import BLANK, Columns, column
from ranwatch.core.inventory import Cells, east_north_m
from ranwatch.monitors.base import Window

GIVEN_UP_AFTER_DAYS = 60
"""Of the feed's days without a row. Its alert is resolved, and some days later the cell is forgotten."""
BRIEF_DAYS = 2
"""A cell that was heard on no more days than this is given up after as many, so passing ids cost little."""
_DAYS_TO_RESOLVE = 2
MOST_CELLS = 100_000
MOVED_M = 100.0
TURNED_DEGREES = 20.0
_SPARE_SHARE = 0.125
"""Arrays grow by at least this share, so that cells which arrive site by site cause few copies."""
_FEW_ROWS = 700
"""A large roster looks up so few ids one by one, which needs no index to be rebuilt when cells are new."""


class RosterState(Columns):
    """Derive a monitor's state from this, and all its `column` and `Ring` fields follow the roster."""

    ids: list[str | None] = msgspec.field(default_factory=list)
    """By number. None marks a free number, whose entries are blank."""
    place: Floats = column(np.float64, np.nan, 3)
    """Latitude, longitude and azimuth by the inventory."""
    silent_days: Ints = column(np.int16, 0)
    days_heard: Ints = column(np.int16, 0)
    """Counted until the cell is no longer brief."""
    reviewed_ms: int = 0


class CellRoster:
    """Gives each cell a number, which it keeps until it is dropped. Call `review`, then `admit`."""

    def __init__(self, state: RosterState) -> None:
        self.state = state
        # A field that is new since the state was saved has one blank entry.
        state.rearrange(np.arange(len(state.ids)))
        self.number_of = {name: number for number, name in enumerate(state.ids) if name is not None}
        self.changes = 0
        """Rises when cells come, go or move. It is a key for caches, and is not saved."""
        self._free = [number for number, name in enumerate(state.ids) if name is None]
        self._index: CellIndex | None = None
        self._inventory: Cells | None = None
        self._listed = CellIndex([])
        self._listed_places: Floats = np.full((3, 1), np.nan)

    def __len__(self) -> int:
        """The length of the arrays, with the free numbers."""
        return len(self.state.ids)

    @property
    def note(self) -> str:
        full = f"Only {MOST_CELLS:,} cells of a region are watched. Split it in the inventory."
        return full if len(self.number_of) >= MOST_CELLS else ""

    @property
    def in_use(self) -> Flags:
        in_use = np.ones(len(self), np.bool_)
        in_use[self._free] = False
        return in_use

    def review(self, window: Window) -> Ints:
        """Drop the cells that retired, moved or faded, and return their numbers.

        One that moved returns as new with its next row. An old window changes nothing.
        """
        state = self.state
        new_day = window.start_ms // DAY_MS > state.reviewed_ms // DAY_MS
        is_old = window.start_ms < state.reviewed_ms
        state.reviewed_ms = max(state.reviewed_ms, window.start_ms)
        if is_old or (window.cells is self._inventory and not new_day):
            return np.zeros(0, np.intp)
        counted = new_day & self.in_use
        state.days_heard += counted & (state.silent_days == 0) & (state.days_heard <= BRIEF_DAYS)
        state.silent_days += counted
        gone = self._days_past_hope(slice(None)) > _DAYS_TO_RESOLVE
        if window.cells is not self._inventory:
            self._read_inventory(window.cells)
            gone[self.numbers_of(window.cells.retired)] = True
            gone |= self._note_moves()
        self._drop(gone.nonzero()[0])
        return gone.nonzero()[0]

    def admit(self, window: Window, column: str = "cell_id") -> Ints:
        """Each row's number, with new cells added. `UNKNOWN` for a retired cell, or one too many."""
        numbers = self._find(window, column)
        known = numbers
        if has_any(numbers == UNKNOWN):
            strangers = set(window.records.get_column(column).filter(numbers == UNKNOWN).drop_nulls())
            if new := sorted(strangers - window.cells.retired)[: MOST_CELLS - len(self.number_of)]:
                self._add(new)
                numbers = self._find(window, column)
            known = numbers[numbers != UNKNOWN]
        self.state.silent_days[known] = 0
        return numbers

    def numbers_of(self, ids: Iterable[str]) -> Ints:
        """Of those that are known, in rising order."""
        return np.array(sorted(self.number_of[cell] for cell in ids if cell in self.number_of), np.intp)

    def name(self, cell: int) -> str:
        return self.state.ids[cell] or ""

    def names(self, cells: Ints) -> list[str]:
        return [self.name(cell) for cell in cells.tolist()]

    def given_up(self, cells: Ints | int) -> Flags:
        return self._days_past_hope(cells) > 0

    def all_given_up(self) -> Ints:
        silent = (self.state.silent_days > BRIEF_DAYS).nonzero()[0]
        return silent[self.given_up(silent)] if len(silent) else silent

    def _days_past_hope(self, cells: Ints | slice | int) -> Ints:
        brief = self.state.days_heard[cells] <= BRIEF_DAYS
        return self.state.silent_days[cells] - np.where(brief, BRIEF_DAYS, GIVEN_UP_AFTER_DAYS)

    def _find(self, window: Window, column: str) -> Ints:
        if len(self) > _FEW_ROWS >= window.records.height:
            ids = window.records.get_column(column).to_list()
            return np.fromiter(map(self.number_of.get, ids, repeat(UNKNOWN)), np.intp, len(ids))
        self._index = self._index or CellIndex(self.state.ids)
        return window.rows.numbers(column, self._index)

    def _add(self, new: list[str]) -> None:
        state, length = self.state, len(self)
        if (lacking := len(new) - len(self._free)) > 0:
            added = max(lacking, int(_SPARE_SHARE * length))
            state.rearrange(np.concatenate([np.arange(length), np.full(added, BLANK)]))
            state.ids = state.ids + [None] * added
            self._free += range(length, length + added)
        numbers, self._free = self._free[: len(new)], self._free[len(new) :]
        for number, name in zip(numbers, new, strict=True):
            state.ids[number], self.number_of[name] = name, number
        state.place[:, numbers] = self._places(new)
        self._index, self.changes = None, self.changes + 1

    def _drop(self, cells: Ints) -> None:
        if len(cells):
            for cell in cells.tolist():
                del self.number_of[self.name(cell)]
                self.state.ids[cell] = None
            self.state.reset(cells)
            self._free = sorted([*self._free, *cells.tolist()])
            self._index, self.changes = None, self.changes + 1

    def _read_inventory(self, cells: Cells) -> None:
        self._inventory, self._listed = cells, CellIndex(cells.table["cell_id"])
        places = cells.table["latitude", "longitude", "azimuth"].to_numpy().T
        self._listed_places = np.column_stack([places, np.full(3, np.nan)])
        self.changes += 1

    def _places(self, ids: list[str] | list[str | None]) -> Floats:
        """Unlisted cells get the last entry, which is blank."""
        return self._listed_places[:, self._listed.find(pl.Series(ids, dtype=pl.String))]

    def _note_moves(self) -> Flags:
        """Returns the cells that moved."""
        old, new = self.state.place, self._places(self.state.ids)
        self.state.place = np.where(np.isnan(new), old, new)
        moved: Flags = np.abs((new[2] - old[2] + 180) % 360 - 180) > TURNED_DEGREES
        for cell in np.flatnonzero((np.abs(new[:2] - old[:2]) > 0).any(axis=0)):
            shift_m = east_north_m(new[0, [cell]], new[1, [cell]], (old[0, cell], old[1, cell]))
            moved[cell] |= np.linalg.norm(shift_m) > MOVED_M
        return moved


@dataclass
class JudgedCells(Container[str]):
    """For `Assessment.assessed`: the cells that a window could judge, without a set of thousands of ids."""

    number_of: Mapping[str, int]
    numbers: Ints
    others: Container[str] = ()
    """Subjects that are no cells."""

    @cached_property
    def _sorted(self) -> Ints:
        return np.sort(self.numbers)

    def __contains__(self, subject: object) -> bool:
        number = self.number_of.get(str(subject))
        if number is None:
            return subject in self.others
        place = self._sorted.searchsorted(number)
        return bool(place < len(self._sorted) and self._sorted[place] == number)
