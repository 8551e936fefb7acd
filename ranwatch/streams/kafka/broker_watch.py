"""Whether the broker is there. The consumer retries in silence, so this asks it every second."""

import logging
from threading import Thread
from time import monotonic, sleep

from kafka.errors import KafkaError

from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import LogReader

log = logging.getLogger("ranwatch")
_ASK_EVERY_S = 1.0
_INTERRUPTION_S = 3.0
_AWAY_S = 15.0
# librdkafka, the slowest of the usual producers, waits up to ten seconds between attempts.
_PRODUCERS_BACK_S = 15.0


class BrokerWatch(Thread):
    """Knows whether the broker answers, and for how long it has."""

    def __init__(self, broker: Broker) -> None:
        super().__init__(name="broker-watch", daemon=True)
        self._address = broker.address
        self._reader = LogReader(broker)
        self._answered_s = self._steady_from_s = float("-inf")

    @property
    def is_reachable(self) -> bool:
        return monotonic() - self._answered_s < _AWAY_S

    @property
    def is_steady(self) -> bool:
        """Whether it has answered for so long that producers are back, and a quiet topic is a quiet feed."""
        return self._steady_from_s <= monotonic() < self._answered_s + _INTERRUPTION_S

    def run(self) -> None:
        self._answered_s = self._steady_from_s = monotonic()
        warned = False
        while True:
            try:
                self._reader.ends(self._reader.partition("alerts", 0))
            except KafkaError:
                if not warned:
                    log.warning("The broker at %s does not answer; waiting for it", self._address)
                warned = True
            else:
                if warned:
                    log.info("The broker answers again")
                if monotonic() - self._answered_s >= _INTERRUPTION_S:
                    self._steady_from_s = monotonic() + _PRODUCERS_BACK_S
                self._answered_s, warned = monotonic(), False
            sleep(_ASK_EVERY_S)
