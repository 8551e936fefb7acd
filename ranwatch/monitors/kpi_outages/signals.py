"""Reads a window's columns as each cell's traffic and downtime, whichever columns the cell has."""

import re
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags, Floats, Ints, has_any
from ranwatch.core.calendar import DAY_MS, SECOND_MS
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.base import Window
from ranwatch.monitors.counters.history import MOST_TRAFFIC
from ranwatch.monitors.counters.period import Period
from ranwatch.monitors.kpi_outages.settings import KpiOutageSettings
from ranwatch.monitors.kpi_outages.totals import Totals

SIGNALS = USERS, DOWNLINK, UPLINK, SET_UPS, OTHER = range(5)
NO_COLUMN = -1
_KNOWN_SIGNALS = np.arange(OTHER)[:, None]
TYPICAL_USERS = 15.0
"""Volumes come in any unit. The first mean volume that the region shows is taken for this many users."""
_MOST_COLUMNS = 32
_LARGEST_VALUE = 1e30
_ROUNDS_TO_ZERO = 0.49
_OTHERS_TRUST = 0.5
"""Volumes are bursty, so they vouch for only this share of the users that they imply."""
_ON_PURPOSE = ("energy_saving_seconds", "locked_seconds")
_LIKE_USERS = re.compile(r"erl(ang|\b|_)|(user|\bue|conn).*(avg|mean)|(avg|mean).*(user|\bue|conn)", re.I)
_LIKE_VOLUME = re.compile(r"traffic|volume|payload|^(rrc|bearer)_(attempts|successes)$", re.I)
_NOT_TRAFFIC = re.compile(r"thr|thp|tput|bps|rate|ratio|time|delay|%|pct|max", re.I)


@dataclass(slots=True)
class Reading:
    """One period of some cells, in the order of `cells`."""

    cells: Ints
    values: Floats
    """Shape (signals, cells), with amounts per hour awake."""
    leading: Floats
    """The cell's leading column as it was reported, with an amount per hour."""
    traffic: Floats
    """In users, or in a unit of about that size. NaN if unknown, or if the cell was mostly off."""
    availability: Floats
    down_share: Floats
    """The share of the period for which it was down, and not on purpose."""
    tells_sleep: Flags
    """It has a counter of energy saving, so it does not sleep unannounced."""
    blank: Flags
    changed: Ints
    """The cells whose traffic is now read in another way, so that their history no longer applies."""


