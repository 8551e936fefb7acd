"""Quix Streams counting per cell in tumbling windows, as its documentation shows. Messages are keyed by cell.

Arguments: broker, topic, the number of records, and a folder for state.
"""

import sys
import time

from quixstreams import Application

broker, topic, count, folder = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
app = Application(
    broker, consumer_group=f"{topic}-quix", auto_offset_reset="earliest", state_dir=folder, loglevel="ERROR"
)
seen, started_s = 0, 0.0


def observe(_):
    global seen, started_s
    seen += 1
    if seen == 1:
        started_s = time.process_time()
    elif seen == count:
        print(count / (time.process_time() - started_s), flush=True)
        app.stop()


app.dataframe(app.topic(topic, value_deserializer="json")).update(observe).tumbling_window(
    duration_ms=5000
).count().final()
app.run()
