"""Runs one monitor in one region, and keeps its alerts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.inventory import Dismissal
from ranwatch.core.settings import Settings
from ranwatch.monitors.base import Assessment, Finding, Json, Monitor, Status, Window
from ranwatch.monitors.registry import MonitorType
from ranwatch.streams.alerts import Alert
from ranwatch.streams.engine.advice import AdviceBoard, AdviceRequest
from ranwatch.streams.engine.failures import FAILURES, log_failure
from ranwatch.streams.engine.life_cycle import AlertState, LifeCycle
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.reports import MonitorReport, MonitorView, monitor_view
from ranwatch.streams.state_codec import decode_state, encode_state
from ranwatch.streams.windows.closed import ClosedWindow

T = TypeVar("T")
_FAILURE = "monitor_failed"
_TOGETHER_AT_LEAST_MS = 30 * SECOND_MS


class SavedRunner(msgspec.Struct):
    """The saved form of a `MonitorRunner`."""

    monitor: bytes | None = None
    ledger: AlertState = msgspec.field(default_factory=AlertState)
    watermark_ms: int | None = None
    failures: int = 0
    before_jump: bytes | None = None
    """The monitor's state before a jump in time that may yet turn out to be a wrong date."""
    dismissals: list[str] = []
    """The ids of those that the monitor has been told of."""
    queue: list[ClosedWindow] = []
    """What a slow monitor has yet to judge."""
    skip_until_ms: int = 0
    """After an upgrade: it has already judged the windows that end by then."""


@dataclass(frozen=True)
class MonitorInput:
    """A closed window together with what the inventory says about it."""

    closed: ClosedWindow
    window: Window | None
    """None if there is nothing to judge."""
    dismissals: Sequence[Dismissal] = ()


