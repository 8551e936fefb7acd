"""Hands a window's rows to their cells' open days, with the columns in the order of the state's KPIs."""

import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.core.records import SCHEMAS
from ranwatch.monitors.base import Window
from ranwatch.monitors.patterns.local_time import LocalPeriod
from ranwatch.monitors.patterns.open_days import SIGNS_OF_LIFE
from ranwatch.monitors.patterns.state import PatternState
from ranwatch.monitors.roster import CellRoster

_SUMS_OVER_A_PERIOD = ("_volume", "_attempts", "_successes", "_releases", "_drops", "_seconds")
_UNDERSTOOD = {field.name for field in (*SCHEMAS["kpis"].fields, *SCHEMAS["kpis"].occasional)}
_NOT_BEHAVIOUR = ("time_ms", "cell_id", "availability")
_RAW_FROM_COLUMNS = 256
_ENOUGH_KPIS = 3


class Intake:
    """Maps a window's columns to the state's KPIs, and takes up the KPIs that are new."""

    def __init__(self, state: PatternState, roster: CellRoster, max_kpis: int) -> None:
        self._state, self._roster = state, roster
        self._max_kpis = max_kpis
        # The state's list of KPIs is replaced, never edited, so identity shows when these caches are stale.
        self._kpis: list[str] | None = None
        self._columns: list[str] = []
        self._names: tuple[str, ...] = ()
        self._unknown: tuple[str, ...] = ()
        self._is_sum: Flags = np.zeros(0, np.bool_)

    def add(self, window: Window, period: LocalPeriod, cells: Ints, picked: Flags | slice) -> None:
        """`cells` has each row's number. Only the picked rows are added."""
        state, rows = self._state, window.rows
        self._map_columns(window.records.columns)
        if self._unknown and not (state.kpis_left_out and len(state.kpis) >= self._max_kpis):
            self._add_kpis(rows.values(self._unknown)[:, picked])
        table, cells = rows.values(self._names)[:, picked], cells[picked]

        state.unit_period_ms = state.unit_period_ms or window.length_ms
        if window.length_ms != state.unit_period_ms:
            with np.errstate(over="ignore"):
                table = table * np.where(self._is_sum, state.unit_period_ms / window.length_ms, 1)[:, None]
        if window.in_maintenance:
            in_maintenance = np.isin(cells, self._roster.numbers_of(window.in_maintenance))
            state.open_days.note_maintenance(cells[in_maintenance], period.day)
            # Such rows are left out as those of an unavailable cell are.
            table = table.copy()
            table[self._names.index("availability"), in_maintenance] = 0
        state.open_days.add(cells, period, table)

    def _map_columns(self, columns: list[str]) -> None:
        kpis = self._state.kpis
        if columns == self._columns and kpis is self._kpis:
            return
        self._columns, self._kpis, self._names = columns, kpis, (*kpis, *SIGNS_OF_LIFE)
        unknown = [name for name in columns if name not in kpis and name not in _NOT_BEHAVIOUR]
        self._unknown = tuple(self._worth_adding(unknown, kpis))
        self._is_sum = np.array([name.endswith(_SUMS_OVER_A_PERIOD) for name in self._names])

    def _worth_adding(self, names: list[str], with_values: list[str]) -> list[str]:
        """A few of a vendor's raw counters, picked by their names, would only add noise and cost memory."""
        are_raw = len(self._columns) > max(_RAW_FROM_COLUMNS, self._max_kpis)
        if are_raw and len(_UNDERSTOOD.intersection(with_values)) >= _ENOUGH_KPIS:
            return [name for name in names if name in _UNDERSTOOD]
        return names

    def _add_kpis(self, values: Floats) -> None:
        """`values` has a row for each unknown column. One without any value is no KPI yet."""
        state, empty = self._state, np.isnan(values)
        if empty.all():
            return
        new = [self._unknown[row] for row in np.flatnonzero(~empty.all(axis=1))]
        new = self._worth_adding(new, [*state.kpis, *new])
        room = max(self._max_kpis - len(state.kpis), 0)
        state.kpis_left_out = len(new) > room
        if len(new) > room:
            # The KPIs that we understand go first, bins last.
            new.sort(key=lambda name: (name not in _UNDERSTOOD, name.endswith("]")))
        if room:
            state.set_kpis([*state.kpis, *new[:room]])
            self._map_columns(self._columns)
