"""A monitor that fits models for seconds at a time takes its windows from a queue, on another thread."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from ranwatch.streams.engine.monitor_runner import MonitorInput, MonitorRunner, SavedRunner
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.reports import MonitorReport
from ranwatch.streams.windows.closed import ClosedWindow


class _Lent(NamedTuple):
    """The monitor as it was when it was lent, and the windows that it took along."""

    save: Callable[[], SavedRunner]
    report: MonitorReport
    windows: list[ClosedWindow]


class SlowRunner:
    """Between `lend` and `take_back` the monitor belongs to another thread.

    A checkpoint meanwhile has its state as it was lent, and every window since. So none waits for a fit.
    """

    def __init__(self, runner: MonitorRunner, restored: list[ClosedWindow]) -> None:
        self.runner = runner
        self.queue: list[MonitorInput] = []
        self.queued_bytes = 0
        self._restored = restored
        self._lent: _Lent | None = None

    @property
    def is_lent(self) -> bool:
        return self._lent is not None

    @property
    def has_work(self) -> bool:
        return bool(self.queue or self._restored)

    def add(self, work: MonitorInput) -> None:
        self.queue.append(work)
        self.queued_bytes += 8 * work.closed.records.height * work.closed.records.width + 1000

    def lend(self, prepare: Callable[[ClosedWindow], MonitorInput]) -> Callable[[EngineOutput], None]:
        """Gives the work that is queued, as a function for the other thread."""
        batch = [*map(prepare, self._restored), *self.queue]
        windows = [work.closed for work in batch]
        self._lent = _Lent(self.runner.save_later(), self.runner.report(silent=False), windows)
        self._restored, self.queue, self.queued_bytes = [], [], 0

        def run(output: EngineOutput) -> None:
            for work in batch:
                self.runner.run(work, output)
            self.runner.finish_batch(output)

        return run

    def take_back(self) -> None:
        self._lent = None

    def report(self, silent: bool) -> MonitorReport:
        return replace(self._lent.report, silent=silent) if self._lent else self.runner.report(silent)

    def save(self) -> SavedRunner:
        lent = self._lent
        saved, earlier = (lent.save(), lent.windows) if lent else (self.runner.save(), self._restored)
        return msgspec.structs.replace(saved, queue=[*earlier, *(work.closed for work in self.queue)])
