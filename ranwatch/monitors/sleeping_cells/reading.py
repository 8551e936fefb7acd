"""From a window's frame to one report per user, as arrays."""

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats, Hashes, Ints
from ranwatch.core.cell_index import id_hashes
from ranwatch.core.records import NEIGHBOURS, TRIGGERS
from ranwatch.models.diffusion.classifier import FAILURE, FEATURES, HANDOVER
from ranwatch.monitors.base import Window
from ranwatch.monitors.sleeping_cells.dominance import place_keys
from ranwatch.monitors.sleeping_cells.radio.layout import places_m
from ranwatch.monitors.sleeping_cells.reports import UserReports
from ranwatch.monitors.sleeping_cells.roster import ServingCells
from ranwatch.monitors.sleeping_cells.users import best_of_each, mixed

_CELL_COLUMNS = ("cell_id", *(f"{neighbour}_cell_id" for neighbour in NEIGHBOURS))
_LEVEL_COLUMNS = ("rsrp", *(f"{neighbour}_rsrp" for neighbour in NEIGHBOURS))
_USERS_PER_CELL = 20
"""Where a window holds more than this on average, a sample of its users is enough."""
_FEWEST_SAMPLED = 2048
_SAME_SAMPLE_MS = 300_000
"""A step in RSRP shows only if the same users are in one window's sample and the next."""
_, _HANDOVER_HASH, _FAILURE_HASH = id_hashes(pl.Series(TRIGGERS))
_ANONYMOUS_DEGREES = 0.002
_MOST_CELLS_OF_A_USER = 4
"""In one window. A single id at more cells is a placeholder, as anonymised feeds have."""


class WindowReader:
    """One window's records, of which each column is converted when it is first needed."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._columns: dict[str, Floats] = {}
        # One call for all the text, since in a small window each call to Polars costs more than its work.
        texts = pl.concat([window.records.get_column(name) for name in ("ue_id", "trigger", *_CELL_COLUMNS)])
        hashes = id_hashes(texts).reshape(-1, window.records.height)
        self._users: Hashes = hashes[0]
        self.cells: Hashes = hashes[2:]
        """The hashed ids of each record's serving cell and neighbours, shape (4, records)."""
        self.trigger = np.int8(HANDOVER) * (hashes[1] == _HANDOVER_HASH)
        self.trigger += np.int8(FAILURE) * (hashes[1] == _FAILURE_HASH)
        self.sample_share = window.sample_share
        """The share of the feed's users that is left after the engine's sampling and `one_per_user`."""
        self.is_located = np.isfinite(self.column("latitude") + self.column("longitude"))

    def column(self, name: str) -> Floats:
        """With NaN for missing."""
        if name not in self._columns:
            self._columns[name] = self.window.records.get_column(name).to_numpy()
        return self._columns[name]

    def features(self, rows: Ints, count: int) -> Floats:
        """Shape (rows, len(FEATURES)), with all but the first `count` missing."""
        features = np.full((len(FEATURES), len(rows)), np.nan, np.float32)
        features[:count] = [self.column(name).take(rows) for name in FEATURES[:count]]
        return features.T

    def one_per_user(self, cells: int) -> tuple[Ints, Hashes]:
        """The one row to use for each user, and the hash of that user.

        The latest located periodic report is best: those at a handover lean to the cell's edge. A report of a
        radio link failure is never used, for the cell that it names is the one that the user lost.
        """
        user = self._user_hashes()
        age_ms = self.window.records.get_column("time_ms").to_numpy() - self.window.start_ms
        merit = (2 * (FAILURE - self.trigger) + self.is_located).astype(np.int64)
        merit <<= 24
        merit |= age_ms
        at_most = max(_USERS_PER_CELL * cells, _FEWEST_SAMPLED)
        if cells <= 1:
            at_most = len(user)
        rows, share = best_of_each(user, merit, abs(self.window.start_ms) // _SAME_SAMPLE_MS, at_most)
        self.sample_share = self.window.sample_share * share
        rows = rows.compress(self.trigger.take(rows) != FAILURE)
        return rows, user.take(rows)

    def _user_hashes(self) -> Hashes:
        """Without a user's id, reports from one spot that name the same cells are taken for one user's."""
        user = self.window.records.get_column("ue_id")
        lone_id = not user.has_nulls() and not np.count_nonzero(self._users != self._users[0])
        placeholder = lone_id and self.window.records["cell_id"].n_unique() > _MOST_CELLS_OF_A_USER
        if not (placeholder or user.has_nulls()):
            return self._users
        north, east = (self.column(name) / _ANONYMOUS_DEGREES for name in ("latitude", "longitude"))
        spot = np.where(self.is_located, np.floor(north) * 1e6 + np.floor(east), self.column("rsrp") // 6)
        serving, neighbour = self.cells[:2]
        stand_in = mixed(mixed(spot.view(np.uint64)) + serving) + neighbour * ~self.is_located
        return stand_in if placeholder else np.where(user.is_null().to_numpy(), stand_in, self._users)

    def reports(
        self, rows: Ints, user: Hashes, cells: Ints, earfcn: Ints, origin: tuple[float, float]
    ) -> UserReports:
        """`cells` has shape (4, rows), and `earfcn` is by cell."""
        rsrp_dbm = np.array([self.column(name).take(rows) for name in _LEVEL_COLUMNS], np.float32)
        carrier, neighbour_carrier = earfcn.take(cells[:2]).astype(np.int64)
        located = self.is_located.take(rows).nonzero()[0]
        latitude, longitude = (self.column(name).take(rows) for name in ("latitude", "longitude"))
        place = place_keys(latitude.take(located), longitude.take(located), carrier.take(located), origin[0])
        place_m = places_m(latitude, longitude, origin)
        return UserReports(
            user, cells, rsrp_dbm, carrier == neighbour_carrier, located, place, place_m, self.sample_share
        )

    def note_carriers(self, rows: Ints, serving: Ints, roster: ServingCells) -> bool:
        """Returns whether any is new."""
        if self.window.records.get_column("earfcn").null_count() == len(self.trigger):
            return False
        earfcn = self.column("earfcn").take(rows) + 1
        new = ((earfcn <= 2**30) & (earfcn != roster.earfcn.take(serving))).nonzero()[0]
        if len(new):
            roster.earfcn[serving[new]] = earfcn[new]
        return len(new) > 0
