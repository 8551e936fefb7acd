"""Faust counting per cell as its documentation shows: a Record, `async for` and a Table.

Arguments: broker, topic and the number of records.
"""

import asyncio
import os
import sys
import time

import faust

broker, topic, count = sys.argv[1], sys.argv[2], int(sys.argv[3])


class Report(faust.Record):
    time: str
    cell_id: str
    rsrp: float
    ue_id: str = None
    trigger: str = None
    latitude: float = None
    longitude: float = None
    rsrq: float = None
    sinr: float = None


async def main():
    app = faust.App(f"{topic}-faust", broker=f"kafka://{broker}", web_enabled=False, topic_partitions=1)
    per_cell = app.Table("per-cell", default=int)

    @app.agent(app.topic(topic, value_type=Report))
    async def counting(reports):
        seen = 0
        async for report in reports:
            per_cell[report.cell_id] += 1
            seen += 1
            if seen == 1:
                started_s = time.process_time()
            elif seen == count:
                print(count / (time.process_time() - started_s), flush=True)
                os._exit(0)

    app.finalize()
    await app.start()
    await asyncio.Event().wait()


asyncio.run(main())
