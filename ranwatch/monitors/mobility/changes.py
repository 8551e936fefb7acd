"""When a large group forms, splits or dissolves.

A group is *established* once it has been large for half a window and has passed through three cells. It
*dissolves* once it has been under half of large for as long. The gap in size and the wait stop flapping.
The three cells keep out users at rest whose SINR jumps together because a cell was switched.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from ranwatch.models.mobility.slices import NONE, Indices
from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.mobility.groups import Group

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
        self,
        groups: Mapping[int, Group],
        ids: Indices,
        former: Indices,
        large: int,
        now_ms: int,
        wait_ms: int,
    ) -> None:
        """`ids` is each user's group, and `former` the established one that it left lately."""
        self.notices = [notice for notice in self.notices if notice.until_ms > now_ms]
        sizeable = {group_id: group for group_id, group in groups.items() if 2 * group.size >= large}
        for group_id, group in sizeable.items():
            watched = self.watched.setdefault(group_id, Watched(group, now_ms))
            _follow(watched, group, large, now_ms)
        for group_id, watched in list(self.watched.items()):
            if group_id in sizeable:
                self._note_beginning(
                    watched, former[ids == group_id] if not watched.introduced else None, now_ms, wait_ms
                )
                continue
            watched.large_since_ms = None
            if watched.small_since_ms is None:
                watched.small_since_ms = now_ms
            if now_ms - watched.small_since_ms >= wait_ms:
                del self.watched[group_id]
                if watched.established:
                    self._note_end(watched, groups, ids[former == group_id], now_ms + wait_ms)

    def established(self) -> list[int]:
        return [group_id for group_id, watched in self.watched.items() if watched.established]

    def _note_beginning(self, watched: Watched, origins: Indices | None, now_ms: int, wait_ms: int) -> None:
        if now_ms - watched.since_ms < wait_ms or len(watched.cells) < _CELLS_PASSED:
            return
        group, large_since_ms = watched.group, watched.large_since_ms
        if large_since_ms is not None and now_ms - large_since_ms >= wait_ms:
            watched.established = True
        if origins is None:
            return
        origin = _majority(origins)
        if origin != NONE:
            watched.introduced = True
            parent = self.watched.get(origin)
            if parent and parent.small_since_ms is None:
                summary = f"Group {parent.group.id} split: {group.size} users go their own way as {group.id}"
                extra = {"split_from": parent.group.id, "remaining": parent.group.size}
                self._tell("split", group, summary, watched.since_ms, now_ms + wait_ms, extra)
        elif watched.established and large_since_ms is not None:
            watched.introduced = True
            if large_since_ms > self.quiet_until_ms:
                summary = f"Group {group.id} formed: {group.size} users move together"
                self._tell("formed", group, summary, watched.since_ms, now_ms + wait_ms, {})

    def _note_end(
        self, watched: Watched, groups: Mapping[int, Group], now_in: Indices, until_ms: int
    ) -> None:
        group = watched.group
        heir = groups.get(_majority(now_in)) if 2 * len(now_in) >= group.size else None
        if heir:
            summary = f"Group {group.id} dissolved: most of its users now move with {heir.id}"
        else:
            summary = f"Group {group.id} of up to {watched.peak} users dissolved"
        extra = {"peak_size": watched.peak, "joined": heir.id if heir else None}
        self._tell("dissolved", group, summary, watched.small_since_ms or 0, until_ms, extra)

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


def _majority(ids: Indices) -> int:
    """The id that more than half share, or NONE."""
    middle = int(np.sort(ids)[len(ids) // 2]) if len(ids) else NONE
    return middle if 2 * np.count_nonzero(ids == middle) > len(ids) else NONE
