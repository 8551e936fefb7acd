"""One window's step of the checks on cells that are in service."""

from typing import NamedTuple

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, per_cell
from ranwatch.monitors.sleeping_cells.radio.azimuths import AzimuthFits
from ranwatch.monitors.sleeping_cells.radio.bearings import BearingVerdicts
from ranwatch.monitors.sleeping_cells.radio.comparisons import DOUBTED_Z, FIRST, SECOND, Comparisons
from ranwatch.monitors.sleeping_cells.radio.crowds import MovingCrowds
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout
from ranwatch.monitors.sleeping_cells.radio.level_map import LevelMap
from ranwatch.monitors.sleeping_cells.radio.shifts import ShiftVerdicts
from ranwatch.monitors.sleeping_cells.radio.surprises import increments_db, surprises
from ranwatch.monitors.sleeping_cells.radio.visits import Visits, visit_weights
from ranwatch.monitors.sleeping_cells.reports import Conditions, UserReports
from ranwatch.monitors.sleeping_cells.tracks import Tracks
from ranwatch.monitors.sleeping_cells.users import mixed, sketch

_GATHERING_MS = 30_000
"""Visits are few, and cheaper to handle for several windows at once."""
_FROZEN_Z = 2.5
"""From here on the level map waits, or it would learn a slow decline."""
_EAGER_SAMPLES = 1500
_CERTAIN_Z = 1000
_SWUNG_DEG = 60
_SETTLING_MS = 30_000
"""After a cell has changed, users' tracks need this long to forget its former level."""


class Service(NamedTuple):
    """What the search for dead cells knows."""

    area: Ints
    """By report: the cell in whose dominance area it is."""
    down: Flags
    """By cell: it serves nobody, by a fault."""
    unreported: Flags
    """By cell: its reports are overdue. Only other cells' users then hear it, and they hear it badly."""
    neighbours: Ints
    """Shape (cells, relations): the cells that each one's users hear."""


class RadioStep(NamedTuple):
    """What came of one window."""

    visits: Visits | None
    """The gathered visits, if this window judged them."""
    ended_ms: dict[int, int]
    """The cells that are well again, each with the time its trouble ended."""


