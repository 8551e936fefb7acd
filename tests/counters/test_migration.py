"""States that release 0.2.0 saved for nine cells, two hours into an outage on their fourth day."""

import zlib
from pathlib import Path

import numpy as np
import pytest

from ranwatch.core.settings import Settings
from ranwatch.streams.migrations import monitor_state_from_version_1
from ranwatch.streams.state_codec import decode_state
from tests.counters.timeline import BUSY, MONITORS, at, fault, feed, name
from tests.counters.windows import first_findings, hourly_windows, new_monitor


def migrated(stream):
    old = zlib.decompress(Path(__file__).with_name(f"version-1-{MONITORS[stream]}.zlib").read_bytes())
    monitor_type = type(new_monitor(stream))
    state = decode_state(monitor_state_from_version_1(MONITORS[stream], old), monitor_type.state_type)
    return monitor_type(Settings(), state)


def test_handovers_from_before_the_upgrade_that_come_again_count_once():
    monitor = migrated("handovers")
    hourly = monitor.state.cells.traffic.history.hourly
    before = np.nansum(hourly.values, dtype=float)
    for window in hourly_windows(feed("handovers", 3, cells=9)):
        monitor.learn_history(window)
    assert np.nansum(hourly.values, dtype=float) == pytest.approx(before, rel=0.05)


@pytest.mark.parametrize("stream", MONITORS)
def test_an_open_alarm_goes_on_and_ends_and_the_baseline_carries_over(stream):
    monitor = migrated(stream)
    windows = hourly_windows(feed(stream, 4, fault(BUSY, 3, 12, 4), fault(0, 3, 19, 3), cells=9))
    for window in windows[86:88]:
        assert [(one.subject, one.since_ms) for one in monitor.assess(window).findings] == [
            (name(BUSY), at(3, 12))
        ]
    recovered = monitor.assess(windows[88])
    assert (name(BUSY) in recovered.assessed, recovered.ended_ms[name(BUSY)]) == (True, at(3, 16))
    assert first_findings(monitor, windows[89:]) == {name(0): at(3, 20)}
