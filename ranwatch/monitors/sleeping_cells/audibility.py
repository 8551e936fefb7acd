"""How often the users of each cell hear each of its neighbours.

This needs no locations, and follows the crowd: a cell is expected to be heard only where there are users.
"""

from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.sorting import rising_order, run_starts
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, per_cell, widened

_RELATIONS = 12
_PLACES = np.arange(1, _RELATIONS + 1, dtype=np.uint8)[:, None]
"""In a cell's list of relations, from 1, so that 0 can mean none."""
_UNHEARD_PRIOR = 6
"""Users who did not hear it, assumed for every relation, so that little is expected of a new one."""
_REMEMBERED_USERS = 2000
_USEFUL_CHANCE = 0.05
_SUREST = 0.7


class Audience(NamedTuple):
    """For each cell, the users of other cells who might hear it."""

    users: Floats
    expected: Floats
    sketches: Hashes


class Audibility(msgspec.Struct, dict=True):
    """All of shape (cells, relations), by serving cell."""

    neighbour: Ints = msgspec.field(default_factory=lambda: np.zeros((1, _RELATIONS), np.int32))
    heard: Floats = msgspec.field(default_factory=lambda: np.zeros((1, _RELATIONS), np.float32))
    users: Floats = msgspec.field(default_factory=lambda: np.zeros((1, _RELATIONS), np.float32))

    def make_room(self, cells: int) -> None:
        self.neighbour = widened(self.neighbour, cells, axis=0)
        self.heard = widened(self.heard, cells, axis=0)
        self.users = widened(self.users, cells, axis=0)

    def forget(self, cells: Flags) -> None:
        gone = cells[:, None] | cells[self.neighbour]
        self.neighbour[gone], self.heard[gone], self.users[gone] = NO_CELL, 0, 0
        self.__dict__.clear()

    @cached_property
    def _useful(self) -> tuple[Ints, Ints, Floats]:
        """The serving cell, neighbour and chance of each useful relation, sorted by neighbour."""
        chance = self.heard / (self.users + _UNHEARD_PRIOR)
        useful = np.flatnonzero(chance >= _USEFUL_CHANCE)
        useful = useful.take(rising_order(self.neighbour.take(useful)))
        target = self.neighbour.take(useful).astype(np.intp)
        return useful // _RELATIONS, target, np.minimum(chance.take(useful), _SUREST)

    def audience(self, users: Floats, sketches: Hashes, wanted: Flags) -> Audience:
        """From the number and the sketches of each cell's users. Only `wanted` cells get sketches."""
        source, target, chance = self._useful
        listeners = users.take(source)
        rows = (wanted.take(target) & (listeners > 0)).nonzero()[0]
        merged, heard = np.zeros(sketches.shape, np.uint64), target.take(rows)
        starts = run_starts(heard).nonzero()[0]
        parts = sketches.take(source.take(rows), axis=1)
        merged[:, heard.take(starts)] = np.bitwise_or.reduceat(parts, starts, axis=1)
        cells = len(users)
        return Audience(
            per_cell(target, cells, listeners), per_cell(target, cells, listeners * chance), merged
        )

    def heard_from(self, cells: Flags) -> Flags:
        """The cells whose users hear any of these."""
        source, target, _ = self._useful
        return per_cell(source, len(cells), cells.take(target)) > 0

    def strongest(self, cell: int) -> list[int]:
        """The neighbours that the cell's users hear, most often first."""
        chance = self.heard[cell] / (self.users[cell] + _UNHEARD_PRIOR)
        order = np.argsort(-chance, kind="stable")
        return [int(self.neighbour[cell, slot]) for slot in order if chance[slot] >= _USEFUL_CHANCE]

    def learn(self, serving: Ints, neighbours: Ints, frozen: Flags) -> None:
        """`neighbours` has shape (3, reports). Relations to a `frozen` cell stay as they are."""
        self.__dict__.clear()
        # With the reports along the last axis, NumPy compares long runs at a time.
        known = np.ascontiguousarray(self.neighbour.take(serving, axis=0).T)
        matches = known == neighbours.astype(np.int32)[:, None]
        place = (matches * _PLACES).max(axis=1)
        relation = (serving * _RELATIONS + place - 1)[place > 0]
        learning = (self.neighbour != NO_CELL) & ~frozen.take(self.neighbour)
        self.heard += per_cell(relation, self.heard.size).reshape(learning.shape) * learning
        self.users += per_cell(serving, len(frozen))[:, None] * learning
        kept = _REMEMBERED_USERS / np.maximum(self.users, _REMEMBERED_USERS)
        self.heard *= kept
        self.users *= kept

        unknown = (neighbours != NO_CELL) & (neighbours != serving) & (place == 0)
        if (self.neighbour[:, 2] == NO_CELL).mean() < 0.1:
            self._admit(np.broadcast_to(serving, unknown.shape)[unknown], neighbours[unknown], frozen)
        else:
            # The lists are still short, so each takes up to three.
            for rank, strangers in enumerate(unknown):
                self._admit(serving[strangers], neighbours[rank, strangers], frozen)

    def _admit(self, serving: Ints, stranger: Ints, frozen: Flags) -> None:
        """One stranger for each serving cell replaces its least heard neighbour, if that is rare."""
        newcomer = np.zeros(len(frozen), np.int32)
        newcomer[serving] = stranger
        cell = np.flatnonzero(newcomer)
        known = self.neighbour[cell]
        # The estimate starts high, so that a new relation is not replaced at once.
        chance = (self.heard[cell] + 1) / (self.users[cell] + 1) * (known != NO_CELL) + frozen.take(known)
        slot = chance.argmin(axis=1)
        admitted = chance[np.arange(len(cell)), slot] < _USEFUL_CHANCE
        admitted &= ~(known == newcomer[cell, None]).any(axis=1)
        where = cell[admitted], slot[admitted]
        self.neighbour[where], self.heard[where], self.users[where] = newcomer[where[0]], 0, 0
