"""The `[kafka]` settings: how to reach the brokers, and how workers share the work."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, field_validator

from ranwatch.core.settings.section import Section


class KafkaSettings(Section):
    """The `[kafka]` section."""

    prefix: str = Field("ranwatch", pattern=r"^[A-Za-z0-9._-]{1,100}$")
    """Starts every topic's name and names the workers' consumer group."""
    partitions: int = Field(8, ge=1, le=4096)
    """Partitions of the data topics that ranwatch creates. At most this many workers share the regions."""
    replication_factor: int | None = Field(None, ge=1, le=32767)
    """Of the topics that ranwatch creates. Unset: the broker's default."""
    topics: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Kafka's topic settings, by topic or for `all`. An empty value leaves a setting to the broker."""
    checkpoint_s: float | None = Field(None, gt=0)
    """The longest time between checkpoints. Unset: 30 to 120 s, by what one costs."""
    session_timeout_s: float = Field(10, ge=1)
    """How long a dead worker keeps its regions."""
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """As in Kafka's own clients."""
    ca_file: Path | None = None
    """Authorities to trust, in PEM. Unset: the system's."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its private key, in PEM."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """As in Kafka's own clients."""
    username: str | None = None
    """The SASL user."""
    password: SecretStr | None = None
    """The SASL password. Give it as `RANWATCH_KAFKA__PASSWORD`."""
    password_file: Path | None = None
    """A file that holds the SASL password."""

    @field_validator("topics", mode="before")
    @classmethod
    def _with_dotted_keys(cls, topics: Any) -> Any:
        """TOML and `--set` read `segment.ms` as a table `segment` with the key `ms`."""
        if not isinstance(topics, dict):
            return topics
        return {name: _flattened(one) if isinstance(one, dict) else one for name, one in topics.items()}


def _flattened(values: dict[str, Any]) -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": text for inner, text in _flattened(value).items()}
        else:
            flat[key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat
