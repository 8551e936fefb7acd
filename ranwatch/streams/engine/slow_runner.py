"""A monitor that fits models for seconds at a time takes its windows from a queue, on another thread."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from ranwatch.streams.engine.monitor_runner import MonitorInput, MonitorRunner, SavedRunner
from ranwatch.streams.engine.output import EngineOutput
from ranwatch.streams.reports import MonitorReport
from ranwatch.streams.windows.closed import ClosedWindow


class SlowRunner:
    """Between `lend` and `take_back` the monitor belongs to another thread.

    A checkpoint meanwhile has its state as it was lent, and every window since. So none waits for a fit.
    """

    def __init__(self, runner: MonitorRunner, restored: list[ClosedWindow]) -> None:
        self.runner = runner
        self.queue: list[MonitorInput] = []
        self.queued_bytes = 0
        self.state_bytes = 0
        """As of the last lending."""
        self._restored = restored
        self._lent: tuple[SavedRunner, MonitorReport] | None = None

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
        saved = msgspec.structs.replace(self.runner.save_copy(), queue=[work.closed for work in batch])
        self._lent = saved, self.runner.report(silent=False)
        self._restored, self.queue, self.queued_bytes = [], [], 0
        self.state_bytes = len(saved.monitor or b"")

        def run(output: EngineOutput) -> None:
            for work in batch:
                self.runner.run(work, output)
            self.runner.finish_batch(output)

        return run

    def take_back(self) -> None:
        self._lent = None

    def report(self, silent: bool) -> MonitorReport:
        return replace(self._lent[1], silent=silent) if self._lent else self.runner.report(silent)

    def save(self) -> SavedRunner:
        saved, earlier = (
            (self._lent[0], self._lent[0].queue) if self._lent else (self.runner.save(), self._restored)
        )
        return msgspec.structs.replace(saved, queue=[*earlier, *(work.closed for work in self.queue)])
