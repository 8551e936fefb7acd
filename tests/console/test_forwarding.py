"""Timelines: events and clock readings in, requests to Alertmanager out."""

from datetime import datetime

import pytest

from ranwatch.console.exporters.forwarder import BATCH, EXPIRY_S, RESEND_S, Forwarder
from ranwatch.console.exporters.notifications import BURST_QUIET_S, FLAPPING_HOLD_S
from ranwatch.console.exporters.open_incidents import OpenIncidents
from ranwatch.core.errors import InputError
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings.console import ConsoleSettings
from ranwatch.monitors.registry import load_settings
from ranwatch.streams.incidents.feedback_rules import feedback_on
from ranwatch.streams.incidents.fold import IncidentFold
from tests.console.samples import NOON_S, event, grid
from tests.console.servers import webhook

HOUR_S, DAY_S = 3600, 86_400
CELLS = grid([f"c{number}" for number in range(300)])


class Timeline:
    def __init__(self, server, **settings):
        self.server, self.present = server, OpenIncidents()
        self.inventory = Inventory(CELLS.table)
        self.fold = IncidentFold(self.inventory)
        self.forwarder = Forwarder(server.url, self.present, ConsoleSettings(**settings))

    def publish(self, elapsed_s, *events):
        for one in events:
            self.present.add_event(one, NOON_S + elapsed_s)
        self.fold.add(events)
        self.present.apply(self.fold.update())

    def at(self, elapsed_s, *events):
        """What is sent then, as (incident, seconds until it ends)."""
        now_s = NOON_S + elapsed_s
        self.publish(elapsed_s, *events)
        self.server.received.clear()
        self.forwarder.step(now_s)
        self.sent = [alert for request in self.server.received for alert in request]
        return [
            (alert["labels"].get("incident_id"), datetime.fromisoformat(alert["endsAt"]).timestamp() - now_s)
            for alert in self.sent
        ]

    def answer(self, action, note=""):
        feedback = feedback_on(
            self.present.incident_of("a1"), action, note, datetime.now().astimezone(), CELLS
        )
        self.fold.set_inventory(self.inventory.changed(feedback=[feedback]))

    def progress(self, elapsed_s, data_s, region="north"):
        self.present.delays.observe((region, "mdt"), NOON_S + data_s, NOON_S + elapsed_s)


@pytest.fixture
def timeline():
    with webhook() as server:
        yield Timeline(server)


def test_an_incident_is_sent_at_once_again_while_open_and_ended_once(timeline):
    assert timeline.at(0, event()) == [("a1", EXPIRY_S)]
    assert timeline.at(RESEND_S - 1) == []
    assert timeline.at(RESEND_S) == [("a1", EXPIRY_S)]
    assert timeline.at(40, event(state="resolved")) == [("a1", 0)]
    assert timeline.sent[0]["annotations"]["summary"].startswith("Over: ")
    assert timeline.at(200) == []


def test_a_slower_stream_with_an_earlier_alert_changes_no_label(timeline):
    timeline.at(0, event("mdt"))
    labels = timeline.sent[0]["labels"]
    slower = {"source": "handovers", "severity": "major", "at_s": NOON_S - 10}
    assert timeline.at(1, event("ho", **slower)) == [("mdt", EXPIRY_S)]
    assert [incident.id for incident in timeline.present.incidents()] == ["ho"]
    assert timeline.sent[0]["labels"] == labels
    assert timeline.sent[0]["annotations"]["sources"] == "handovers, mdt"
    assert timeline.at(2, event("mdt", "resolved")) == []
    assert timeline.at(3, event("ho", "resolved", **slower)) == [("mdt", 0)]


def test_thirty_scattered_sites_that_upload_one_by_one_are_one_alert(timeline):
    sent = set()
    for turn, site in enumerate(range(0, 90, 3)):
        cells = [f"c{3 * site + sector}" for sector in range(3)]
        sent.update(timeline.at(10 * turn, event(f"s{99 - site}", source="kpis", cells=cells)))
    assert sent == {("s99", EXPIRY_S)}
    assert timeline.sent[0]["annotations"]["summary"].startswith("90 cells at 30 sites")


