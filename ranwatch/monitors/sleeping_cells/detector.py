"""One window's step: compare its reports with what is usual, update the verdicts, then learn."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, per_cell
from ranwatch.monitors.sleeping_cells.audibility import Audibility
from ranwatch.monitors.sleeping_cells.baselines import ServiceBaselines
from ranwatch.monitors.sleeping_cells.dominance import DominanceMap
from ranwatch.monitors.sleeping_cells.evidence import (
    AREA_ODDS,
    DEAD,
    IN_AREA,
    IN_AUDIENCE,
    PASSERS_BY_RISE,
    RSRP_SPREAD_DB,
    SKETCHES,
    WEAK,
    Sum,
)
from ranwatch.monitors.sleeping_cells.level_steps import steps
from ranwatch.monitors.sleeping_cells.reports import Conditions, UserReports
from ranwatch.monitors.sleeping_cells.tracks import Tracks
from ranwatch.monitors.sleeping_cells.users import sketch
from ranwatch.monitors.sleeping_cells.verdicts import Verdicts

_EAGER_USERS_PER_CELL = 200
"""Until so many are seen the maps learn from every window. Later they pause, longer in a denser feed."""
_LARGE_WINDOW_USERS = 10_000
"""Learning is the dearest step once the tables outgrow the CPU's caches, so it skips every other window."""
_LONGEST_PAUSE_WINDOWS = 12
_LABEL_ABOVE_NATS = 6
_LARGEST_DROP_DB = 2 * RSRP_SPREAD_DB


Labeller = Callable[[Ints, Flags], tuple[Ints, Flags]]
"""Takes reports and which of them are urgent. Gives the positions of those it labelled, and which fail."""


class DetectorStep(NamedTuple):
    """What came of one window."""

    sums: Floats
    """Shape (len(Sum), cells)."""
    area: Ints
    """By report: the cell in whose dominance area it is."""
    ended_ms: dict[int, int]
    """The cells that are back in service, each with the time of its return."""


