"""When a cell counts as suspect, as out of service, and as back.

well -> suspect   Some evidence fits a fault. Nothing more is learnt about the cell.
suspect -> out    The evidence reaches the threshold.
out -> well       It serves users again, and evidence of health has built up in the same way.
"""

from enum import IntEnum

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Hashes, Ints
from ranwatch.core.columns import Columns, column
from ranwatch.monitors.sleeping_cells.arrays import NO_CELL, per_cell
from ranwatch.monitors.sleeping_cells.baselines import ServiceBaselines
from ranwatch.monitors.sleeping_cells.evidence import DEAD, WEAK, Ledgers, Sum, fits_fault, weigh
from ranwatch.monitors.sleeping_cells.reports import PASSED_OVER_DB, Conditions, UserReports
from ranwatch.monitors.sleeping_cells.tracks import Tracks
from ranwatch.monitors.sleeping_cells.users import distinct, sketch

_SCORED_NATS = 4.5
"""A z of 3. Less is chance, and scores nothing."""
_SUSPECT_NATS = 6
_RECOVERED_NATS = 12
_REFUSED_USERS = 12
_REFUSED_SHARE = 0.15
"""Of the users that a cell would have served, at least so many must hear it well above their own."""
_REFUSAL_MEMORY_WINDOWS = 200
_UNREPORTED_USERS = 5
_BUSY_USERS = 6
"""Users per window that a cell must have had for its silence alone to mean anything."""


class ServiceFault(IntEnum):
    """Mildest first. While a cell is out its fault only worsens, so that the severity does not flap."""

    NONE = 0
    WEAKENED = 1
    """It serves less of its area, and is heard less."""
    REFUSING = 2
    """Users hear it well above their own cell, yet it serves none."""
    SILENT = 3
    """It has all but stopped serving and being heard."""


def _refused_cells(reports: UserReports, previous: Tracks) -> tuple[Ints, Hashes]:
    """The cells that users hear well above their own, and those users."""
    rows = reports.passed_over.nonzero()[0]
    cell, (serving, neighbour) = reports.passed_over.take(rows), previous.cells[:2].take(rows, axis=1)
    # A user who hears it so for the first time may be about to be handed over to it.
    lead_db = previous.level_db[1].take(rows) - previous.level_db[0].take(rows)
    cell *= (serving == NO_CELL) | (serving == cell) | ((neighbour == cell) & (lead_db >= PASSED_OVER_DB))
    return cell, reports.user.take(rows)


