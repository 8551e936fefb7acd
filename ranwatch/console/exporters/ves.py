"""Alerts as fault events of ONAP's VES Event Listener 7.1, for an operator's fault management."""

from collections import Counter
from typing import Any

from ranwatch.console.terminal.notes import print_json_lines
from ranwatch.streams.alerts import Alert

SEVERITIES = {"critical": "CRITICAL", "major": "MAJOR", "minor": "MINOR", "info": "WARNING"}
PRIORITIES = {"critical": "High", "major": "Medium", "minor": "Normal", "info": "Low"}


class FaultEvents:
    """Converts alert events. VES pairs a fault's events by id and source, so its first source is kept."""

    def __init__(self) -> None:
        self._sequence: Counter[str] = Counter()
        self._sources: dict[str, str] = {}

    def print(self, events: list[Alert]) -> None:
        print_json_lines([self.convert(event) for event in events])

    def convert(self, event: Alert) -> dict[str, Any]:
        source = self._sources.setdefault(event.id, event.cells[0] if event.cells else event.region)
        self._sequence[event.id] += 1
        header = {
            "domain": "fault",
            "eventId": event.id,
            "eventName": f"Fault_ranwatch_{event.kind}",
            "sequence": self._sequence[event.id],
            "priority": PRIORITIES[event.severity],
            "reportingEntityName": "ranwatch",
            "sourceName": source,
            "startEpochMicrosec": round(event.since.timestamp() * 1e6),
            "lastEpochMicrosec": round(event.time.timestamp() * 1e6),
            "version": "4.1",
            "vesEventListenerVersion": "7.1",
        }
        fields = {
            "faultFieldsVersion": "4.0",
            "alarmCondition": event.kind,
            "eventSeverity": "NORMAL" if event.state == "resolved" else SEVERITIES[event.severity],
            "eventSourceType": "other",
            "specificProblem": event.summary,
            "vfStatus": "Active",
            "alarmAdditionalInformation": {
                "region": event.region,
                "cells": ",".join(event.cells),
                "source": event.source,
            },
        }
        if event.state == "resolved":
            del self._sequence[event.id], self._sources[event.id]
        return {"event": {"commonEventHeader": header, "faultFields": fields}}
