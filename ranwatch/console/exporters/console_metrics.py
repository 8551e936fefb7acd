"""The console's metrics: incidents, the state of the cells in all regions, and forwarding."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import polars as pl
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from ranwatch.console.exporters.forwarder import Forwarder
from ranwatch.console.exporters.metrics import Samples, counter, gauge
from ranwatch.console.web.state import PageState
from ranwatch.core.records import DEFAULT_REGION
from ranwatch.streams.incidents.incident import Incident, worst_first

MAX_MAPPED_CELLS = 2_000
MAX_LISTED_INCIDENTS = 100
_STATES = {-1: "unknown", 0: "ok", 1: "alert", 2: "outage"}


class ConsoleCollector(Collector):
    """The metrics of the console, or of the demo."""

    def __init__(self, state: PageState, forwarders: Sequence[Forwarder] = ()) -> None:
        self._state, self._present, self._forwarders = state, state.present, forwarders

    def collect(self) -> Iterator[Metric]:
        cells = self._cell_states()
        regions = cells["region"].unique().to_list()
        counts = {(region, state): 0 for region in regions for state in _STATES.values()}
        for region, level, count in cells.group_by("region", "level").len().iter_rows():
            counts[region, _STATES[level]] = count
        yield gauge(
            "cells",
            "Cells in the inventory or in an open alert, by state: ok, unknown, alert or outage.",
            ("region", "state"),
            counts.items(),
        )
        # By hash, so that the healthy cells that fit are spread evenly and the same in every scrape.
        mapped = cells.top_k(MAX_MAPPED_CELLS, by=[pl.col("level").clip(0), pl.col("cell_id").hash()])
        labels = ("region", "cell_id", "latitude", "longitude")
        texts = mapped.select(pl.col(labels).cast(pl.String).fill_null(""))
        yield gauge(
            "cell_state",
            "2 in an outage, 1 with another alert, 0 if well, -1 if not judged. Capped, worst cells first.",
            labels,
            zip(texts.iter_rows(), mapped["level"], strict=True),
        )
        yield from self._incidents(regions)
        yield from self._forwarding()

    def _cell_states(self) -> pl.DataFrame:
        alerted = pl.DataFrame(
            [
                (cell, alert.region, 2 if alert.kind == "outage" else 1)
                for alert in self._present.open_alerts()
                if alert.severity != "info"
                for cell in alert.cells
            ],
            schema={"cell_id": pl.String, "alerted_in": pl.String, "level": pl.Int8},
            orient="row",
        )
        worst = alerted.group_by("cell_id").agg(pl.col("alerted_in").min(), pl.col("level").max())
        cells, judged = self._state.cells.table, pl.Series(list(self._state.judged()), dtype=pl.String)
        return cells.join(worst, on="cell_id", how="full", coalesce=True).select(
            "cell_id",
            pl.coalesce("region", "alerted_in", pl.lit(DEFAULT_REGION)),
            pl.col("latitude", "longitude").round(5),
            pl.col("level").fill_null(
                pl.when(pl.col("cell_id").is_in(judged.implode())).then(0).otherwise(-1)
            ),
        )

    def _incidents(self, regions: Sequence[str]) -> Iterator[Metric]:
        """An incident in several regions counts in the first."""
        active = worst_first(incident for incident in self._present.incidents() if incident.is_active)
        # Zeros, so that a quiet network is not "no data".
        counts = Counter({(region, "outage", "critical", "open"): 0 for region in regions})
        users = defaultdict(float, dict.fromkeys(regions, 0.0))
        for one in active:
            counts[one.regions[0], one.kind, one.severity, one.state] += 1
            users[one.regions[0]] += one.users_affected or 0
        yield gauge(
            "open_incidents",
            "Incidents that last, by state: open or acknowledged.",
            ("region", "kind", "severity", "state"),
            counts.items(),
        )
        yield gauge(
            "affected_users",
            "Users affected by the incidents that last, each at its worst moment, where the feed can tell.",
            ("region",),
            (((region,), count) for region, count in users.items()),
        )
        yield gauge(
            "incident_start_timestamp_seconds",
            "When each incident that lasts began. Capped, worst first.",
            ("region", "incident_id", "kind", "severity", "state", "place", "cause"),
            ((_labels(one), one.start.timestamp()) for one in active[:MAX_LISTED_INCIDENTS]),
        )

    def _forwarding(self) -> Iterator[Metric]:
        def each(count: Callable[[Forwarder], int]) -> tuple[list[str], Samples]:
            return ["alertmanager"], [([one.url], count(one)) for one in self._forwarders]

        kept = "Incidents and info alerts that are being kept open in Alertmanager."
        yield gauge("forwarded_alerts", kept, *each(lambda one: one.forwarded))
        withheld = "Open incidents and info alerts that are not forwarded because their data is history."
        yield gauge("withheld_alerts", withheld, *each(lambda one: one.withheld))
        failed = "Requests to Alertmanager that failed."
        yield counter("forwarding_failures", failed, *each(lambda one: one.failures))


def _labels(one: Incident) -> tuple[str, ...]:
    return one.regions[0], one.id, one.kind, one.severity, one.state, _place(one), one.cause


def _place(incident: Incident) -> str:
    if len(incident.cells) <= 1:
        return f"cell {incident.cells[0]}" if incident.cells else ", ".join(incident.sources)
    if len(incident.sites) == 1:
        return f"site {incident.sites[0]}"
    return f"{len(incident.sites)} sites" if incident.sites else f"{len(incident.cells)} cells"
