"""The engine: routed records of one stream in, alert events out.

Records carry a `_position` that grows in order of arrival. Saved state holds the positions of the records
in open windows rather than the records, so after a restore the input is read again from `resume_position`:
the engine takes back those that it held, skips the others that it had seen, and goes on.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import polars as pl

from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DATA_STREAMS
from ranwatch.core.settings import Settings
from ranwatch.formats.json_lines import with_iso_times
from ranwatch.formats.validate import Checked, as_rejected
from ranwatch.monitors.registry import MonitorType, enabled
from ranwatch.streams.by_region import by_region
from ranwatch.streams.engine.monitor_runner import MonitorRunner
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.engine.refusals import remedy_for, without_values
from ranwatch.streams.engine.region import EngineSetup, RegionStream, SavedRegion
from ranwatch.streams.engine.slow_runner import SlowRunner
from ranwatch.streams.reports import OUTCOMES, FeedView, MonitorReport, Snapshot, TimeSpent
from ranwatch.streams.windows.closed import Tick
from ranwatch.streams.windows.held import HeldPositions

MAX_REGIONS = 1000


class SavedEngine(msgspec.Struct):
    """The saved form of an `Engine`."""

    next_position: int = 0
    resume_position: int = 0
    outcomes: dict[str, int] = {}
    blanked: int = 0
    regions: dict[str, SavedRegion] = {}
    unreadable: int = 0
    """Records that were rejected before their region was known."""
    last_rejection: str = ""

    def forget_positions(self) -> None:
        """For an input that starts again from nothing. What has been learnt stays."""
        self.next_position = self.resume_position = 0
        for region in self.regions.values():
            region.windower.held, region.windower.timeline.stepped_at = HeldPositions(), (-1, -1)


def monitors_by_stream(
    settings: Settings, monitors: Sequence[MonitorType] | None = None
) -> dict[str, list[MonitorType]]:
    """The monitors that run on each stream, by default those that the settings switch on."""
    monitors = enabled(settings) if monitors is None else monitors
    return {stream: [monitor for monitor in monitors if monitor.stream == stream] for stream in DATA_STREAMS}


class Engine:
    """All regions of one stream, in a replay or on one partition. It does no I/O and reads no clock."""

    def __init__(self, setup: EngineSetup, saved: SavedEngine | None = None) -> None:
        saved = saved or SavedEngine()
        self.setup, self.next_position = setup, saved.next_position
        self.outcomes, self.blanked = Counter(saved.outcomes), saved.blanked
        self.unreadable, self.last_rejection = saved.unreadable, saved.last_rejection
        self.received = 0
        """Records since it was made, sound or not. Those in open windows have no outcome yet."""
        self.regions = {name: RegionStream(name, setup, region) for name, region in saved.regions.items()}

    def feed(self, batch: Checked, inventory: Inventory, next_position: int) -> EngineOutput:
        """`batch` has what is ours of the positions before `next_position`, with `_region` set."""
        output, records, rejected = EngineOutput(), batch.records, batch.rejected
        seen = int(records["_position"].to_numpy().searchsorted(self.next_position)) if records.height else 0
        if seen:
            for name, rows in by_region(records[:seen]):
                if name in self.regions:
                    self.regions[name].windower.refill(rows)
        self.received += records.height - seen
        for name, rows in by_region(records[seen:]):
            if name in self.regions or len(self.regions) < MAX_REGIONS:
                self.region(name).feed(rows, inventory, output)
            else:
                reason = f"more than {MAX_REGIONS:,} regions: the key of a record must be its region"
                self._reject(as_rejected(with_iso_times(rows), reason), output)
        if next_position > self.next_position:
            self.blanked += batch.blanked
            if rejected.height:
                rejected = rejected.filter(pl.col("_position") >= self.next_position)
                self.received += rejected.height
                self._reject(rejected, output)
        self.next_position = max(self.next_position, next_position)
        self.outcomes.update(output.outcomes)
        return output

    def tick(self, region: str, tick: Tick, inventory: Inventory) -> EngineOutput:
        """For a runner whose ticks do not come among the records."""
        output = EngineOutput()
        self.regions[region].tick(tick, inventory, output)
        self.outcomes.update(output.outcomes)
        return output

    def region(self, name: str) -> RegionStream:
        if name not in self.regions:
            self.regions[name] = RegionStream(name, self.setup, SavedRegion())
        return self.regions[name]

    def runners(self) -> Iterator[MonitorRunner]:
        """Those that no other thread is using."""
        return (runner for region in self.regions.values() for runner in region.idle_runners())

    def slow_runners(self) -> Iterator[SlowRunner]:
        return (slow for region in self.regions.values() for slow in region.slow)

    def lend_slow_work(self, inventory: Inventory) -> Callable[[], EngineOutput]:
        """What the slow monitors have queued, for another thread. Call `take_back` once it has returned."""
        jobs = [
            slow.lend(partial(region.prepare, inventory=inventory))
            for region in self.regions.values()
            for slow in region.slow
            if slow.has_work
        ]

        def run() -> EngineOutput:
            output = EngineOutput()
            for job in jobs:
                job(output)
            return output

        return run

    def take_back(self) -> None:
        for slow in self.slow_runners():
            slow.take_back()

    def count_unreadable(self, count: int, reason: str) -> None:
        if count:
            self.unreadable, self.last_rejection = self.unreadable + count, without_values(reason)

    def reports(self) -> list[MonitorReport]:
        return [report for region in self.regions.values() for report in region.reports()]

    def feed_views(self) -> list[FeedView]:
        views = [region.feed_view() for region in self.regions.values()]
        if self.unreadable:
            reason = self.last_rejection
            views.append(
                FeedView(self.setup.stream, "", {"rejected": self.unreadable}, reason, remedy_for(reason))
            )
        return views

    def snapshot(self, window_time: TimeSpent) -> Snapshot:
        stream = self.setup.stream
        records = {(stream, outcome): self.outcomes[outcome] for outcome in OUTCOMES}
        return Snapshot(records, {stream: self.blanked}, self.reports(), {stream: window_time})

    def save(self) -> SavedEngine:
        """Encode the result before the next `feed`: it shares objects with the running engine."""
        regions = {name: region.save() for name, region in self.regions.items()}
        firsts = [region.windower.held.first() for region in regions.values()]
        resume_position = min((first for first in firsts if first is not None), default=self.next_position)
        return SavedEngine(
            self.next_position,
            resume_position,
            dict(self.outcomes),
            self.blanked,
            regions,
            self.unreadable,
            self.last_rejection,
        )

    def _reject(self, rows: pl.DataFrame, output: EngineOutput) -> None:
        if rows.height:
            output.outcomes["rejected"] += rows.height
            output.rejected.append(rows)
            self.count_unreadable(rows.height, rows["_reason"][-1])
