"""Bare aiokafka that decodes each message and does nothing else.

Arguments: broker, topic and the number of records.
"""

import asyncio
import sys
import time

import msgspec
from aiokafka import AIOKafkaConsumer

broker, topic, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


async def main():
    decode = msgspec.json.Decoder().decode
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=broker, auto_offset_reset="earliest", max_partition_fetch_bytes=4 << 20
    ) as consumer:
        seen, started_s = 0, time.process_time()
        while seen < count:
            for messages in (await consumer.getmany(timeout_ms=1000)).values():
                for message in messages:
                    decode(message.value)
                seen += len(messages)
        print(seen / (time.process_time() - started_s), flush=True)


asyncio.run(main())
