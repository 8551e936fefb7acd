"""The runner without a broker: every engine in one thread, fed in order of time or of arrival."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.frames import constant, with_column
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DEFAULT_REGION
from ranwatch.core.settings import Settings
from ranwatch.formats.times import LATEST_MS
from ranwatch.formats.validate import ARRIVED_COLUMN, Checked
from ranwatch.monitors.base import Monitor
from ranwatch.monitors.registry import MonitorType
from ranwatch.streams.alerts import Alert
from ranwatch.streams.arrivals import ArrivalClock
from ranwatch.streams.by_region import by_region
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import MAX_REGIONS, Engine, monitors_by_stream
from ranwatch.streams.engine.monitor_runner import MonitorRunner
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.engine.ticker import Ticker
from ranwatch.streams.history import TimedReadings
from ranwatch.streams.reports import FeedView, MonitorView, Snapshot, TimeSpent, combined
from ranwatch.streams.routing import with_guests, with_regions
from ranwatch.streams.windows.closed import Tick


@dataclass
class Step:
    """What follows from one stretch of a replay."""

    alerts: list[Alert] = field(default_factory=list)
    """In time order."""
    rejected: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    """A stream, and rows in the form of `Checked.rejected`."""
    readings: list[TimedReadings] = field(default_factory=list)


class Replay:
    """Gives the alerts that a worker would, for records that the caller feeds it."""

    def __init__(
        self,
        settings: Settings,
        inventory: Inventory,
        recorded: bool = False,
        on_early_alerts: Callable[[list[Alert]], None] | None = None,
        monitors: Sequence[MonitorType] | None = None,
    ) -> None:
        """A `recorded` trace already has its ticks, and the copies that bordering regions need.

        `on_early_alerts` gets the alerts so far whenever the planner is about to take its time. Those are
        then not in the step. `monitors` replaces the installed ones.
        """
        self.inventory = inventory
        self._settings, self._recorded, self._on_early_alerts = settings, recorded, on_early_alerts
        board, before_advice = AdviceBoard(), self._give_early_alerts if on_early_alerts else None
        self.engines = {
            stream: Engine(EngineSetup(stream, own, settings, board, before_advice=before_advice))
            for stream, own in monitors_by_stream(settings, monitors).items()
        }
        self._clocks: dict[tuple[str, str], ArrivalClock] = {}
        self._window_time = dict.fromkeys(self.engines, TimeSpent())
        self._step = Step()

    def feed(self, stream: str, records: pl.DataFrame) -> Step:
        """Canonical records, in order of arrival."""
        return self.feed_together({stream: records})

    def feed_together(self, frames: Mapping[str, pl.DataFrame]) -> Step:
        """Records of several streams for the same stretch of time."""
        arrived_ms = 0
        for stream in self.engines:
            if stream not in frames or frames[stream].is_empty():
                continue
            routed = (with_regions if self._recorded else with_guests)(
                stream, frames[stream], self.inventory.latest
            )
            if self._recorded or ARRIVED_COLUMN not in routed.columns:
                self._feed(stream, routed)
            else:
                arrived_ms = max(arrived_ms, routed[ARRIVED_COLUMN][-1])
                self._feed_as_arrived(stream, routed)
        for (stream, region), clock in self._clocks.items():
            for tick in clock.ticks_until(arrived_ms / SECOND_MS):
                self._tick(stream, region, tick)
        return self._take_step()

    def count_unread(self, stream: str, rejected: int, blanked: int, reason: str = "") -> None:
        """Add what was refused before it could be fed, and the reason for one of those."""
        engine = self.engines[stream]
        engine.outcomes["rejected"] += rejected
        engine.blanked += blanked
        engine.count_unreadable(rejected, reason)

    def finish(self) -> Step:
        for stream, engine in self.engines.items():
            for region in engine.regions:
                self._tick(stream, region, Tick("end", LATEST_MS))
        return self._take_step()

    def snapshot(self) -> Snapshot:
        parts = [engine.snapshot(self._window_time[stream]) for stream, engine in self.engines.items()]
        return combined([*parts, Snapshot(feeds=self.feed_views())])

    def monitor_views(self) -> list[MonitorView]:
        """What a worker would have on the views topic."""
        return [
            runner.view(runner.report(engine.regions[runner.region].silence.is_silent))
            for engine in self.engines.values()
            for runner in engine.runners()
        ]

    def feed_views(self) -> list[FeedView]:
        """What a worker would have on the feeds topic."""
        return [view for engine in self.engines.values() for view in engine.feed_views()]

    def tables(self) -> dict[str, pl.DataFrame]:
        """The monitors' tables. With several regions they are stacked, and gain a `region` column."""
        found: dict[str, dict[str, pl.DataFrame]] = {}
        for runner in self._runners():
            for name, table in (runner.guarded(runner.monitor.tables) or {}).items():
                found.setdefault(name, {})[runner.region] = table
        return {name: _stacked(tables) for name, tables in found.items()}

    def monitor(self, name: str, region: str = DEFAULT_REGION) -> Monitor[Any, Any]:
        return next(one.monitor for one in self._runners() if (one.type.name, one.region) == (name, region))

    def _runners(self) -> Iterator[MonitorRunner]:
        return (runner for engine in self.engines.values() for runner in engine.runners())

    def _feed(self, stream: str, routed: pl.DataFrame) -> None:
        engine, started_s = self.engines[stream], perf_counter()
        stop = engine.next_position + routed.height
        numbered = with_column(routed, pl.Series("_position", np.arange(engine.next_position, stop)))
        self._collect(
            stream, engine.feed(Checked(numbered, pl.DataFrame(), 0), self.inventory, stop), started_s
        )

    def _feed_as_arrived(self, stream: str, routed: pl.DataFrame) -> None:
        engine = self.engines[stream]
        for name, rows in by_region(routed):
            rows = with_column(rows, constant("_region", name, pl.String, rows.height))
            if name not in engine.regions and len(engine.regions) >= MAX_REGIONS:
                self._feed(stream, rows)
                continue
            if (stream, name) not in self._clocks:
                ticker = Ticker(self._settings.feed, engine.region(name), rows[ARRIVED_COLUMN][0] / SECOND_MS)
                self._clocks[stream, name] = ArrivalClock(ticker)
            for item in self._clocks[stream, name].with_ticks(rows):
                if isinstance(item, Tick):
                    self._tick(stream, name, item)
                else:
                    self._feed(stream, item)

    def _tick(self, stream: str, region: str, tick: Tick) -> None:
        started_s = perf_counter()
        self._collect(stream, self.engines[stream].tick(region, tick, self.inventory), started_s)

    def _collect(self, stream: str, output: EngineOutput, started_s: float) -> None:
        self._window_time[stream] = self._window_time[stream].plus(output.windows, perf_counter() - started_s)
        self._step.alerts += output.alerts
        self._step.readings += output.readings
        self._step.rejected += [(stream, rows) for rows in output.rejected]

    def _give_early_alerts(self, output: EngineOutput) -> None:
        alerts, self._step.alerts, output.alerts = self._step.alerts + output.alerts, [], []
        if alerts and self._on_early_alerts:
            self._on_early_alerts(sorted(alerts, key=lambda event: event.time))

    def _take_step(self) -> Step:
        step, self._step = self._step, Step()
        step.alerts.sort(key=lambda event: event.time)
        return step


def _stacked(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    if len(tables) == 1:
        return next(iter(tables.values()))
    labelled = []
    for region, table in sorted(tables.items()):
        # Each region numbers its own clusters, patterns and groups.
        labels = [
            pl.col(name).cast(pl.String) for name in ("cluster", "pattern", "group") if name in table.columns
        ]
        qualified = [
            pl.when(label.str.contains(r"\d"))
            .then(pl.lit(f"{region}/") + label)
            .otherwise(label)
            .alias(label.meta.output_name())
            for label in labels
        ]
        labelled.append(table.with_columns(*qualified, region=pl.lit(region)))
    return pl.concat(labelled, how="diagonal_relaxed")
