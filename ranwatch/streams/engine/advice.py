"""What one monitor adds to the outage alerts of another. No alert fires or resolves because of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ranwatch.core.calendar import MINUTE_MS
from ranwatch.monitors.base import Adviser, Json
from ranwatch.streams.engine.failures import FAILURES, log_failure

_PLANS_AT_ONCE = 6
_MS_PER_PLAN = MINUTE_MS // 6
_MANY_NEW_CELLS = 12
"""In one window."""


@dataclass(frozen=True)
class AdviceRequest:
    """An open outage that awaits slow advice."""

    region: str
    monitor: str
    alert_id: str
    cells: tuple[str, ...]
    since_ms: int
    harm: tuple[float, ...] = field(compare=False)
    """The worst outage has the greatest, and is planned for first."""


@dataclass
class AdviceBudget:
    """How many plans a replay may make in one region. It counts in event time, so that reruns agree."""

    plans: float = _PLANS_AT_ONCE
    time_ms: int = 0
    is_spent: bool = False
    """Some outages are still waiting."""
    cells_waiting: int = 0

    def take(self, requests: Sequence[AdviceRequest], time_ms: int) -> int:
        """How many of the requests may be planned for now, from the first on."""
        self.plans = min(_PLANS_AT_ONCE, self.plans + max(0, time_ms - self.time_ms) / _MS_PER_PLAN)
        # While an outage spreads, more alerts are about to come, and a plan would count on dead cells.
        is_spreading = _cells_of(requests) > self.cells_waiting + _MANY_NEW_CELLS
        granted = 0 if is_spreading else min(len(requests), int(self.plans))
        self.plans, self.is_spent, self.time_ms = self.plans - granted, granted < len(requests), time_ms
        self.cells_waiting = _cells_of(requests[granted:])
        return granted


def _cells_of(requests: Sequence[AdviceRequest]) -> int:
    return sum(len(request.cells) for request in requests)


class AdviceBoard:
    """The newest adviser of each monitor, by region. The engines of all streams share it.

    Its values are replaced and never changed, because other threads read them.
    """

    def __init__(self) -> None:
        self._advisers: dict[str, dict[str, Adviser]] = {}
        self._down: dict[str, dict[str, frozenset[str]]] = {}

    def post(self, region: str, monitor: str, adviser: Adviser) -> None:
        self._advisers[region] = self._advisers.get(region, {}) | {monitor: adviser}

    def note_down(self, region: str, monitor: str, cells: frozenset[str]) -> None:
        """These are all the cells that this monitor now has an outage for."""
        self._down[region] = self._down.get(region, {}) | {monitor: cells}

    def has_slow_advice(self, region: str) -> bool:
        return any(adviser.slow for adviser in self._advisers.get(region, {}).values())

    def quick_advice(self, region: str, cells: Sequence[str], since_ms: int) -> Json:
        return self._ask(region, cells, since_ms, (), slow=False)

    def slow_advice(self, request: AdviceRequest) -> Json:
        down = frozenset().union(*self._down.get(request.region, {}).values())
        others = sorted(down.difference(request.cells))
        return self._ask(request.region, request.cells, request.since_ms, others, slow=True)

    def _ask(
        self, region: str, cells: Sequence[str], since_ms: int, others: Sequence[str], slow: bool
    ) -> Json:
        advice: Json = {}
        for monitor, adviser in self._advisers.get(region, {}).items():
            if adviser.slow == slow:
                try:
                    advice |= adviser.advise(cells, since_ms, others)
                except FAILURES as error:
                    log_failure(monitor, region, error)
        return advice