class Verdicts(Columns):
    """All by cell."""

    ledgers: Ledgers = msgspec.field(default_factory=Ledgers)
    fault: Ints = column(np.int8, 0)
    since_ms: Ints = column(np.int64, 0)
    """When the fault began; without one, the end of the last window in which the cell served."""
    score: Floats = column(np.float32, 0)
    """In nats. While a cell is out, the highest so far."""
    recovery: Floats = column(np.float32, 0)
    """Evidence of health from its area and its audience."""
    traffic_recovery: Floats = column(np.float32, 0)
    recent_users: Floats = column(np.float32, 0)
    """Per window, up to its last service."""
    missed_users: Floats = column(np.float32, 0)
    """Those that it would have served since its last service."""
    refused: Hashes = column(np.uint64, 0)
    """A sketch of the users who heard it well above their own cell since its last service."""
    usual_refusals: Floats = column(np.float32, 0)
    """Such users per window while it serves, as fading, handover offsets and other carriers cause."""
    excess_refusals: Floats = column(np.float32, 0)
    """Those far beyond the usual. `refused` is emptied when this falls to zero."""
    most_left: Floats = column(np.float32, 0)
    """The most users who turned up at other cells in one window since its last service."""
    back_ms: Ints = column(np.int64, 0)
    """While it is out: when the evidence of health began to build up."""

    @property
    def suspect(self) -> Flags:
        return (self.score >= _SUSPECT_NATS) | self.fault.astype(np.bool_)

    @property
    def silent(self) -> Flags:
        silent: Flags = self.fault == ServiceFault.SILENT.value
        return silent

    @property
    def unreported(self) -> Flags:
        """Its reports are overdue, whether by a fault or by a gap in its feed."""
        return self.missed_users >= _UNREPORTED_USERS

    def clear(self, cells: Flags, now_ms: int) -> None:
        """Drop the faults of these cells and the evidence against them, but keep what is usual for them."""
        usual = self.recent_users.copy(), self.usual_refusals.copy()
        self.reset(cells.nonzero()[0])
        self.recent_users, self.usual_refusals = usual
        self.since_ms[cells] = now_ms

    def update(
        self,
        sums: Floats,
        sketches: Hashes,
        reports: UserReports,
        tracks: Tracks,
        feed: ServiceBaselines,
        conditions: Conditions,
    ) -> dict[int, int]:
        """Take one window's sums and sketches, shaped as a ledger's. Returns when each recovery began."""
        span_ms, threshold_nats = conditions.span_ms, conditions.alert_z**2 / 2
        was_out, served = self.fault != ServiceFault.NONE.value, sums[Sum.SERVED, DEAD] > 0
        self.ledgers.add(sums, sketches, span_ms[0])
        scores = self._weigh_ledgers(was_out, conditions, threshold_nats)
        refusal, silence = self._since_last_service(
            sums[:, DEAD], reports, tracks, ~conditions.feed_unknown, feed.windows, threshold_nats
        )
        by_fault = np.array([scores[WEAK], refusal, np.maximum(scores[DEAD], silence * feed.is_bare)])
        by_fault[:, NO_CELL] = 0
        self.score = np.maximum(by_fault.max(axis=0), self.score * was_out)
        np.putmask(self.since_ms, served & ~was_out, span_ms[1])

        proven = by_fault >= threshold_nats
        if np.count_nonzero(proven):
            self._convict(proven, np.where(scores >= threshold_nats, self.ledgers.since_ms, 0), was_out)
        out = was_out.nonzero()[0]
        return self._release(out, sums, sketches, feed, span_ms) if len(out) else {}

    def _weigh_ledgers(self, was_out: Flags, conditions: Conditions, threshold_nats: float) -> Floats:
        """Empty the ledgers that show no fault. Returns their scores, shape (2, cells)."""
        nats, feed_unknown = weigh(self.ledgers.sums, self.ledgers.sketches), conditions.feed_unknown
        total = nats.total
        kept, scores = total > 0, np.zeros(total.shape, np.float32)
        kept[WEAK] &= ~feed_unknown
        if np.count_nonzero(telling := total >= _SCORED_NATS):
            fits = telling & fits_fault(self.ledgers.sums, nats)
            # Much evidence that fits no fault is a change in the network, and would hide a later fault.
            kept &= fits | (total < 4 * threshold_nats)
            unsupported = conditions.as_strong_as_ever & (nats.step[WEAK] == 0)
            unsupported |= conditions.in_moving_crowd & (nats.share[WEAK] < _SUSPECT_NATS)
            kept[WEAK] &= ~(unsupported & (total[WEAK] > 2 * threshold_nats))
            scores = np.maximum(nats.capped(total, feed_unknown), 0) * fits
            scores[WEAK] *= ~(feed_unknown | unsupported)
        kept[WEAK] |= was_out
        self.ledgers.keep(kept)
        return scores

    def _since_last_service(
        self,
        sums: Floats,
        reports: UserReports,
        previous: Tracks,
        delivered: Flags,
        windows: int,
        threshold_nats: float,
    ) -> tuple[Floats, Floats]:
        """Scores for the two faults that leave nothing in the ledgers.

        A refusing cell is heard as usual. And in a feed with neither locations nor neighbours, all that shows
        is a busy cell that stops at once, and whose users turn up at other cells. The usual counts are kept
        for all users, since the share that is sampled can change.
        """
        served, share, cells = sums[Sum.SERVED] > 0, reports.sample_share, len(delivered)
        busy, idle = delivered & served, delivered & ~served & (self.recent_users > 0)
        refused_by, user = _refused_cells(reports, previous)
        refusals, rate = per_cell(refused_by, cells), 1 / min(windows, _REFUSAL_MEMORY_WINDOWS)
        self.recent_users += busy * (sums[Sum.SERVED] / share - self.recent_users) / 2
        self.usual_refusals += busy * (refusals / share - self.usual_refusals) * rate
        if not np.count_nonzero(idle):
            self.most_left[:] = self.missed_users[:] = self.excess_refusals[:] = self.refused[:] = 0
            return np.zeros(cells, np.float32), np.zeros(cells, np.float32)

        left = per_cell(previous.cells[0], cells, previous.cells[0] != reports.serving)
        self.most_left = idle * np.maximum(self.most_left, left / share)
        self.missed_users = idle * (self.missed_users + sums[Sum.SERVED_EXPECTED])
        # The expected traffic fades during a long gap in the cell's feed.
        expected = np.maximum(sums[Sum.SERVED_EXPECTED], share * self.recent_users / 2)
        allowed = 2 * share * self.usual_refusals + _REFUSED_SHARE * expected
        self.excess_refusals = idle * np.maximum(self.excess_refusals + refusals - allowed, 0)
        self.refused = (self.excess_refusals > 0) * (self.refused | sketch(refused_by, cells, user[None])[0])
        refused = np.minimum(distinct(self.refused), self.excess_refusals)
        refusal = np.minimum(refused * (threshold_nats / _REFUSED_USERS), self.missed_users)
        moved = (share * self.recent_users >= _BUSY_USERS) & (self.most_left >= self.recent_users / 2)
        return refusal, moved * self.missed_users / 2

    def _convict(self, proven: Flags, ledger_since_ms: Ints, was_out: Flags) -> None:
        worst = (proven * np.arange(1, len(ServiceFault))[:, None]).max(axis=0)
        self.fault = np.maximum(self.fault, worst).astype(np.int8)
        began_ms = np.where(ledger_since_ms[DEAD] > 0, ledger_since_ms[DEAD], ledger_since_ms[WEAK])
        np.copyto(self.since_ms, began_ms, where=(began_ms > 0) & ~was_out)

    def _release(
        self, out: Ints, sums: Floats, sketches: Hashes, feed: ServiceBaselines, span_ms: tuple[int, int]
    ) -> dict[int, int]:
        nats = weigh(sums[:, :, out], sketches[:, :, out])
        # An audience may have moved for good during a long outage, whereas places stay.
        health = -(nats.share + nats.rsrp + (1 - 0.8 * feed.located_share) * nats.heard)[WEAK]
        self.recovery[out] = np.clip(self.recovery[out] + health, 0, _RECOVERED_NATS)
        # A weakened cell can have its usual traffic at a busy hour. A silent one cannot.
        health = -nats.traffic[DEAD if feed.is_bare else WEAK] * (self.fault[out] != ServiceFault.WEAKENED)
        self.traffic_recovery[out] = np.clip(self.traffic_recovery[out] + health, 0, _RECOVERED_NATS)
        recovery, serving = np.maximum(self.recovery, self.traffic_recovery), sums[Sum.SERVED, DEAD] > 0
        self.back_ms = (recovery > 0) * (self.back_ms + (serving & (self.back_ms == 0)) * span_ms[0])
        back = serving & (recovery >= _RECOVERED_NATS)
        ended_ms = {cell: int(self.back_ms[cell]) for cell in np.flatnonzero(back).tolist()}
        if ended_ms:
            self.clear(back, span_ms[1])
        return ended_ms
