"""Chooses the columns that tell each cell's traffic, whichever columns the cell has."""

import re
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.table import Field, Table
from ranwatch.monitors.base import Window
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.kpi_outages.reading import NO_COLUMN, OTHER, USERS, Reading, read_rows, read_traffic
from ranwatch.monitors.kpi_outages.settings import KpiOutageSettings
from ranwatch.monitors.kpi_outages.totals import Totals

TYPICAL_USERS = 15.0
"""Volumes come in any unit. The first mean volume that the region shows is taken for this many users."""
NO_CELLS = np.zeros(0, np.intp)
_MOST_COLUMNS = 32
_ON_PURPOSE = ("energy_saving_seconds", "locked_seconds")
_LIKE_USERS = re.compile(r"erl(ang|\b|_)|(user|\bue|conn).*(avg|mean)|(avg|mean).*(user|\bue|conn)", re.I)
_LIKE_VOLUME = re.compile(r"traffic|volume|payload|^(rrc|bearer)_(attempts|successes)$", re.I)
_NOT_TRAFFIC = re.compile(r"thr|thp|tput|bps|rate|ratio|time|delay|%|pct|max", re.I)


class Signals(Table):
    """Which column leads for each cell, and how its other columns relate to that one."""

    columns: list[str] = msgspec.field(default_factory=list)
    """The four known columns, then others that look like traffic by their names."""
    units: list[float] = msgspec.field(default_factory=list)
    """Of each column, what counts as one user: a level, or an amount per hour. Zero until it has shown."""
    totals: Totals = msgspec.field(default_factory=Totals)

    lead_seen_ms = Field[Ints](np.int64, 0)
    per_user = Field[Floats](np.float32, np.nan, OTHER)
    """Each known column's usual value for one unit of traffic."""
    lead = Field[Ints](np.int64, NO_COLUMN)
    """The first of the columns in which the cell has shown any traffic."""

    def configure(self, settings: KpiOutageSettings) -> Ints:
        """Returns the cells whose leading column the settings have replaced."""
        known = [settings.users_column, settings.downlink_column, settings.uplink_column, "rrc_successes"]
        if not self.columns:
            self.columns, self.units = list(known), [1.0, 0.0, 0.0, 0.0]
        renamed = [signal for signal, name in enumerate(known) if name != self.columns[signal]]
        for signal in renamed:
            self.columns[signal], self.units[signal] = known[signal], float(signal == USERS)
            self.per_user[:, signal] = np.nan
        changed = np.flatnonzero(np.isin(self.lead, renamed))
        self.reset(changed)
        return changed

    def is_level(self, lead: int) -> bool:
        """It is a mean over the period, as users and Erlangs are, and no amount."""
        return bool(_levels(tuple(self.columns))[lead])

    def read(self, window: Window, period: Period, numbers: Ints, availability: str, live: bool) -> Reading:
        """`numbers` are by row. Rows without one are left out."""
        rows = (numbers >= 0).nonzero()[0]
        cells = numbers[rows]
        self._add_columns(window, rows, cells)
        table = window.rows.values((availability, *_ON_PURPOSE, *self.columns)).T.take(rows, axis=0)
        records, levels = Reading.blank(len(cells)), _levels(tuple(self.columns))
        bits, any_odd = read_rows(
            records, cells, table, period, live, levels, self.records, self.totals.records
        )
        leads = [bit + NO_COLUMN for bit in range(bits.bit_length()) if bits >> bit & 1]
        seen = Reading(cells, rows, leads, NO_CELLS, NO_CELLS, records=records)
        if any_odd:
            blank = seen.is_blank.nonzero()[0]
            # A row that has only other KPIs is not blank.
            if (kpis := window.records[rows[blank]].select(pl.selectors.float())).width:
                seen.is_blank[blank] = np.isnan(kpis.to_numpy()).all(axis=1)
            seen.blank_cells, seen.changed_cells = cells[seen.is_blank], cells[seen.changed]
        self._learn_units(seen)
        units = np.array([unit or 1.0 for unit in [*self.units, 1.0]])
        read_traffic(seen.records, cells, units, period.is_long, self.records)
        return seen

    def _add_columns(self, window: Window, rows: Ints, cells: Ints) -> None:
        """Takes up the columns that look like traffic, if the known ones fail any of these cells."""
        new = [name for name in _like_traffic(tuple(window.records.columns)) if name not in self.columns]
        if not (new and len(rows)):
            return
        lead, known = self.lead[cells], window.rows.values(tuple(self.columns[:OTHER]))[:, rows]
        if has_any((lead == NO_COLUMN) | (lead >= OTHER) | ~(known >= 0).any(axis=0)):
            new = [name for name in new if window.records.get_column(name).count()]
            self.columns += new[: _MOST_COLUMNS - len(self.columns)]
            self.units += [0.0] * (len(self.columns) - len(self.units))

    def _learn_units(self, seen: Reading) -> None:
        for lead in seen.leads:
            if lead != NO_COLUMN and not self.units[lead]:
                values = (seen.leading / seen.awake_share)[self.lead[seen.cells] == lead]
                if len(shown := values[values > 0]):
                    self.units[lead] = 1.0 if self.is_level(lead) else float(shown.mean()) / TYPICAL_USERS


@lru_cache(maxsize=16)
def _levels(columns: tuple[str, ...]) -> Flags:
    """`Signals.is_level` by column, and False for `NO_COLUMN`."""
    others = [_LIKE_USERS.search(name) is not None for name in columns[OTHER:]]
    return np.array([signal == USERS for signal in range(OTHER)] + others + [False])


@lru_cache(maxsize=16)
def _like_traffic(names: tuple[str, ...]) -> list[str]:
    """Those that look like users or Erlangs, which are steadier, and then those that look like volumes."""
    names = tuple(name for name in sorted(names) if not _NOT_TRAFFIC.search(name))
    found = [name for pattern in (_LIKE_USERS, _LIKE_VOLUME) for name in names if pattern.search(name)]
    return list(dict.fromkeys(found))
