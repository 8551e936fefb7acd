"""Kafka, a worker, the console, the feed, Prometheus and Alertmanager, as the compose file runs them."""

import json
import re
import subprocess
from time import time

import polars as pl
import pytest

from benchmarks.programs import ranwatch, require, wait_for
from ranwatch.core.calendar import DAY_MS, HOUR_MS, Calendar
from ranwatch.core.settings import Settings
from ranwatch.producers.publisher import Publisher
from ranwatch.producers.simulator.scenarios.counters import counter_simulation
from ranwatch.streams.kafka.connection import Broker
from tests.console.samples import event, fetch, fetch_json, send_alerts
from tests.console.stack import Stack, dashboard_queries
from tests.examples import patterns

pytestmark = pytest.mark.long


def publish_last_months_kpis(address):
    """Patterns take days to learn. These cells form a region of their own, and one of them then goes dark."""
    simulation, settings = patterns.example(), Settings()
    renamed = "old-" + pl.col("cell_id")
    kpis = pl.concat(batch["kpis"] for batch in simulation.batches)
    last_day = pl.col("time_ms") > simulation.end_ms - 86_400_000
    dark = last_day & (pl.col("cell_id") == simulation.cells["cell_id"][0])
    kpis = kpis.with_columns(pl.when(dark).then(0.0).otherwise(pl.exclude("time_ms", "cell_id")).name.keep())
    with Publisher(Broker(address, settings.kafka), settings) as publisher:
        publisher.send("cells", simulation.cells.with_columns(cell_id=renamed, region=pl.lit("old")))
        publisher.send("kpis", kpis.with_columns(cell_id=renamed))
        publisher.mark_end()


def publish_a_late_export_in_which_thirty_sites_fail(address):
    """It ends 7 to 31 hours ago. Every other site is dead in the last hours, which come site by site."""
    end_ms = (int(time()) * 1000 - 22 * HOUR_MS) // DAY_MS * DAY_MS + 15 * HOUR_MS
    # Monday to Friday afternoon, moved by whole days, so that the day on which this runs does not matter.
    week = {"start": "2026-03-02T00:00:00Z", "calendar": Calendar()}
    simulation = counter_simulation(3, 180, 4.625, faults=0, streams=["kpis"], **week)
    cells = simulation.cells.with_columns(pl.col("latitude") + 3, region=pl.lit("wide"))
    site, is_last = pl.col("site_id").rank("dense"), pl.col("time_ms") >= end_ms - 3 * HOUR_MS
    kpis = pl.concat(batch["kpis"] for batch in simulation.batches).join(
        cells["cell_id", "site_id"], "cell_id"
    )
    kpis = kpis.with_columns(pl.col("time_ms") + end_ms - simulation.end_ms)
    measured = pl.exclude("time_ms", "cell_id", "site_id")
    kpis = kpis.with_columns(pl.when(is_last & (site % 2 == 0)).then(0.0).otherwise(measured).name.keep())
    with Publisher(Broker(address, Settings().kafka), Settings()) as publisher:
        publisher.send("cells", cells)
        publisher.send("kpis", kpis.filter(~is_last).sort("time_ms").drop("site_id"))
        for hour in kpis.filter(is_last).sort("time_ms").partition_by("time_ms"):
            for rows in hour.partition_by("site_id", include_key=False):
                publisher.send("kpis", rows)
        publisher.mark_end()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """After the feed's first outage has been notified as over."""
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.start_kafka()
        stack.start("console", "worker")
        stack.start_monitoring()
        stack.wait_until_healthy("worker", "console", "prometheus", "alertmanager")
        wait_for(lambda: fetch(f"{stack.url('worker')}/readyz")[0] == 200, "the worker to be ready")
        stack.start("feed", edit=lambda command: command.replace("--speed 1", "--speed 10"))
        publish_last_months_kpis(stack.kafka.address)
        publish_a_late_export_in_which_thirty_sites_fail(stack.kafka.address)
        wait_for(lambda: stack.notifications(region="default"), "the first outage", 300)
        truth = json.loads((stack.folder / "city" / "truth.json").read_text())
        stack.dead_cell = truth["checks"][0]["alerts"]["events"][0]["cell"]
        wait_for(lambda: len(about(stack, stack.dead_cell)) > 1, "the end", 300)
        yield stack


def about(stack, cell):
    """The notifications of incidents of this cell."""
    return [one for one in stack.webhook.received if cell in one["alerts"][0]["annotations"].get("cells", "")]


def command(stack, *arguments):
    output = ranwatch(*arguments, "--broker", stack.local("127.0.0.1:9092")).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_an_outage_that_two_streams_saw_reaches_the_webhook_once_and_resolves(stack):
    firing, resolved = about(stack, stack.dead_cell)
    assert (firing["status"], resolved["status"]) == ("firing", "resolved")
    (alert,) = resolved["alerts"]
    assert alert["labels"]["alertname"] == "RanwatchOutage"
    assert {"mdt", "handovers"} <= set(alert["annotations"]["sources"].split(", "))
    assert stack.page()["alerts", alert["generatorURL"].partition("#incident=")[2]]["state"] == "resolved"


