"""The log of the commands that run as services."""

import logging

# These report routine rebalances as errors. The last is our subclasses of theirs. A crash is still shown.
_NOISY = ("aiokafka", "faust", "mode", "ranwatch.streams.kafka")


def start_logging() -> logging.Logger:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for library in _NOISY:
        logging.getLogger(library).setLevel(logging.CRITICAL)
    log = logging.getLogger("ranwatch")
    log.setLevel(logging.INFO)
    return log
