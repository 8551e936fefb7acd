"""Which alerts are one fault, and what the incident then says."""

from itertools import chain

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ranwatch.core.calendar import Calendar
from ranwatch.core.errors import InputError
from ranwatch.streams.incidents.feedback_rules import feedback_on
from ranwatch.streams.incidents.fold import IncidentFold, incidents_of
from ranwatch.streams.incidents.incident import Incident, find_incident
from tests.incidents.alerts import advice, alert, at, network, site

NETWORK = network()


def folded(*alerts, inventory=NETWORK):
    return incidents_of(chain(*alerts), inventory)


def groups(*alerts, inventory=NETWORK):
    return sorted("".join(sorted(one.alert_ids)) for one in folded(*alerts, inventory=inventory))


def test_three_streams_are_one_incident_with_the_times_of_the_finest():
    (incident,) = folded(
        alert("k", "5A", 10, 13, users_affected=30),
        alert("h", "5A", 10.25, 12.75, "handovers", severity="major"),
        alert("m", "5A", 10.3, 12.7, "mdt", users_affected=34, cause="a sleeping radio"),
        inventory=network(calendar=Calendar("Asia/Kolkata")),
    )
    assert (incident.id, incident.state, incident.severity) == ("m", "over", "critical")
    assert (incident.start.isoformat(), incident.end) == ("2026-03-02T15:48:00+05:30", at(12.7))
    assert (incident.duration_s, incident.users_affected, incident.sites) == (2.4 * 3600, 34, ["5"])
    assert incident.cause == "A sleeping radio" and incident.confidence.startswith("Very likely")
    assert msgspec.json.decode(msgspec.json.encode(incident), type=Incident) == incident


def test_a_fine_stream_that_saw_only_part_does_not_shorten_the_incident():
    (incident,) = folded(alert("k", "5A", 8, 16), alert("m", "5A", 10, 12, "mdt"))
    assert (incident.start, incident.end) == (at(8), at(16))


def test_it_lasts_until_its_last_alert_resolves():
    (incident,) = folded(alert("k", "5A", 10), alert("m", "5A", 10, 12, "mdt"))
    assert (incident.state, incident.end, incident.duration_s) == ("open", None, None)


def test_the_cells_of_a_site_add_up_and_point_at_its_power():
    (incident,) = folded(*(alert(cell, cell, 10, users_affected=5, cause="its radio") for cell in site(5)))
    assert (incident.users_affected, incident.cause) == (15, "The site's power or transport")
    assert incident.summary == "Site 5 is out of service, with all its 3 cells."


def test_a_flapping_cell_is_one_incident_and_tomorrows_fault_another():
    spans = [(2, 4), (8, 9), (13, 14), (38, 40)]
    tomorrow, flapping = folded(*(alert(str(span), "5A", *span, users_affected=7) for span in spans))
    assert (flapping.start, flapping.end, flapping.episodes, flapping.users_affected) == (at(2), at(14), 3, 7)
    assert tomorrow.episodes == 1


CONGESTED = {"kind": "degradation", "severity": "minor", "symptom": "congestion"}
NO_ACCESS = {"kind": "degradation", "severity": "major", "symptom": "accessibility"}
TURNED = {"kind": "antenna_fault", "severity": "minor", "source": "mdt"}
ROWS_MISSING = {"kind": "feed_partial", "severity": "major"}


