"""One stream of one region: its windower, its feed alerts and its monitors."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import polars as pl

from ranwatch.core.inventory import Cells, Inventory
from ranwatch.core.records import DEFAULT_REGION
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Window
from ranwatch.monitors.registry import MonitorType
from ranwatch.monitors.rows import Rows
from ranwatch.streams.engine.advice import AdviceBoard, AdviceBudget
from ranwatch.streams.engine.life_cycle import AlertState
from ranwatch.streams.engine.monitor_runner import MonitorInput, MonitorRunner, SavedRunner
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.engine.refusals import refusal_events, remedy_for
from ranwatch.streams.engine.silence import Silence, SilenceState
from ranwatch.streams.engine.slow_runner import SlowRunner
from ranwatch.streams.reports import FeedView, MonitorReport
from ranwatch.streams.windows import WINDOWERS
from ranwatch.streams.windows.closed import ClosedWindow, Tick, WindowerOutput
from ranwatch.streams.windows.health import churn_note, source_health
from ranwatch.streams.windows.state import WindowerState


@dataclass(frozen=True)
class EngineSetup:
    """What an engine runs, and how."""

    stream: str
    monitors: Sequence[MonitorType]
    settings: Settings
    board: AdviceBoard
    has_threads: bool = False
    """The caller runs slow monitors and slow advice on other threads. Otherwise they run in their turn."""
    before_advice: Callable[[EngineOutput], None] | None = None
    """Without threads: gets the output so far before each slow advice, so that no alert waits for that."""


class SavedRegion(msgspec.Struct):
    """The saved form of a `RegionStream`."""

    windower: WindowerState = msgspec.field(default_factory=WindowerState)
    silence: SilenceState = msgspec.field(default_factory=SilenceState)
    refusal_alerts: AlertState = msgspec.field(default_factory=AlertState)
    runners: dict[str, SavedRunner] = {}
    outcomes: dict[str, int] = {}
    last_refusal: str = ""


class RegionStream:
    """Windows the records once, and hands each window to every monitor."""

    def __init__(self, name: str, setup: EngineSetup, saved: SavedRegion) -> None:
        self.name, self._setup, self._saved = name, setup, saved
        self.windower = WINDOWERS[setup.stream](setup.stream, setup.settings.feed, saved.windower)
        self.silence = Silence(setup.stream, name, setup.settings.feed, saved.silence)
        self.quick: list[MonitorRunner] = []
        self.slow: list[SlowRunner] = []
        for monitor in setup.monitors:
            state = saved.runners.get(monitor.name) or SavedRunner()
            queue, state.queue = state.queue, []
            runner = MonitorRunner(monitor, name, setup.settings, setup.board, state)
            if setup.has_threads and (monitor.slow or queue):
                self.slow.append(SlowRunner(runner, queue))
            else:
                self.quick.append(runner)
        self._budget = AdviceBudget()

    def idle_runners(self) -> Iterator[MonitorRunner]:
        """Those that no other thread is using."""
        yield from self.quick
        yield from (slow.runner for slow in self.slow if not slow.is_lent)

    def feed(self, records: pl.DataFrame, inventory: Inventory, output: EngineOutput) -> None:
        self.windower.calendar = inventory.calendar_of(self.name)
        self.windower.listed_cells = _cells_by_region(inventory.latest).get(self.name, 0)
        ticks = records["_tick"].is_not_null().arg_true().to_list() if "_tick" in records.columns else []
        start = 0
        for row in [*ticks, records.height]:
            if row > start:
                output.heard.setdefault(self.name, self.windower.state.timeline.newest_ms)
                self._judge(self.windower.add(records[start:row]), inventory, output)
            if row < records.height:
                self.tick(Tick(records["_tick"][row], records["time_ms"][row]), inventory, output)
            start = row + 1

    def tick(self, tick: Tick, inventory: Inventory, output: EngineOutput) -> None:
        if tick.kind == "silent":
            output.alerts += self.silence.nothing_until(tick.time_ms, inventory)
            return
        self._judge(self.windower.tick(tick), inventory, output)
        if tick.kind == "end":
            self.silence.note_end(tick.time_ms)
            if self._budget.is_spent:
                self._advise(self._budget.time_ms, output)

    def prepare(self, closed: ClosedWindow, inventory: Inventory, rows: Rows | None = None) -> MonitorInput:
        if closed.kind not in ("judge", "history"):
            return MonitorInput(closed, None)
        everything, in_maintenance = inventory.maintenance_during(self.name, closed.start_ms, closed.end_ms)
        if everything:
            return MonitorInput(closed, None)
        window = Window(
            closed.start_ms,
            closed.end_ms,
            closed.records,
            self.name,
            inventory.cells_at(closed.start_ms),
            inventory.calendar_of(self.name),
            in_maintenance,
            closed.missing,
            frozenset(closed.unknown),
            closed.sample_share,
            rows,
        )
        return MonitorInput(closed, window, [one for one in inventory.dismissals if one.region == self.name])

    def reports(self) -> list[MonitorReport]:
        runners: list[MonitorRunner | SlowRunner] = [*self.quick, *self.slow]
        return [runner.report(self.silence.is_silent) for runner in runners]

    def feed_view(self) -> FeedView:
        saved, silence = self._saved, self.silence
        return FeedView(
            self._setup.stream,
            self.name,
            dict(saved.outcomes),
            saved.last_refusal,
            remedy_for(saved.last_refusal) if saved.last_refusal else "",
            silence.is_silent,
            silence.state.ended,
            silence.state.last_end_ms or None,
            self.windower.step_ms / 1000,
            churn_note(self.windower),
            source_health(self.windower),
        )

    def save(self) -> SavedRegion:
        # A monitor that is switched off for a while keeps what it has learnt.
        runners = self._saved.runners | {runner.type.name: runner.save() for runner in self.quick}
        runners |= {slow.runner.type.name: slow.save() for slow in self.slow}
        return msgspec.structs.replace(self._saved, runners=runners, windower=self.windower.save())

    def _judge(self, cut: WindowerOutput, inventory: Inventory, output: EngineOutput) -> None:
        saved = self._saved
        output.outcomes.update(cut.outcomes)
        saved.outcomes = dict(cut.outcomes + Counter(saved.outcomes)) if cut.outcomes else saved.outcomes
        if cut.refused:
            output.rejected += cut.refused
            saved.last_refusal = cut.last_refusal
        for closed, rows in cut.windows:
            if closed.kind == "judge":
                output.windows += 1
                if not closed.is_early or self.silence.is_continued_by(closed.start_ms):
                    output.alerts += self.silence.heard(closed, inventory)
            elif closed.kind in ("rewind", "restart"):
                self.silence.forget_times()
            work, alerts_before = self.prepare(closed, inventory, rows), len(output.alerts)
            for runner in self.quick:
                runner.run(work, output)
            for slow in self.slow:
                slow.add(work)
            if not self._setup.has_threads and (len(output.alerts) > alerts_before or self._budget.is_spent):
                self._advise(closed.end_ms, output)
        for count in cut.refusal_counts:
            output.alerts += refusal_events(
                "feed_late", self._setup.stream, self.name, count, saved.refusal_alerts
            )
        if cut.windows:
            for runner in self.quick:
                runner.finish_batch(output)

    def _advise(self, time_ms: int, output: EngineOutput) -> None:
        for runner in self.quick:
            runner.post_adviser()
        requests = [(request, runner) for runner in self.quick for request in runner.advice_requests()]
        requests.sort(key=lambda pair: pair[0].harm, reverse=True)
        for request, runner in requests[: self._budget.take([one for one, _ in requests], time_ms)]:
            if self._setup.before_advice:
                self._setup.before_advice(output)
            output.alerts += runner.add_advice(request.alert_id, self._setup.board.slow_advice(request))


@lru_cache(maxsize=4)
def _cells_by_region(cells: Cells) -> dict[str, int]:
    return dict(cells.table["region"].fill_null(DEFAULT_REGION).value_counts().iter_rows())
