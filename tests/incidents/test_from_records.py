"""Incidents from the real engine, against the faults that were planted."""

import json
from datetime import datetime, timedelta

import polars as pl

import ranwatch
from ranwatch.core.calendar import DAY_MS, HOUR_MS, epoch_ms, moment
from ranwatch.core.inventory import Cells
from ranwatch.producers.simulator.counter_network import CounterFault
from ranwatch.producers.simulator.saving import save
from ranwatch.producers.simulator.scenarios.counters import START, counter_simulation
from ranwatch.producers.trace.feedback_file import write_feedback
from ranwatch.streams.incidents.feedback_rules import feedback_on


def test_thirty_scattered_sites_that_fail_in_two_regions_and_streams_are_one_incident():
    start_ms = epoch_ms(START) + 4 * DAY_MS + 12 * HOUR_MS
    cells = tuple(3 * site + sector for site in range(0, 120, 4) for sector in range(3))
    simulation = counter_simulation(
        2, 360, 5, faults=[CounterFault(cells, start_ms, start_ms + 4 * HOUR_MS)], regions=2
    )
    batches = list(simulation.batches)
    frames = {
        stream: pl.concat(batch[stream] for batch in batches).with_columns(time=pl.col("time_ms") / 1000)
        for stream in ("kpis", "handovers")
    }
    frames = {stream: frame.drop("time_ms") for stream, frame in frames.items()}
    monitors = {"monitors": ["kpi_outages", "handover_outages"]}
    result = ranwatch.replay(cells=simulation.cells, **frames, settings=simulation.settings | monitors)
    (incident,) = result.incident_list
    assert (incident.start, incident.duration_s) == (moment(start_ms), 4 * 3600)
    assert incident.sources == ["handovers", "kpis"] and len(incident.alert_ids) > 1
    assert set(simulation.cells["site_id"].gather(cells)) <= set(incident.sites)


def test_a_dismissal_in_a_trace_teaches_the_monitor_that_such_hours_are_normal(tmp_path):
    noon_ms = epoch_ms(START) + 8 * DAY_MS + 12 * HOUR_MS
    closed = [
        CounterFault((0,), start_ms, start_ms + 3 * HOUR_MS) for start_ms in (noon_ms, noon_ms + DAY_MS)
    ]
    save(counter_simulation(1, 24, 10, faults=closed, streams=["kpis"]), tmp_path, {}, lambda *_: None)
    settings = {"monitors": ["kpi_outages"]}
    untaught = ranwatch.replay(tmp_path, settings=settings)
    first, _ = sorted(untaught.incident_list, key=lambda one: one.start)

    write_feedback(tmp_path, [feedback_on(first, "dismiss", "closed at noon", first.end, Cells())])
    taught = ranwatch.replay(tmp_path, settings=settings).incident_list
    assert [(one.id, one.state) for one in taught] == [(first.id, "dismissed")]


def test_dead_cells_in_the_reference_trace_have_their_exact_start_and_end(shared):
    trace = shared / "data/traces/kpi-outages"
    incidents = ranwatch.replay(trace, settings={"monitors": ["kpi_outages"]}).incident_list
    faults = json.loads((trace / "truth.json").read_text())["checks"][0]["alerts"]["events"]
    # The truth's `end` allows alerts one more period than the fault lasts in the data.
    dead = {
        (
            one["cell"],
            datetime.fromisoformat(one["start"]),
            datetime.fromisoformat(one["end"]) - timedelta(hours=1),
        )
        for one in faults
        if one["traffic_left"] == 0
    }
    assert len(dead & {(cell, one.start, one.end) for one in incidents for cell in one.cells}) >= 13