class Detector(msgspec.Struct):
    """Finds cells that have stopped serving, or serve much less."""

    dominance: DominanceMap = msgspec.field(default_factory=DominanceMap)
    audibility: Audibility = msgspec.field(default_factory=Audibility)
    baselines: ServiceBaselines = msgspec.field(default_factory=ServiceBaselines)
    verdicts: Verdicts = msgspec.field(default_factory=Verdicts)
    users_learnt: int = 0
    pause: int = 0
    """Windows until the maps learn again."""

    @property
    def cells(self) -> int:
        return len(self.verdicts.fault)

    def make_room(self, cells: int) -> None:
        self.dominance.make_room(cells)
        self.audibility.make_room(cells)
        self.baselines.rearrange(np.arange(cells))
        self.verdicts.rearrange(np.arange(cells))

    def forget(self, cells: Flags, now_ms: int) -> None:
        self.dominance.forget(cells)
        self.audibility.forget(cells)
        self.baselines.reset(cells.nonzero()[0])
        self.verdicts.clear(cells, now_ms)

    def step(
        self, reports: UserReports, tracks: Tracks, label: Labeller, conditions: Conditions
    ) -> DetectorStep:
        span_ms, excused, unknown = conditions.span_ms, conditions.in_maintenance, conditions.feed_unknown
        sums = np.zeros((len(Sum), 2, self.cells), np.float32)
        sketches = np.zeros((SKETCHES, 2, self.cells), np.uint64)
        self.baselines.note_feed(reports)
        trust = self.baselines.map_trust()
        self._compare_audiences(reports, unknown, sums, sketches)
        sums[Sum.STEPPED], sums[Sum.STEP_DB], sums[Sum.STEP_NATS] = steps(
            tracks, reports.weight**2, self.cells
        )
        owner = self._compare_areas(reports, label, trust, sums, sketches)
        passers_by = per_cell(owner, self.cells, reports.serving.take(reports.located) != owner)
        usual = self.baselines.expected_passers_by(sums[Sum.SERVED_EXPECTED, DEAD])
        sums[Sum.DISPLACED] = passers_by - PASSERS_BY_RISE * usual
        sums[:, :, NO_CELL] = 0

        spared = excused & (self.verdicts.fault == 0)
        ended_ms = self.verdicts.update(sums, sketches, reports, tracks, self.baselines, conditions)
        if np.count_nonzero(spared):
            self.verdicts.clear(spared, span_ms[1])

        frozen = self.verdicts.suspect | excused | unknown
        if np.count_nonzero(unknown):
            # Without the missing reports, the cells next door seem to serve all of their borders.
            frozen |= self.audibility.heard_from(unknown)
        self.baselines.learn(sums, passers_by, trust, ~frozen, unknown, (span_ms[1] - span_ms[0]) / 1000)
        self.pause -= 1
        if self.pause < 0:
            self._learn_maps(reports, owner, frozen, seed=span_ms[0])
        area = np.zeros(len(reports.user), np.intp)
        area[reports.located] = owner
        return DetectorStep(sums[:, DEAD], area, ended_ms)

    def _compare_audiences(
        self, reports: UserReports, unknown: Flags, sums: Floats, sketches: Hashes
    ) -> None:
        cells, serving = self.cells, reports.serving
        sums[Sum.SERVED] = users = per_cell(serving, cells, reports.weight)
        sums[Sum.SERVED_EXPECTED] = expected = self.baselines.expected_users(users, unknown)
        if np.count_nonzero(reports.neighbours):
            listeners = np.minimum(per_cell(serving, cells, reports.listening), 1.5 * expected + 2)
            by_server = sketch(serving, cells, np.array([reports.user, reports.spot]))
            # An audience without a sketch counts for nothing, as it should if the cell serves as usual.
            open_ledger = self.verdicts.ledgers.since_ms.any(axis=0)
            audience = self.audibility.audience(
                listeners, by_server, (users <= 0.75 * expected) | open_ledger
            )
            sums[Sum.AUDIENCE], sums[Sum.HEARD_EXPECTED] = audience.users, audience.expected
            sketches[IN_AUDIENCE] = audience.sketches[:, None]
            sums[Sum.HEARD] = per_cell(
                reports.neighbours.ravel(), cells, np.concatenate([reports.listening] * 3)
            )

    def _compare_areas(
        self, reports: UserReports, label: Labeller, trust: Floats, sums: Floats, sketches: Hashes
    ) -> Ints:
        """Returns the cell in whose area each located report is."""
        located, cells = reports.located, self.cells
        if not len(located):
            return located
        owner, share, usual_dbm, square = self.dominance.look_up(reports.place)
        share *= trust.take(owner)
        weight = reports.weight.take(located)
        served = reports.serving.take(located) == owner
        drop_db = (usual_dbm - reports.rsrp_dbm[0].take(located)).clip(-_LARGEST_DROP_DB, _LARGEST_DROP_DB)
        sums[Sum.IN_AREA] = per_cell(owner, cells, weight)
        sums[Sum.IN_AREA_SERVED] = per_cell(owner, cells, weight * served)
        sums[Sum.IN_AREA_EXPECTED] = per_cell(owner, cells, weight * share)
        sums[Sum.RSRP_DROP_DB] = per_cell(owner, cells, weight * drop_db)
        unserved_nats = -weight * np.log(1 - share * (1 - AREA_ODDS))
        sums[Sum.IN_AREA_NATS] = [per_cell(owner, cells, nats) for nats in unserved_nats]
        sums[Sum.IN_AREA_NATS] += sums[Sum.IN_AREA_SERVED] * np.log(AREA_ODDS)
        sketches[IN_AREA] = sketch(owner, cells, np.array([reports.user.take(located), square]))[:, None]

        doubted = self.verdicts.suspect | (sums[Sum.IN_AREA_NATS, WEAK] > _LABEL_ABOVE_NATS)
        doubted[NO_CELL] = False
        labelled, failing = label(located, doubted.take(owner))
        if len(labelled):
            sums[Sum.LABELLED] = per_cell(owner[labelled], cells, weight[labelled])
            sums[Sum.FAILING] = per_cell(owner[labelled], cells, weight[labelled] * failing)
            sums[Sum.FAILING_EXPECTED] = sums[Sum.LABELLED] * self.baselines.failure_share()
        return owner

    def _learn_maps(self, reports: UserReports, owner: Ints, frozen: Flags, seed: int) -> None:
        self.users_learnt += len(reports.serving)
        self.pause = int(len(reports.serving) > _LARGE_WINDOW_USERS)
        if self.users_learnt > _EAGER_USERS_PER_CELL * self.cells:
            self.pause = min(2 * len(reports.serving) // self.cells, _LONGEST_PAUSE_WINDOWS)
        random = np.random.default_rng(abs(seed))
        if np.count_nonzero(reports.neighbours):
            rows = np.flatnonzero(random.random(len(reports.weight), np.float32) < reports.listening)
            self.audibility.learn(reports.serving.take(rows), reports.neighbours.take(rows, axis=1), frozen)
        healthy = np.flatnonzero(~frozen.take(owner) & ~frozen.take(reports.serving.take(reports.located)))
        if len(healthy):
            random.shuffle(healthy)
            rows = reports.located.take(healthy)
            self.dominance.learn(
                reports.place.take(healthy),
                reports.serving.take(rows),
                reports.rsrp_dbm[0].take(rows),
                reports.user.take(rows),
                frozen,
            )