@pytest.mark.parametrize(
    ("other", "is_same_fault"),
    [
        pytest.param(alert("b", "55B", 101), True, id="a sibling in the next period"),
        pytest.param(alert("b", "55B", 104), False, id="a sibling hours later"),
        pytest.param(alert("b", "56A", 100), True, id="the site next door"),
        pytest.param(alert("b", "56A", 100, region="south"), True, id="next door across a border"),
        pytest.param(alert("b", "59A", 100), False, id="a site far away"),
        pytest.param(alert("b", "59A", 100, neighbours=["55A"]), True, id="a neighbour by its reports"),
        pytest.param(alert("b", "56A", 100, **CONGESTED), True, id="a neighbour takes the load"),
        pytest.param(alert("b", "56A", 100, **NO_ACCESS), False, id="a neighbour has its own trouble"),
        pytest.param(alert("b", "55A", 96, 100, **NO_ACCESS), True, id="it ailed before it died"),
        pytest.param(alert("b", "55A", 1, **TURNED), False, id="its antenna was turned days ago"),
        pytest.param(alert("b", "55A", 100, **ROWS_MISSING), True, id="its rows are missing too"),
        pytest.param(alert("b", "55A 7A 9A", 100, **ROWS_MISSING), False, id="many rows are missing"),
        pytest.param(alert("b", [], 100, kind="feed_silent"), False, id="a feed is silent"),
    ],
)
def test_what_belongs_with_an_outage(other, is_same_fault):
    assert groups(alert("a", "55A", 100), other) == (["ab"] if is_same_fault else ["a", "b"])


def test_a_pattern_change_that_follows_an_outage_neither_moves_its_start_nor_keeps_it_open():
    (incident,) = folded(
        alert("a", "5A", 10, 60), alert("p", "5A", 0, kind="pattern_change", severity="minor")
    )
    assert (incident.kind, incident.start, incident.end) == ("outage", at(10), at(60))


