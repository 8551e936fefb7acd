"""From a window's frame to one report per user, as arrays."""

import numpy as np
import polars as pl

from ranwatch.models.sleeping_cells.arrays import NO_CELL, Floats, Hashes, Ints
from ranwatch.models.sleeping_cells.classifier import FAILURE, FEATURES, HANDOVER, PERIODIC
from ranwatch.models.sleeping_cells.dominance import place_keys
from ranwatch.models.sleeping_cells.reports import Reports
from ranwatch.models.sleeping_cells.witnesses import best_of_each, mixed
from ranwatch.monitors.base import Window
from ranwatch.monitors.sleeping_cells.roster import Roster
from ranwatch.records import NEIGHBOURS

_CELL_COLUMNS = ("cell_id", *(f"{neighbour}_cell_id" for neighbour in NEIGHBOURS))
_LEVEL_COLUMNS = ("rsrp", *(f"{neighbour}_rsrp" for neighbour in NEIGHBOURS))
_USERS_PER_CELL = 40
"""Where a window holds more than this on average, a sample of its users is enough."""
_FEWEST_SAMPLED = 2048
_ANONYMOUS_DEGREES = 0.002


class Reading:
    """One window's records, of which each column is converted when it is first needed."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._columns: dict[str, Floats] = {}
        trigger = window.records.get_column("trigger")
        self.trigger = np.full(len(trigger), PERIODIC, np.int8)
        for name, code in (("handover", HANDOVER), ("rlf", FAILURE)):
            matches = (trigger == name).fill_null(False) if trigger.has_nulls() else trigger == name
            self.trigger += np.int8(code) * matches.to_numpy()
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
        """The row that speaks for each user, and who that is.

        The latest located periodic report is best: those at a handover lean to the cell's edge. A report of a
        radio link failure never speaks, for the cell that it names is the one that the user lost.
        """
        witness = self._witnesses()
        age_ms = self.window.records.get_column("time_ms").to_numpy() - self.window.start_ms
        merit = (2 * (FAILURE - self.trigger) + self.is_located).astype(np.int64) << 24 | age_ms
        at_most = max(_USERS_PER_CELL * cells, _FEWEST_SAMPLED)
        if cells <= 1:
            at_most = len(witness)
        rows = best_of_each(witness, merit, abs(self.window.start_ms), at_most)
        rows = rows.compress(self.trigger.take(rows) != FAILURE)
        return rows, mixed(witness.take(rows))

    def _witnesses(self) -> Hashes:
        """Without a user's id, reports from one spot that name the same cells are taken for one user's."""
        records = self.window.records
        user = records.get_column("ue_id")
        witness: Hashes = user.hash().to_numpy()
        if not user.has_nulls():
            return witness
        north, east = (self.column(name) / _ANONYMOUS_DEGREES for name in ("latitude", "longitude"))
        spot = np.where(self.is_located, np.floor(north) * 1e6 + np.floor(east), self.column("rsrp") // 6)
        cells = records.get_column("cell_id").hash().to_numpy()
        strongest = records.get_column("n1_cell_id").hash(1).to_numpy() * ~self.is_located
        return np.where(user.is_null().to_numpy(), mixed(spot.view(np.uint64)) + cells + strongest, witness)

    def cell_ids(self, rows: Ints) -> pl.Series:
        """The serving cell of each row, then each row's first neighbour, and so on."""
        return pl.concat(self.window.records[list(_CELL_COLUMNS)][rows].get_columns())

    def reports(
        self, rows: Ints, witness: Hashes, cells: Ints, earfcn: Ints, middle_latitude: float
    ) -> Reports:
        """`cells` has shape (4, rows), as `cell_ids` lists them, and `earfcn` is by cell."""
        rsrp_dbm = np.array([self.column(name).take(rows) for name in _LEVEL_COLUMNS], np.float32)
        carrier, neighbour_carrier = earfcn.take(cells[:2]).astype(np.int64)
        located = np.flatnonzero(self.is_located.take(rows))
        latitude, longitude = (
            self.column(name).take(rows.take(located)) for name in ("latitude", "longitude")
        )
        place = place_keys(latitude, longitude, carrier.take(located), middle_latitude)
        return Reports(witness, cells, rsrp_dbm, carrier == neighbour_carrier, located, place)

    def note_carriers(self, rows: Ints, serving: Ints, roster: Roster) -> None:
        if self.window.records.get_column("earfcn").null_count() < len(self.trigger):
            earfcn = self.column("earfcn").take(rows)
            given = (earfcn < 2**30) & (serving != NO_CELL)
            roster.earfcn[serving[given]] = earfcn[given] + 1
