"""Logging a monitor's exception."""

import logging
from traceback import format_tb


def log_failure(monitor: str, region: str, error: Exception) -> None:
    """The type and the stack, but not the message, which may quote a user's id."""
    stack = "".join(format_tb(error.__traceback__))
    logging.getLogger("ranwatch").error(
        "%s failed in region %r: %s\n%s", monitor, region, type(error).__name__, stack
    )
