"""The demo: a simulation, played through the engine with no broker."""

import sys
from contextlib import ExitStack
from time import monotonic, sleep

from ranwatch.console.exporters.console_metrics import ConsoleCollector
from ranwatch.console.exporters.metrics import SnapshotCollector
from ranwatch.console.server import CannotListen, serve, service_routes, url_of
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.incident_printer import print_incidents
from ranwatch.console.terminal.notes import note, progress
from ranwatch.console.web.actions import action_routes
from ranwatch.console.web.history import HistoryStore
from ranwatch.console.web.live import page_routes
from ranwatch.console.web.replay_input import ReplayInput
from ranwatch.console.web.state import PageState
from ranwatch.core.calendar import epoch_ms
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.producers.simulator.simulation import Simulation
from ranwatch.streams.history import history_frame
from ranwatch.streams.incidents.incident import worst_first
from ranwatch.streams.replay import Replay, Step
from ranwatch.streams.reports import Snapshot

PLAYING_S = 120
"""How long it takes to show everything from the first fault on."""
REFRESH_S = 0.5
_FAULTS_NAMED = 4


class DemoRun:
    """Plays a simulation through the engine, to the terminal and the page."""

    def __init__(self, simulation: Simulation, settings: Settings) -> None:
        self._simulation = simulation
        self._settings = settings
        self._replay = Replay(
            settings, Inventory(simulation.cells, simulation.maintenance, settings.calendar)
        )
        self._printer = AlertPrinter(settings.timezone)
        self._state = PageState()
        self._state.set_inventory(self._replay.inventory)
        self._history: HistoryStore | None = None
        # The server's threads read this, and never the engine while it works.
        self._snapshot = Snapshot()
        self._faults = [
            event
            for check in simulation.truth.get("checks", [])
            for event in check.get("alerts", {}).get("events", [])
            if "cell" in event
        ]
        self._faults.sort(key=lambda fault: epoch_ms(fault["start"]))

    def serve(self, host: str, port: int) -> None:
        state, console = self._state, self._settings.console
        state.set_fact("simulated", True)
        collectors = [SnapshotCollector(lambda: self._snapshot), ConsoleCollector(state)]
        name = console.public_name
        with ExitStack() as stack:
            self._history = stack.enter_context(HistoryStore())
            routes = [
                *page_routes(state, self._history),
                *action_routes(state, ReplayInput(self._replay, state), console, host),
                *service_routes(collectors, lambda: True, lambda: True),
            ]
            try:
                bound = stack.enter_context(serve(host, port, routes, name))
            except CannotListen:
                bound = stack.enter_context(serve(host, 0, routes, name))
                note(f"Port {port} is not free, so the demo takes {bound}.")
            address = url_of(host, bound)
            note(f"The live map is at {address} and the metrics are at {address}metrics")
            self.play(paced=True)
            note(f"The simulation is over. The page stays at {address} until you press Ctrl-C.")
            while True:
                sleep(60)

    def play(self, paced: bool) -> None:
        """Even if `paced`, it runs at full speed until the first fault, while the monitors learn."""
        simulation = self._simulation
        self._announce()
        reached_ms = min((epoch_ms(fault["start"]) for fault in self._faults), default=simulation.start_ms)
        playing_ms = max(1, simulation.end_ms - reached_ms)
        due_s, refreshed_s = monotonic(), 0.0
        with progress("Simulating", playing_ms) as advance:
            for batch in simulation.batches:
                step = self._replay.feed_together(dict(batch.items()))
                self._show(step)
                times_ms = [records["time_ms"][-1] for records in batch.values() if records.height]
                played_ms = max([reached_ms, *times_ms]) - reached_ms
                reached_ms += played_ms
                advance(played_ms)
                if paced and (step.alerts or monotonic() - refreshed_s > REFRESH_S):
                    self._refresh()
                    refreshed_s = monotonic()
                if paced:
                    sleep(max(0, due_s + PLAYING_S * played_ms / playing_ms - monotonic()))
                due_s = monotonic()
            self._show(self._replay.finish())
        if paced:
            self._refresh()
        # A pipe gets the alerts alone.
        if sys.stdout.isatty():
            print_incidents(worst_first(self._state.present.incidents()))

    def _announce(self) -> None:
        note(f"Simulating {self._simulation.cells.height} cells. The monitors learn them first.")
        if self._faults:
            local = self._settings.calendar.local
            script = ", ".join(
                f"cell {fault['cell']} at {local(epoch_ms(fault['start'])).isoformat()}"
                for fault in self._faults[:_FAULTS_NAMED]
            )
            more = " and more" if len(self._faults) > _FAULTS_NAMED else ""
            note(f"Faults that the monitors are not told of: {script}{more}.")

    def _show(self, step: Step) -> None:
        self._printer.print(step.alerts)
        self._state.add_events(step.alerts)
        if self._history:
            self._history.add(history_frame(step.readings))

    def _refresh(self) -> None:
        self._snapshot = self._replay.snapshot()
        self._state.set_run(self._replay)
        if self._history:
            self._history.flush()
            self._state.set_fact("history", {"kpis": self._history.kpis()})
