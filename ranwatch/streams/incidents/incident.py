"""The values on the incident topic."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ranwatch.core.errors import InputError
from ranwatch.monitors.base import Severity
from ranwatch.streams.alerts import SEVERITIES

IncidentState = Literal["open", "acknowledged", "over", "dismissed"]
_SHORTEST_ID = 4


class Incident(msgspec.Struct, frozen=True):
    """The latest state of one fault. Its times are in the local time of its first region."""

    id: Annotated[str, Meta(description="The id of its first alert.")]
    state: IncidentState
    kind: Annotated[str, Meta(description="The worst that it has had.")]
    severity: Annotated[Severity, Meta(description="The worst that it has had.")]
    start: Annotated[datetime, Meta(tz=True, description="When the trouble began in the data.")]
    end: Annotated[datetime, Meta(tz=True, description="When it ended in the data.")] | None
    duration_s: float | None
    users_affected: Annotated[float, Meta(description="At the worst moment.")] | None
    summary: str
    cause: Annotated[str, Meta(description="The likely cause, in a few words.")]
    confidence: Annotated[str, Meta(description="How sure we are, in a sentence.")]
    regions: list[str]
    sites: list[str]
    cells: list[str]
    sources: Annotated[list[str], Meta(description="The streams that showed it.")]
    alert_ids: Annotated[list[str], Meta(description="In the order in which they fired.")]
    detected: Annotated[datetime, Meta(tz=True, description="The time of its first alert.")]
    episodes: Annotated[int, Meta(description="More than 1 if the trouble went away and came back.")] = 1
    has_spread: Annotated[bool, Meta(description="It has far more sites than when it was detected.")] = False
    plan: Annotated[dict[str, Any], Meta(description="Tilt advice, as from `ranwatch plan`.")] | None = None
    restore_tilts: Annotated[list[dict[str, Any]], Meta(description="Each `cell_id` with its `tilt`.")] = []
    note: Annotated[str, Meta(description="What the operator wrote with the feedback that stands.")] = ""
    feedback_at: Annotated[datetime, Meta(tz=True, description="When that feedback was given.")] | None = None

    @property
    def is_active(self) -> bool:
        """Whether the fault lasts, and nobody has dismissed it."""
        return self.state in ("open", "acknowledged")

    def tilts_to_change(self) -> list[str]:
        """The plan in words, such as `001A 6° → 3°`."""
        changes = (self.plan or {}).get("changes", [])
        return [f"{one['cell_id']} {one['tilt_from']:g}° → {one['tilt_to']:g}°" for one in changes]

    def tilts_to_restore(self) -> list[str]:
        """The restore list in words, such as `001A to 6°`."""
        return [f"{one['cell_id']} to {one['tilt']:g}°" for one in self.restore_tilts]


def find_incident(incidents: Iterable[Incident], given_id: str) -> Incident:
    """By its id, that of any of its alerts, or the beginning of either. Raises InputError."""
    by_alert = {name: one for one in incidents for name in one.alert_ids if name.startswith(given_id)}
    if given_id in by_alert:
        return by_alert[given_id]
    found = {one.id: one for one in by_alert.values() if len(given_id) >= _SHORTEST_ID}
    if len(found) > 1:
        raise InputError(f"{len(found)} incidents have an id that begins with {given_id!r}; give more of it")
    if not found:
        raise InputError(f"there is no incident {given_id[:80]!r}; `ranwatch incidents` lists them")
    return found.popitem()[1]


def worst_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Active incidents, then those that are over, then dismissed ones; each by severity and then by harm."""
    return sorted(
        incidents,
        key=lambda one: (
            not one.is_active,
            one.state == "dismissed",
            SEVERITIES.index(one.severity),
            -(one.users_affected or 0),
            -len(one.cells),
            -one.start.timestamp(),
            one.id,
        ),
    )
