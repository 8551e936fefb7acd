"""`ranwatch worker`."""

from ranwatch.cli.logs import start_logging
from ranwatch.cli.options import DEFAULT_BROKER, LOOPBACK, BrokerOption, HostOption, PortOption
from ranwatch.console.exporters.metrics import SnapshotCollector
from ranwatch.console.server import serve, service_routes, url_of
from ranwatch.core.settings import Settings
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.worker import Worker


def command(
    settings: Settings,
    broker: BrokerOption = DEFAULT_BROKER,
    host: HostOption = LOOPBACK,
    port: PortOption = 8000,
) -> None:
    """Analyse the Kafka topics and publish alerts.

    Creates the topics that are missing, and serves /metrics, /healthz and /readyz.
    """

    log = start_logging()
    worker = Worker(Broker(broker, settings.kafka), settings)
    routes = service_routes([SnapshotCollector(worker.snapshot)], worker.is_healthy, worker.is_ready)
    with serve(host, port, routes, settings.console.public_name) as bound:
        log.info("Serving metrics on %smetrics", url_of(host, bound))
        worker.run()
