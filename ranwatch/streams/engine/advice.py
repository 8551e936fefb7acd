"""What one monitor adds to the outage alerts of another. No alert fires or resolves because of it."""

from collections.abc import Sequence

from ranwatch.monitors.base import Adviser, Json
from ranwatch.streams.engine.failures import FAILURES, log_failure


class AdviceBoard:
    """The newest adviser of each monitor, by region. Shared by the engines of all streams."""

    def __init__(self) -> None:
        self._advisers: dict[str, dict[str, Adviser]] = {}

    def post(self, region: str, monitor: str, adviser: Adviser) -> None:
        # Replaced, never changed, because other threads read it.
        self._advisers[region] = self._advisers.get(region, {}) | {monitor: adviser}

    def has_slow_advice(self, region: str) -> bool:
        return any(adviser.slow for adviser in self._advisers.get(region, {}).values())

    def ask(self, region: str, cells: Sequence[str], since_ms: int, slow: bool = False) -> Json:
        advice: Json = {}
        for monitor, adviser in self._advisers.get(region, {}).items():
            if adviser.slow == slow:
                try:
                    advice |= adviser.advise(cells, since_ms)
                except FAILURES as error:
                    log_failure(monitor, region, error)
        return advice
