"""`ranwatch worker`."""

from ranwatch.cli.options import (
    DEFAULT_BROKER,
    LOOPBACK,
    BrokerOption,
    ConfigOption,
    HostOption,
    PortOption,
    SetOption,
    settings_from,
)


def command(
    broker: BrokerOption = DEFAULT_BROKER,
    host: HostOption = LOOPBACK,
    port: PortOption = 8000,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Analyse the Kafka topics and publish alerts. Serves /metrics, /healthz and /readyz."""
    import logging

    from ranwatch.console.server import serve_service
    from ranwatch.streams.kafka.connection import Broker
    from ranwatch.streams.kafka.worker import Worker

    settings = settings_from(config, assignments)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log = logging.getLogger("ranwatch")
    log.setLevel(logging.INFO)
    # These report routine rebalances as errors. The last is our subclasses of theirs. A crash is still shown.
    for library in ("aiokafka", "faust", "mode", "ranwatch.streams.kafka"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    worker = Worker(Broker(broker, settings.kafka), settings)
    with serve_service(host, port, worker.snapshot, worker.is_healthy, worker.is_ready) as bound_port:
        log.info("Serving metrics on http://%s:%d/metrics", host, bound_port)
        worker.run()