@pytest.mark.parametrize("inventory", [network(1000, regions=list("abcdefghij")), None])
def test_thirty_scattered_sites_are_one_incident_without_the_older_fault_among_them(inventory):
    sites = [alert(f"s{n}", site(33 * n), 50 + n % 2, region="abcdefghij"[n // 3]) for n in range(30)]
    older = alert("old", "33A", 1, **NO_ACCESS)
    wide, single = folded(*sites, older, inventory=inventory)
    assert (len(wide.cells), len(wide.regions), wide.start, single.id) == (90, 10, at(50), "old")


def test_one_cell_that_stays_down_does_not_hide_the_next_wide_failure():
    cells = [cell for number in range(30) for cell in site(number)]
    (firing,) = alert("a", cells, 10)
    shrunk = msgspec.structs.replace(firing, state="updated", time=at(14), cells=["0A"])
    again, first = folded([firing, shrunk], alert("b", cells, 200, None, "handovers"))
    assert (again.alert_ids, first.alert_ids) == (["b"], ["a"])
    assert first.summary.endswith("failed together. Still affected: 1 (0A).")


def test_the_usual_trickle_of_faults_in_a_large_network_stays_apart():
    faults = [alert(f"s{n}", site(170 * n), 50) for n in range(12)]
    assert len(folded(*faults, inventory=network(3000))) == 12


def test_feeds_that_stop_together_are_one_incident_and_news_is_none():
    silent = [alert(name, [], 5, kind="feed_silent", region=name) for name in "abc"]
    later = alert("d", [], 30, kind="feed_silent", region="d")
    assert groups(*silent, later, alert("n", "5A", 5, kind="clusters_changed", severity="info")) == [
        "abc",
        "d",
    ]


def test_two_streams_give_one_plan_and_one_restore_list():
    first = alert("m", "5A", 10, 12, "mdt", advice=advice(x=3.0, y=2.0))
    (incident,) = folded(alert("k", "5A", 10, 12, advice=advice(y=4.0, z=1.0)), first)
    assert incident.plan == advice(x=3.0, y=2.0)
    assert incident.tilts_to_restore() == ["x to 6°", "y to 6°"]


def test_a_plan_for_more_cells_replaces_the_first_whose_tilts_must_still_be_restored():
    first = alert("m", "5A", 10, None, "mdt", advice=advice(**{"5B": 3.0, "x": 3.0}))
    (incident,) = folded(first, alert("k", site(5), 10, advice=advice(y=4.0)))
    assert incident.tilts_to_change() == ["y 6° → 4°"]
    assert [one["cell_id"] for one in incident.restore_tilts] == ["5B", "x", "y"]


def test_no_plan_tilts_a_cell_that_is_down_itself():
    first = alert("m", "5A", 10, None, "mdt", advice=advice(**{"5B": 3.0, "x": 3.0}))
    (incident,) = folded(first, alert("k", "5B", 10))
    assert incident.tilts_to_change() == ["x 6° → 3°"] and "predicted" not in incident.plan


def test_repeated_events_and_foreign_evidence_do_no_harm():
    odd = {"advice": {"changes": [1]}, "neighbours": 7, "users_affected": "many", "z_scores": [], "cause": {}}
    firing, resolved = alert("a", "5A", 10, 12, **odd)
    assert folded([firing, firing, resolved, firing, resolved]) == folded(alert("a", "5A", 10, 12))


def test_an_absurd_time_does_not_stop_the_fold():
    firing, resolved = alert("a", "5A", 10, 12)
    resolved.evidence["until"] = "9999-12-31T23:59:59Z"
    assert folded([firing, resolved], inventory=network(calendar=Calendar("Asia/Tokyo")))[0].state == "over"


def test_an_old_id_and_a_prefix_still_find_the_incident():
    fold = IncidentFold(NETWORK)
    fold.add(alert("bbbb1", "5A", 10.5, None, "handovers") + alert("bbbb2", "50A", 99))
    fold.update()
    fold.add(alert("aaaa", "5A", 10.5, None, "mdt"))
    assert {key: bool(value) for key, value in fold.update().items()} == {"bbbb1": False, "aaaa": True}
    assert find_incident(fold.incidents(), "bbbb1").id == "aaaa"
    for unusable, why in (("bbbb", "2 incidents"), ("", "no incident"), ("cccc", "no incident")):
        with pytest.raises(InputError, match=why):
            find_incident(fold.incidents(), unusable)


def test_a_service_forgets_the_oldest_that_are_over_and_never_an_open_one():
    fold = IncidentFold(NETWORK, kept_over=2)
    fold.add(
        chain(alert("open", "9A", 0), *(alert(str(day), "5A", 24 * day, 24 * day + 1) for day in range(5)))
    )
    assert [key for key, incident in fold.update().items() if incident is None] == ["0", "1", "2"]
    assert [incident.id for incident in fold.incidents()] == ["open", "4", "3"]


@st.composite
def any_alert(draw):
    start = draw(st.integers(0, 60)) / 4
    return {
        "cells": draw(st.lists(st.sampled_from(NETWORK.latest.table["cell_id"][::7].to_list()), max_size=4)),
        "start": start,
        "end": draw(st.none() | st.integers(1, 12).map(lambda quarters: start + quarters / 4)),
        "source": draw(st.sampled_from(["mdt", "handovers", "kpis"])),
        "kind": draw(st.sampled_from(["outage", "outage", "degradation", "feed_partial", "pattern_change"])),
        "region": draw(st.sampled_from(["north", "south"])),
        "users_affected": draw(st.integers(0, 9)),
    }


@settings(max_examples=60)
@given(st.lists(any_alert(), min_size=8, max_size=25), st.randoms(use_true_random=True))
def test_no_order_of_alerts_or_feedback_and_no_batching_changes_the_result(drawn, random):
    alerts = [alert(f"a{number}", **fields) for number, fields in enumerate(drawn)]
    early = IncidentFold(NETWORK)
    early.add(events[0] for events in alerts[::2])
    early.update()
    answers = [
        feedback_on(
            random.choice(early.incidents()), random.choice(["ack", "dismiss"]), "", at(hour), NETWORK.latest
        )
        for hour in range(3)
    ]
    inventory = NETWORK.changed(feedback=answers)
    expected = folded(*alerts, inventory=inventory)
    assert sorted(name for one in expected for name in one.alert_ids) == sorted(one[0].id for one in alerts)

    fold, topic = IncidentFold(), {}
    turns = [iter(events) for events in alerts]
    steps = [turn for turn, events in zip(turns, alerts, strict=True) for _ in events]
    inventories = iter([NETWORK, inventory])
    for step in random.sample([*steps, None, None], len(steps) + 2):
        fold.add([next(step)]) if step else fold.set_inventory(next(inventories))
        if random.random() < 0.7:
            topic |= fold.update()
    topic |= fold.update()
    assert fold.incidents() == expected
    assert {key: one for key, one in topic.items() if one} == {one.id: one for one in expected}
