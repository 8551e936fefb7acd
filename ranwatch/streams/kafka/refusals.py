"""Explaining why a connection to the broker failed.

kafka-python retries a wrong password or an untrusted certificate until its time is up, and then reports a
timeout. The cause is only in its log, so that is where it is taken from. That text may change with any
release, so kafka-python is pinned exactly.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from kafka.errors import (
    KafkaConnectionError,
    KafkaTimeoutError,
    SaslAuthenticationFailedError,
    UnsupportedSaslMechanismError,
)

from ranwatch.core.settings.kafka import KafkaSettings

_ATTEMPTS = logging.getLogger("kafka.net.manager")
_ATTEMPTS.setLevel(logging.WARNING)
_ATTEMPTS.propagate = False
_ATTEMPTS.addHandler(logging.NullHandler())


class Refused(KafkaTimeoutError):  # type: ignore[misc]
    """A time-out whose text is its cause."""

    def __str__(self) -> str:
        return str(self.args[0])


@contextmanager
def refusals_explained(settings: KafkaSettings) -> Iterator[None]:
    attempts = BufferingHandler(capacity=10_000)
    _ATTEMPTS.addHandler(attempts)
    try:
        yield
    except KafkaTimeoutError:
        logged = [value for record in attempts.buffer for value in record.args or ()]
        raise Refused(_cause(logged, settings)) from None
    finally:
        _ATTEMPTS.removeHandler(attempts)


def _cause(logged: list[object], settings: KafkaSettings) -> str:
    if any(isinstance(value, SaslAuthenticationFailedError) for value in logged):
        return f"it refused the username {settings.username!r} or its password"
    if any(isinstance(value, UnsupportedSaslMechanismError) for value in logged):
        return f"it does not offer {settings.sasl_mechanism}; set kafka.sasl_mechanism"
    failures = [str(value) for value in logged if isinstance(value, KafkaConnectionError)]
    for failure in failures:
        if reason := failure.partition("certificate verify failed: ")[2].partition(" (_ssl")[0]:
            return f"its certificate is not trusted ({reason}); check the host name and kafka.ca_file"
    if any("ECONNREFUSED" in failure for failure in failures):
        return "nothing listens there"
    protocol = settings.security_protocol
    # A broker hangs up right after its refusal, and kafka-python may see only that.
    if protocol.startswith("SASL") and any("socket disconnected" in failure for failure in failures):
        return "it hung up on the login; check the password, kafka.sasl_mechanism and kafka.security_protocol"
    return f"it does not answer over {protocol}; check the address and kafka.security_protocol"
