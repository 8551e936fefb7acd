"""What is remembered of each recent user: one row of a hash table, read and written once in each window."""

from functools import cached_property

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.monitors.sleeping_cells.arrays import blocks
from ranwatch.monitors.sleeping_cells.users import slot_of

_WIDTH = 22
_ROW = np.dtype((np.void, 4 * _WIDTH))
_SLOTS_PER_CELL = 24
_FEWEST_SLOTS = 32_768
_OLDEST_S = 30
_HELD_S = 12
"""A row is not given to another user until it is this old."""
_ABOVE_FLOOR_DB = 200


def above_floor_db(rsrp_dbm: Floats) -> Floats:
    """Levels made positive, so that 0 can mean none."""
    level_db: Floats = np.fmax(rsrp_dbm, -_ABOVE_FLOOR_DB) + _ABOVE_FLOOR_DB
    return level_db


class Tracks:
    """The rows of one window's users, as views whose last axis is by report. All zero for a new user."""

    def __init__(self, rows: Ints, slots: Ints, known: Flags, stored: Flags, cells: Ints, rsrp_dbm: Floats):
        self.rows, self.slots, self.known, self.stored = rows, slots, known, stored
        """`stored` is false for a user whose slot another holds."""
        self.new_cells, self.new_level_db = cells.astype(np.int32), above_floor_db(rsrp_dbm) * (cells > 0)
        numbers = rows.view(np.float32)
        self.visited_s, self.visits, self.cells = rows[2], rows[3], rows[4:8]
        self.level_db, self.smoothed_db = numbers[8:12], numbers[12:16]
        """Of each of `cells` in the previous report, by `above_floor_db`."""
        self.squares, self.counts = numbers[16:18], numbers[18:20]
        """Fading sums of squared surprises, for sectors of one mast and for others."""
        self.north_m, self.east_m = numbers[20], numbers[21]
        """Where its present stay began."""

    @cached_property
    def same_cell(self) -> Floats:
        """1 or 0, shape (4, 4, reports): by the rank of a cell now, and its rank in the previous report."""
        same: Floats = (self.new_cells[:, None] == self.cells).astype(np.float32)
        return same

    def by_new_rank(self, values: Floats) -> Floats:
        """Positive values of the previous cells, for the present ones. 0 for a cell that is new."""
        moved: Floats = (self.same_cell * values).max(axis=1)
        return moved


class UserTable(msgspec.Struct):
    """A hash table of users' tracks. Its last row is a bin for users whose slot another user holds."""

    table: Ints = msgspec.field(default_factory=lambda: np.zeros((_FEWEST_SLOTS, _WIDTH), np.int32))

    def make_room(self, cells: int) -> None:
        if cells * _SLOTS_PER_CELL > len(self.table):
            self.table = np.zeros((cells * _SLOTS_PER_CELL * 9 // 8, _WIDTH), np.int32)

    def recall(self, user: Hashes, cells: Ints, rsrp_dbm: Floats, now_s: int) -> Tracks:
        """Takes one report from each user. Call `store` when the tracks have been used."""
        slots, tag, now = (
            slot_of(user, len(self.table) - 1),
            user.astype(np.int32),
            np.int64(now_s).astype(np.int32),
        )
        rows = np.empty((_WIDTH, len(slots)), np.int32)
        for block in blocks(len(slots)):
            rows[:, block] = self.table.take(slots[block], axis=0).T
        known, age_s = rows[0] == tag, now - rows[1]
        rows *= known.astype(np.int32)
        rows[4:16] *= (age_s <= _OLDEST_S).astype(np.int32)
        rows[0], rows[1] = tag, now
        return Tracks(rows, slots, known, known | (abs(age_s) > _HELD_S), cells, rsrp_dbm)

    def store(self, tracks: Tracks) -> None:
        tracks.cells[:], tracks.level_db[:] = tracks.new_cells, tracks.new_level_db
        slots = np.where(tracks.stored, tracks.slots, -1)
        for block in blocks(len(slots)):
            self.table.view(_ROW).put(slots[block], np.ascontiguousarray(tracks.rows[:, block].T).view(_ROW))
