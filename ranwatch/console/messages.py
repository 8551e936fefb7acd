"""The messages on the output topics, as the console reads them."""

from datetime import datetime
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from ranwatch.monitors.base import Severity

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Worst first."""


class AlertEvent(msgspec.Struct, frozen=True):
    """One event in the life of an alert."""

    id: Annotated[str, Meta(description="The same for all events of one alert, and in every rerun.")]
    state: Literal["firing", "updated", "resolved"]
    kind: Annotated[str, Meta(examples=["outage", "pattern_change", "feed_silent"])]
    source: Annotated[str, Meta(description="The stream that showed it.")]
    time: Annotated[datetime, Meta(tz=True, description="The event time at which it could be known.")]
    since: Annotated[datetime, Meta(tz=True, description="The estimated start of the trouble.")]
    region: str
    cells: list[str]
    severity: Severity
    summary: Annotated[str, Meta(description="One sentence for an engineer.")]
    evidence: dict[str, Any]


class LaneView(msgspec.Struct, frozen=True):
    """How one monitor is doing in one region, and what the page draws for it."""

    region: str
    monitor: str
    stream: str
    learnt: float
    note: str = ""
    silent: bool = False
    watermark_ms: int | None = None
    view: dict[str, Any] = {}