class RadioChecks(Columns):
    """Finds shifts in a cell's signal, and sectors that point the wrong way."""

    level_map: LevelMap = msgspec.field(default_factory=LevelMap)
    shifts: ShiftVerdicts = msgspec.field(default_factory=ShiftVerdicts)
    bearings: BearingVerdicts = msgspec.field(default_factory=BearingVerdicts)
    azimuths: AzimuthFits = msgspec.field(default_factory=AzimuthFits)
    crowds: MovingCrowds = msgspec.field(default_factory=MovingCrowds)
    gathered: list[Visits] = msgspec.field(default_factory=list)
    gathered_since_ms: int = 0
    relearnt: Ints = column(np.int64, 0)
    """By cell: how often its levels were learnt anew."""
    settled_ms: Ints = column(np.int64, 0)
    """By cell: until when it is left out."""

    @property
    def antenna_faults(self) -> Flags:
        return self.bearings.misdirected | self.shifts.turned

    def make_room(self, cells: int) -> None:
        self.level_map.make_room(cells)
        self.rearrange(np.arange(cells))

    def relearn_levels(self, cells: Ints, now_ms: int) -> None:
        """Take the present signal of these cells as their usual one."""
        self.relearnt[cells] += 1
        self._clear_shifts(cells, now_ms)

    def forget(self, cells: Ints, now_ms: int) -> None:
        self.relearn_levels(cells, now_ms)
        self.bearings.forget(cells)

    def step(
        self,
        reports: UserReports,
        tracks: Tracks,
        layout: AntennaLayout,
        service: Service,
        conditions: Conditions,
    ) -> RadioStep:
        start_ms, end_ms = conditions.span_ms
        self.settled_ms[service.down | conditions.in_maintenance] = end_ms + _SETTLING_MS
        usable = (self.settled_ms <= start_ms) & ~conditions.feed_unknown
        usable[NO_CELL] = False
        pointing_right = usable & ~self.bearings.misdirected
        heard = _as_visits(reports, service.area, layout)
        doubt = self._compare_tracks(heard, tracks, layout, pointing_right, start_ms)
        self.crowds.add(self.shifts.steps.latest_squared_z, service.neighbours, layout.site, end_ms)
        crowded = self.crowds.until_ms > end_ms
        self._gather(heard, tracks, conditions.span_ms)

        visits, ended_ms = None, {}
        was_noticed = self.shifts.noticed_ms > 0
        changing = was_noticed.any() or (doubt * ~(self.shifts.shifted | crowded)).max() >= conditions.alert_z
        if changing or end_ms - self.gathered_since_ms >= _GATHERING_MS:
            visits, self.gathered = Visits.joined(self.gathered), []
            self._compare_levels(visits, layout, service, pointing_right & ~(service.unreported | crowded))
            self.bearings.add(visits, layout, usable & ~service.unreported, self.gathered_since_ms)
            if len(noticed := self.shifts.notice(conditions.alert_z, crowded, end_ms)):
                # The bearings at these masts start afresh, without the visits from before the change.
                at_mast = np.isin(layout.site, layout.site[noticed])
                self.bearings.start_afresh(at_mast & ~np.isin(layout.site, layout.site[was_noticed]))
            ended_ms = self._decide_bearings(layout, end_ms)
            # The visits of a cell that was noticed only now are partly from before its change.
            suspected = (was_noticed & (self.shifts.noticed_ms > 0)) | self.antenna_faults
            self.azimuths.add(visits, layout, suspected)
            for cell in self.shifts.decide(conditions.alert_z, end_ms).tolist():
                # An antenna that has swung right round is mostly heard by users for whom it has gained.
                if abs(self.azimuths.turn_deg(cell, layout) or 0) < _SWUNG_DEG:
                    self.relearn_levels(np.array([cell]), end_ms)
        restored, restored_ms = self.shifts.restored()
        if len(restored):
            self._clear_shifts(restored, end_ms)
        return RadioStep(visits, ended_ms | dict(zip(restored.tolist(), restored_ms.tolist(), strict=True)))

    def _compare_tracks(
        self, heard: Visits, tracks: Tracks, layout: AntennaLayout, usable: Flags, start_ms: int
    ) -> Floats:
        """Add this window to the step test. Returns `_doubt`, before blame is shifted between cells."""
        shifts, site = self.shifts, layout.site.take(heard.cells)
        followed = heard.comparable & usable.take(heard.cells)
        pairs = surprises(
            tracks, followed, site.take(FIRST, axis=0) == site.take(SECOND, axis=0), heard.weight**2
        )
        steps = Comparisons(heard.cells, heard.angle_bins, *pairs)
        shifts.steps.add(steps, start_ms)
        if (doubt := self._doubt()).max() >= DOUBTED_Z:
            owed = steps.fit_owed_to_others(doubt)
            shifts.steps.take_back(owed, np.flatnonzero(owed[1, 0]))
            if shifts.noticed_ms.any():
                further = steps._replace(surprise_db=increments_db(tracks))
                shifts.note_increments(further.fit(len(usable)) - further.fit_owed_to_others(doubt), start_ms)
        if not self.gathered or shifts.steps.dispersion_samples < _EAGER_SAMPLES:
            shifts.steps.learn(usable & ~shifts.shifted)
        return doubt

    def _gather(self, heard: Visits, tracks: Tracks, span_ms: tuple[int, int]) -> None:
        noticed_ms = self.shifts.noticed_ms
        wanted_since_s = noticed_ms.take(heard.cells).max(axis=0) // 1000 if noticed_ms.any() else None
        weight = visit_weights(tracks, heard.place_m, wanted_since_s, span_ms[1] // 1000)
        if not self.gathered:
            self.gathered_since_ms = span_ms[0]
        heard.weight = heard.weight * weight
        self.gathered.append(heard.take((weight > 0).nonzero()[0]))

    def _compare_levels(self, visits: Visits, layout: AntennaLayout, service: Service, usable: Flags) -> None:
        shifts, cells = self.shifts, len(usable)
        # Where a cell is down, its users hear weak cells that it used to drown out.
        present = visits.comparable & usable.take(visits.cells) & ~service.down.take(visits.area)
        learning = ~shifts.shifted & (shifts.noticed_ms == 0)
        identity: Hashes = mixed((self.relearnt << 32 | np.arange(cells)).view(np.uint64))
        levels = self.level_map.compare(
            visits, layout, identity, present, learning & (shifts.levels.z.max(axis=0) < _FROZEN_Z)
        )
        fit = levels.fit(cells)
        placed = np.isfinite(visits.place_m)
        # Without a place, a crowd that moves looks like a shift. Such visits can only show a recovery.
        located = fit if placed.all() else levels._replace(weight=levels.weight * placed).fit(cells)
        heard = visits.cells * (present & placed)
        sketches = sketch(heard, cells, np.array([visits.user, visits.spot]))
        count = per_cell(heard.ravel(), cells, np.tile(visits.weight, 4))
        shifts.levels.add(located, count, sketches, self.gathered_since_ms)
        doubt = self._doubt()
        owed = levels._replace(weight=levels.weight * placed).fit_owed_to_others(doubt)
        shifts.levels.settle(owed, located - owed, usable & learning)
        if (left_out := ~usable & (shifts.levels.z.max(axis=0) > 0)).any():
            shifts.levels.reset(np.flatnonzero(left_out))
        if shifts.shifted.any():
            shifts.weigh_recovery(fit - owed, self.gathered_since_ms)

    def _decide_bearings(self, layout: AntennaLayout, now_ms: int) -> dict[int, int]:
        shifts, bearings = self.shifts, self.bearings
        changed = shifts.shifted | (shifts.noticed_ms > 0)
        if len(found := bearings.decide(layout, changed, now_ms)):
            known = found[changed[found]]
            bearings.note_change(known, shifts.start_ms(known))
            # What seemed to shift at these masts has its explanation now.
            at_mast = np.isin(layout.site, layout.site[found])
            shifts.reset(np.union1d(found, np.flatnonzero(at_mast & ~shifts.shifted)))
        if not bearings.lead.any():
            return {}
        mended = bearings.mended()
        ended_ms = dict(zip(mended.tolist(), bearings.mended_ms[mended].tolist(), strict=True))
        if len(mended):
            self.forget(mended, now_ms)
        return ended_ms

    def _doubt(self) -> Floats:
        """By cell: how surely its signal has changed, in any way."""
        doubt: Floats = self.shifts.z_by_shift.max(axis=0)
        doubt[self.shifts.shifted] = _CERTAIN_Z
        return doubt

    def _clear_shifts(self, cells: Ints, now_ms: int) -> None:
        self.shifts.reset(cells)
        self.settled_ms[cells] = now_ms + _SETTLING_MS


def _as_visits(reports: UserReports, area: Ints, layout: AntennaLayout) -> Visits:
    cells = reports.cells
    comparable = (cells != NO_CELL) & np.isfinite(reports.rsrp_dbm)
    if layout.has_carriers:
        # Walls take more from one band than from another.
        earfcn = layout.earfcn.take(cells)
        comparable &= earfcn == earfcn[0]
    by_report = reports.user, reports.spot, reports.place_m, reports.weight, area
    return Visits(*by_report, cells, reports.rsrp_dbm, comparable, layout.angle_bins(reports.place_m, cells))
