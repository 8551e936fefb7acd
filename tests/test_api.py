"""`ranwatch.replay`, and the examples in its manual page."""

import csv
import json
import re
from datetime import datetime

import msgspec
import pandas as pd
import polars as pl
import pytest

import ranwatch
from benchmarks import programs

ROWS = {"time": ["2026-03-02T10:00", "noon", "2026-03-02T11:00"], "cell_id": ["007"] * 3, "users": [5, 5, -1]}


def test_the_manuals_examples_give_the_commands_alerts_from_a_folder_polars_and_pandas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (programs.ROOT / "docs/python.md").read_text()
    programs.ranwatch(*re.search(r"```sh\nranwatch (.*)", page)[1].split())
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)

    done = programs.ranwatch(
        "replay", "trace", "--set=monitors=kpi_outages,patterns", "--out=out", "--no-report"
    )
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(printed) >= 12
    result = names["result"]
    for one in (result, names["from_polars"], names["from_pandas"]):
        assert json.loads(msgspec.json.encode(one.events)) == printed
        assert one.alerts.equals(result.alerts) and one.incidents.equals(result.incidents)
    assert result.alerts["time"].to_list() == [datetime.fromisoformat(event["time"]) for event in printed]

    with (tmp_path / "out/incidents.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["id"], row["start"], row["cells"].split(";")) for row in rows] == [
        (name, start.isoformat(), cells)
        for name, start, cells in result.incidents["id", "start", "cells"].rows()
    ]
    users = names["during"].filter(kpi="users")
    assert users.columns == ["time", "kpi", "observed", "expected"]
    assert users["observed"].sum() < 0.3 * users["expected"].sum()
    assert names["durations_s"].null_count() == 0 and names["patterns"].height
    assert names["worst"]["cells"][0] in result.incidents["cells"][0]
    assert (tmp_path / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_a_frame_is_checked_as_a_file_is(frame, tmp_path):
    pl.DataFrame(ROWS).write_csv(tmp_path / "kpis.csv")
    from_file, result = ranwatch.replay(tmp_path), ranwatch.replay(kpis=frame(ROWS))
    assert result.summary == from_file.summary and result.summary["blanked_values"] == {"kpis": 1}
    assert result.rejected["line", "reason"].rows() == [(2, from_file.rejected["reason"].item())]
    assert "the kpis frame, row 2" in result.notes[0] and "still learning" in repr(result)
    assert result.incidents.is_empty() and result.incidents["start"].dtype == pl.Datetime("ms", "UTC")
    assert result.history("nobody").is_empty()


def test_cells_that_were_blank_or_never_reported_do_not_pass_for_healthy():
    rows = [(1772409600 + 3600 * hour, cell, 20.0 + hour % 3) for hour in range(24 * 8) for cell in "ABCDE"]
    kpis = pl.DataFrame(rows, ["time", "cell_id", "users"], orient="row")
    settings = {"monitors": ["kpi_outages"]}
    assert ranwatch.replay(kpis=kpis, settings=settings).notes == []

    blank = kpis.with_columns(users=pl.when(pl.col("cell_id") != "E").then("users"))
    result = ranwatch.replay(kpis=blank, cells=pl.DataFrame({"cell_id": ["A", "F"]}), settings=settings)
    assert result.incidents.is_empty()
    assert "2 of 6 cells could not be judged: E, F." in result.notes[-1]


def test_pandas_gaps_are_missing_and_naive_times_are_local():
    times = pd.date_range("2026-03-02 10:00", periods=4, freq="h")
    frame = pd.DataFrame({"time": times, "cell_id": pd.Categorical(["7"] * 4), "users": [5, None, 6, 7]})
    result = ranwatch.replay(kpis=frame, settings={"timezone": "Asia/Tokyo", "feed.grace_s": 1})
    assert (
        result.summary["streams"]["kpis"]["accepted"] == 4 and result.summary["blanked_values"]["kpis"] == 0
    )
    users = result.history("7").filter(kpi="users")
    assert users["time"][-1].isoformat() == "2026-03-02T13:00:00+09:00" and 0.0 not in users["observed"]


def test_a_frame_is_taken_in_its_order_of_arrival():
    times = pd.Series(pd.date_range("2026-03-02", periods=60, freq="5s", tz="UTC"))
    prompt = pd.DataFrame({"time": times, "ue_id": "u", "cell_id": "7", "sinr_db": 3.0, "arrived": times})
    reports = pd.concat([prompt, prompt.assign(cell_id="8", arrived=times + pd.Timedelta(seconds=40))])
    assert ranwatch.replay(sinr=reports).summary["feeds"][0]["longest_delay_s"] > 20
    assert ranwatch.replay(sinr=reports.drop(columns="arrived")).summary["feeds"][0]["longest_delay_s"] < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a trace folder"),
        ({"trace": pl.DataFrame(ROWS)}, "frames by name"),
        ({"trace": "nowhere"}, "not a trace folder"),
        ({"kpis": ROWS}, "kpis: expected a Polars or pandas DataFrame, not dict"),
        ({"kpis": pl.DataFrame(ROWS).drop("time")}, "^the kpis frame: no column time"),
        ({"kpis": pl.DataFrame(ROWS)[1]}, "the kpis frame"),
        ({"kpis": pl.DataFrame(ROWS), "settings": {"timezon": "UTC"}}, "timezon"),
    ],
)
def test_unusable_input_is_named(arguments, message):
    with pytest.raises(ranwatch.InputError, match=message):
        ranwatch.replay(**arguments)
