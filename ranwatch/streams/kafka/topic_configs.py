"""The settings that each topic should have, and what to change in a topic that has others."""

from collections.abc import Callable
from dataclasses import dataclass

from ranwatch.core.calendar import DAY_MS, HOUR_MS
from ranwatch.core.records import DATA_STREAMS
from ranwatch.core.settings.kafka import KafkaSettings
from ranwatch.monitors.registry import installed

Configs = dict[str, str]
LEAST_LIMIT_BYTES = 1_000_000
"""Every topic must take messages of this size. Kafka's default is a little more."""
CHECKED_CONFIGS = ("cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes")
_FOR_EVER = "-1"
_WRITTEN_BY_OPERATORS = ("cells", "maintenance", "feedback")
# Managed brokers refuse larger messages, and segments under 50 MiB.
_LARGE = {"max.message.bytes": str(8 << 20)}
_LOG = _LARGE | {"cleanup.policy": "delete"}
_COMPACTED = _LARGE | {
    "cleanup.policy": "compact",
    # Only closed segments are compacted, so close them often.
    "segment.bytes": str(50 << 20),
    "segment.ms": str(4 * HOUR_MS),
    "min.compaction.lag.ms": "60000",
}
TOPIC_CONFIGS: dict[str, Configs] = {
    **dict.fromkeys([*DATA_STREAMS, "rejected"], _LOG),
    "history": _LOG | {"retention.ms": str(35 * DAY_MS)},
    "alerts": _LOG | {"retention.ms": _FOR_EVER},
    **dict.fromkeys(
        ["checkpoints", "manifests", "views", "feeds", "incidents", *_WRITTEN_BY_OPERATORS], _COMPACTED
    ),
}
"""The monitors' own topics are not listed. They are compacted."""


def topic_names(with_monitors: bool) -> list[str]:
    monitors = installed().values() if with_monitors else ()
    return list(dict.fromkeys([*TOPIC_CONFIGS, *(one.topic for one in monitors if one.topic)]))


@dataclass(frozen=True)
class FoundConfigs:
    """The settings of a topic that exists."""

    values: Configs
    chosen: set[str]
    """The keys that someone has set for this topic. The others are the broker's defaults."""

    @property
    def limit_bytes(self) -> int:
        return int(self.values.get("max.message.bytes") or LEAST_LIMIT_BYTES)

    @property
    def policy(self) -> str:
        return self.values.get("cleanup.policy") or "delete"

    def why_unusable(self, name: str) -> str | None:
        if self.limit_bytes < LEAST_LIMIT_BYTES:
            return (
                f"takes messages of only {self.limit_bytes:,} bytes; "
                f"set max.message.bytes={LEAST_LIMIT_BYTES} or more"
            )
        if "compact" in self.policy and name in (*DATA_STREAMS, "alerts"):
            return "is compacted, which deletes all but the last message of a key; set cleanup.policy=delete"
        return None


def overrides_for(name: str, settings: KafkaSettings) -> Configs:
    return settings.topics.get("all", {}) | settings.topics.get(name, {})


def configs_for_new(name: str, settings: KafkaSettings) -> Configs:
    configs = TOPIC_CONFIGS.get(name, _COMPACTED) | overrides_for(name, settings)
    return {key: value for key, value in configs.items() if value}


def repairs_for(
    name: str, found: FoundConfigs, settings: KafkaSettings, has_keyless_messages: Callable[[], bool]
) -> Configs:
    """What `kafka.topics` asks for, and those other changes that cannot lose a message."""
    wanted, repairs = TOPIC_CONFIGS.get(name, _COMPACTED), {}
    if "max.message.bytes" not in found.chosen and found.limit_bytes < int(wanted["max.message.bytes"]):
        repairs["max.message.bytes"] = wanted["max.message.bytes"]
    if wanted["cleanup.policy"] == "compact" and "delete" in found.policy:
        # Compaction deletes messages without a key, so a topic that has any is kept whole instead.
        if "cleanup.policy" in found.chosen or (name in _WRITTEN_BY_OPERATORS and has_keyless_messages()):
            repairs |= {"retention.ms": _FOR_EVER, "retention.bytes": _FOR_EVER}
        else:
            repairs |= {key: value for key, value in wanted.items() if key != "max.message.bytes"}
    elif "retention.ms" in wanted and "retention.ms" not in found.chosen:
        lengths = (wanted["retention.ms"], found.values.get("retention.ms") or "0")
        repairs["retention.ms"] = _FOR_EVER if _FOR_EVER in lengths else max(lengths, key=int)
    repairs |= overrides_for(name, settings)
    return {key: value for key, value in repairs.items() if value and value != found.values.get(key)}
