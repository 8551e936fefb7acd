"""Forwarding to Alertmanager's v2 API.

Alertmanager keeps nothing over a restart and expires what it is not reminded of, so each open alert is sent
again every `RESEND_S` with an end `EXPIRY_S` ahead.
"""

import logging
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from http.client import HTTPException
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec

from ranwatch.console.exporters.notifications import Labels, Notification, closing_annotations, notifications
from ranwatch.console.exporters.open_incidents import OpenIncidents
from ranwatch.core.settings.console import ConsoleSettings

RESEND_S = 30
EXPIRY_S = 600
"""Long enough for the console to restart, or for its own absence to be alerted on first."""
BATCH = 500

log = logging.getLogger(__name__)


class Forwarder:
    """Keeps one Alertmanager in step with the open incidents."""

    def __init__(self, url: str, present: OpenIncidents, settings: ConsoleSettings) -> None:
        self.url = url
        self.failures = 0
        self.withheld = 0
        """How many are not forwarded because their feed is history."""
        self._present = present
        self._settings = settings
        self._sent: dict[Labels, tuple[Notification, float]] = {}
        self._failing = False

    @property
    def forwarded(self) -> int:
        return len(self._sent)

    def step(self, now_s: float) -> None:
        """Send what is due. What fails stays due."""
        current = list(notifications(self._present, now_s, self._settings.history_after_s))
        self.withheld = sum(not one.is_news and one.labels not in self._sent for one in current)
        wanted = {
            one.labels: one
            for one in current
            if one.labels in self._sent or (one.is_news and one.not_before_s <= now_s)
        }
        due = [(one, now_s + EXPIRY_S) for one in wanted.values() if self._is_due(one, now_s)]
        due += [
            (replace(one, annotations=closing_annotations(one, self._present)), now_s)
            for one, _ in self._sent.values()
            if one.labels not in wanted
        ]
        for start in range(0, len(due), BATCH):
            batch = due[start : start + BATCH]
            if not self._post([self._payload(*entry, now_s) for entry in batch]):
                return
            for one, _ in batch:
                if one.labels in wanted:
                    self._sent[one.labels] = (one, now_s)
                else:
                    del self._sent[one.labels]

    def _is_due(self, notification: Notification, now_s: float) -> bool:
        sent, sent_s = self._sent.get(notification.labels, (None, now_s))
        return sent != notification or now_s - sent_s >= RESEND_S

    def _payload(self, notification: Notification, ends_s: float, now_s: float) -> dict[str, object]:
        payload: dict[str, object] = {
            "labels": dict(notification.labels),
            "annotations": notification.annotations,
            # A feed's clock may run ahead, and an alert that ends before it starts is refused.
            "startsAt": datetime.fromtimestamp(min(notification.since_s, now_s), UTC),
            "endsAt": datetime.fromtimestamp(ends_s, UTC),
        }
        if page := self._settings.external_url:
            payload["generatorURL"] = f"{page}#{urlencode(notification.link)}"
        return payload

    def _post(self, payloads: Sequence[object]) -> bool:
        request = Request(
            f"{self.url}/api/v2/alerts", msgspec.json.encode(payloads), {"Content-Type": "application/json"}
        )
        if user := self._settings.alertmanager_username:
            secret = f"{user}:{self._settings.alertmanager_password.get_secret_value()}"
            request.add_unredirected_header("Authorization", f"Basic {b64encode(secret.encode()).decode()}")
        try:
            with urlopen(request, timeout=10) as response:
                # A redirect turns the POST into a GET, which succeeds and delivers nothing.
                if response.url != request.full_url:
                    raise OSError("it redirects elsewhere")
        except (OSError, HTTPException) as error:
            self.failures += 1
            if not self._failing:
                log.warning("Alertmanager at %s takes no alerts (%s); trying again", self.url, error)
            self._failing = True
            return False
        if self._failing:
            log.warning("Alertmanager at %s takes alerts again", self.url)
        self._failing = False
        return True