def test_a_separate_fault_with_the_same_start_waits_only_until_no_more_come(timeline):
    assert timeline.at(0, event(), event("a2", cells=["c299"])) == [("a1", EXPIRY_S)]
    assert ("a2", EXPIRY_S) in timeline.at(BURST_QUIET_S)


def test_an_incident_that_gets_worse_notifies_again_and_is_not_called_over(timeline):
    timeline.at(0, event(kind="degradation", severity="minor"))
    assert timeline.at(1, event("a2", at_s=NOON_S + 1)) == [("a1", EXPIRY_S), ("a1", 0)]
    assert [one["labels"]["alertname"] for one in timeline.sent] == ["RanwatchOutage", "RanwatchDegradation"]
    assert timeline.sent[1]["annotations"]["summary"].startswith("Not over")


def test_a_cell_whose_outage_later_takes_in_a_whole_area_notifies_once_more(timeline):
    timeline.at(0, event())
    wider = [
        event(state="updated", cells=[f"c{n}" for n in range(30 * hour)], at_s=NOON_S + hour * HOUR_S)
        for hour in (1, 2)
    ]
    assert timeline.at(HOUR_S, wider[0]) == [("a1", EXPIRY_S), ("a1", 0)]
    assert timeline.sent[0]["labels"]["spread"] == "true"
    assert timeline.at(2 * HOUR_S, wider[1]) == [("a1", EXPIRY_S)]


def test_an_acknowledged_incident_stays_and_a_dismissed_one_ends(timeline):
    timeline.at(0, event())
    timeline.answer("ack", "crew sent")
    assert timeline.at(1) == [("a1", EXPIRY_S)]
    assert timeline.sent[0]["annotations"]["note"] == "crew sent"
    timeline.answer("dismiss")
    assert timeline.at(2) == [("a1", 0)]


def test_a_flapping_cell_stops_notifying_after_its_first_return(timeline):
    ends = []
    for start_s in range(0, 3000, 300):
        ends += timeline.at(start_s, event(f"a{start_s}", at_s=NOON_S + start_s))
        ends += timeline.at(start_s + 60, event(f"a{start_s}", "resolved", at_s=NOON_S + start_s + 60))
    assert ends.count(("a0", 0)) == 1 and {name for name, _ in ends} == {"a0"}
    assert timeline.at(2760 + FLAPPING_HOLD_S) == [("a0", 0)]


def test_info_alerts_are_no_incidents_and_are_still_forwarded(timeline):
    changed = event(kind="clusters_changed", severity="info", cells=["c1", "c2", "c3"])
    silent = event("a2", kind="feed_silent", cells=[])
    assert timeline.at(0, changed, silent) == [("a2", EXPIRY_S), (None, EXPIRY_S)]
    assert [one["labels"]["alertname"] for one in timeline.sent] == [
        "RanwatchFeedSilent",
        "RanwatchClustersChanged",
    ]


def test_what_is_over_is_never_sent(timeline):
    assert timeline.at(0, event(), event(state="resolved")) == []


def test_history_waits_until_its_feed_reaches_the_present(timeline):
    assert timeline.at(30 * DAY_S, event()) == []
    assert timeline.forwarder.withheld == 1
    timeline.progress(30 * DAY_S, 30 * DAY_S, "south")
    assert timeline.at(30 * DAY_S + 1) == []
    timeline.progress(30 * DAY_S, 30 * DAY_S)
    assert timeline.at(30 * DAY_S + 2) == [("a1", EXPIRY_S)]
    # Its feed falls silent, which is no recovery.
    assert timeline.at(40 * DAY_S) == [("a1", EXPIRY_S)]


