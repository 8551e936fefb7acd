"""How far an acknowledgement or a dismissal reaches, and maintenance that matches nothing."""

from dataclasses import replace

import polars as pl
import pytest

from ranwatch.core.errors import InputError
from ranwatch.streams.incidents.feedback_rules import feedback_on
from ranwatch.streams.incidents.fold import IncidentFold
from ranwatch.streams.incidents.incident import find_incident
from ranwatch.streams.incidents.maintenance import Maintenance, unmatched_maintenance
from tests.incidents.alerts import alert, at, network, site

MINOR = {"kind": "degradation", "severity": "minor", "symptom": "throughput"}


class Desk:
    def __init__(self, *alerts, regions=("north",)):
        self.inventory = network(regions=regions)
        self.fold = IncidentFold(self.inventory)
        self.add(*alerts)

    def add(self, *alerts):
        """Gives the state of each incident."""
        self.fold.add(event for events in alerts for event in events)
        self.fold.update()
        return {incident.id: incident.state for incident in self.fold.incidents()}

    def answer(self, action, incident_id, note="", reached=12):
        given = self.inventory.feedback
        incident, reached_ms = (
            find_incident(self.fold.incidents(), incident_id),
            int(at(reached).timestamp() * 1000),
        )
        feedback = feedback_on(incident, action, note, at(len(given)), self.inventory.latest, reached_ms)
        self.inventory = self.inventory.changed(feedback=[*given, feedback])
        self.fold.set_inventory(self.inventory)
        return self.add()


def test_an_acknowledgement_outlives_a_change_of_id_and_its_note_outlives_the_fault():
    desk = Desk(alert("k", "5A", 10, severity="major"))
    assert desk.answer("ack", "k", "crew sent") == {"k": "acknowledged"}
    assert desk.add(alert("m", "5A", 10, None, "mdt"), alert("b", "5B", 10)) == {"m": "acknowledged"}
    ended = [alert("k", "5A", 10, 14), alert("m", "5A", 10, 14, "mdt"), alert("b", "5B", 10, 14)]
    assert desk.add(*ended) == {"m": "over"}
    assert find_incident(desk.fold.incidents(), "k").note == "crew sent"


def test_an_acknowledged_incident_is_open_again_when_it_gets_worse_or_spreads_far():
    desk = Desk(alert("a", "5A", 10, **MINOR))
    desk.answer("ack", "a")
    assert desk.add(alert("b", "5A", 12)) == {"a": "open"}
    assert desk.answer("ack", "a") == {"a": "acknowledged"}
    assert desk.add(*(alert(f"s{number}", site(number), 12) for number in range(6, 30))) == {"a": "open"}


def test_a_dismissal_covers_a_slower_stream_but_nothing_later_wider_or_worse():
    desk = Desk(alert("m", "5A", 10, 11, "mdt"), alert("d", "50A", 10, **MINOR))
    desk.answer("dismiss", "m")
    dismissed = desk.answer("dismiss", "d")
    assert desk.add(alert("k", "5A", 10, 11)) == dismissed == {"m": "dismissed", "d": "dismissed"}
    news = [alert("later", "5A", 11.5, None, "mdt"), alert("wider", "5B", 10), alert("worse", "50A", 11)]
    assert desk.add(*news) == dismissed | dict.fromkeys(["later", "wider", "worse"], "open")


def test_a_dismissed_alert_that_takes_in_more_cells_is_open_again():
    (firing,) = alert("a", "5A", 10)
    desk = Desk([firing])
    desk.answer("dismiss", "a")
    assert desk.add(alert("a", site(5), 10)) == {"a": "open"}


def test_the_monitors_get_a_dismissal_for_each_region_until_it_is_taken_back():
    north, south = alert("a", "45A", 10), alert("b", "55A unlisted", 10, region="south")
    desk = Desk(north, south, regions=("north", "south"))
    desk.answer("dismiss", "b", reached=15)
    start_ms, reached_ms = (int(at(hour).timestamp() * 1000) for hour in (10, 15))
    assert [
        (one.region, one.cells, one.start_ms, one.end_ms, one.valid_from_ms)
        for one in desk.inventory.dismissals
    ] == [
        ("north", ("45A", "unlisted"), start_ms, reached_ms, reached_ms),
        ("south", ("55A", "unlisted"), start_ms, reached_ms, reached_ms),
    ]
    assert desk.answer("ack", "a") == {"a": "acknowledged"}
    assert desk.inventory.dismissals == ()


def test_an_endless_note_is_refused():
    with pytest.raises(InputError, match="limit"):
        Desk(alert("a", "5A", 10)).answer("ack", "a", "x" * 1001)


def test_maintenance_that_matches_no_cell_says_so_and_suggests_a_name():
    inventory, right = network(), Maintenance("cell", "55A", 1, 2)
    assert (
        right.warning(inventory.latest) == ""
        and Maintenance("site", "55", 1, 2).cell_count(inventory.latest) == 3
    )
    rows = pl.concat(
        [right.row(), replace(right, name="55A.").row(), Maintenance("region", "nord", 1, 2).row()]
    )
    cell, region = unmatched_maintenance(inventory.changed(maintenance=rows))
    assert "55A. matches no cell" in cell and "Did you mean 55A" in cell and "nord matches no cell" in region
