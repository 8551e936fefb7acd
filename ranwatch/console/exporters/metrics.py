"""Prometheus metrics. They are made anew at each scrape, so a region that is gone leaves no series."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import polars as pl
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from ranwatch.core.records import DATA_STREAMS
from ranwatch.streams.reports import OUTCOMES, FeedView, MonitorReport, Snapshot

Samples = Iterable[tuple[Sequence[str], float]]
"""The values of each series' labels, with its value."""
MAX_CELL_SERIES = 1_000
MISHAPS = ("damaged_checkpoint", "offsets_lost", "commit_refused")


def _family(kind: type[Any], name: str, description: str, labels: Sequence[str], values: Samples) -> Metric:
    metric = kind(f"ranwatch_{name}", description, labels=labels)
    for label_values, value in values:
        metric.add_metric(label_values, value)
    return metric


gauge, counter = partial(_family, GaugeMetricFamily), partial(_family, CounterMetricFamily)


class SnapshotCollector(Collector):
    """The metrics of a worker, or of the demo."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        snapshot = self._snapshot()
        yield from _service(snapshot)
        yield from _monitors(snapshot.monitors)
        yield from _monitor_gauges(snapshot.monitors)
        yield from _feeds(snapshot.feeds)
        yield _worst_cells(snapshot.monitors)


def _service(snapshot: Snapshot) -> Iterator[Metric]:
    # Counters start at zero, or `increase` would miss their first step.
    records: dict[tuple[str, str], int] = dict.fromkeys(product(DATA_STREAMS, OUTCOMES), 0)
    yield counter(
        "records",
        "Records by what became of them. Those in an open window are not counted yet.",
        ("stream", "outcome"),
        {**records, **snapshot.records}.items(),
    )
    yield counter(
        "blanked_values",
        "Optional values that were unusable and became missing.",
        ("stream",),
        _from_zero(DATA_STREAMS, snapshot.blanked),
    )
    yield counter(
        "incidents",
        "Damaged checkpoints, offsets lost to retention and refused commits.",
        ("cause",),
        _from_zero(MISHAPS, snapshot.mishaps),
    )
    yield gauge(
        "lag_messages",
        "Kafka messages that this worker has yet to read.",
        ("stream", "partition"),
        (((stream, str(partition)), lag) for (stream, partition), lag in snapshot.lag_messages.items()),
    )
    windows = SummaryMetricFamily(
        "ranwatch_window_duration_seconds", "Time spent on judging windows.", labels=["stream"]
    )
    for stream, timing in snapshot.window_time.items():
        windows.add_metric([stream], timing.count, timing.total_s)
    yield windows
    yield SummaryMetricFamily(
        "ranwatch_checkpoint_duration_seconds",
        "Time spent on writing checkpoints.",
        snapshot.checkpoint_time.count,
        snapshot.checkpoint_time.total_s,
    )


def _from_zero(names: Iterable[str], counts: Mapping[str, int]) -> list[tuple[tuple[str], int]]:
    return [((name,), counts.get(name, 0)) for name in sorted({*names, *counts})]


def _monitors(monitors: Sequence[MonitorReport]) -> Iterator[Metric]:
    labels = ("region", "monitor", "stream")
    keyed = [((report.region, report.monitor, report.stream), report) for report in monitors]
    yield gauge(
        "watermark_timestamp_seconds",
        "Event time at the end of the last window judged. Subtract it from time() for its age.",
        labels,
        ((key, report.watermark_ms / 1000) for key, report in keyed if report.watermark_ms is not None),
    )
    learnt = ((key, report.status.learnt) for key, report in keyed)
    yield gauge("learnt_ratio", "Below 1 the monitor is still learning and may miss faults.", labels, learnt)
    silent = ((key, int(report.silent)) for key, report in keyed)
    yield gauge("feed_silent", "1 while the monitor's feed is silent.", labels, silent)
    failures = ((key, report.failures) for key, report in keyed)
    yield counter("monitor_failures", "Windows on which the monitor raised an exception.", labels, failures)
    yield gauge(
        "open_alerts",
        "Alerts that are firing.",
        (*labels, "kind", "severity"),
        (((*key, *kind), count) for key, report in keyed for kind, count in report.open_alerts.items()),
    )


def _feeds(feeds: Sequence[FeedView]) -> Iterator[Metric]:
    """A few series for each stream of a region, however many cells it has."""
    labels = ("region", "stream")
    keyed = [((feed.region, feed.stream), feed.sources) for feed in feeds if feed.sources.cell_id]
    yield gauge(
        "feed_sources",
        "Cells that a stream has heard from, by whether they are later than their habit.",
        (*labels, "state"),
        (
            ((*key, state), sources.overdue.count(state == "overdue"))
            for key, sources in keyed
            for state in ("on_time", "overdue")
        ),
    )
    yield gauge(
        "feed_delay_seconds",
        "How far the slowest cell usually is behind the promptest.",
        labels,
        ((key, max(sources.delay_s)) for key, sources in keyed),
    )
    yield gauge(
        "feed_late_ratio",
        "The share of recent records that were late or misdated, as a mean over cells.",
        labels,
        ((key, sum(sources.late_share) / len(sources.late_share)) for key, sources in keyed),
    )


def _monitor_gauges(monitors: Sequence[MonitorReport]) -> Iterator[Metric]:
    families: dict[str, Metric] = {}
    for report in monitors:
        for own in report.status.gauges:
            family = families.setdefault(own.name, gauge(own.name, own.help, (), ()))
            labels = {**own.labels, "region": report.region, "monitor": report.monitor}
            family.add_sample(family.name, labels, own.value)
    yield from families.values()


def _worst_cells(monitors: Sequence[MonitorReport]) -> Metric:
    scored = [(report, scores) for report in monitors if (scores := report.status.cell_scores) is not None]
    # An equal share for each monitor: the scores of different monitors are on different scales.
    share = max(1, MAX_CELL_SERIES // max(1, len(scored)))
    return gauge(
        "cell_outage_score",
        "How much a cell looks out of service, as a z-score. Only the worst cells have a series.",
        ("region", "monitor", "cell_id"),
        (
            ((report.region, report.monitor, cell), score)
            for report, scores in scored
            for cell, score in scores.select("cell_id", "score")
            .filter(pl.col("score").is_finite())
            .top_k(share, by=["score", "cell_id"])
            .iter_rows()
        ),
    )
