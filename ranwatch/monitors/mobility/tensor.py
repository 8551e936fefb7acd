"""The sliding cell × time × user tensor. A time step is one window of the stream."""

from collections.abc import Collection

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Ints
from ranwatch.models.mobility import motion
from ranwatch.models.mobility.entries import NONE
from ranwatch.models.mobility.slices import Slices
from ranwatch.monitors.mobility.expiring_ids import ExpiringIds
from ranwatch.monitors.mobility.settings import MobilitySettings

SLOTS = 8
"""A user's strongest cells in each step. Weaker ones count as unheard."""
MAX_CELLS = 2**16
_RESOLUTION_DB = 0.5
_CEILING_DB = 255 * _RESOLUTION_DB


class SlidingTensor(msgspec.Struct):
    """What each user heard of its strongest cells in the last `steps` windows."""

    step_ms: int
    floor_db: float
    end_ms: int
    cells: np.ndarray
    """(users, steps, slots), by the numbers in `users` and `heard_cells`, with the oldest step first."""
    levels: np.ndarray
    """(users, steps, slots): half decibels above the floor, 0 in an empty slot."""
    error_db2: np.ndarray
    """(users, steps)"""
    users: ExpiringIds = msgspec.field(default_factory=ExpiringIds)
    heard_cells: ExpiringIds = msgspec.field(default_factory=ExpiringIds)

    @classmethod
    def empty(cls, steps: int, step_ms: int, floor_db: float, end_ms: int) -> "SlidingTensor":
        shape = (0, steps, SLOTS)
        arrays = np.zeros(shape, np.uint16), np.zeros(shape, np.uint8), np.zeros(shape[:2], np.float16)
        return cls(step_ms, floor_db, end_ms, *arrays)

    @property
    def steps(self) -> int:
        return int(self.levels.shape[1])

    @property
    def span_ms(self) -> int:
        return self.steps * self.step_ms

    @property
    def known(self) -> Flags:
        """(users, steps)"""
        return self.levels[:, :, 0] > 0

    def push(self, records: pl.DataFrame, end_ms: int, settings: MobilitySettings) -> int:
        """Slide on to a window's reports. Returns how many were left out for lack of room."""
        # Ids are freed only once no step refers to them, so that a newcomer inherits nothing.
        self.heard_cells.release(end_ms - self.span_ms)
        user = self.users.number(records["ue_id"], end_ms, settings.max_users)
        cell = self.heard_cells.number(records["cell_id"], end_ms, MAX_CELLS)
        levels_db = np.minimum(records["sinr_db"].to_numpy() - self.floor_db, _CEILING_DB)
        has_room = (user != NONE) & (cell != NONE)
        used = has_room & (levels_db > 0)
        step = motion.average_reports(user[used], cell[used], levels_db[used], len(self.users), SLOTS)
        passed = (end_ms - self.end_ms) // self.step_ms
        self.cells = _slid(self.cells, np.maximum(step.cells, 0), passed)
        self.levels = _slid(self.levels, np.ceil(step.levels_db / _RESOLUTION_DB - 0.49), passed)
        self.error_db2 = _slid(self.error_db2, step.error_db2, passed)
        self.end_ms = end_ms
        return len(records) - int(has_room.sum())

    def last_heard(self, cell_ids: Collection[str]) -> Flags:
        """(users, slots): where each user's newest step holds one of these cells."""
        numbers = self.heard_cells.find(pl.Series(list(cell_ids), dtype=pl.String))
        return np.isin(self.cells[:, -1], numbers) & (self.levels[:, -1] > 0)

    def last_reports(self, chosen: Flags) -> pl.DataFrame:
        """The newest step as reports, for the `chosen` (users, slots)."""
        user, slot = np.nonzero(chosen)
        return pl.DataFrame(
            {
                "ue_id": self.users.ids.gather(user),
                "cell_id": self.heard_cells.ids.gather(self.cells[user, -1, slot]),
                "sinr_db": self.floor_db + self.levels[user, -1, slot] * _RESOLUTION_DB,
            }
        )

    def drop_departed(self) -> Ints:
        """Forget users who have been silent for half the window, and return their numbers."""
        gone = self.users.release(self.end_ms - self.span_ms // 2)
        self.levels[gone] = self.cells[gone] = self.error_db2[gone] = 0
        return gone

    def at_rest(self, users: Ints, still_db: float) -> Flags:
        levels_db = self.levels[users] * np.float32(_RESOLUTION_DB)
        error_db2 = self.error_db2[users].astype(np.float32)
        return motion.at_rest(self.cells[users], levels_db, error_db2, still_db)

    def slices(self, users: Ints) -> Slices:
        levels_db = self.levels[users] * np.float32(_RESOLUTION_DB)
        slices = Slices.from_slots(self.cells[users], levels_db, self.known[users], len(self.heard_cells))
        return slices.bridged()


def _slid(past: np.ndarray, newest: np.ndarray, passed: int) -> np.ndarray:
    slid = np.zeros((len(newest), *past.shape[1:]), past.dtype)
    kept = past[:, passed:]
    slid[: len(past), : kept.shape[1]] = kept
    slid[:, -1] = newest
    return slid
