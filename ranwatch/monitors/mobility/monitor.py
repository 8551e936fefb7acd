"""Finds the users who move together, from the SINR that they report."""

from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Ints
from ranwatch.models.mobility.distances import MIN_STEPS
from ranwatch.models.mobility.entries import NONE
from ranwatch.monitors.base import Assessment, Gauge, Json, Monitor, Status, Window
from ranwatch.monitors.mobility.changes import Changes, Moves
from ranwatch.monitors.mobility.feed_gaps import FeedGaps
from ranwatch.monitors.mobility.grouping import Grouping, GroupingStep
from ranwatch.monitors.mobility.groups import Group, describe
from ranwatch.monitors.mobility.settings import MobilitySettings
from ranwatch.monitors.mobility.tensor import SlidingTensor

_USER = np.dtype(
    [("static", bool), ("group", np.int64), ("place", np.int32), ("former", np.int64), ("left_ms", np.int64)]
)
"""`place` is a neighbourhood. `former` is the established group that the user left at `left_ms`."""
_NEWCOMER = np.array((False, NONE, NONE, NONE, 0), _USER)
_GROUPS_IN_VIEW = 200
_FEWEST_LOST, _LOST_SHARE = 5, 1 / 3
_QUIET_WINDOWS_AFTER_A_LOSS = 5
_FEWEST_SAMPLED = 8
"""In a sample, fewer users than this do not show that a group is large."""


class MobilityState(msgspec.Struct):
    """The users' recent SINR, their groups, and the changes that are being watched."""

    tensor: SlidingTensor | None = None
    users: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, _USER))
    """By the tensor's user numbers."""
    grouping: Grouping = msgspec.field(default_factory=Grouping)
    groups: dict[int, Group] = {}
    changes: Changes = msgspec.field(default_factory=Changes)
    gaps: FeedGaps = msgspec.field(default_factory=FeedGaps)
    steps_seen: int = 0
    steps_unjudged: int = 0
    """Steps in a row in which no user had reported often enough to be judged."""
    dropped_reports: int = 0
    overloaded: bool = False


class _Everything:
    def __contains__(self, subject: object) -> bool:
        return True


