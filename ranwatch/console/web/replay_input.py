"""The page's writes in the demo, which has no broker."""

from dataclasses import dataclass, field
from threading import Lock

import polars as pl

from ranwatch.console.web.state import PageState
from ranwatch.core.feedback import Feedback
from ranwatch.core.inventory import Inventory
from ranwatch.streams.incidents.maintenance import Maintenance, Scope, with_maintenance_ended
from ranwatch.streams.replay import Replay


@dataclass(frozen=True)
class ReplayInput:
    """Puts what the operator says into a running replay's inventory. "Now" is the time of the data."""

    replay: Replay
    state: PageState
    _lock: Lock = field(default_factory=Lock)

    def now_ms(self) -> int:
        return self.state.reached_ms()

    def send_feedback(self, feedback: Feedback) -> None:
        with self._lock:
            inventory = self.replay.inventory
            others = [one for one in inventory.feedback if one.key != feedback.key]
            self._use(inventory.changed(feedback=[*others, feedback]))

    def start_maintenance(self, maintenance: Maintenance) -> None:
        with self._lock:
            inventory = self.replay.inventory
            self._use(inventory.changed(maintenance=pl.concat([inventory.maintenance, maintenance.row()])))

    def end_maintenance(self, scope: Scope, name: str) -> None:
        with self._lock:
            inventory = self.replay.inventory
            rows = with_maintenance_ended(inventory.maintenance, scope, name, self.now_ms())
            self._use(inventory.changed(maintenance=rows.filter(pl.col("end_ms") > pl.col("start_ms"))))

    def _use(self, inventory: Inventory) -> None:
        self.replay.inventory = inventory
        self.state.set_inventory(inventory)
