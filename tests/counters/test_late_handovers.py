"""Handover rows that come after their period was judged: corrections, repeats and backlogs."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from ranwatch.core.calendar import SECOND_MS
from ranwatch.core.inventory import Cells
from ranwatch.monitors.base import Window
from tests.counters.timeline import BUSY, CELLS, at, during, fault, feed, name, of
from tests.counters.windows import first_findings, new_monitor

INTO_BUSY = of(BUSY, column="target_cell_id")
periods = pytest.mark.parametrize("period_s", [900, 3600])


def windows_of(counters, period_s, where=True):
    cells = Cells(counters.cells)
    return [
        Window(start_ms, start_ms + period_s * SECOND_MS, rows, cells=cells)
        for (start_ms,), rows in counters.rows.filter(where).partition_by("time_ms", as_dict=True).items()
    ]


def by_site(windows):
    sites = [of(first, first + 1, first + 2, column="source_cell_id") for first in range(0, CELLS, 3)]
    return [replace(one, records=one.records.filter(site)) for one in windows for site in sites]


def learn(monitor, windows):
    for window in windows:
        monitor.learn_history(window)


def learnt(monitor):
    """By cell, the sum of the traffic in its history."""
    return np.nansum(monitor.state.cells.traffic.history.hourly.values.astype(float), axis=0)[:CELLS]


@periods
@pytest.mark.parametrize("cut", [list, by_site])
@pytest.mark.parametrize("spoilt", [INTO_BUSY, INTO_BUSY & of(BUSY + 1, column="source_cell_id")])
def test_counts_that_were_too_high_and_are_corrected_make_no_outage(period_s, cut, spoilt):
    true, before = feed("handovers", 3.7, period_s=period_s), during(0, 0, 82)
    wrong = true.setting(before & spoilt, attempts=pl.col("attempts") * 30, successes=None)
    found = []
    for corrections in ([], cut(windows_of(true, period_s, before & spoilt))):
        monitor = new_monitor("handovers")
        first_findings(monitor, windows_of(wrong, period_s, before))
        learn(monitor, corrections)
        found.append(list(first_findings(monitor, windows_of(true, period_s, ~before))))
    assert found == [[name(BUSY)], []]


@periods
@pytest.mark.parametrize("cut", [list, by_site])
def test_a_backlog_that_fills_a_gap_is_learnt_from(period_s, cut):
    counters, gap = feed("handovers", 3.7, fault(BUSY, 3, 12, 4), period_s=period_s), during(0, 6, 66)
    found = []
    for backlog in ([], cut(windows_of(counters, period_s, gap))):
        monitor = new_monitor("handovers")
        first_findings(monitor, windows_of(counters, period_s, during(0, 0, 75) & ~gap))
        learn(monitor, backlog)
        found.append(first_findings(monitor, windows_of(counters, period_s, during(3, 3, 24))))
    assert found[0] == {} and list(found[1]) == [name(BUSY)] and at(3, 12) < found[1][name(BUSY)] <= at(3, 13)


@periods
def test_counts_that_were_too_low_are_raised(period_s):
    true = feed("handovers", 1, period_s=period_s)
    right, corrected = new_monitor("handovers"), new_monitor("handovers")
    first_findings(right, windows_of(true, period_s))
    first_findings(corrected, windows_of(true.setting(INTO_BUSY, attempts=pl.col("attempts") // 4), period_s))
    learn(corrected, windows_of(true, period_s, INTO_BUSY))
    assert learnt(corrected) == pytest.approx(learnt(right), rel=0.03)


@periods
@pytest.mark.parametrize("cut", [list, by_site])
@pytest.mark.parametrize("thinning", [1, 40])
def test_files_that_are_sent_again_and_again_change_little(period_s, cut, thinning):
    counters = feed("handovers", 1, period_s=period_s)
    attempts = np.random.default_rng(0).binomial(counters.rows["attempts"].cast(int), 1 / thinning)
    rows = counters.rows.with_columns(attempts=pl.Series(attempts).cast(counters.rows["attempts"].dtype))
    # Many exporters leave out the relations that had no attempt.
    windows = windows_of(replace(counters, rows=rows), period_s, pl.col("attempts") > 0)
    monitor = new_monitor("handovers")
    first_findings(monitor, windows)
    before = learnt(monitor)
    learn(monitor, cut(windows) * 3)
    assert learnt(monitor) == pytest.approx(before, rel=0.05, abs=0.3)


def test_rows_from_within_an_outage_do_not_make_it_usual():
    windows = windows_of(feed("handovers", 3.9, fault(BUSY, 3, 12, 4, left=0.1)), 3600)
    monitor = new_monitor("handovers")
    assert list(first_findings(monitor, windows)) == [name(BUSY)]
    hourly = monitor.state.cells.traffic.history.hourly
    set_aside = hourly.values < 0
    learn(monitor, windows[-12:])
    assert set_aside.sum() == 4 and np.array_equal(hourly.values < 0, set_aside)


@periods
@pytest.mark.parametrize("seed", range(3))
def test_files_of_sites_that_were_overdue_add_up_in_any_order_and_count_once(period_s, seed):
    windows = windows_of(feed("handovers", 3, period_s=period_s, seed=seed), period_s)
    random = np.random.default_rng(seed)
    late = 3 * int(random.integers(CELLS // 3)) + np.arange(3)
    is_late, unknown = of(*late, column="source_cell_id"), frozenset(map(name, late))
    prompt, mended = new_monitor("handovers"), new_monitor("handovers")
    first_findings(prompt, windows)
    early, rest = windows[: len(windows) * 2 // 3], windows[len(windows) * 2 // 3 :]
    lacking = [replace(one, records=one.records.filter(~is_late), unknown=unknown) for one in rest]
    first_findings(mended, early + lacking)
    assert learnt(mended) != pytest.approx(learnt(prompt), rel=0.05, abs=0.3)
    hours = np.reshape(rest, (24, -1))[random.permutation(24)].ravel()
    learn(mended, [replace(one, records=one.records.filter(is_late)) for one in hours] * 2)
    assert learnt(mended) == pytest.approx(learnt(prompt), rel=0.05, abs=0.3)


def test_history_in_files_by_site_is_learnt_whole():
    windows = windows_of(feed("handovers", 1), 3600)
    prompt, mended = new_monitor("handovers"), new_monitor("handovers")
    first_findings(prompt, windows)
    first_findings(mended, windows[-1:])
    pieces = by_site(windows[:-1])
    learn(mended, [pieces[place] for place in np.random.default_rng(0).permutation(len(pieces))])
    assert learnt(mended) == pytest.approx(learnt(prompt), rel=0.01, abs=0.3)
