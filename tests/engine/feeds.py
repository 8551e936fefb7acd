"""Small feeds, and an engine with a monitor that does as it is told."""

import msgspec
import polars as pl

from ranwatch.core.calendar import HOUR_MS, epoch_ms
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.formats.times import LATEST_MS
from ranwatch.formats.validate import Checked
from ranwatch.monitors.base import Assessment, Finding, Monitor, Status
from ranwatch.streams.arrivals import ArrivalClock
from ranwatch.streams.engine.advice import AdviceBoard
from ranwatch.streams.engine.core import Engine, SavedEngine
from ranwatch.streams.engine.region import EngineSetup
from ranwatch.streams.engine.ticker import Ticker
from ranwatch.streams.routing import with_regions
from ranwatch.streams.state_codec import decode_state, encode_state
from ranwatch.streams.windows.closed import Tick

START_MS = epoch_ms("2026-03-02T00:00:00Z")
CELLS = [f"c{number}" for number in range(10)]


class Seen(msgspec.Struct):
    windows: list[tuple[int, int, list[list]]] = []
    history: list[tuple[int, int, list[list]]] = []
    missing: list[tuple[int, list[str]]] = []
    unknown: list[tuple[int, list[str]]] = []
    shares: list[float] = []
    dismissed: list[list[str]] = []


class Scripted(Monitor):
    """Remembers its windows. Under one user a cell is down, without a row unknown, and 666 raises."""

    state_type = Seen
    fire_after = 2

    def assess(self, window):
        start_ms, state = window.start_ms - START_MS, self.state
        if window.records.height:
            state.windows.append((start_ms, window.length_ms, [list(row) for row in window.records.rows()]))
        state.missing += [(start_ms, list(window.missing))] if window.missing else []
        state.unknown += [(start_ms, sorted(window.unknown))] if window.unknown else []
        state.shares.append(window.sample_share)
        if "users" not in window.records.columns:
            return Assessment()
        users = dict(window.records.select("cell_id", "users").drop_nulls().rows())
        if 666 in users.values():
            raise ValueError("subscriber-" + "1")
        findings = [
            Finding(
                "outage",
                cell,
                (cell,),
                "major" if count else "critical",
                f"{cell} is down.",
                window.start_ms,
            )
            for cell, count in users.items()
            if count < 1
        ]
        return Assessment(findings, set(users))

    def learn_history(self, window):
        rows = [list(row) for row in window.records.rows()]
        self.state.history.append((window.start_ms - START_MS, window.length_ms, rows))

    def dismiss(self, cells, start_ms, end_ms):
        self.state.dismissed.append(list(cells))

    def status(self):
        return Status(1)


def scripted(name, stream, slow=False):
    return type("Scripted", (Scripted,), {"name": name, "stream": stream, "slow": slow})


class Bench:
    """By default the inventory lists CELLS, so that the engine knows when it has heard them all."""

    def __init__(self, stream="kpis", inventory=None, slow=False, **feed):
        self.stream, self.board = stream, AdviceBoard()
        self.inventory = inventory or Inventory(pl.DataFrame({"cell_id": CELLS}))
        monitors = [scripted("scripted", stream, slow)]
        self.setup = EngineSetup(stream, monitors, Settings(feed=feed), self.board, has_threads=slow)
        self.engine = Engine(self.setup)
        self.alerts, self.reasons, self.fed, self.ticks = [], [], [], []
        self._clock = None

    def feed(self, records):
        marks = records.select(name for name in records.columns if name.startswith("_"))
        whole = canonical(self.stream, records.drop(marks.columns)).with_columns(marks.get_columns())
        first = self.engine.next_position
        routed = with_regions(self.stream, whole, self.inventory.latest).with_columns(
            _position=first + pl.int_range(pl.len())
        )
        self.fed.append(routed)
        return self.take(
            self.engine.feed(Checked(routed, pl.DataFrame(), 0), self.inventory, first + routed.height)
        )

    def arrive(self, records, at_s):
        """With a worker's timers. `at_s` counts from the start, and may be an expression."""
        arrived = records.with_columns(_arrived_ms=(START_MS + pl.lit(1000) * at_s).cast(pl.Int64))
        arrived = arrived.sort("_arrived_ms", maintain_order=True)
        self._clock = self._clock or ArrivalClock(
            Ticker(self.setup.settings.feed, self.engine.region("default"), arrived["_arrived_ms"][0] / 1000)
        )
        for item in self._clock.with_ticks(arrived):
            self._tick_from_timer(item) if isinstance(item, Tick) else self.feed(item)
        return self

    def wait_until(self, at_s):
        for tick in self._clock.ticks_until(START_MS / 1000 + at_s):
            self._tick_from_timer(tick)
        return self

    def tick(self, kind, time_ms=0):
        return self.feed(pl.DataFrame({"time_ms": [START_MS + time_ms], "_tick": [kind]}))

    def finish(self):
        for region in self.engine.regions:
            self.take(self.engine.tick(region, Tick("end", LATEST_MS), self.inventory))
        return self

    def restart(self):
        saved = decode_state(encode_state(self.engine.save()), SavedEngine)
        self.engine = Engine(self.setup, saved)
        # A worker reads only these again, so they lack any column that only earlier records had.
        parts = [rows.filter(pl.col("_position") >= saved.resume_position) for rows in self.fed]
        again = pl.concat([rows for rows in parts if rows.height] or parts, how="diagonal")
        return self.take(
            self.engine.feed(Checked(again, pl.DataFrame(), 0), self.inventory, saved.next_position)
        )

    @property
    def region(self):
        return self.engine.regions["default"]

    @property
    def seen(self):
        return next(self.engine.runners()).monitor.state

    @property
    def windows(self):
        return self.seen.windows

    @property
    def spans(self):
        return [(start_ms, length_ms, len(rows)) for start_ms, length_ms, rows in self.windows]

    @property
    def counts(self):
        return dict(+self.engine.outcomes)

    @property
    def timeline(self):
        """Each event's hour, state, kind and cells."""
        return [
            ((epoch_ms(one["time"]) - START_MS) / HOUR_MS, one["state"], one["kind"], one["cells"])
            for one in self.alerts
        ]

    def take(self, output):
        self.alerts += msgspec.to_builtins(output.alerts)
        self.reasons += [reason for rows in output.rejected for reason in rows["_reason"]]
        return self

    def _tick_from_timer(self, tick):
        self.ticks.append(tick.kind)
        self.tick(tick.kind, tick.time_ms - START_MS)


def periods(numbers, cells=CELLS, period_ms=HOUR_MS, **users):
    """KPI rows. `users` gives a cell's value where it is not 10."""
    rows = [
        (START_MS + int(number * period_ms), cell, users.get(cell, 10))
        for number in numbers
        for cell in cells
    ]
    return pl.DataFrame(
        rows, schema={"time_ms": pl.Int64, "cell_id": pl.String, "users": pl.Float64}, orient="row"
    )


def reports(seconds, cells=CELLS):
    """One MDT report per cell and second."""
    return periods(seconds, cells, 1000).drop("users").with_columns(rsrp=-100.0)


def handovers(numbers, cells=CELLS, period_ms=HOUR_MS):
    """Each cell hands five users to c0 in each period."""
    rows = periods(numbers, cells, period_ms).drop("users").rename({"cell_id": "source_cell_id"})
    return rows.with_columns(target_cell_id=pl.lit("c0"), attempts=5.0)


SECONDS = (pl.col("time_ms") - START_MS) / 1000
"""A record's own time, from the start."""
