"""Runs users through a network, a batch of steps at a time, and makes all four streams from what happens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ranwatch.core.arrays import Floats
from ranwatch.core.calendar import DAY_MS, HOUR_MS, epoch_ms
from ranwatch.core.records import DATA_STREAMS, Stream
from ranwatch.producers.simulator.channel import receive
from ranwatch.producers.simulator.connections import IDLE, PERIODIC, SILENT, Connections
from ranwatch.producers.simulator.counters import HandoverCounters, KpiCounters
from ranwatch.producers.simulator.faults import AnyFault, CrossedFeeders, Fault, outage_truth
from ranwatch.producers.simulator.movement import Crowd
from ranwatch.producers.simulator.network import Network
from ranwatch.producers.simulator.reports import Span, mdt_frame, sinr_frame
from ranwatch.producers.simulator.simulation import Batch, Simulation

START_MS = epoch_ms("2026-03-02T08:00:00Z")
CARRIER_STAY_S = 600.0
"""How long, on average, load balancing leaves a user on one carrier."""


@dataclass(frozen=True)
class Timing:
    """How long a simulation runs, and how often it reports."""

    duration_s: float
    step_s: float = 1.0
    """Each active user reports once a step."""
    batch_s: float = 5.0
    handover_period_s: float = 10.0
    kpi_period_s: float = 60.0
    start_ms: int = START_MS

    @property
    def end_ms(self) -> int:
        return self.start_ms + round(1000 * self.duration_s)


def daily_load(time_ms: int) -> float:
    """The share of users that are active: a quarter at 03:00 UTC, all from 08:00 to 20:00."""
    return float(np.interp(time_ms % DAY_MS / HOUR_MS, [0, 3, 5, 8, 20, 24], [0.5, 0.25, 0.3, 1, 1, 0.5]))


def activity_at(load: float) -> float:
    """The share of subcarriers in use. Reference signals and control channels are sent at any load."""
    return 0.3 + 0.6 * load


def simulate(
    network: Network,
    crowds: Sequence[Crowd],
    timing: Timing,
    *,
    seed: int = 0,
    faults: Sequence[AnyFault] = (),
    streams: Sequence[Stream] = DATA_STREAMS,
) -> Simulation:
    """A stream's records do not depend on which other streams are asked for."""
    source = next((name for name in DATA_STREAMS if name in streams), "mdt")
    return Simulation(
        cells=network.inventory(),
        start_ms=timing.start_ms,
        end_ms=timing.end_ms,
        batches=_Run(network, crowds, timing, seed, faults).batches(streams),
        truth=outage_truth(faults, timing.start_ms, timing.end_ms, source),
    )


class _Run:
    def __init__(
        self, network: Network, crowds: Sequence[Crowd], timing: Timing, seed: int, faults: Sequence[AnyFault]
    ) -> None:
        self._network, self._crowds, self._timing = network, crowds, timing
        self._faults = [fault for fault in faults if isinstance(fault, Fault)]
        self._antenna_faults = [fault for fault in faults if not isinstance(fault, Fault)]
        self._as_built = network
        self._random, self._mdt_random, kpi_random = np.random.default_rng([seed, 3]).spawn(3)
        self._tracked = np.repeat([crowd.tracked for crowd in crowds], [c.movement.count for c in crowds])
        users = len(self._tracked)
        self._user_ids = pl.Series([f"ue-{number + 1}" for number in range(users)])
        self._active_above_load = self._random.random(users) * ~self._tracked
        self._carrier = self._random.integers(network.carriers, size=users) * ~self._tracked
        self._connections = Connections(users, timing.step_s)
        self._handovers = HandoverCounters(network, round(1000 * timing.handover_period_s))
        self._kpis = KpiCounters(network, round(1000 * timing.kpi_period_s), timing.step_s, kpi_random)

    def batches(self, streams: Sequence[Stream]) -> Iterator[Batch]:
        timing = self._timing
        step_ms = round(1000 * timing.step_s)
        batch_ms = step_ms * max(1, round(timing.batch_s / timing.step_s))
        for start_ms in range(timing.start_ms, timing.end_ms, batch_ms):
            end_ms = min(start_ms + batch_ms, timing.end_ms)
            span = self._advance(np.arange(start_ms, end_ms, step_ms), count_handovers="handovers" in streams)
            frames = {stream: self._frame(stream, span, end_ms) for stream in streams}
            yield {stream: frame for stream, frame in frames.items() if frame.height}

    def _frame(self, stream: Stream, span: Span, end_ms: int) -> pl.DataFrame:
        if stream == "mdt":
            return mdt_frame(self._network, self._user_ids, span, self._mdt_random)
        if stream == "sinr":
            return sinr_frame(self._network, self._user_ids, span, np.flatnonzero(self._tracked))
        counters = self._handovers if stream == "handovers" else self._kpis
        counters.add(span)
        return counters.finished(end_ms)

    def _advance(self, times_ms: np.ndarray, count_handovers: bool) -> Span:
        elapsed_s = (times_ms - self._timing.start_ms) / 1000
        paths_m = np.concatenate([crowd.movement.positions_m(elapsed_s) for crowd in self._crowds], axis=1)
        load = daily_load(int(times_ms[0]))
        before = self._connections.serving
        chance = len(times_ms) * self._timing.step_s / CARRIER_STAY_S * (self._network.carriers > 1)
        balanced = (self._random.random(len(before)) < chance) & ~self._tracked & (before != IDLE)
        self._carrier = (self._carrier + balanced) % self._network.carriers
        network, loss_db = self._network_at(elapsed_s[0]), self._fault_loss_db(elapsed_s)
        channel = receive(network, paths_m, self._carrier, before, loss_db, activity_at(load), self._random)
        events = self._connections.advance(channel)
        events.kind[:, self._active_above_load > load] = SILENT
        if count_handovers:
            user = np.flatnonzero(balanced & (events.kind[0] == PERIODIC))
            target = channel.cells[user, events.serving_slot[0, user]]
            self._handovers.count(np.full(len(user), times_ms[0]), before[user], target, np.ones_like(user))
        return Span(times_ms, paths_m, channel, events)

    def _network_at(self, elapsed_s: float) -> Network:
        """With its antennas as they really point. They move only between batches."""
        if not self._antenna_faults:
            return self._network
        azimuth_deg = self._network.azimuth_deg.copy()
        for fault in self._antenna_faults:
            if fault.start_s <= elapsed_s < fault.end_s:
                cell = self._network.index_of(fault.cell_id)
                if isinstance(fault, CrossedFeeders):
                    other = self._network.index_of(fault.other_cell_id)
                    azimuth_deg[[cell, other]] = azimuth_deg[[other, cell]]
                else:
                    azimuth_deg[cell] += fault.turn_deg
        if not np.array_equal(azimuth_deg, self._as_built.azimuth_deg, equal_nan=True):
            self._as_built = replace(self._network, azimuth_deg=azimuth_deg)
        return self._as_built

    def _fault_loss_db(self, elapsed_s: Floats) -> Floats | None:
        if not any(fault.start_s <= elapsed_s[-1] and elapsed_s[0] < fault.end_s for fault in self._faults):
            return None
        loss_db = np.zeros((len(elapsed_s), len(self._network.site)), np.float32)
        for fault in self._faults:
            loss_db[:, self._network.index_of(fault.cell_id)] += fault.loss_db_at(elapsed_s)
        return loss_db
