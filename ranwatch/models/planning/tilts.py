"""Outage compensation: the tilts of neighbouring cells that win back most users.

The gain of a plan is the users that it brings back above -6 dB, less those that it pushes below. Only users
who were served before the outage count, so a plan earns nothing by improving the network elsewhere.
"""

from dataclasses import dataclass

import numpy as np

from ranwatch.models.planning.choices import Choices, served_chance
from ranwatch.models.planning.qos import CostCurve
from ranwatch.models.planning.radio_map import RadioMap
from ranwatch.models.planning.search import Search, Space
from ranwatch.models.planning.survey import Indices, Masts
from ranwatch.models.radio.antenna import Floats
from ranwatch.models.radio.link import linear

LARGEST_CHANGE_DEG = 15
SEARCH_REPORTS = 12_000
# As shares of the users that the outage cut off: what a change must win back to be worth making.
COST_PER_CELL = 0.001
COST_PER_DEGREE = 0.0003
COST_PER_PRB_SHARE = 0.1
WELL_SERVED_DB, WELL_SERVED_WORTH = -3.0, 3.0
"""Any change moves some users across the threshold. Cutting off one with room to spare counts threefold."""
_SAME_PLACE_M = 25
_CONFIDENCE_Z = 2.0


@dataclass(frozen=True)
class Outage:
    masts: Masts
    limits_deg: Floats
    """(cells, 2): the least and the greatest tilt."""
    healthy: RadioMap
    lost: Indices

    def with_tilts(self, tilt_deg: Floats) -> RadioMap:
        cells = np.flatnonzero(tilt_deg != self.masts.tilt_deg)
        factors = _factors(self.masts, self.healthy.place_m, cells, tilt_deg[cells])
        return self.healthy.scaled(self.lost, 0).scaled(cells, factors)

    def still_served(self, radio: RadioMap) -> Floats:
        """Each report's chance of being served both in the healthy network and in this one."""
        return served_chance(np.minimum(self.healthy.best_sinr_db(), radio.best_sinr_db()))


def best_tilts(outage: Outage, curve: CostCurve, neighbours: int, search: Search, evaluations: int) -> Floats:
    """A tilt for every cell. At most `neighbours` of them differ from the present ones."""
    masts, dark = outage.masts, outage.healthy.scaled(outage.lost, 0)
    healthy_db = outage.healthy.best_sinr_db()
    cut_off = dark.weight * (served_chance(healthy_db) - outage.still_served(dark))
    cells = _helpers(outage, dark, cut_off)[:neighbours]
    tilt_deg = masts.tilt_deg.copy()
    if not len(cells) or cut_off.sum() <= 0:
        return tilt_deg
    options = [_options(masts.tilt_deg[cell], *outage.limits_deg[cell]) for cell in cells]
    change_deg = [abs(tilts - masts.tilt_deg[cell]) for cell, tilts in zip(cells, options, strict=True)]

    def choices_on(radio: RadioMap) -> Choices:
        pairs = zip(cells, options, strict=True)
        return Choices(
            radio, cells, [_factors(masts, radio.place_m, np.full(len(t), c), t) for c, t in pairs]
        )

    present = np.array([change.argmin() for change in change_deg])
    rows, weight = _reports_at_stake(choices_on(dark), present, healthy_db)
    choices = choices_on(dark.take(rows, weight))
    well_served = np.minimum(choices.radio.best_sinr_db(), healthy_db[rows]) > WELL_SERVED_DB
    served_worth = (np.where(well_served, WELL_SERVED_WORTH, 1) * weight / cut_off.sum()).astype(np.float32)
    prb_worth = (COST_PER_PRB_SHARE * weight / (dark.weight @ curve(dark.best_sinr_db()))).astype(np.float32)
    ceiling_db = healthy_db[rows]
    # A change that wins back no more than one report's worth of users may only be fitting the sample.
    per_cell = COST_PER_CELL + cut_off @ cut_off / cut_off.sum() ** 2

    def cost(plans: Indices) -> Floats:
        moved_deg = np.array([change[chosen] for change, chosen in zip(change_deg, plans.T, strict=True)])
        service = [
            curve(sinr_db) @ prb_worth - served_chance(np.minimum(sinr_db, ceiling_db)) @ served_worth
            for _, _, sinr_db in choices.outcomes(plans)
        ]
        effort: Floats = (per_cell * (moved_deg > 0) + COST_PER_DEGREE * moved_deg).sum(axis=0)
        return np.concatenate(service) + effort

    plan = search(Space(cost, choices.counts, present), evaluations)
    tilt_deg[cells] = [tilts[chosen] for tilts, chosen in zip(options, plan, strict=True)]
    return tilt_deg