def test_thirty_sites_in_a_late_export_are_one_incident_and_one_notification(stack):
    (incident,) = command(stack, "incidents", "--region", "wide")
    assert (incident["state"], len(incident["sites"])) == ("open", 30)
    (notification,) = stack.notifications(region="wide")
    (alert,) = notification["alerts"]
    assert alert["labels"]["incident_id"] in incident["alert_ids"]


def test_history_is_on_the_page_but_notifies_nobody(stack):
    wait_for(lambda: stack.query("ranwatch_withheld_alerts > 0"), "the old outage")
    stories = [story for (kind, _), story in stack.page().items() if kind == "alerts"]
    assert ("old", "outage") in {
        (one["region"], one["kind"]) for one in stories if one["state"] != "resolved"
    }
    assert stack.notifications(region="old") == []


def test_every_dashboard_query_returns_data(stack):
    queries = dashboard_queries()
    # A query with a fallback would hide a metric's new name.
    names = {name for query in queries for name in re.findall(r"ranwatch_\w+", query)}
    unanswered = [*queries, *names]

    def answered():
        unanswered[:] = [query for query in unanswered if not stack.query(query)]
        return not unanswered

    try:
        wait_for(answered, "data", 90)
    finally:
        assert unanswered == []


def test_the_health_rules_use_metrics_that_exist_and_stay_quiet(stack):
    rules = (stack.folder / "etc/prometheus/rules.yml").read_text()
    assert [name for name in re.findall(r"(?:ranwatch|process)_\w+", rules) if not stack.query(name)] == []
    assert stack.query('ALERTS{alertstate="firing"}') == []


@pytest.mark.parametrize("service", ["worker", "console"])
def test_promtool_is_content_with_the_metrics(stack, service):
    metrics = fetch(f"{stack.url(service)}/metrics")[1]
    assert "ranwatch_" in metrics
    checked = subprocess.run(
        [require("promtool", "prometheus"), "check", "metrics"], input=metrics, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


def test_the_page_has_the_inventory_and_every_monitors_view(stack):
    page = stack.page()
    assert stack.dead_cell in page["cells", ""]["cell_id"]
    assert page["facts", "trouble"] == ""
    assert page["views", "sleeping_cells/default"]["heat"]["share"]
    assert page["views", "patterns/old"]["som"]
    assert page["views", "clusters/default"]["cells"]
    assert "groups" in page["views", "mobility/default"]


def test_alerts_filters_and_prints_ves_through_the_hosts_listener(stack):
    def printed(*options):
        return command(stack, "alerts", *options)

    old = printed("--region", "old")
    assert {one["region"] for one in old} == {"old"}
    serious = [one for one in old if one["severity"] in ("critical", "major")]
    assert 0 < len(serious) < len(old)
    assert printed("--region", "old", "--severity", "major") == serious
    faults = [one["event"]["faultFields"] for one in printed("--kind", "outage", "--ves")]
    assert {fault["alarmCondition"] for fault in faults} == {"outage"}
    assert "NORMAL" in {fault["eventSeverity"] for fault in faults}


def test_a_restarted_console_has_the_same_incidents_and_notifies_nobody_again(stack):
    def shown():
        incidents = fetch_json(f"{stack.url('console')}/incidents")
        return {one["id"]: (one["state"], one["note"]) for one in incidents if one["regions"] != ["default"]}

    taken, false = (command(stack, "incidents", "--region", name)[0]["id"] for name in ("wide", "old"))
    command(stack, "ack", taken, "--note", "a fibre is cut")
    command(stack, "dismiss", false)
    wait_for(lambda: shown()[false][0] == "dismissed", "the page to hear of it")
    before = shown()
    assert before[taken] == ("acknowledged", "a fibre is cut")
    stack.processes["console"].kill()
    stack.processes["console"].wait()
    stack.start("console")
    forwarding = r"ranwatch_forwarded_alerts\S+ [1-9]"
    wait_for(lambda: re.search(forwarding, fetch(f"{stack.url('console')}/metrics")[1]), "forwarding")
    assert shown() == before
    held = fetch_json(f"{stack.url('alertmanager')}/api/v2/alerts?filter=region%3Dwide")
    assert [one["annotations"]["state"] for one in held] == ["acknowledged"]
    assert len(stack.notifications(region="wide")) == 1


def test_the_console_says_when_workers_or_kafka_are_away_and_recovers(stack):
    """Last, since it disturbs the stack."""
    stack.processes["feed"].kill()
    stack.processes["worker"].kill()
    wait_for(
        lambda: stack.page()["facts", "trouble"] == "No worker is running", "the page to miss the worker"
    )
    stack.kafka.stop()
    wait_for(lambda: stack.page()["facts", "trouble"] == "No connection to Kafka", "the page to say so")
    assert fetch(f"{stack.url('console')}/readyz")[0] == 503
    stack.kafka.start(subprocess.DEVNULL)
    send_alerts(Broker(stack.kafka.address, Settings().kafka), event("afterwards"))
    wait_for(lambda: ("alerts", "afterwards") in stack.page(), "a new alert")
    stack.wait_until_healthy("console")
