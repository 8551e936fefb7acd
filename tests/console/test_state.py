import json
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.console.exporters.console_metrics import ConsoleCollector
from ranwatch.console.web import parts
from ranwatch.console.web.feeds import RECENT_S
from ranwatch.console.web.history import ALL_TIME
from ranwatch.console.web.sectors import sectors
from ranwatch.console.web.state import PageState
from ranwatch.core.calendar import iso
from ranwatch.core.inventory import Cells, Inventory
from ranwatch.streams.reports import FeedView, MonitorView, SourceHealth
from tests.console.samples import NOON_S, event, grid

NOON_MS = int(NOON_S * 1000)


class Browser:
    def __init__(self):
        self.cursor, self.parts = "", {}

    def poll(self, state):
        answer = json.loads(state.changes(self.cursor))
        self.cursor = answer["cursor"]
        changed = {(kind, key): value for kind, key, value in answer["parts"]}
        merged = ({} if answer["reset"] else self.parts) | changed
        self.parts = {name: value for name, value in merged.items() if value is not None}
        return list(changed)


def parts_of(state):
    browser = Browser()
    browser.poll(state)
    return browser.parts


def test_a_browser_gets_only_what_changed():
    state, browser = PageState(), Browser()
    content = {"view": {"cells": {"c1": 0}}, "judged": ["c1"]}
    state.set_inventory(Inventory(grid(["c1", "c2", "c3"]).table))
    state.set_monitor(MonitorView("north", "clusters", "handovers", 1, watermark_ms=1, **content))
    assert ("cells", "") in browser.poll(state)
    assert browser.poll(state) == []
    state.set_monitor(MonitorView("north", "clusters", "handovers", 1, watermark_ms=2, **content))
    state.add_events([event()])
    assert browser.poll(state) == [("monitors", "clusters/north"), ("alerts", "a1"), ("incidents", "a1")]
    assert state.judged() == {"c1"}


@pytest.mark.parametrize("stream", ["kpis", "handovers", "mdt"])
def test_the_metrics_show_no_cell_as_well_while_its_records_do_not_reach_a_monitor(stream):
    state, cells = PageState(), ["c1", "c2"]
    state.set_inventory(Inventory(grid(cells).table))
    state.set_monitor(MonitorView("north", "outages", stream, 1, judged=cells))

    def levels(overdue=(False, False), **records):
        state.set_feed(FeedView(stream, "north", records, sources=SourceHealth(cells, overdue=[*overdue])))
        metrics = ConsoleCollector(state).collect()
        (samples,) = (one.samples for one in metrics if one.name == "ranwatch_cell_state")
        return [one.value for one in sorted(samples, key=lambda one: one.labels["cell_id"])]

    assert levels(accepted=10) == [0, 0]
    assert levels((False, True), accepted=20) == [0, -1]
    assert levels(accepted=20, late=30) == [-1, -1]
    assert levels(accepted=200, late=30) == [0, 0]
    state.set_fact("trouble", "No worker is running")
    assert levels(accepted=200, late=30) == [-1, -1]
    state.set_fact("trouble", "")
    state.set_monitor(MonitorView("north", "another", "sinr", 1, judged=["c2"]))
    assert levels((True, True), accepted=200, late=30) == [-1, 0]


def test_a_cursor_from_another_run_starts_afresh():
    earlier, later, browser = PageState(), PageState(), Browser()
    earlier.add_events([event("old")])
    browser.poll(earlier)
    later.add_events([event("new")])
    browser.poll(later)
    assert [key for kind, key in browser.parts if kind == "alerts"] == ["new"]


def test_a_resolved_alert_keeps_its_evidence_and_a_repeated_event_counts_once():
    state = PageState()
    over = event(state="resolved", at_s=NOON_S + 60, summary="Over", evidence={"duration_s": 65})
    state.add_events([event(evidence={"served": 0}), event(evidence={"served": 0}), over, event()])
    story = parts_of(state)["alerts", "a1"]
    assert (story["evidence"], story["closing"]) == ({"served": 0}, {"duration_s": 65})
    assert [step["state"] for step in story["events"]] == ["firing", "resolved"]
    assert parts_of(state)["incidents", "a1"]["state"] == "over"


