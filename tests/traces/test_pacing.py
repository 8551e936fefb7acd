import polars as pl
import pytest

from ranwatch.producers import publisher


def test_each_record_goes_once_and_when_it_falls_due(monkeypatch):
    slept_s = []
    monkeypatch.setattr(publisher, "sleep", slept_s.append)
    monkeypatch.setattr(publisher, "monotonic", lambda: sum(slept_s))
    steps = [{"mdt": [0, 20_000, 10_000], "kpis": [500, 10_000]}, {"mdt": [60_000]}]
    frames = ({stream: pl.DataFrame({"time_ms": times}) for stream, times in step.items()} for step in steps)
    sent = [
        (pytest.approx(sum(slept_s)), {stream: rows["time_ms"].to_list() for stream, rows in step.items()})
        for step in publisher.paced(frames, speed=10)
    ]
    assert sent == [
        (0, {"mdt": [0], "kpis": [500]}),
        (1, {"kpis": [10_000]}),
        (2, {"mdt": [20_000, 10_000]}),
        (6, {"mdt": [60_000]}),
    ]
