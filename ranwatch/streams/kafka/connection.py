"""kafka-python clients with this deployment's TLS and SASL settings."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from ranwatch.core.errors import InputError
from ranwatch.core.settings.kafka import KafkaSettings
from ranwatch.formats.json_lines import MAX_LINE_BYTES
from ranwatch.streams.kafka.refusals import refusals_explained

MAX_MESSAGE_BYTES = MAX_LINE_BYTES + (1 << 16)
METADATA_MAX_AGE_MS = 2000
"""How soon new partitions are noticed. Clients take five minutes by default."""
_CONNECT_LIMIT_MS = 8000

# It logs every failed attempt to connect; its exceptions say the same once.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Broker:
    """Makes the clients for one Kafka cluster."""

    address: str
    """HOST:PORT, or several with commas between."""
    settings: KafkaSettings

    def __post_init__(self) -> None:
        for server in self.servers:
            host, _, port = server.rpartition(":")
            if not (host and port.isdecimal() and 0 < int(port) < 65536):
                raise InputError(f"--broker {self.address}: expected HOST:PORT, such as 127.0.0.1:9092")

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.address.split(",")]

    def topic(self, name: str) -> str:
        return f"{self.settings.prefix}.{name}"

    def admin(self) -> KafkaAdminClient:
        return self._client(KafkaAdminClient)

    def producer(self, **options: Any) -> KafkaProducer:
        """Idempotent and acknowledged by all replicas, which are kafka-python's defaults."""
        return self._client(
            KafkaProducer,
            max_request_size=MAX_MESSAGE_BYTES,
            # Requests are dear in kafka-python, and a topic takes one megabyte by default.
            batch_size=1_000_000,
            metadata_max_age_ms=METADATA_MAX_AGE_MS,
            # The broker would make it with settings that lose messages.
            allow_auto_create_topics=False,
            metrics_enabled=False,
            **options,
        )

    def consumer(
        self, fetch_max_wait_ms: int = 200, isolation_level: str = "read_committed"
    ) -> KafkaConsumer:
        """In no group: it reads what it is assigned and commits nothing."""
        return self._client(
            KafkaConsumer,
            enable_auto_commit=False,
            isolation_level=isolation_level,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=fetch_max_wait_ms,
            max_partition_fetch_bytes=4 << 20,
            max_poll_records=20_000,
            metrics_enabled=False,
        )

    def security(self) -> dict[str, Any]:
        """Options that kafka-python and aiokafka name alike."""
        settings = self.settings
        options: dict[str, Any] = {"security_protocol": settings.security_protocol}
        try:
            if settings.security_protocol.endswith("SSL"):
                options["ssl_context"] = context = ssl.create_default_context(cafile=settings.ca_file)
                if settings.cert_file:
                    context.load_cert_chain(settings.cert_file, settings.key_file)
        except OSError as error:
            raise InputError(f"settings kafka.ca_file, cert_file and key_file: {error}") from None
        if settings.security_protocol.startswith("SASL"):
            options |= {
                "sasl_mechanism": settings.sasl_mechanism,
                "sasl_plain_username": settings.username,
                "sasl_plain_password": self._password(),
            }
        return options

    @contextmanager
    def errors_explained(self) -> Iterator[None]:
        try:
            yield
        except KafkaError as error:
            raise InputError(f"cannot use the Kafka broker at {self.address}: {error}") from None

    def _password(self) -> str:
        settings = self.settings
        if settings.username and settings.password_file:
            return settings.password_file.read_text("utf-8").rstrip("\r\n")
        if settings.username and settings.password:
            return settings.password.get_secret_value()
        raise InputError("SASL needs kafka.username, and RANWATCH_KAFKA__PASSWORD or kafka.password_file")

    def _client(self, kind: type[Any], **options: Any) -> Any:
        with self.errors_explained(), refusals_explained(self.settings):
            return kind(
                bootstrap_servers=self.servers,
                client_id="ranwatch",
                bootstrap_timeout_ms=_CONNECT_LIMIT_MS,
                reconnect_backoff_max_ms=1000,
                **self.security() | options,
            )
