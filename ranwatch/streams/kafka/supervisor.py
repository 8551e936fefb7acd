"""Keeping one assigned partition running, whatever happens to it."""

import logging
from threading import Condition, Thread
from time import monotonic

from kafka.errors import KafkaError

from ranwatch.core.errors import InputError
from ranwatch.streams.engine.failures import FAILURES, describe_failure
from ranwatch.streams.kafka.faust_internals import CommitRefused
from ranwatch.streams.kafka.layouts import RegionsOnTheirWay
from ranwatch.streams.kafka.partition import Partition
from ranwatch.streams.kafka.services import Services

log = logging.getLogger("ranwatch")
_RETRY_AFTER_S = 2.0
_LOOK_FOR_REGIONS_EVERY_S = 0.2
_FAILURES_WHILE_HEALTHY = 2
# Longer than the producer tries to deliver a message.
_RECOVERED_AFTER_S = 180.0


class PartitionSupervisor(Thread):
    """Runs a partition. After any failure it drops the state in memory and restores the last checkpoint."""

    def __init__(self, number: int, services: Services) -> None:
        super().__init__(name=f"supervisor-{number}", daemon=True)
        self.number = number
        self.partition: Partition | None = None
        self.fatal: InputError | None = None
        self._services = services
        self._failures_in_a_row = 0
        self._failed_stream: str | None = None
        self._released = self._is_held_up = False
        self._changed = Condition()

    @property
    def is_stuck(self) -> bool:
        return self._failures_in_a_row > _FAILURES_WHILE_HEALTHY and not self._has_recovered(self.partition)

    def run(self) -> None:
        while not self._released:
            ended_well = False
            try:
                self._run_partition()
                ended_well = True
            except InputError as error:
                self.fatal = error
                self.release()
            except CommitRefused:
                log.warning(
                    "Partition %d has moved on without this worker, which drops its state", self.number
                )
                self._services.mishaps["commit_refused"] += 1
            except (KafkaError, TimeoutError) as error:
                log.warning("Partition %d starts again from its checkpoint: %s", self.number, error)
                # Restarting the worker would not bring a broker back.
                if self._services.broker_watch.is_steady:
                    self._count_failure()
            except FAILURES as error:
                log.error(
                    "Partition %d starts again from its checkpoint: %s", self.number, describe_failure(error)
                )
                self._count_failure()
            if ended_well and self._has_recovered(self.partition):
                self._failures_in_a_row = 0
            self._pause(0 if ended_well else _RETRY_AFTER_S)

    def when_restored(self) -> Partition | None:
        """None if the partition is released or held up, since waiting would hold up all others too."""
        with self._changed:
            self._changed.wait_for(lambda: self._released or self._is_held_up or self.partition)
            return None if self._released else self.partition

    def release(self) -> None:
        """The tasks take a last checkpoint and the thread ends."""
        with self._changed:
            self._released = True
            if self.partition:
                self.partition.close()
            self._changed.notify_all()

    def _run_partition(self) -> None:
        services = self._services
        try:
            partitions = services.topics.ensure()
        except InputError as error:
            # An operator may be half-way through a change, so a running worker waits for the rest.
            raise TimeoutError(str(error)) from None
        services.layouts.note_count(partitions, services.sender.for_another_thread())
        if (layout := self._await_regions(partitions)) is None:
            return
        partition = Partition(self.number, layout, services)
        with self._changed:
            self.partition, self._is_held_up = partition, False
            self._changed.notify_all()
            if self._released:
                return
        partition.run()

    def _await_regions(self, partitions: int) -> int | None:
        """Gives the layout in which to run, or None if the partition is released first."""
        if self.number >= max(partitions, *self._services.layouts.counts):
            raise TimeoutError("the broker does not list it yet")
        has_logged = False
        while not self._released:
            try:
                return self._services.layouts.layout_of(self.number)
            except RegionsOnTheirWay as reason:
                if not has_logged:
                    log.info("Partition %d waits: %s", self.number, reason)
                has_logged = True
            self._pause(_LOOK_FOR_REGIONS_EVERY_S)
            self._services.layouts.refresh(_LOOK_FOR_REGIONS_EVERY_S)
        return None

    def _pause(self, seconds: float) -> None:
        with self._changed:
            self.partition, self._is_held_up = None, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._released, seconds)

    def _count_failure(self) -> None:
        self._failures_in_a_row = 1 if self._has_recovered(self.partition) else self._failures_in_a_row + 1
        self._failed_stream = self.partition.failed_stream if self.partition else None

    def _has_recovered(self, partition: Partition | None) -> bool:
        """Whether it has got past the last failure. Checkpoints of its other streams do not show that."""
        if partition is None:
            return False
        if self._failed_stream is None or monotonic() - partition.started_s > _RECOVERED_AFTER_S:
            return True
        return partition.tasks[self._failed_stream].has_checkpointed
