"""Properties that hold for any feed, however disorderly."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.core.calendar import HOUR_MS
from ranwatch.streams.windows import steady
from tests.engine.feeds import START_MS, Bench, handovers, periods


@st.composite
def disorderly_feeds(draw):
    """Hundreds of records with stragglers, repeats, wrong clocks, gaps and ticks."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    stream, count = draw(st.sampled_from(["mdt", "kpis", "handovers"])), draw(st.integers(1, 600))
    step_ms, cells = (HOUR_MS, 1000)[stream == "mdt"], draw(st.integers(1, 12))
    steps = np.arange(count) // cells + np.cumsum(random.random(count) < 0.005) * draw(
        st.sampled_from([0, 3, 40, 5000, -5000])
    )
    strays = random.random(count) < draw(st.sampled_from([0, 0.05, 0.4]))
    steps = steps + strays * random.choice([-40, -9, -1.5, -1, 0.3, 1, 2, 30, 90_000], count)
    rows = pl.DataFrame(
        {
            "time_ms": START_MS + (steps * step_ms).astype(np.int64).clip(-START_MS),
            ("source_cell_id" if stream == "handovers" else "cell_id"): [
                f"c{number % cells}" for number in range(count)
            ],
            {"mdt": "rsrp", "kpis": "dl_volume", "handovers": "attempts"}[stream]: random.integers(
                -100, -98, count
            ),
            "_via": pl.Series(random.random(count) < draw(st.sampled_from([0, 0, 0.02])))
            .cast(pl.Int64)
            .replace(0, None),
            "_tick": pl.Series(
                random.choice(
                    ["", "due", "now", "forwarded", "idle", "end"],
                    count,
                    p=[0.97, 0.01, 0.005, 0.005, 0.007, 0.003],
                )
            ).replace("", None),
        }
    )
    return stream, rows, sorted(draw(st.lists(st.integers(0, count), max_size=12)))


@settings(max_examples=80)
@given(disorderly_feeds(), st.booleans())
def test_every_record_gets_one_outcome_whatever_the_batches_and_restarts(feed, restarts):
    stream, rows, cuts = feed
    whole, pieces = Bench(stream).feed(rows).finish(), Bench(stream)
    for start, stop in zip([0, *cuts], [*cuts, rows.height], strict=True):
        pieces.feed(rows[start:stop])
        if restarts:
            pieces.restart()
    pieces.finish()
    assert sum(whole.counts.values()) == rows["_tick"].null_count()
    assert (pieces.counts, pieces.seen, pieces.alerts) == (whole.counts, whole.seen, whole.alerts)


@pytest.mark.parametrize(("stream", "make"), [("kpis", periods), ("handovers", handovers)])
@pytest.mark.parametrize("seed", range(3))
def test_steady_periods_give_the_same_whether_or_not_they_share_a_cut(stream, make, seed, monkeypatch):
    random, rows = np.random.default_rng(seed), make([*range(200), *range(202, 300)])
    # A few rows are lost or come twice, and for a while most cells are away.
    numbers = np.arange(rows.height)
    copies = random.choice([0, 1, 2], rows.height, p=[0.002, 0.996, 0.002])
    copies[(numbers // 50 == 30) & (numbers % 10 < 7)] = 0
    rows = rows[numbers.repeat(copies)]
    shared, find = [], steady.steady_rows
    monkeypatch.setattr(steady, "steady_rows", lambda *given: shared.append(find(*given)) or shared[-1])
    whole = Bench(stream).feed(rows)
    assert sum(shared) > rows.height / 2

    pieces = Bench(stream)
    for piece in rows.iter_slices(137):
        pieces.feed(piece).restart()
    assert pieces.region.feed_view() == whole.region.feed_view()
    monkeypatch.setattr(steady, "steady_rows", lambda *given: 0)
    for other in (pieces.finish(), Bench(stream).feed(rows).finish()):
        assert (other.counts, other.seen, other.alerts) == (whole.finish().counts, whole.seen, whole.alerts)


def test_periods_of_handovers_are_steady_although_a_few_quiet_cells_have_no_rows(monkeypatch):
    cells = [f"c{number}" for number in range(30)]
    rows, numbers = handovers(range(200), cells), np.arange(200 * 30)
    hour, cell = np.divmod(numbers, 30)
    # One cell sleeps at night and one reports every other hour. For a while, so do too many others.
    quiet = (cell == 0) & (hour % 24 < 5) | (hour % 2 == 1) & ((cell == 1) | (cell < 8) & (hour // 12 == 8))
    rows = rows.filter(~quiet)
    shared, find = [], steady.steady_rows
    monkeypatch.setattr(steady, "steady_rows", lambda *given: shared.append(find(*given)) or shared[-1])
    whole, pieces = Bench("handovers").feed(rows), Bench("handovers")
    assert sum(shared) > rows.height / 2
    for piece in rows.iter_slices(211):
        pieces.feed(piece).restart()
    assert pieces.region.feed_view() == whole.region.feed_view()
    assert {length_ms for _, length_ms, _ in whole.spans} == {HOUR_MS, 2 * HOUR_MS}
    monkeypatch.setattr(steady, "steady_rows", lambda *given: 0)
    for other in (pieces.finish(), Bench("handovers").feed(rows).finish()):
        assert (other.counts, other.seen) == (whole.finish().counts, whole.seen)
