"""Readings on their way through the history topic."""

import cramjam
import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.monitors.base import Readings
from ranwatch.streams.history import history_frame, history_messages, read_history_message

CELL_LISTS = st.sampled_from([[], ["a"], ["a", "b", "c"], ["c", "b", "a"], list("defghijkl")])


@given(st.lists(CELL_LISTS, max_size=8), st.integers(1, 12))
def test_messages_of_any_size_give_back_every_reading(cell_lists, most):
    random, readings = np.random.default_rng(0), []
    for step, cells in enumerate(cell_lists):
        observed, expected = random.choice([np.nan, 0.0, 1.5, 7.25, 1e9], (2, len(cells)))
        part = Readings(f"kpi {step % 2}", pl.Series(cells, dtype=pl.String), observed, expected)
        readings.append((step * 60, step * 60 + 60, part))
    messages = [read_history_message(value) for value in history_messages(readings, most)]
    assert all(0 < sum(len(part.observed) for *_, part in message) <= most for message in messages)
    read = history_frame([one for message in messages for one in message])
    assert read.sort("time_ms", "cell_id").equals(history_frame(readings).sort("time_ms", "cell_id"))


def test_cells_that_report_again_are_named_once():
    def size_bytes(periods):
        ids = [f"{number:x}" for number in np.random.default_rng(0).integers(1 << 60, size=5000)]
        readings = [(0, 60, Readings("users", pl.Series(ids), *np.ones((2, 5000)))) for _ in range(periods)]
        return sum(map(len, history_messages(readings)))

    assert size_bytes(8) < 1.5 * size_bytes(1)


@pytest.mark.parametrize(
    "entries", [{"a": 1}, [[0, 1, "users", ["a"], b"", b""]], [[0, 1, "users", None, b"1234", b"1234"]]]
)
def test_a_message_that_holds_something_else_is_refused(entries):
    with pytest.raises(ValueError, match=r"no readings|differ in number"):
        read_history_message(bytes(cramjam.snappy.compress_raw(msgspec.msgpack.encode(entries))))
