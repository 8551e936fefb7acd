"""The sleeping-cell monitor: keeps its cells in step with the network, and runs each window's checks."""

from collections import ChainMap
from collections.abc import Sequence

import numpy as np

from ranwatch.core.arrays import Flags, Hashes, Ints
from ranwatch.core.calendar import DAY_MS
from ranwatch.core.inventory import Cells
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Assessment, Json, Monitor, Status, Window
from ranwatch.monitors.roster import MOST_CELLS
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL
from ranwatch.monitors.sleeping_cells.energy_saving import resting_cells
from ranwatch.monitors.sleeping_cells.evidence import Sum
from ranwatch.monitors.sleeping_cells.findings import all_findings
from ranwatch.monitors.sleeping_cells.heat_map import heat_map
from ranwatch.monitors.sleeping_cells.radio.checks import Service
from ranwatch.monitors.sleeping_cells.radio.layout import AntennaLayout, ListedAntennas
from ranwatch.monitors.sleeping_cells.reading import WindowReader
from ranwatch.monitors.sleeping_cells.reports import Conditions, UserReports
from ranwatch.monitors.sleeping_cells.settings import SleepingCellSettings
from ranwatch.monitors.sleeping_cells.state import SleepingCellState
from ranwatch.monitors.sleeping_cells.status import status_of
from ranwatch.monitors.sleeping_cells.verdicts import ServiceFault

_FORGET_AFTER_MS = 30 * DAY_MS
_FORGET_EVERY_WINDOWS = 720
_DYING_MS = 15_000
"""A dead cell's last reports can come for this long."""


