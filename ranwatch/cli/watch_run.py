"""`ranwatch publish --watch`: a folder to the topics, until stopped."""

import signal
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic, sleep

from ranwatch.console.terminal import note
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.publisher import Publisher
from ranwatch.producers.watch import Watcher
from ranwatch.settings import Settings
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.inventory_topics import InventoryTopics

_POLL_S = 1.0


def publish_folder(
    folder: Path,
    state: Path | None,
    options: ImportOptions,
    broker: Broker,
    settings: Settings,
    per_message: int,
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        closing(Watcher(folder, state, options, settings, note)) as watcher,
        Publisher(broker, settings, per_message) as publisher,
        closing(InventoryTopics(broker, settings)) as inventory,
    ):
        note(f"Watching {folder}")
        while True:
            with broker.errors_explained():
                watcher.poll(publisher, lambda: inventory.current().latest.table, monotonic())
            sleep(_POLL_S)
