"""What all partitions of one worker share."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from ranwatch.core.settings import Settings
from ranwatch.streams.kafka.broker_watch import BrokerWatch
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.faust_internals import Membership
from ranwatch.streams.kafka.inventory_topics import InventoryTopics
from ranwatch.streams.kafka.layouts import Layouts
from ranwatch.streams.kafka.reading import LogReader
from ranwatch.streams.kafka.sending import Sender
from ranwatch.streams.kafka.topics import TopicKeeper


class Services(ExitStack):
    """The clients and helpers that a worker lends to its partitions. Making it creates the topics."""

    def __init__(self, broker: Broker, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.topics = self.enter_context(closing(TopicKeeper(broker)))
        partitions = self.topics.ensure()
        self.sender = self.enter_context(closing(Sender(broker, partitions, self.topics.limits_bytes)))
        self.reader = self.enter_context(closing(LogReader(broker)))
        self.inventory = self.enter_context(closing(InventoryTopics(broker, settings)))
        self.layouts = Layouts(self.reader)
        self.membership = Membership(broker)
        self.broker_watch = BrokerWatch(broker)
        self.advice = ThreadPoolExecutor(1, "advice")
        self.mishaps: Counter[str] = Counter()
        """What has gone wrong in the worker itself, by cause."""

    def count_damage(self) -> None:
        self.mishaps["damaged_checkpoint"] += 1