def test_history_stays_history_when_read_slowly_or_when_a_worker_restarts(timeline):
    timeline.publish(100 * DAY_S, event())
    for hour in range(5):
        timeline.progress(100 * DAY_S + hour * HOUR_S, hour * 5 * DAY_S)
    timeline.progress(120 * DAY_S, 20 * DAY_S)
    assert timeline.at(120 * DAY_S) == []


def test_an_alert_about_rejected_records_is_news_and_does_not_make_history_so(timeline):
    rejected = event("r", kind="feed_rejected", cells=[], at_s=NOON_S + 30 * DAY_S)
    assert timeline.at(30 * DAY_S, event(), rejected) == [("r", EXPIRY_S)]


def test_the_silence_of_a_feed_that_is_always_late_notifies(timeline):
    for day in (0, 1):
        timeline.progress((day + 4) * DAY_S, day * DAY_S)
    timeline.progress(8 * DAY_S, DAY_S)
    silent = event(kind="feed_silent", cells=[], at_s=NOON_S + 4 * DAY_S)
    assert timeline.at(8 * DAY_S, silent) == [("a1", EXPIRY_S)]


def test_the_first_morning_export_of_yesterday_notifies(timeline):
    assert timeline.at(31 * HOUR_S, event()) == [("a1", EXPIRY_S)]


@pytest.mark.parametrize(("every_s", "delay_s"), [(DAY_S, 4 * DAY_S), (7 * DAY_S, 9 * DAY_S)])
def test_a_feed_that_is_always_days_late_notifies_from_its_second_delivery(timeline, every_s, delay_s):
    timeline.progress(delay_s - every_s, -every_s)
    assert timeline.at(delay_s, event()) == [("a1", EXPIRY_S)]


def test_a_console_that_starts_days_into_an_outage_still_forwards_it(timeline):
    timeline.publish(2, event())
    assert timeline.at(5 * DAY_S) == [("a1", EXPIRY_S)]


def test_a_feed_that_runs_ahead_of_the_clock_never_ends_before_it_starts(timeline):
    timeline.at(0, event(at_s=NOON_S + 900))
    timeline.at(1, event(state="resolved", at_s=NOON_S + 960))
    assert timeline.sent[0]["startsAt"] <= timeline.sent[0]["endsAt"]


@pytest.mark.parametrize("status", [503, 302])
def test_what_was_not_taken_is_sent_again_and_logged_once(timeline, caplog, status):
    timeline.at(0, event())
    timeline.server.status = status
    assert timeline.at(1, event(state="resolved"), event("a2", cells=["c299"])) == timeline.at(2) == []
    assert (timeline.forwarder.failures, len(caplog.records)) == (2, 1)
    timeline.server.status = 200
    assert timeline.at(3) == [("a2", EXPIRY_S), ("a1", 0)]


def test_a_storm_goes_in_batches(timeline):
    events = [event(f"a{n}", cells=[f"x{n}"], at_s=NOON_S - 100 * n) for n in range(BATCH + 1)]
    assert len(timeline.at(0, *events)) == BATCH + 1
    assert [len(request) for request in timeline.server.received] == [BATCH, 1]


def test_credentials_and_the_link_to_the_page():
    with webhook() as server:
        settings = {"alertmanager_username": "me", "alertmanager_password": "pw"}
        timeline = Timeline(server, external_url="https://noc.example/ranwatch/", **settings)
        timeline.at(0, event())
    assert server.headers["Authorization"] == "Basic bWU6cHc="
    assert timeline.sent[0]["generatorURL"] == "https://noc.example/ranwatch/#incident=a1"


@pytest.mark.parametrize("url", ["am:9093", "file:///alerts", "http://me:hunter2@am:9093"])
def test_an_unusable_url_is_refused_without_showing_it(url):
    with pytest.raises(InputError, match=r"console\.alertmanager") as refusal:
        load_settings(assignments=[f"console.alertmanager={url}"])
    assert url not in str(refusal.value)
