"""The topics, their creation, and the partition on which a region lives."""

import logging
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from threading import Lock
from time import monotonic, sleep

from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import InvalidPartitionsError, KafkaTimeoutError, TopicAlreadyExistsError
from kafka.partitioner import murmur2

from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.reading import read_topics
from ranwatch.streams.kafka.topic_configs import (
    CHECKED_CONFIGS,
    FoundConfigs,
    configs_for_new,
    overrides_for,
    repairs_for,
    topic_names,
)

log = logging.getLogger("ranwatch")
CALENDAR_KEY = "_calendar/"
"""Followed by a region, this keys its time zone and holidays on the cells topic."""
INCIDENTS_KEY = "incidents"
"""On the manifests topic, this keys how far the writer of incidents has read each of its topics."""
INVENTORY_TOPICS = ("cells", "maintenance")
CO_PARTITIONED = (*DATA_STREAMS, "checkpoints", "manifests")
_METADATA_LIMIT_S = 60


def ensure_topics(broker: Broker, with_monitors: bool = True) -> int:
    """Create the missing topics and mend the others. Gives the partition count of the data topics."""
    with broker.errors_explained(), closing(TopicKeeper(broker, with_monitors)) as keeper:
        return keeper.ensure()


@lru_cache(maxsize=4096)
def home_partition(region: str, partitions: int) -> int:
    """Where Kafka's Java client and kafka-python put a record with this key."""
    return int(murmur2(region.encode()) & 0x7FFFFFFF) % partitions


class TopicKeeper:
    """Creates the topics and keeps them fit for use. Any thread may call it."""

    def __init__(self, broker: Broker, with_monitors: bool = True) -> None:
        """Finding the monitors' own topics means loading them, which takes most of a second."""
        self._names = topic_names(with_monitors or bool(broker.settings.topics))
        self.limits_bytes: dict[str, int] = {}
        """The largest message that each topic takes, if the broker tells."""
        self._broker, self._admin = broker, broker.admin()
        self._warned: set[str] = set()
        self._lock = Lock()

    def ensure(self) -> int:
        """Gives the partition count of the data topics. Raises InputError if a topic cannot be used."""
        if unknown := self._broker.settings.topics.keys() - {"all", *self._names}:
            known = ", ".join(sorted(self._names))
            raise InputError(f"setting kafka.topics.{min(unknown)}: expected `all` or one of {known}")
        with self._lock:
            counts = self._partition_counts()
            shared = self._shared_count(counts)
            self._create([name for name in self._names if name not in counts], shared)
            self._mend_configs()
            return self._equalise(counts if len(counts) == len(self._names) else None, shared)

    def close(self) -> None:
        self._admin.close()

    def _partition_counts(self) -> dict[str, int]:
        names = {self._broker.topic(name): name for name in self._names}
        described = self._admin.describe_topics(list(names))
        return {names[topic["name"]]: len(topic["partitions"]) for topic in described if topic["partitions"]}

    def _shared_count(self, counts: Mapping[str, int]) -> int:
        most = max(counts.get(name, 0) for name in CO_PARTITIONED)
        # A lone topic with one partition was made by the broker for an early message. Nobody chose that.
        is_chosen = most > 1 or "manifests" in counts or counts.keys() >= set(DATA_STREAMS)
        return most if is_chosen else self._broker.settings.partitions

    def _create(self, names: list[str], shared: int) -> None:
        settings = self._broker.settings
        wanted = {
            self._broker.topic(name): {
                "num_partitions": shared if name in CO_PARTITIONED else 1,
                "replication_factor": settings.replication_factor or -1,
                "configs": configs_for_new(name, settings),
            }
            for name in names
        }
        if wanted:
            for created in self._admin.create_topics(wanted, raise_errors=False)["topics"]:
                # Another command may be creating them at the same time.
                if created["error_code"] not in (0, TopicAlreadyExistsError.errno):
                    raise InputError(
                        f"cannot create the topic {created['name']}: {created['error_message']} "
                        "(check the ACLs, and the settings kafka.topics and kafka.replication_factor)"
                    )
            self._admin.wait_for_topics(list(wanted), timeout_ms=_METADATA_LIMIT_S * 1000)

    def _equalise(self, counts: Mapping[str, int] | None, least: int) -> int:
        """A region has the same partition number in all of these topics, so they need the same count."""
        deadline_s = monotonic() + _METADATA_LIMIT_S
        while monotonic() < deadline_s:
            counts = counts or self._partition_counts()
            most = max(least, *(counts.get(name, 0) for name in CO_PARTITIONED))
            if all(counts.get(name) == most for name in CO_PARTITIONED):
                return most
            self._raise_counts({name: counts[name] for name in CO_PARTITIONED if name in counts}, most)
            counts = None
            sleep(0.2)
        raise KafkaTimeoutError("the new partitions do not appear")

    def _raise_counts(self, counts: Mapping[str, int], most: int) -> None:
        wanted = {self._broker.topic(name): most for name, count in counts.items() if count < most}
        for result in self._admin.create_partitions(wanted, raise_errors=False).results if wanted else ():
            if result.error_code == 0:
                log.warning("The topic %s now has %d partitions, to match the others", result.name, most)
            # Unless another command has just raised it.
            elif result.error_code != InvalidPartitionsError.errno:
                listed = ", ".join(f"{self._broker.topic(name)} has {n}" for name, n in counts.items())
                raise InputError(
                    f"these topics need the same number of partitions, but {listed}. Raise each to "
                    f"{most} with `kafka-topics.sh --alter`, or give ranwatch the right to alter them"
                )

    def _mend_configs(self) -> None:
        settings = self._broker.settings
        asked = [
            self._resource(name, dict.fromkeys([*CHECKED_CONFIGS, *overrides_for(name, settings)]))
            for name in self._names
        ]
        described = self._admin.describe_configs(asked, config_filter="all")["topic"]
        for name in self._names:
            # It is empty without the right to describe configs.
            if configs := described.get(self._broker.topic(name)):
                chosen = {key for key, one in configs.items() if "TOPIC" in one["config_source"]}
                self._mend(name, FoundConfigs({key: one["value"] for key, one in configs.items()}, chosen))

    def _mend(self, name: str, found: FoundConfigs) -> None:
        topic = self._broker.topic(name)
        repairs = repairs_for(name, found, self._broker.settings, lambda: self._has_keyless_messages(name))
        if repairs:
            listed = ",".join(f"{key}={value}" for key, value in repairs.items())
            answer = self._admin.alter_configs([self._resource(name, repairs)], raise_on_unknown=False)
            if (outcome := answer["topic"][topic]) == "OK":
                self._warn_once(f"The topic {topic} had unsuitable settings, and now has {listed}")
                found = FoundConfigs(found.values | repairs, found.chosen)
            else:
                self._warn_once(
                    f"The topic {topic} may lose or refuse messages, and cannot be mended ({outcome}). Run "
                    f"`kafka-configs.sh --alter --topic {topic} --add-config {listed}`"
                )
        if reason := found.why_unusable(name):
            raise InputError(f"the topic {topic} {reason} with `kafka-configs.sh --alter`")
        self.limits_bytes[name] = found.limit_bytes

    def _has_keyless_messages(self, name: str) -> bool:
        batches = read_topics(self._broker, [name], follow=False)
        return any(message.key is None for messages, _ in batches for message in messages)

    def _resource(self, name: str, configs: Mapping[str, str | None]) -> ConfigResource:
        return ConfigResource(ConfigResourceType.TOPIC, self._broker.topic(name), dict(configs))

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)
