"""A network as its performance counters show it: daily and weekly cycles, night sleep and faults.

No radio is simulated, so a period of 50,000 cells takes a fraction of a second.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import HOUR_MS, Calendar
from ranwatch.core.inventory import EARTH_RADIUS_M
from ranwatch.core.records import Stream, canonical
from ranwatch.producers.simulator.layout import SECTORS
from ranwatch.producers.simulator.simulation import Batch

SITE_SPACING_M = 700.0
RELATIONS_PER_CELL = 8
HANDOVERS_PER_USER_HOUR = 12.0
HANDOVER_SUCCESS = 0.985
SLEEP_HOURS = range(1, 6)
ROWS_PER_BATCH = 50_000
WEEKEND = (5, 6)
"""Of a simulated network whose calendar names no country."""
ORIGIN = (60.17, 24.94)
# Load through the local day, as (hours, share of the peak).
HOME_LOAD = ((0, 4, 8, 15, 20, 24), (0.45, 0.2, 0.6, 0.7, 1.0, 0.45))
OFFICE_LOAD = ((0, 6, 9, 16, 19, 24), (0.06, 0.06, 1.0, 0.9, 0.15, 0.06))
EMPTY_OFFICE_LOAD = 0.06


@dataclass(frozen=True)
class CounterFault:
    """What goes wrong with some cells, given by their place in the inventory.

    `traffic`: only `traffic_left` of their users stay. `stalled`: users stay, but no data flows.
    `no_rows`: they are dead and report nothing. `handovers_fail`: nine in ten handovers into them fail.
    """

    cells: tuple[int, ...]
    start_ms: int
    end_ms: int
    kind: Literal["traffic", "stalled", "no_rows", "handovers_fail"] = "traffic"
    traffic_left: float = 0.0


class CounterNetwork:
    """Three-sector sites on a jittered grid. Of each ten sites one serves offices and one is nearly empty;
    at one more the third sector sleeps at night. The other cells are `ordinary`."""

    def __init__(self, seed: int, cell_count: int, calendar: Calendar, regions: int = 1) -> None:
        self.seed, self.calendar = seed, calendar
        random = np.random.default_rng(seed)
        site, sector = np.divmod(np.arange(cell_count), SECTORS)
        site_count = int(site[-1]) + 1
        grid = np.column_stack(np.divmod(np.arange(site_count), np.ceil(np.sqrt(site_count))))
        mast_m = SITE_SPACING_M * (grid + random.uniform(-0.25, 0.25, grid.shape))[site]
        azimuth = 120.0 * sector + random.integers(0, 120, site_count)[site]
        north, east = np.degrees(mast_m / EARTH_RADIUS_M).T
        site_id = "S" + pl.Series(site + 1).cast(pl.String).str.zfill(5)
        region = "region-" + pl.Series(site * regions // site_count + 1).cast(pl.String)
        table = {
            "cell_id": site_id + "-" + pl.Series(sector + 1).cast(pl.String),
            "site_id": site_id,
            "region": region if regions > 1 else None,
            "latitude": (ORIGIN[0] + north).round(6),
            "longitude": (ORIGIN[1] + east / np.cos(np.radians(ORIGIN[0]))).round(6),
            "azimuth": azimuth,
        }
        self.cells = canonical("cells", pl.DataFrame(table))

        self.office, self.quiet = site % 10 == 3, site % 10 == 7
        self.sleeps = (site % 10 == 5) & (sector == 2)
        self.ordinary = ~(self.office | self.quiet | self.sleeps)
        self.peak_users = np.where(self.quiet, 0.4, 35 * random.lognormal(0, 0.4, cell_count))

        facing = np.column_stack([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))])
        centre_m = mast_m + SITE_SPACING_M / 3 * facing
        nearest = list(range(2, min(RELATIONS_PER_CELL + 1, cell_count) + 1))
        distance_m, neighbour = KDTree(centre_m).query(centre_m, nearest)
        self.target = np.repeat(np.arange(cell_count), len(nearest))
        self.source = neighbour.ravel()
        closeness = np.exp(-distance_m / (SITE_SPACING_M / 2))
        self.share = (closeness / closeness.sum(axis=1, keepdims=True)).ravel()

    def batches(
        self,
        times_ms: range,
        faults: Sequence[CounterFault] = (),
        streams: Sequence[Stream] = ("kpis", "handovers"),
        extra_kpis: int = 0,
    ) -> Iterator[Batch]:
        """Counters for the periods that start at `times_ms`."""
        periods_per_batch = max(1, ROWS_PER_BATCH // self.cells.height)
        for first in range(0, len(times_ms), periods_per_batch):
            starts_ms = np.array(times_ms[first : first + periods_per_batch])
            span = _Span(self, starts_ms, times_ms.step, faults, np.random.default_rng([self.seed, first]))
            batch: dict[Stream, pl.DataFrame] = {}
            if "kpis" in streams:
                batch["kpis"] = span.kpis(extra_kpis)
            if "handovers" in streams:
                batch["handovers"] = span.handovers()
            yield batch

    def usual_users(self, starts_ms: NDArray[np.int64], period_ms: int) -> tuple[Floats, Floats]:
        """Mean users if awake, and the share of the time awake. Both have shape (periods, cells)."""
        step_ms = min(period_ms, HOUR_MS)
        middles_ms = starts_ms[:, None] + np.arange(step_ms // 2, period_ms, step_ms)
        moments = [self.calendar.local(time_ms) for time_ms in middles_ms.ravel().tolist()]
        hour = np.array([moment.hour + moment.minute / 60 for moment in moments]).reshape(middles_ms.shape)
        day_off = np.array([self._is_day_off(moment.date()) for moment in moments])
        office = np.where(day_off.reshape(hour.shape), EMPTY_OFFICE_LOAD, np.interp(hour, *OFFICE_LOAD))
        home = np.interp(hour, *HOME_LOAD)
        load = np.where(self.office, office.mean(axis=1)[:, None], home.mean(axis=1)[:, None])
        night = np.isin(hour.astype(int), SLEEP_HOURS).mean(axis=1)
        return load * self.peak_users, 1 - night[:, None] * self.sleeps

    def _is_day_off(self, day: date) -> bool:
        return day.weekday() in (self.calendar.weekend(day.year) or WEEKEND) or self.calendar.is_holiday(day)


class _Span:
    """Some consecutive periods. Arrays have shape (periods, cells) or (periods, relations)."""

    def __init__(
        self,
        network: CounterNetwork,
        starts_ms: NDArray[np.int64],
        period_ms: int,
        faults: Sequence[CounterFault],
        random: np.random.Generator,
    ) -> None:
        self.network, self.starts_ms, self.faults, self.random = network, starts_ms, faults, random
        self.period_ms = period_ms
        self.hours = period_ms / HOUR_MS
        usual, self.awake = network.usual_users(starts_ms, period_ms)
        self.demand = usual * random.lognormal(0, 0.15, usual.shape) * self.awake
        self.serving = (1 - self._loss("traffic")) * (1 - self._loss("no_rows"))

    def _loss(self, kind: str) -> Floats:
        loss = np.zeros_like(self.demand)
        for fault in self.faults:
            if fault.kind == kind:
                ends_ms = np.minimum(self.starts_ms + self.period_ms, fault.end_ms)
                covered = (ends_ms - np.maximum(self.starts_ms, fault.start_ms)).clip(0) / self.period_ms
                loss[:, fault.cells] += (covered * (1 - fault.traffic_left))[:, None]
        return loss.clip(0, 1)

    def kpis(self, extra_kpis: int) -> pl.DataFrame:
        network, random = self.network, self.random
        # A mean over the period is as steady as about this many independent looks at the cell.
        looks = 1 + 3 * self.hours
        own = random.poisson(self.demand * looks) / looks
        displaced = (own * (1 - self.serving))[:, network.target] * network.share
        taken_over = np.zeros_like(own)
        np.add.at(taken_over.T, network.source, displaced.T)
        users = (own + 0.7 * taken_over * self.awake) * self.serving
        megabytes = 300 * self.hours * users * (1 - self._loss("stalled"))
        columns = {
            "users": users,
            "dl_volume": megabytes * random.lognormal(0, 0.3, users.shape),
            "ul_volume": megabytes * random.lognormal(-2.2, 0.3, users.shape),
            # The cell that matters most is the one that is dead without knowing it.
            "availability": self.awake,
        }
        for number in range(extra_kpis):
            columns[f"kpi_{number:02}"] = (1 + users) ** (number % 3 / 2) * random.gamma(50, 1, users.shape)
        period, cell = np.nonzero(self._loss("no_rows") < 1)
        keys = {"time_ms": self.starts_ms[period], "cell_id": network.cells["cell_id"].gather(cell)}
        values = {name: column[period, cell].round(3) for name, column in columns.items()}
        return canonical("kpis", pl.DataFrame(keys | values))

    def handovers(self) -> pl.DataFrame:
        network = self.network
        inbound = (HANDOVERS_PER_USER_HOUR * self.hours * self.demand * self.serving)[:, network.target]
        attempts = self.random.poisson(
            inbound * network.share * (self.serving * self.awake)[:, network.source]
        )
        success = HANDOVER_SUCCESS * (1 - 0.9 * self._loss("handovers_fail"))[:, network.target]
        period, relation = np.nonzero(attempts)
        counted = attempts[period, relation]
        frame = {
            "time_ms": self.starts_ms[period],
            "source_cell_id": network.cells["cell_id"].gather(network.source[relation]),
            "target_cell_id": network.cells["cell_id"].gather(network.target[relation]),
            "attempts": counted,
            "successes": self.random.binomial(counted, success[period, relation]),
        }
        return canonical("handovers", pl.DataFrame(frame))
