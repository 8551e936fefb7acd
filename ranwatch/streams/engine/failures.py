"""Logging an unexpected exception."""

import logging
from traceback import format_tb

from polars.exceptions import PanicException

# A panic in Polars is no `Exception`.
FAILURES = (Exception, PanicException)


def describe_failure(error: BaseException) -> str:
    """The type and the stack, but not the message, which may quote a user's id."""
    return f"{type(error).__name__}\n{''.join(format_tb(error.__traceback__))}"


def log_failure(monitor: str, region: str, error: BaseException) -> None:
    logging.getLogger("ranwatch").error(
        "%s failed in region %r: %s", monitor, region, describe_failure(error)
    )
