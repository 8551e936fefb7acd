"""When a large group forms, splits or dissolves.

A group is *established* once it has been large for half a window and has passed through three cells. It
*dissolves* once it has been under half of large for as long. The gap in size and the wait stop flapping.
The three cells keep out users at rest whose SINR jumps together because a cell was switched.

On a poor feed a convoy falls into parts, or is lost and found again under a new id. So a group is not
reported while it takes the route of a known one, and one whose users go on under a new id has not dissolved.
"""

from collections.abc import Container, Mapping

import msgspec

from ranwatch.models.mobility.entries import NONE
from ranwatch.monitors.base import Finding, Json
from ranwatch.monitors.mobility.groups import Group

Moves = Mapping[tuple[int, int], int]
"""Users who left an established group lately, counted by that group and their present one."""

_CELLS_PASSED = 3


class WatchedGroup(msgspec.Struct):
    """A group that is at least half large, or an established one that was."""

    group: Group
    """The group when it last had at least half of the large size."""
    since_ms: int
    peak: int = 0
    cells: list[str] = []
    large_since_ms: int | None = None
    small_since_ms: int | None = None
    established: bool = False
    introduced: bool = False
    """Its forming has been reported, or is known to be no change."""
    doubted_ms: int | None = None
    """When it was last near a cell whose feed was behind."""

    def doubted_since(self, time_ms: int) -> bool:
        return self.doubted_ms is not None and self.doubted_ms >= time_ms


class ChangeNotice(msgspec.Struct, frozen=True):
    """A change that is repeated as a finding until `until_ms`."""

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
    """Follows the large groups from step to step, and makes notices of what lasts."""

    watched: dict[int, WatchedGroup] = {}
    notices: list[ChangeNotice] = []
    quiet_until_ms: int = 0
    """Groups found before this time are taken to have been there all along."""

    def update(
        self,
        groups: Mapping[int, Group],
        moves: Moves,
        large: int,
        now_ms: int,
        wait_ms: int,
        doubtful: Container[str] = (),
    ) -> None:
        """Groups that come or go near the `doubtful` cells are not reported."""
        self.notices = [notice for notice in self.notices if notice.until_ms > now_ms]
        sizeable = {group_id: group for group_id, group in groups.items() if 2 * group.size >= large}
        origins = {new: old for (old, new), n in moves.items() if new in groups and 2 * n > groups[new].size}
        for group_id, group in sizeable.items():
            _follow(self.watched.setdefault(group_id, WatchedGroup(group, now_ms)), group, large, now_ms)
        for watched in self.watched.values():
            if any(cell in doubtful for cell in watched.group.path):
                watched.doubted_ms = now_ms
        fading = {group_id: watched for group_id, watched in self.watched.items() if group_id not in sizeable}
        heirs = {group_id: _heir(group_id, watched.peak, moves) for group_id, watched in fading.items()}
        for group_id, watched in fading.items():
            if watched.small_since_ms is None:
                watched.large_since_ms, watched.small_since_ms = None, now_ms
            elif now_ms - watched.small_since_ms >= wait_ms:
                del self.watched[group_id]
                heir = heirs[group_id]
                self._note_end(watched, groups.get(heir), self.watched.get(heir), now_ms + wait_ms)
        for group_id in sorted(sizeable.keys() - heirs.values()):
            self._note_beginning(self.watched[group_id], origins.get(group_id), now_ms, wait_ms)

    def established(self) -> list[int]:
        return [group_id for group_id, watched in self.watched.items() if watched.established]

    def _note_beginning(self, watched: WatchedGroup, origin: int | None, now_ms: int, wait_ms: int) -> None:
        if now_ms - watched.since_ms < wait_ms or len(watched.cells) < _CELLS_PASSED:
            return
        group, large_since_ms = watched.group, watched.large_since_ms
        if large_since_ms is not None and now_ms - large_since_ms >= wait_ms:
            watched.established = True
        if watched.introduced or (origin is None and not watched.established):
            return
        if any(other.introduced and _share_a_way(group, other.group) for other in self.watched.values()):
            return
        watched.introduced = True
        if watched.doubted_since(watched.since_ms):
            return
        if origin is None:
            if (large_since_ms or 0) > self.quiet_until_ms:
                summary = f"Group {group.id} formed: {group.size} users move together"
                self._tell("formed", group, summary, watched.since_ms, now_ms + wait_ms, {})
        elif (parent := self.watched.get(origin)) and parent.small_since_ms is None:
            summary = f"Group {parent.group.id} split: {group.size} users go their own way as {group.id}"
            extra = {"split_from": parent.group.id, "remaining": parent.group.size}
            self._tell("split", group, summary, watched.since_ms, now_ms + wait_ms, extra)

    def _note_end(
        self, watched: WatchedGroup, heir: Group | None, watched_heir: WatchedGroup | None, until_ms: int
    ) -> None:
        group, since_ms = watched.group, watched.small_since_ms or 0
        if not (watched.established and watched.introduced):
            return
        if watched_heir and not watched_heir.introduced:
            watched_heir.established = watched_heir.introduced = True
            return
        if watched.doubted_since(since_ms):
            return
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
            ChangeNotice(f"{group.id} {change}", cells, summary + place, since_ms, until_ms, evidence)
        )


def _heir(group_id: int, peak: int, moves: Moves) -> int:
    """The group that most of this one's users are in now, or NONE."""
    return next((new for (old, new), users in moves.items() if old == group_id and 2 * users > peak), NONE)


def _share_a_way(one: Group, other: Group) -> bool:
    return one.path[-1] in other.path[-_CELLS_PASSED:] or other.path[-1] in one.path[-_CELLS_PASSED:]


def _follow(watched: WatchedGroup, group: Group, large: int, now_ms: int) -> None:
    watched.group, watched.small_since_ms = group, None
    watched.peak = max(watched.peak, group.size)
    watched.cells = list(dict.fromkeys([*watched.cells, *group.path]))[:_CELLS_PASSED]
    if group.size < large:
        watched.large_since_ms = None
    elif watched.large_since_ms is None:
        watched.large_since_ms = now_ms