def is_convincing(gains: Floats, place_m: Floats) -> bool:
    """Whether the gains of all reports add up to more than chance. Reports from one spot count as one."""
    spot = np.unique(place_m // _SAME_PLACE_M, axis=0, return_inverse=True)[1]
    by_spot = np.bincount(spot, gains)
    return bool(by_spot.sum() > _CONFIDENCE_Z * np.sqrt(by_spot @ by_spot))


def _options(present_deg: float, least_deg: float, greatest_deg: float) -> Floats:
    steps = np.arange(-LARGEST_CHANGE_DEG, LARGEST_CHANGE_DEG + 1)
    tilts: Floats = present_deg + steps
    return tilts[(steps == 0) | ((least_deg <= tilts) & (tilts <= greatest_deg))]


def _factors(masts: Masts, points_m: Floats, cells: Indices, tilt_deg: Floats) -> Floats:
    distinct, row = np.unique(cells, return_inverse=True)
    present_db = masts.gain_db(points_m, distinct, masts.tilt_deg[distinct])[row]
    return linear(masts.gain_db(points_m, cells, tilt_deg) - present_db)


def _helpers(outage: Outage, dark: RadioMap, cut_off: Floats) -> Indices:
    """Cells that can tilt, first those that could serve or disturb most of the users who were cut off."""
    masts = outage.masts
    can_move = (outage.limits_deg != masts.tilt_deg[:, None]).any(axis=1)
    cells = np.setdiff1d(np.flatnonzero(can_move & ~masts.small), outage.lost)
    rows = np.argsort(-cut_off, kind="stable")[:1000]
    raised = _factors(masts, dark.place_m[rows], cells, outage.limits_deg[cells, 0])
    reach = dark.power[np.ix_(cells, rows)] * np.maximum(raised, 1)
    influence = reach / (reach.sum(axis=0) + 1) @ cut_off[rows]
    return cells[np.argsort(-influence, kind="stable")]


def _reports_at_stake(choices: Choices, present: Indices, healthy_db: Floats) -> tuple[Indices, Floats]:
    """A weighted sample of the reports that favours those whose service depends on the plan."""
    weight = choices.radio.weight
    if len(weight) <= SEARCH_REPORTS:
        return np.arange(len(weight)), weight
    random = np.random.default_rng(0)
    shape = (48, len(choices.counts))
    trials = np.where(random.random(shape) < 0.15, (random.random(shape) ** 2 * choices.counts), present)
    sinr_db = np.concatenate([sinr_db for _, _, sinr_db in choices.outcomes(trials.astype(np.intp))])
    # Against the healthy network, so that those whom the outage cut off are all at stake.
    swing = served_chance(healthy_db) - served_chance(np.minimum(sinr_db, healthy_db))
    stake = weight * (np.sqrt(np.mean(swing**2, axis=0)) + 0.005)
    priority = stake / random.random(len(stake))
    threshold = np.partition(priority, -SEARCH_REPORTS - 1)[-SEARCH_REPORTS - 1]
    rows = np.flatnonzero(priority > threshold)
    return rows, weight[rows] * np.maximum(threshold / stake[rows], 1)
