"""The console and `alerts` on a real broker, with no worker."""

import json
import time

from ranwatch.streams.kafka.topics import ensure_topics
from tests.console.samples import event, fetch, send_alerts
from tests.console.servers import webhook
from tests.programs import free_port, wait_for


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
