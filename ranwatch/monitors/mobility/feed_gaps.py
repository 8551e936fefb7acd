"""Keeps a feed that is behind, or sampled, from looking like a change of mobility."""

import msgspec
import numpy as np
import polars as pl

from ranwatch.core.arrays import Flags
from ranwatch.monitors.base import Window
from ranwatch.monitors.mobility.tensor import SlidingTensor

_BEST_CELLS = 2
_HARMLESS_SHARE = 0.25
"""A gap shorter than this share of the tensor's span neither loses users nor breaks up a group."""
_SHARE_JUMP = 1.25


class FeedGaps(msgspec.Struct):
    """Where and when the feed has not shown every user."""

    heard_with: dict[str, list[str]] = {}
    """By cell whose feed is behind: the cells that its users heard when it stopped, itself included."""
    silent_since_ms: dict[str, int] = {}
    """By cell whose feed is behind."""
    doubtful_until_ms: dict[str, int] = {}
    """By cell. Groups that come or go near it may only be the feed's doing."""
    sample_shares: list[float] = []
    """The window's `sample_share` in each of the last steps, for as long as a silent user is kept."""

    @property
    def sample_share(self) -> float:
        """The share of all users that the tensor holds."""
        return max(self.sample_shares, default=1.0)

    def note_sample(self, share: float, steps: int) -> bool:
        """Returns whether so many users leave or join the sample that groups will seem to change."""
        before = self.sample_shares or [share]
        self.sample_shares = [*self.sample_shares, share][-(steps // 2) :]
        return max(*before, share) > _SHARE_JUMP * min(*before, share)

    def filled(self, window: Window, tensor: SlidingTensor, static: Flags, doubt_ms: int) -> pl.DataFrame:
        """The window's reports, in which users at rest still hear the cells whose feed is behind.

        Movers get no such stand-in. All members of a group lack the same cells, so they still compare well.
        Cells stay doubtful for `doubt_ms` after their feed is back.
        """
        if not (window.unknown or self.heard_with or self.doubtful_until_ms):
            return window.records
        silent = window.unknown.difference(window.records["cell_id"].unique())
        behind = tensor.last_heard(silent)
        self._note_silent(silent, tensor, behind)
        self.silent_since_ms = {
            cell: self.silent_since_ms.get(cell, window.start_ms) for cell in self.heard_with
        }
        begun_by_ms = window.end_ms - _HARMLESS_SHARE * tensor.span_ms
        lasting = [
            self.heard_with[cell]
            for cell, since_ms in self.silent_since_ms.items()
            if since_ms <= begun_by_ms
        ]
        self.doubtful_until_ms = {
            cell: end_ms for cell, end_ms in self.doubtful_until_ms.items() if end_ms > window.end_ms
        } | {cell: window.end_ms + doubt_ms for near in lasting for cell in near}
        held = tensor.last_reports(behind & static[:, None])
        return pl.concat([window.records[:, held.columns], held], how="vertical_relaxed")

    def _note_silent(self, silent: frozenset[str], tensor: SlidingTensor, behind: Flags) -> None:
        self.heard_with = {cell: near for cell, near in self.heard_with.items() if cell in silent}
        # A cell that its users had all but left hides nobody.
        user, slot = np.nonzero(behind[:, :_BEST_CELLS])
        cell, names = tensor.cells[user, -1, slot].astype(np.int64), tensor.heard_cells.names
        pairs = (cell[:, None] * len(names) + tensor.cells[user, -1])[tensor.levels[user, -1] > 0]
        known = set(self.heard_with)
        for pair in np.unique(pairs).tolist():
            one, other = (str(names[number]) for number in divmod(pair, len(names)))
            if one not in known:
                self.heard_with.setdefault(one, []).append(other)
