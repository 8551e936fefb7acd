"""`ranwatch console`."""

import signal
from contextlib import suppress

from ranwatch.cli.logs import start_logging
from ranwatch.cli.options import DEFAULT_BROKER, LOOPBACK, BrokerOption, HostOption, PortOption
from ranwatch.console.service import ConsoleService
from ranwatch.core.settings import Settings
from ranwatch.streams.kafka.connection import Broker


def command(
    settings: Settings,
    broker: BrokerOption = DEFAULT_BROKER,
    host: HostOption = LOOPBACK,
    port: PortOption = 8080,
) -> None:
    """Serve the web page over all regions, and forward incidents to Alertmanager."""

    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        ConsoleService(Broker(broker, settings.kafka), settings).run(host, port)