class MonitorRunner:
    """A monitor that raises an exception gets an alert of its own, and goes on with the next window."""

    def __init__(
        self,
        monitor_type: MonitorType,
        region: str,
        settings: Settings,
        board: AdviceBoard,
        saved: SavedRunner,
    ) -> None:
        self.type, self.region = monitor_type, region
        self._settings, self._board, self._saved = settings, board, saved
        self.monitor = self._monitor_from(saved.monitor)
        self.life_cycle = LifeCycle(
            saved.ledger,
            monitor_type.name,
            region,
            monitor_type.stream,
            monitor_type.fire_after,
            monitor_type.resolve_after,
        )
        self._changed = False
        self._status: Status | None = None
        """Kept until the next window, since reports are asked for more often than a region has news."""
        self._published: Mapping[str, Json] = {}
        if saved.monitor and monitor_type.topic:
            self._published = self.guarded(self.monitor.current) or {}
        self.post_adviser()
        board.note_down(region, monitor_type.name, self.life_cycle.cells_down())

    def run(self, work: MonitorInput, output: EngineOutput) -> None:
        window, kind, saved = work.window, work.closed.kind, self._saved
        self._status = None
        if window is None:
            self._follow_timeline(kind)
        elif kind == "history":
            saved.monitor = None
            self.guarded(lambda: self.monitor.learn_history(window))
        elif window.end_ms > saved.skip_until_ms:
            saved.monitor, saved.skip_until_ms = None, 0
            if not work.closed.is_early or saved.watermark_ms is None:
                saved.watermark_ms = max(
                    window.start_ms if work.closed.is_early else window.end_ms, saved.watermark_ms or 0
                )
            if work.dismissals:
                self._pass_on_dismissals(work.dismissals, window.end_ms)
            output.alerts += self._judge(window, output)

    def finish_batch(self, output: EngineOutput) -> None:
        """Call this after the windows that closed together."""
        self.post_adviser()
        if self._changed and self.type.topic and (now := self.guarded(self.monitor.current)) is not None:
            before, self._published, self._changed = self._published, now, False
            entries: dict[str, Json | None] = {key: None for key in before if key not in now}
            entries |= {key: value for key, value in now.items() if before.get(key) != value}
            output.entries.append((self.type.topic, self.region, entries))

    def advice_requests(self) -> list[AdviceRequest]:
        """The open outages that have had no slow advice."""
        alerts = self._saved.ledger.alerts
        if not alerts or not self._board.has_slow_advice(self.region):
            return []
        return [
            AdviceRequest(self.region, self.type.name, key, tuple(one.cells), one.since_ms, one.harm)
            for key, one in alerts.items()
            if one.kind == "outage" and not one.advised
        ]

    def add_advice(self, alert_id: str, advice: Json) -> list[Alert]:
        return self.life_cycle.add_advice(alert_id, advice, self._saved.watermark_ms or 0)

    def report(self, silent: bool) -> MonitorReport:
        saved = self._saved
        self._status = self._status or self.guarded(self.monitor.status)
        alerts = Counter((alert.kind, alert.severity) for alert in saved.ledger.alerts.values())
        return MonitorReport(
            self.region,
            self.type.name,
            self.type.stream,
            self._status or Status(0, "The monitor failed; see the log."),
            saved.watermark_ms,
            saved.failures,
            {(kind, str(severity)): count for (kind, severity), count in alerts.items()},
            silent,
        )

    def view(self, report: MonitorReport) -> MonitorView:
        return monitor_view(report, self.guarded(self.monitor.view) or {})

    def save(self) -> SavedRunner:
        """The result shares objects with the running monitor's alerts."""
        # Keeping the encoded state for the next call would double the monitor's memory.
        encoded = self._saved.monitor or encode_state(self.monitor.state)
        return msgspec.structs.replace(self._saved, monitor=encoded)

    def save_later(self) -> Callable[[], SavedRunner]:
        """Gives a `save` of the runner as it is now. It copies, since few copies are ever encoded."""
        saved, state = deepcopy(self._saved), None if self._saved.monitor else deepcopy(self.monitor.state)
        return cache(lambda: msgspec.structs.replace(saved, monitor=saved.monitor or encode_state(state)))

    def guarded(self, call: Callable[[], T]) -> T | None:
        try:
            return call()
        except FAILURES as error:
            self._saved.failures += 1
            log_failure(self.type.name, self.region, error)
            return None

    def _monitor_from(self, saved_state: bytes | None) -> Monitor[Any, Any]:
        state_type = self.type.state_type
        return self.type(
            self._settings, decode_state(saved_state, state_type) if saved_state else state_type()
        )

    def _judge(self, window: Window, output: EngineOutput) -> list[Alert]:
        failed = False
        try:
            assessment = self.monitor.assess(window)
        except FAILURES as error:
            failed, assessment = True, Assessment([self._failure(error, window)])
        output.readings += [(window.start_ms, window.end_ms, one) for one in assessment.readings]
        self._changed |= assessment.changed
        if not assessment.findings and not self._saved.ledger.watches:
            return []

        departed = _Departed(window)
        reportable = [
            finding
            for finding in assessment.findings
            if not finding.cells
            or any(cell not in window.in_maintenance and cell not in departed for cell in finding.cells)
        ]
        withheld = {one.subject for one in assessment.findings} - {one.subject for one in reportable}

        def is_well(finding: Finding) -> bool:
            if finding.kind == _FAILURE:
                return not failed
            return finding.subject in assessment.assessed and finding.subject not in withheld

        self.life_cycle.period_s = window.length_ms / SECOND_MS
        events = self.life_cycle.step(
            window.end_ms,
            reportable,
            is_well,
            max(2 * window.length_ms, _TOGETHER_AT_LEAST_MS),
            window.cells.site_of,
            departed,
            lambda cells, since_ms: self._board.quick_advice(self.region, cells, since_ms),
            lambda finding: assessment.ended_ms.get(finding.subject, window.start_ms),
        )
        if events:
            self._board.note_down(self.region, self.type.name, self.life_cycle.cells_down())
        return events

    def _follow_timeline(self, kind: str) -> None:
        saved = self._saved
        if kind == "jump":
            saved.before_jump = self.save().monitor
        elif kind == "settled":
            saved.before_jump = None
        elif kind in ("rewind", "restart"):
            saved.monitor = saved.before_jump if kind == "rewind" else None
            saved.before_jump, saved.watermark_ms, self._changed = None, None, True
            self.monitor = self._monitor_from(saved.monitor)
            self.life_cycle.allow_earlier_times()

    def _pass_on_dismissals(self, dismissals: Sequence[Dismissal], end_ms: int) -> None:
        due = [one for one in dismissals if one.valid_from_ms < end_ms]
        told = set(self._saved.dismissals)
        for one in due:
            if one.id not in told:
                self.guarded(partial(self.monitor.dismiss, one.cells, one.start_ms, one.end_ms))
        self._saved.dismissals = [
            one.id for one in dismissals if one.id in told or one.valid_from_ms < end_ms
        ]

    def post_adviser(self) -> None:
        if adviser := self.guarded(self.monitor.adviser):
            self._board.post(self.region, self.type.name, adviser)

    def _failure(self, error: BaseException, window: Window) -> Finding:
        self._saved.failures += 1
        name, cause = self.type.name, type(error).__name__
        if f"{_FAILURE}:{name}" not in self._saved.ledger.watches:
            log_failure(name, self.region, error)
        summary = f"The {name} monitor of region {self.region} fails with {cause}; see the log."
        return Finding(_FAILURE, name, (), "major", summary, window.start_ms, {"exception": cause})


class _Departed:
    """The cells that are out of service or belong to another region."""

    def __init__(self, window: Window) -> None:
        self._window = window

    def __contains__(self, cell: object) -> bool:
        cells, region = self._window.cells, self._window.region
        return cell in cells.retired or cells.region_of.get(str(cell), region) != region