class SleepingCellMonitor(Monitor[SleepingCellState, SleepingCellSettings]):
    """Finds dead and weakened cells, turned antennas and crossed feeders in MDT reports."""

    name = "sleeping_cells"
    stream = "mdt"
    settings_type = SleepingCellSettings
    state_type = SleepingCellState
    # The checks have their own hysteresis.
    resolve_after = 1

    def __init__(self, settings: Settings, state: SleepingCellState) -> None:
        super().__init__(settings, state)
        self._inventory: Cells | None = None
        self._listed: ListedAntennas
        self._layout: AntennaLayout
        self._listed_numbers: Ints

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state, reading = self.state, WindowReader(window)
        if self._fix_origin(reading) or window.cells is not self._inventory:
            self._inventory, self._listed = window.cells, ListedAntennas(window.cells, state.origin)
            self._follow_inventory(window)
            state.replanning.note(window)
        rows, reports = self._read(reading)
        ended_ms = self._judge(reading, rows, reports) if len(rows) else {}
        state.labelling.learn(reading, self.settings.features)
        if state.labelling.windows % _FORGET_EVERY_WINDOWS == 0:
            self._forget_the_long_gone(window)
        findings = all_findings(state, self._layout, window.end_ms)
        return Assessment(
            findings, ChainMap(state.roster.number_of, state.unheard.index.number_of), ended_ms=ended_ms
        )

    def _judge(self, reading: WindowReader, rows: Ints, reports: UserReports) -> dict[str, int]:
        """Run the checks. Returns the cells that are well again, each with the time its trouble ended."""
        state, settings, window = self.state, self.settings, reading.window
        verdicts, roster = state.detector.verdicts, state.roster

        def label(chosen: Ints, urgent: Flags) -> tuple[Ints, Flags]:
            return state.labelling.label(reading, rows.take(chosen), urgent, settings.features)

        was_silent, since_ms = verdicts.silent, verdicts.since_ms.copy()
        unknown = roster.flags(window.unknown)
        state.feed_unknown = unknown.nonzero()[0]
        span_ms = window.start_ms, window.end_ms
        conditions = Conditions(
            span_ms,
            roster.flags(window.in_maintenance),
            unknown,
            state.radio.shifts.levels.rules_out_loss,
            state.radio.crowds.until_ms > window.end_ms,
            settings.alert_z,
        )
        tracks = state.users.recall(reports.user, reports.cells, reports.rsrp_dbm, window.end_ms // 1000)
        sums, area, ended_ms = state.detector.step(reports, tracks, label, conditions)
        served, expected = (sums[row] / reports.sample_share for row in (Sum.SERVED, Sum.SERVED_EXPECTED))
        state.history.add(served, expected, window.end_ms)
        state.carrier_sleep.note_load(float(np.where(unknown, expected, served).sum()), window.end_ms)
        for cell in filter(was_silent.item, ended_ms):
            state.night_rest.note_waking(
                roster.name(cell), int(since_ms[cell]), window.end_ms, window.calendar
            )
        if np.count_nonzero(verdicts.fault) or state.resting:
            state.resting = resting_cells(state, self._layout, window)

        down = verdicts.fault >= ServiceFault.REFUSING.value
        had_antenna_fault = state.radio.antenna_faults
        service = Service(area, down, verdicts.unreported, state.detector.audibility.neighbour)
        radio = state.radio.step(reports, tracks, self._layout, service, conditions)
        state.users.store(tracks)
        if radio.visits is not None:
            state.unheard.add(radio.visits, self._layout, state.radio.gathered_since_ms)
        if state.replanning.changed_ms:
            self._accept_replanning(served > 0, window.end_ms)
        self._blame_antennas(had_antenna_fault, window.end_ms)
        return {roster.name(cell): time_ms for cell, time_ms in (ended_ms | radio.ended_ms).items()}

    def _accept_replanning(self, serving: Flags, now_ms: int) -> None:
        """Learn the losses and turns that a change in the inventory explains."""
        state, verdicts = self.state, self.state.detector.verdicts
        weakened = verdicts.fault == ServiceFault.WEAKENED.value
        # A deep cut can pass for silence, but then the cell goes on serving a few users.
        deeply_cut = verdicts.silent & (verdicts.since_ms < now_ms - _DYING_MS)
        changed = np.flatnonzero(((weakened | deeply_cut) & serving) | state.radio.shifts.shifted).tolist()
        if planned := state.replanning.explain(map(state.roster.name, changed), now_ms):
            state.relearn(state.roster.flags(planned), now_ms)

    def _blame_antennas(self, had_antenna_fault: Flags, now_ms: int) -> None:
        """A cell that points elsewhere serves less of its area, and the area moves back when it is mended."""
        detector, antenna_faults = self.state.detector, self.state.radio.antenna_faults
        if not np.count_nonzero(antenna_faults | had_antenna_fault):
            return
        if (explained := antenna_faults & (detector.verdicts.fault == ServiceFault.WEAKENED.value)).any():
            detector.verdicts.clear(explained, now_ms)
        if (mended := had_antenna_fault & ~antenna_faults).any():
            detector.forget(mended, now_ms)

    def _fix_origin(self, reading: WindowReader) -> bool:
        """Put the origin of the maps amid the first located reports. Returns whether this window did."""
        state = self.state
        if state.middle_longitude is not None or not reading.is_located.any():
            return False
        if state.middle_latitude is None:
            state.middle_latitude = float(np.median(reading.column("latitude")[reading.is_located]))
        longitude = reading.column("longitude")[reading.is_located]
        state.middle_longitude = float(np.quantile(longitude, 0.5, method="lower"))
        return True

    def _read(self, reading: WindowReader) -> tuple[Ints, UserReports]:
        """One report from each user, and the rows that they come from."""
        state = self.state
        rows, user = reading.one_per_user(state.detector.cells)
        hashes = reading.cells.take(rows, axis=1)
        cells = self._number_cells(reading.window, rows, hashes)
        if state.unheard.ids:
            state.unheard.note_named(hashes[cells == NO_CELL])
        if not cells[0].all():
            watched = cells[0] != NO_CELL
            rows, user, cells = rows[watched], user[watched], cells[:, watched]
        if reading.note_carriers(rows, cells[0], state.roster):
            self._layout = AntennaLayout(self._listed, self._listed_numbers, state.roster.earfcn)
        return rows, reading.reports(rows, user, cells, state.roster.earfcn, state.origin)

    def _number_cells(self, window: Window, rows: Ints, hashes: Hashes) -> Ints:
        """Shape (4, reports). A cell joins the roster when it first serves."""
        roster = self.state.roster
        cells = roster.numbers(hashes)
        if cells[0].all():
            return cells
        newcomers = set(window.records["cell_id"][rows[cells[0] == NO_CELL]].to_list()) - window.cells.retired
        if not newcomers or len(roster.number_of) >= MOST_CELLS:
            return cells
        roster.admit(newcomers)
        if len(roster.ids) > self.state.detector.cells:
            self.state.make_room()
        self._follow_inventory(window)
        return roster.numbers(hashes)

    def _follow_inventory(self, window: Window) -> None:
        """Forget retired cells, and note the carrier, region and antenna of the others."""
        state, roster, listed = self.state, self.state.roster, self._listed
        if (retired := roster.flags(window.cells.retired)).any():
            state.remove(retired, window.start_ms)
        self._listed_numbers = number = roster.numbers(listed.id_hashes)
        untold = (number != NO_CELL) & (roster.earfcn[number] == 0)
        roster.earfcn[number[untold]] = listed.earfcn[untold]
        foreign = (listed.table["region"] != window.region).fill_null(False).to_numpy()
        state.foreign = number[foreign]
        state.unheard.follow(listed, number != NO_CELL, ~foreign)
        self._layout = AntennaLayout(listed, number, roster.earfcn)

    def _forget_the_long_gone(self, window: Window) -> None:
        """Drop ids that last served long ago, such as misspelt ones. A cell that is out stays."""
        verdicts = self.state.detector.verdicts
        gone = (verdicts.since_ms < window.end_ms - _FORGET_AFTER_MS) & (verdicts.fault == 0)
        gone &= self.state.roster.flags(self.state.roster.number_of)
        if gone.any():
            self.state.remove(gone, window.end_ms)
            self._follow_inventory(window)

    def dismiss(self, cells: Sequence[str], start_ms: int, end_ms: int) -> None:
        """Open faults that began by `end_ms` become normal. A short silence may then recur daily."""
        state, verdicts, radio = self.state, self.state.detector.verdicts, self.state.radio
        named = state.roster.flags(cells)
        out = (verdicts.fault > 0) & (verdicts.since_ms <= end_ms)
        shifted = radio.shifts.shifted & (radio.shifts.since_ms <= end_ms)
        state.relearn(named & (out | shifted), state.carrier_sleep.updated_ms)
        radio.bearings.accept(named & radio.bearings.misdirected & (radio.bearings.since_ms <= end_ms))
        state.unheard.accept(cells)
        for cell in np.flatnonzero(named).tolist():
            state.night_rest.allow(state.roster.name(cell), start_ms, end_ms)

    def status(self) -> Status:
        return status_of(self.state)

    def view(self) -> Json:
        mapped = self.state.labelling.mapped.filled
        return {"heat": heat_map(mapped)} if len(mapped) else {}
