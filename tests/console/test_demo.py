import json
import re
import signal
import socket

import pytest

from benchmarks.programs import RANWATCH, ranwatch, wait_for
from ranwatch.producers.simulator.simulation import all_scenarios
from tests.console.samples import fetch, fetch_json
from tests.console.servers import running

pytestmark = pytest.mark.long


def faulty_cells(scenario, seed=0):
    return [fault["cell"] for fault in all_scenarios()[scenario](seed).truth["checks"][0]["alerts"]["events"]]


def test_once_names_the_faulty_cells_and_no_other_and_advises_tilts():
    events = list(map(json.loads, ranwatch("demo", "--once").stdout.splitlines()))
    assert any(event["evidence"].get("advice", {}).get("changes") for event in events)
    named = [cell for event in events if event["kind"] == "outage" for cell in event["cells"]]
    assert list(dict.fromkeys(named)) == faulty_cells("city-week")


def test_on_a_busy_port_it_serves_the_alert_elsewhere_and_stops_quietly(tmp_path):
    log = tmp_path / "demo.log"
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        running([RANWATCH, "demo", "--port", str(taken.getsockname()[1])], log) as demo,
    ):
        url = wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()), "the address")[0]
        wait_for(
            lambda: re.search(r'state="outage"} [1-9]', fetch(f"{url}metrics")[1]), "an outage in the metrics"
        )
        alerts = [part for kind, _, part in fetch_json(f"{url}changes")["parts"] if kind == "alerts"]
        assert (
            next(one["cells"] for one in alerts if one["kind"] == "outage") == faulty_cells("city-week")[:1]
        )
        cell = faulty_cells("city-week")[0]
        wait_for(lambda: fetch_json(f"{url}readings?cell={cell}")["series"], "the cell's history")
        assert "ranwatch_pattern_cells{" in fetch(f"{url}metrics")[1]
        assert "<title>ranwatch</title>" in fetch(url)[1]
        demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0
    assert "Traceback" not in log.read_text()


def test_an_unknown_scenario_is_refused():
    assert "choose from" in ranwatch("demo", "--scenario", "town", status=2).stderr