class Signals(Columns):
    """Which column leads for each cell, and how its other columns relate to that one."""

    columns: list[str] = msgspec.field(default_factory=list)
    """The four known columns, then others that look like traffic by their names."""
    units: list[float] = msgspec.field(default_factory=list)
    """Of each column, what counts as one user: a level, or an amount per hour. Zero until it has shown."""
    lead: Ints = column(np.int8, NO_COLUMN)
    """The first of the columns in which the cell has shown any traffic."""
    lead_seen_ms: Ints = column(np.int64, 0)
    per_user: Floats = column(np.float32, np.nan, OTHER)
    """Each known column's usual value for one unit of traffic."""
    totals: Totals = msgspec.field(default_factory=Totals)

    def configure(self, settings: KpiOutageSettings) -> Ints:
        """Returns the cells whose leading column the settings have replaced."""
        known = [settings.users_column, settings.downlink_column, settings.uplink_column, "rrc_successes"]
        if not self.columns:
            self.columns, self.units = list(known), [1.0, 0.0, 0.0, 0.0]
        renamed = [signal for signal, name in enumerate(known) if name != self.columns[signal]]
        for signal in renamed:
            self.columns[signal], self.units[signal] = known[signal], float(signal == USERS)
            self.per_user[signal] = np.nan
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
        names = (*self.columns[:OTHER], availability, *_ON_PURPOSE)
        table = window.rows.derived(_row_by_row, names, period.length_ms).take(rows, axis=1)
        values, (available, awake, down_share, asleep_s, is_blank) = (
            table[: len(SIGNALS)],
            table[len(SIGNALS) :],
        )
        changed = self._choose_leads(window, rows, cells, values)
        lead, row = self.lead[cells], np.arange(len(cells))
        signal = np.minimum(lead, OTHER, dtype=np.intp)

        amounts, changed_kind = self.totals.amounts(period, cells, values[DOWNLINK:], live)
        levels = _levels(tuple(self.columns)).take(lead)
        values[DOWNLINK:OTHER] = amounts[:-1] / period.length_h
        values[OTHER] = np.where(levels, values[OTHER], amounts[-1] / period.length_h)
        leading = values[signal, row]
        values /= awake
        if has_any(changed_kind):
            changed |= changed_kind[signal - 1, row] & (lead > USERS) & ~levels
            self.per_user[:, cells[changed_kind.any(axis=0)]] = np.nan

        blank = is_blank > 0
        if has_any(blank):
            kpis = window.records[rows[blank]].select(pl.selectors.float())
            blank[blank] = np.isnan(kpis.to_numpy()).all(axis=1) if kpis.width else True
        traffic = self._traffic(period, cells, values, leading / awake, signal)
        return Reading(
            cells, values, leading, traffic, available, down_share, asleep_s >= 0, blank, cells[changed]
        )

    def learn_ratios(self, seen: Reading, healthy: Flags, length_h: float) -> None:
        rows = (healthy & (seen.traffic > _ROUNDS_TO_ZERO)).nonzero()[0]
        ratios = np.minimum(seen.values[:OTHER].take(rows, axis=1) / seen.traffic[rows], _LARGEST_VALUE)
        cells = seen.cells[rows]
        usual = self.per_user.take(cells, axis=1)
        blended = usual + 0.05 * min(length_h, 4) * (ratios - usual)
        self.per_user[:, cells] = np.where(ratios > 0, np.where(usual > 0, blended, ratios), usual)

    def _choose_leads(self, window: Window, rows: Ints, cells: Ints, values: Floats) -> Flags:
        """Fills in the other column of cells that have no known one. Returns those whose lead changed."""
        before = self.lead[cells]
        if not has_any(before) and not has_any(np.isnan(values[USERS])):
            self.lead_seen_ms[cells] = np.maximum(self.lead_seen_ms[cells], window.end_ms)
            return np.zeros(len(cells), np.bool_)
        table = values[:OTHER]
        if not ((before >= 0) & (before < OTHER)).all() or np.isnan(table).all(axis=0).any():
            new = [name for name in _like_traffic(tuple(window.records.columns)) if name not in self.columns]
            new = [name for name in new if window.records.get_column(name).count()]
            self.columns += new[: _MOST_COLUMNS - len(self.columns)]
            self.units += [0.0] * (len(self.columns) - len(self.units))
            table = np.vstack([table, _sound(window.rows.values(tuple(self.columns[OTHER:]))[:, rows])])
        row = np.arange(len(cells))
        best = np.where((table > 0).any(axis=0), (table > 0).argmax(axis=0), NO_COLUMN)
        # A leading column that has been empty for days has left the export.
        silent = window.start_ms - self.lead_seen_ms[cells] > 2 * DAY_MS
        lapsed = silent & np.isnan(table[np.minimum(before, len(table) - 1), row])
        lead = np.where((best >= 0) & ((before < 0) | (best < before) | lapsed), best, before)
        self.lead[cells] = lead
        own = table[np.minimum(lead, len(table) - 1), row]
        heard = cells[(own >= 0) & (lead >= 0)]
        self.lead_seen_ms[heard] = np.maximum(self.lead_seen_ms[heard], window.end_ms)
        values[OTHER] = np.where(lead >= OTHER, own, np.where(lead < 0, np.fmax.reduce(table), np.nan))
        changed: Flags = (lead != before) & (before >= 0)
        return changed

    def _traffic(self, period: Period, cells: Ints, values: Floats, own: Floats, signal: Ints) -> Floats:
        """The leading column, unless the others show service that it does not."""
        lead = self.lead[cells]
        for place in np.bincount(lead + 1)[1:].nonzero()[0].tolist():
            if not self.units[place] and has_any(shown := (lead == place) & (own > 0)):
                self.units[place] = 1.0 if self.is_level(place) else float(own[shown].mean()) / TYPICAL_USERS
        traffic = own / np.array([unit or 1 for unit in [*self.units, 1]]).take(lead)
        others = np.where(signal == _KNOWN_SIGNALS, np.nan, values[:OTHER])
        # Set-ups that succeed are no service if the volumes say that nothing follows them.
        others[SET_UPS] *= np.fmax(values[DOWNLINK], values[UPLINK]) != 0
        implied = others / np.maximum(self.per_user.take(cells, axis=1), 1 / _LARGEST_VALUE)
        if period.is_long:
            # Over a day, volumes are as steady as users, so their fall counts too.
            fall = np.nan_to_num(np.fmax.reduce(implied) / (traffic + 1e-9), nan=1)
            traffic = traffic * np.sqrt(fall.clip(0.1, 1))
        least_implied = np.fmin.reduce(implied)
        rows = (~(traffic > 0)).nonzero()[0]
        none, traffic = traffic[rows], np.fmax(traffic, _OTHERS_TRUST * least_implied)
        if len(rows):
            others = others.take(rows, axis=1)
            traffic[rows] = np.fmin(none, np.fmin.reduce(others))
            if has_any(flowing := np.fmax.reduce(others) > 0):
                # Exports round users to whole numbers, so zero users with data flowing is under half a user.
                rows, implied = rows[flowing], implied[:, rows[flowing]]
                rounded = np.fmax(np.fmin.reduce(np.where(implied > 0, implied, np.nan)), _ROUNDS_TO_ZERO)
                traffic[rows] = np.where((lead[rows] == USERS) & (none[flowing] == 0), rounded, np.nan)
        return np.minimum(traffic, MOST_TRAFFIC).astype(np.float32)


def _row_by_row(table: Floats, period_ms: int) -> Floats:
    """What each row tells without the cell's past. The table has the known columns, then availability and
    the seconds off on purpose."""
    table = _sound(table)
    available, asleep_s, locked_s = np.minimum(table[OTHER], 1), table[OTHER + 1], table[OTHER + 2]
    on_purpose = (np.fmax(asleep_s, 0) + np.fmax(locked_s, 0)) * SECOND_MS / period_ms
    # Vendors differ in whether a cell that saves energy counts as available.
    awake = np.fmin(available, 1 - on_purpose)
    awake[awake < 0.5] = np.nan
    down_share, is_blank = np.maximum(1 - available - on_purpose, 0), np.isnan(table).all(axis=0)
    other = np.full(len(awake), np.nan)
    return np.vstack([table[:OTHER], other, available, awake, down_share, asleep_s, is_blank])


def _sound(table: Floats) -> Floats:
    table = np.where((table < 0) | (table > _LARGEST_VALUE), np.nan, table)
    table[table < 1 / _LARGEST_VALUE] = 0
    return table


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
