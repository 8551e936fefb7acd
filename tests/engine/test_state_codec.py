import subprocess
import sys

import numpy as np
import pytest

from ranwatch.streams.state_codec import decode_state, encode_state

CUBE = np.arange(24, dtype=np.float16).reshape(2, 3, 4)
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


@pytest.mark.parametrize(
    "array", [CUBE, CUBE.T, CUBE.swapaxes(0, 1), CUBE[:, ::2], CUBE[:0], np.ones(2, "i4, ?"), np.array(1.5)]
)
def test_an_array_comes_back_whatever_its_layout(array):
    np.testing.assert_array_equal(decode_state(encode_state(array), np.ndarray), array, strict=True)


def test_saving_a_frame_that_an_adviser_is_reading_does_not_deadlock():
    subprocess.run([sys.executable, "-c", SAVING_WHILE_READ], check=True)


def test_a_large_array_is_compressed_and_comes_back_whole():
    large = (np.arange(600_000) % 7).reshape(1000, -1).T
    encoded = encode_state({"large": large})
    restored = decode_state(encoded, dict)["large"]
    assert len(encoded) < large.nbytes / 10
    assert restored.flags.writeable and np.array_equal(restored, large)
