"""One window's step: compare its reports with what is usual, update the verdicts, then learn."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from ranwatch.models.sleeping_cells.arrays import NO_CELL, Flags, Floats, Hashes, Ints, per_cell
from ranwatch.models.sleeping_cells.audibility import Audibility
from ranwatch.models.sleeping_cells.baselines import Baselines
from ranwatch.models.sleeping_cells.dominance import DominanceMap
from ranwatch.models.sleeping_cells.evidence import (
    AREA_ODDS,
    AREA_PLACES,
    AREA_USERS,
    AUDIENCE_USERS,
    DEAD,
    RSRP_SPREAD_DB,
    WEAK,
    Sum,
)
from ranwatch.models.sleeping_cells.verdicts import Verdicts
from ranwatch.models.sleeping_cells.witnesses import mixed, sketch

_EAGER_USERS_PER_CELL = 400
"""Until so many are seen the maps learn from every window; then from about one user per cell and window."""
_LONGEST_PAUSE = 12
"""Windows."""
_LABEL_ABOVE_NATS = 4


@dataclass(frozen=True)
class Reports:
    """One report from each user in a window."""

    witness: Hashes
    serving: Ints
    neighbours: Ints
    """Shape (3, reports)."""
    passed_over: Ints
    """The neighbour on the same carrier that is far stronger than the serving cell, or `NO_CELL`."""
    rsrp_dbm: Floats
    located: Ints
    """Which of the reports have a place."""
    place: Hashes
    """For each of `located`."""


Labeller = Callable[[Ints, Flags], tuple[Ints, Flags]]
"""Takes reports and which of them are urgent. Gives the positions of those it labelled, and which fail."""


class Detector(msgspec.Struct):
    dominance: DominanceMap = msgspec.field(default_factory=DominanceMap)
    audibility: Audibility = msgspec.field(default_factory=Audibility)
    baselines: Baselines = msgspec.field(default_factory=Baselines)
    verdicts: Verdicts = msgspec.field(default_factory=Verdicts)
    users_learnt: int = 0
    pause: int = 0
    """Windows until the maps learn again."""

    @property
    def cells(self) -> int:
        return len(self.verdicts.fault)

    def make_room(self, cells: int) -> None:
        for part in (self.dominance, self.audibility, self.baselines, self.verdicts):
            part.make_room(cells)

    def forget(self, cells: Flags, now_ms: int) -> None:
        for part in (self.dominance, self.audibility, self.baselines):
            part.forget(cells)
        self.verdicts.clear(cells, now_ms)

    def step(
        self, reports: Reports, label: Labeller, excused: Flags, span_ms: tuple[int, int], alert_z: float
    ) -> Floats:
        """Returns the window's sums, shape (len(Sum), cells). `excused` cells are under maintenance."""
        sums = np.zeros((len(Sum), 2, self.cells), np.float32)
        sketches = np.zeros((3, 2, self.cells), np.uint64)
        trust = self.baselines.map_trust()
        self._compare_audiences(reports, sums, sketches)
        owner = self._compare_areas(reports, label, trust, sums, sketches)
        passing = np.flatnonzero(reports.passed_over)
        refused = sketch(reports.passed_over[passing], self.cells, reports.witness[passing])

        spared = excused & (self.verdicts.fault == 0)
        self.verdicts.update(sums, sketches, refused, span_ms, alert_z**2 / 2)
        if spared.any():
            self.verdicts.clear(spared, span_ms[1])

        frozen = self.verdicts.suspect | excused
        self.baselines.learn(sums, trust, ~frozen, (span_ms[1] - span_ms[0]) / 1000)
        self.pause -= 1
        if self.pause < 0:
            self._learn_maps(reports, owner, frozen, seed=span_ms[0])
        return sums[:, DEAD]

    def _compare_audiences(self, reports: Reports, sums: Floats, sketches: Hashes) -> None:
        users = per_cell(reports.serving, self.cells)
        sums[Sum.SERVED] = users
        sums[Sum.SERVED_EXPECTED] = expected = self.baselines.expected_users(users)
        if reports.neighbours.any():
            # A sudden crowd stands in one spot, from which it need not hear the usual neighbours.
            usual_users = np.minimum(users, 1.5 * expected + 2)
            witnesses = sketch(reports.serving, self.cells, reports.witness)
            audience = self.audibility.audience(usual_users, witnesses)
            sums[Sum.AUDIENCE], sums[Sum.HEARD_EXPECTED], sketches[AUDIENCE_USERS] = audience
            sums[Sum.HEARD] = per_cell(reports.neighbours.ravel(), self.cells)

    def _compare_areas(
        self, reports: Reports, label: Labeller, trust: Floats, sums: Floats, sketches: Hashes
    ) -> Ints:
        """Returns the cell in whose area each located report is."""
        located, cells = reports.located, self.cells
        if not len(located):
            return located
        owner, share, usual_dbm = self.dominance.look_up(reports.place)
        share *= trust.take(owner)
        served = reports.serving.take(located) == owner
        drop_db = np.clip(usual_dbm - reports.rsrp_dbm.take(located), -2 * RSRP_SPREAD_DB, 2 * RSRP_SPREAD_DB)
        sums[Sum.IN_AREA] = per_cell(owner, cells)
        sums[Sum.IN_AREA_SERVED] = per_cell(owner, cells, served)
        sums[Sum.IN_AREA_EXPECTED] = per_cell(owner, cells, share)
        sums[Sum.RSRP_DROP_DB] = per_cell(owner, cells, drop_db)
        unserved_nats = -np.log(1 - share * (1 - AREA_ODDS))
        sums[Sum.IN_AREA_NATS] = [per_cell(owner, cells, nats) for nats in unserved_nats]
        sums[Sum.IN_AREA_NATS] += sums[Sum.IN_AREA_SERVED] * np.log(AREA_ODDS)
        sketches[AREA_USERS] = sketch(owner, cells, reports.witness.take(located))
        sketches[AREA_PLACES] = sketch(owner, cells, mixed(reports.place))

        doubted = self.verdicts.suspect | (sums[Sum.IN_AREA_NATS, WEAK] > _LABEL_ABOVE_NATS)
        doubted[NO_CELL] = False
        labelled, failing = label(located, doubted.take(owner))
        if len(labelled):
            sums[Sum.LABELLED] = per_cell(owner[labelled], cells)
            sums[Sum.FAILING] = per_cell(owner[labelled], cells, failing)
            sums[Sum.FAILING_EXPECTED] = sums[Sum.LABELLED] * self.baselines.failure_share()
        sums[:, :, NO_CELL] = 0
        return owner

    def _learn_maps(self, reports: Reports, owner: Ints, frozen: Flags, seed: int) -> None:
        self.users_learnt += len(reports.serving)
        if self.users_learnt > _EAGER_USERS_PER_CELL * self.cells:
            self.pause = min(len(reports.serving) // self.cells, _LONGEST_PAUSE)
        if reports.neighbours.any():
            self.audibility.learn(reports.serving, reports.neighbours, frozen)
        healthy = np.flatnonzero(~frozen.take(owner) & ~frozen.take(reports.serving.take(reports.located)))
        if len(healthy):
            np.random.default_rng(seed).shuffle(healthy)
            rows = reports.located.take(healthy)
            self.dominance.learn(
                reports.place.take(healthy),
                reports.serving.take(rows),
                reports.rsrp_dbm.take(rows),
                reports.witness.take(rows),
                frozen,
            )
