"""When a large group forms, splits or dissolves.

A group is *established* once it has been large for half a window and has passed through three cells. It
*dissolves* once it has been under half of large for as long. The gap in size and the wait stop flapping.
The three cells keep out users at rest whose SINR jumps together because a cell was switched.
"""

from collections.abc import Mapping

import msgspec

from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.mobility.groups import Group

Moves = Mapping[tuple[int, int], int]
"""Users who left an established group lately, counted by that group and their present one."""

_CELLS_PASSED = 3


class Watched(msgspec.Struct):
    """A group that is at least half large, or an established one that was."""

    group: Group
    """As last seen at that size."""
    since_ms: int
    peak: int = 0
    cells: list[str] = []
    large_since_ms: int | None = None
    small_since_ms: int | None = None
    established: bool = False
    introduced: bool = False
    """Its beginning needs no more telling."""


class Notice(msgspec.Struct, frozen=True):
    subject: str
    cells: list[str]
    summary: str
    since_ms: int
    until_ms: int
    evidence: Json

    @property
    def finding(self) -> Finding:
        cells = tuple(self.cells)
        return Finding(
            "mobility_change", self.subject, cells, "info", self.summary, self.since_ms, self.evidence
        )


class Changes(msgspec.Struct):
    watched: dict[int, Watched] = {}
    notices: list[Notice] = []
    quiet_until_ms: int = 0
    """Groups found by then were there before the monitor looked."""

    def update(
        self, groups: Mapping[int, Group], moves: Moves, large: int, now_ms: int, wait_ms: int
    ) -> None:
        self.notices = [notice for notice in self.notices if notice.until_ms > now_ms]
        sizeable = {group_id: group for group_id, group in groups.items() if 2 * group.size >= large}
        origins = {new: old for (old, new), n in moves.items() if new in groups and 2 * n > groups[new].size}
        for group_id, group in sizeable.items():
            _follow(self.watched.setdefault(group_id, Watched(group, now_ms)), group, large, now_ms)
        for group_id, watched in list(self.watched.items()):
            if group_id in sizeable:
                self._note_beginning(watched, origins.get(group_id), now_ms, wait_ms)
            elif watched.small_since_ms is None:
                watched.large_since_ms, watched.small_since_ms = None, now_ms
            elif now_ms - watched.small_since_ms >= wait_ms:
                del self.watched[group_id]
                if watched.established:
                    most = [
                        new for (old, new), n in moves.items() if old == group_id and 2 * n > watched.peak
                    ]
                    heir = groups.get(most[0]) if most else None
                    self._note_end(watched, heir, watched.small_since_ms, now_ms + wait_ms)

    def established(self) -> list[int]:
        return [group_id for group_id, watched in self.watched.items() if watched.established]

    def _note_beginning(self, watched: Watched, origin: int | None, now_ms: int, wait_ms: int) -> None:
        if now_ms - watched.since_ms < wait_ms or len(watched.cells) < _CELLS_PASSED:
            return
        group, large_since_ms = watched.group, watched.large_since_ms
        if large_since_ms is not None and now_ms - large_since_ms >= wait_ms:
            watched.established = True
        if watched.introduced or (origin is None and not watched.established):
            return
        watched.introduced = True
        if origin is None:
            if (large_since_ms or 0) > self.quiet_until_ms:
                summary = f"Group {group.id} formed: {group.size} users move together"
                self._tell("formed", group, summary, watched.since_ms, now_ms + wait_ms, {})
        elif (parent := self.watched.get(origin)) and parent.small_since_ms is None:
            summary = f"Group {parent.group.id} split: {group.size} users go their own way as {group.id}"
            extra = {"split_from": parent.group.id, "remaining": parent.group.size}
            self._tell("split", group, summary, watched.since_ms, now_ms + wait_ms, extra)

    def _note_end(self, watched: Watched, heir: Group | None, since_ms: int, until_ms: int) -> None:
        group = watched.group
        if heir:
            summary = f"Group {group.id} dissolved: most of its users now move with {heir.id}"
        else:
            summary = f"Group {group.id} of up to {watched.peak} users dissolved"
        extra = {"peak_size": watched.peak, "joined": heir.id if heir else None}
        self._tell("dissolved", group, summary, since_ms, until_ms, extra)

    def _tell(
        self, change: str, group: Group, summary: str, since_ms: int, until_ms: int, extra: Json
    ) -> None:
        facts = msgspec.structs.asdict(group)
        evidence = {"change": change, "group": facts.pop("id"), **facts, **extra}
        cells, place = group.path[-1:], f", near cell {group.path[-1]}."
        self.notices.append(
            Notice(f"{group.id} {change}", cells, summary + place, since_ms, until_ms, evidence)
        )


def _follow(watched: Watched, group: Group, large: int, now_ms: int) -> None:
    watched.group, watched.small_since_ms = group, None
    watched.peak = max(watched.peak, group.size)
    watched.cells = list(dict.fromkeys([*watched.cells, *group.path]))[:_CELLS_PASSED]
    if group.size < large:
        watched.large_since_ms = None
    elif watched.large_since_ms is None:
        watched.large_since_ms = now_ms
