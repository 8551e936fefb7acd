"""The console and `alerts` on a real broker, with no worker."""

import json
import time
from contextlib import closing
from threading import Thread

import numpy as np
import polars as pl

from benchmarks.programs import free_port, wait_for
from ranwatch.console.history_following import HistoryFollower
from ranwatch.console.web.history import HistoryStore
from ranwatch.console.web.state import PageState
from ranwatch.core.settings.console import ConsoleSettings
from ranwatch.monitors.base import Readings
from ranwatch.streams.history import history_messages
from ranwatch.streams.kafka.topics import ensure_topics
from tests.console.samples import event, fetch, readings, send_alerts
from tests.console.servers import webhook


def test_they_wait_for_the_topics_and_read_past_stray_messages(deployment):
    port, now_s = free_port(), time.time()
    nothing = deployment.run("alerts")
    assert nothing.stdout == "" and "no topic" in nothing.stderr
    with webhook() as alertmanager:
        setting = f"console.alertmanager={alertmanager.url}"
        console, _ = deployment.start("console", "--port", port, "--set", setting)
        _, printed = deployment.start("alerts", "--follow")
        wait_for(lambda: fetch(f"http://127.0.0.1:{port}/readyz")[0] == 503, "the console")
        ensure_topics(deployment.broker)
        send_alerts(deployment.broker, b"\xff{", b"[]", {"id": "no other fields"}, event("good", at_s=now_s))
        wait_for(lambda: alertmanager.received, "the alert")
        assert [alert["annotations"]["alert_ids"] for alert in alertmanager.received[0]] == ["good"]
        wait_for(lambda: '"good"' in printed.read_text(), "the printed alert")
        assert json.loads(printed.read_text().splitlines()[-1])["id"] == "good"
        wait_for(lambda: "No worker is running" in fetch(f"http://127.0.0.1:{port}/changes")[1], "the notice")
        assert printed.read_text().count("is skipped") == 3
        mistyped = deployment.run("alerts", "--kind", "outages")
        assert mistyped.stdout == "" and "kinds: outage; regions: north" in mistyped.stderr
        console.terminate()
        assert console.wait(60) == 0


def test_a_history_from_another_topic_is_replaced(deployment, tmp_path):
    ensure_topics(deployment.broker)
    with closing(deployment.broker.producer()) as producer:
        new = Readings("users", pl.Series(["new"]), np.ones(1), np.ones(1))
        for value in [b"damaged", *history_messages([(0, 60_000, new)])]:
            producer.send(deployment.broker.topic("history"), value).get()
    for topic_id in ("None", "another"):
        with HistoryStore(tmp_path) as store:
            store.add(readings("old", "users", [1]))
            store.bookmark = json.dumps({"topic_id": topic_id, "offsets": {"0": 1}})
            store.flush()
            follower = HistoryFollower(deployment.broker, ConsoleSettings(), store, PageState())
            thread = Thread(target=follower.run, daemon=True)
            thread.start()
            wait_for(lambda store=store: list(store.extents()["cell_id"]) == ["new"], "the topic's readings")
            follower.stopping.set()
            thread.join()
