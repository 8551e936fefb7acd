import subprocess
import sys

SAVING_WHILE_READ = """
import faulthandler, threading
import polars as pl
from ranwatch.streams.state_codec import encode_state

faulthandler.dump_traceback_later(60, exit=True)
frame = pl.DataFrame({"value": range(10_000)})
saving = threading.Thread(target=lambda: [encode_state(frame) for _ in range(50)])
saving.start()
while saving.is_alive():
    frame.height
"""


def test_saving_a_frame_that_an_adviser_is_reading_does_not_deadlock():
    subprocess.run([sys.executable, "-c", SAVING_WHILE_READ], check=True)