class MobilityMonitor(Monitor[MobilityState, MobilitySettings]):
    """Groups users by the course of their SINR, and tells when a large group changes."""

    name = "mobility"
    stream = "sinr"
    topic = "groups"
    settings_type = MobilitySettings
    state_type = MobilityState

    def assess(self, window: Window) -> Assessment:
        if window.records.is_empty():
            return Assessment()
        state, settings = self.state, self.settings
        tensor = self._slide(window)
        before, groups_before = state.users["group"].copy(), state.groups
        movers = self._set_aside_static(tensor)
        if len(movers):
            state.groups = self._group(tensor, movers)
        else:
            state.groups, state.grouping.neighbourhoods = {}, []

        moves = self._recent_moves(before, tensor)
        large, wait_ms, doubtful = settings.large_group, tensor.span_ms // 2, state.gaps.doubtful_until_ms
        if (share := state.gaps.sample_share) < 1:
            large = max(large, round(_FEWEST_SAMPLED / share))
            moves = {move: round(users / share) for move, users in moves.items()}
        state.changes.update(state.groups, moves, large, window.end_ms, wait_ms, doubtful)
        findings = [notice.finding for notice in state.changes.notices]
        return Assessment(findings, _Everything(), changed=state.groups != groups_before)

    def _slide(self, window: Window) -> SlidingTensor:
        state, settings = self.state, self.settings
        steps = max(MIN_STEPS, round(1000 * settings.window_s / window.length_ms))
        layout, tensor = (steps, window.length_ms, settings.floor_db), state.tensor
        if (
            tensor is None
            or (tensor.steps, tensor.step_ms, tensor.floor_db) != layout
            or not 0 < window.end_ms - tensor.end_ms < tensor.span_ms
        ):
            tensor = self._start_over(SlidingTensor.empty(*layout, window.start_ms))
        passed = (window.end_ms - tensor.end_ms) // tensor.step_ms
        for neighbourhood in state.grouping.neighbourhoods:
            neighbourhood.model = neighbourhood.model and neighbourhood.model.shifted(passed)
        # A group that the feed hid is found again within this time.
        doubt_ms = tensor.span_ms // 2 + round(1000 * settings.refit_s)
        records = state.gaps.filled(window, tensor, state.users["static"], doubt_ms)
        dropped = tensor.push(records, window.end_ms, settings)
        state.dropped_reports += dropped
        state.overloaded = dropped > 0
        state.steps_seen = min(state.steps_seen + 1, steps)
        state.users = np.append(state.users, np.full(len(tensor.users) - len(state.users), _NEWCOMER))
        self._forget_departed(tensor)
        if state.gaps.note_sample(window.sample_share, steps):
            state.changes = Changes(quiet_until_ms=tensor.end_ms + 2 * tensor.span_ms)
        return tensor

    def _forget_departed(self, tensor: SlidingTensor) -> None:
        """Users at rest do not leave together. If many seem to, the feed has lost users or changed their ids,
        and the groups that go and come back with them are not reported."""
        state, departed = self.state, tensor.drop_departed()
        static = state.users["static"]
        if static[departed].sum() >= max(_FEWEST_LOST, _LOST_SHARE * static.sum()):
            quiet_until_ms = tensor.end_ms + _QUIET_WINDOWS_AFTER_A_LOSS * tensor.span_ms
            state.changes = Changes(quiet_until_ms=quiet_until_ms)
        state.users[departed] = _NEWCOMER

    def _start_over(self, tensor: SlidingTensor) -> SlidingTensor:
        """Empties the window. What became of the groups is unknown, so no change is reported."""
        state = self.state
        state.tensor, state.users, state.steps_seen = tensor, np.zeros(0, _USER), 0
        state.grouping = Grouping(next_id=state.grouping.next_id, fits=state.grouping.fits)
        # A group is whole only after a fit on a full window.
        state.changes = Changes(quiet_until_ms=tensor.end_ms + 3 * tensor.span_ms // 2)
        return tensor

    def _set_aside_static(self, tensor: SlidingTensor) -> Ints:
        """Returns the movers. Users with too short a past are neither."""
        users = self.state.users
        judged = np.flatnonzero(tensor.known.sum(axis=1) >= MIN_STEPS)
        self.state.steps_unjudged = 0 if len(judged) else self.state.steps_unjudged + 1
        static = tensor.at_rest(judged, self.settings.still_db)
        users["static"][judged] = static
        moving = np.zeros(len(users), bool)
        moving[judged[~static]] = True
        users["group"][~moving] = users["place"][~moving] = NONE
        return np.flatnonzero(moving)

    def _group(self, tensor: SlidingTensor, movers: Ints) -> dict[int, Group]:
        users, slices = self.state.users, tensor.slices(movers)
        step = GroupingStep(self.state.grouping, self.settings, slices, tensor.end_ms)
        users["group"][movers], users["place"][movers] = step.run(
            users["group"][movers], users["place"][movers]
        )
        return describe(tensor, slices, users["group"][movers], self.state.gaps.sample_share)

    def _recent_moves(self, groups_before: Ints, tensor: SlidingTensor) -> Moves:
        users = self.state.users
        left = (groups_before != users["group"]) & np.isin(groups_before, self.state.changes.established())
        users["former"][left], users["left_ms"][left] = groups_before[left], tensor.end_ms
        stale = (users["former"] == users["group"]) | (users["left_ms"] < tensor.end_ms - 2 * tensor.span_ms)
        users["former"][stale] = NONE
        return Counter(users[["former", "group"]][users["former"] != NONE].tolist())

    def current(self) -> Mapping[str, Json]:
        return {group.id: msgspec.structs.asdict(group) for group in self.state.groups.values()}

    def tables(self) -> Mapping[str, pl.DataFrame]:
        state = self.state
        ids = state.tensor.users.ids if state.tensor else pl.Series(dtype=pl.String)
        names = {number: group.id for number, group in state.groups.items()} | {NONE: "ungrouped"}
        group = pl.Series(state.users["group"]).replace_strict(names, return_dtype=pl.String)
        group = group.scatter(np.flatnonzero(state.users["static"]), "static")
        return {"groups": pl.DataFrame({"ue_id": ids, "group": group}).drop_nulls("ue_id").sort("ue_id")}

    def view(self) -> Json:
        largest = sorted(self.state.groups.values(), key=lambda group: -group.size)[:_GROUPS_IN_VIEW]
        users = self._user_counts()
        groups = [msgspec.structs.asdict(group) for group in largest]
        return {"groups": groups, "static": users["static"], "ungrouped": users["ungrouped"]}

    def status(self) -> Status:
        state, grouping = self.state, self.state.grouping
        fitted = [each for each in grouping.neighbourhoods if each.residuals]
        rank = max((each.model.rank for each in fitted if each.model), default=0)
        residual = sum(each.residuals[-1] for each in fitted) / max(len(fitted), 1)
        gauges = [
            Gauge("mobility_groups", "Groups of users who move together.", len(state.groups)),
            Gauge("mobility_neighbourhoods", "Neighbourhoods with a CP model.", len(fitted)),
            Gauge("mobility_rank", "The highest CP rank of any neighbourhood.", rank),
            Gauge("mobility_residual_ratio", "The mean share of energy that the models miss.", residual),
            Gauge("mobility_dropped_reports", "Reports left out for lack of room.", state.dropped_reports),
            Gauge("mobility_unsampled_users", "Ungrouped users left out of recent fits.", grouping.unsampled),
            *(
                Gauge("mobility_refits", "CP fits so far.", grouping.fits.get(cause, 0), {"cause": cause})
                for cause in ("new", "drift", "interval")
            ),
            *(
                Gauge("mobility_users", "Users being followed.", count, {"state": name})
                for name, count in self._user_counts().items()
            ),
        ]
        learnt = state.steps_seen / state.tensor.steps if state.tensor else 0.0
        return Status(learnt, self._note(), gauges)

    def _user_counts(self) -> dict[str, int]:
        state = self.state
        present = int(state.tensor.users.in_use.sum()) if state.tensor else 0
        static, grouped = int(state.users["static"].sum()), int((state.users["group"] != NONE).sum())
        return {"grouped": grouped, "static": static, "ungrouped": present - static - grouped}

    def _note(self) -> str:
        state, tensor = self.state, self.state.tensor
        if state.overloaded:
            return (
                "Some users are not followed for lack of room. Raise mobility.max_users or split the region."
            )
        if tensor and state.steps_unjudged >= tensor.steps:
            return (
                "No user reports often enough above the SINR floor to be grouped. "
                "Raise mobility.window_s or lower mobility.floor_db."
            )
        if (share := state.gaps.sample_share) < 1:
            return f"Only {share:.0%} of the users are followed while reports wait, so sizes are estimates."
        if state.grouping.unsampled:
            return "Some cells have more ungrouped movers than a fit takes, so new groups are found late."
        return ""