def test_a_cell_that_recovers_first_has_the_shorter_outage():
    state, first = PageState(), event(cells=["c1", "c2"])
    later = {"since": first.since, "evidence": {"until": iso(NOON_MS + 500_000)}}
    state.add_events([first, event(state="updated", at_s=NOON_S + 60, cells=["c2"], since=first.since)])
    state.add_events([event(state="resolved", at_s=NOON_S + 600, cells=["c1", "c2"], **later)])
    assert parts_of(state)["incidents", "a1"]["outages"] == [
        [["c1"], NOON_MS - 5000, NOON_MS + 60_000],
        [["c2"], NOON_MS - 5000, NOON_MS + 500_000],
    ]


@settings(max_examples=40)
@given(
    st.lists(st.none() | st.tuples(st.integers(0, 8), st.sampled_from(["firing", "resolved"])), max_size=50)
)
def test_polling_at_any_moments_ends_like_one_fresh_look(steps):
    state, polling, open_ids, ended = PageState(listed_over=3), Browser(), set(), Counter()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "_MOST_REMOVALS", 5)
        for step in steps:
            if step is None:
                polling.poll(state)
                continue
            alert_id = f"{step[0]}.{ended[step[0]]}"
            state.add_events([event(alert_id, step[1], cells=[alert_id], at_s=NOON_S + 1e5 * step[0])])
            (open_ids.add if step[1] == "firing" else open_ids.discard)(alert_id)
            ended[step[0]] += step[1] == "resolved"
    polling.poll(state)
    assert polling.parts == parts_of(state)
    alerts = {key: story for (kind, key), story in polling.parts.items() if kind == "alerts"}
    assert {key for key, story in alerts.items() if story["state"] == "firing"} == open_ids
    assert len(alerts) <= len(open_ids) + 3


def test_an_incident_too_old_for_the_list_is_still_found_by_cell_span_and_alert():
    state = PageState(listed_over=1)
    for day in range(3):
        life = [("firing", 0), ("resolved", 60)]
        state.add_events(
            [event(f"a{day}", step, at_s=NOON_S + 86_400 * day + s, cells=[f"c{day}"]) for step, s in life]
        )
    assert [key for kind, key in parts_of(state) if kind == "incidents"] == ["a2"]
    questions = [(*ALL_TIME, ["c0"]), (0, NOON_MS), (*ALL_TIME, [], "a0")]
    assert [[one["id"] for one in json.loads(state.past_incidents(*each))] for each in questions] == [
        ["a0"]
    ] * 3


def test_a_past_incident_is_found_by_the_beginning_of_its_id():
    state = PageState()
    state.add_events([event("9a216f4438952b60")])
    assert [one["id"] for one in json.loads(state.past_incidents(*ALL_TIME, [], "9a216f44"))] == [
        "9a216f4438952b60"
    ]
    assert state.past_incidents(*ALL_TIME, [], "5d4840f9") == b"[]"


def test_the_dropped_share_is_that_of_recent_records_and_of_all_partitions():
    state = PageState()

    def shares():
        return {
            key: feed["dropped_share"] for (kind, key), feed in parts_of(state).items() if kind == "feeds"
        }

    state.set_feed(FeedView("kpis", "north", {"accepted": 10_000}), published_s=0)
    state.set_feed(FeedView("kpis", "north", {"accepted": 10_020, "late": 80}), published_s=RECENT_S)
    assert shares() == {"kpis/north": 0.8}
    state.set_feed(FeedView("kpis", "north", {"accepted": 10_120, "late": 80}), published_s=2 * RECENT_S)
    state.set_feed(FeedView("mdt", "north", {"accepted": 25}))
    for partition, count in enumerate([50, 25]):
        state.set_feed(FeedView("mdt", "", {"rejected": count}), key=str(partition))
    assert shares() == {"kpis/north": 0, "mdt/north": 0, "mdt/": 0.75}


def test_carriers_of_one_sector_become_rings_short_of_the_next_mast():
    table = {
        "cell_id": ["high", "low", "far", "nowhere"],
        "latitude": [60.0, 60.0, 60.009, None],
        "longitude": [25, 25, 25, None],
        "azimuth": [120, 121, 0, 0],
        "earfcn": [3000, 300, 300, 300],
    }
    shapes = {row["cell_id"]: row for row in pl.DataFrame(sectors(Cells(pl.DataFrame(table)))).to_dicts()}
    assert [(shapes[name]["ring"], shapes[name]["rings"]) for name in ("low", "high", "far")] == [
        (0, 2),
        (1, 2),
        (0, 1),
    ]
    assert 300 < shapes["far"]["radius_m"] < 500
    assert sectors(Cells())["cell_id"] == []
