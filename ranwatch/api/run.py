"""Running every monitor over a trace or over data frames."""

import logging
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from ranwatch.api.result import ReplayResult
from ranwatch.console.exporters.replay_folder import summary_of
from ranwatch.console.web.state import PageState
from ranwatch.core.errors import InputError
from ranwatch.core.records import DATA_STREAMS
from ranwatch.core.settings import Settings
from ranwatch.monitors.registry import enabled, load_settings
from ranwatch.producers.trace.reader import Trace
from ranwatch.streams.alerts import Alert
from ranwatch.streams.history import history_frame
from ranwatch.streams.incidents.fold import incidents_of
from ranwatch.streams.incidents.incident import Incident
from ranwatch.streams.incidents.maintenance import unmatched_maintenance
from ranwatch.streams.replay import Replay, Step
from ranwatch.streams.reports import Snapshot, monitor_view

REJECTED_KEPT = 10_000
_CELLS_NAMED = 5
_REJECTED_SCHEMA = pl.Schema({"stream": str, "file": str, "line": int, "reason": str, "record": str})


def replay(
    trace: str | PathLike[str] | None = None,
    *,
    cells: Any = None,
    mdt: Any = None,
    handovers: Any = None,
    sinr: Any = None,
    kpis: Any = None,
    maintenance: Any = None,
    settings: Settings | Mapping[str, Any] | None = None,
) -> ReplayResult:
    """Run every monitor over a trace folder, or over Polars or pandas frames with the columns of its files.

    `settings` are as in `ranwatch.toml`, such as `{"timezone": "Europe/Helsinki", "clusters.count": 5}`.
    Raises `ranwatch.InputError` for unusable input.
    """
    from ranwatch.api.inputs import as_trace, in_frames_terms

    given = {"cells": cells, "mdt": mdt, "handovers": handovers, "sinr": sinr, "kpis": kpis}
    frames = {name: one for name, one in (given | {"maintenance": maintenance}).items() if one is not None}
    if isinstance(trace, str | PathLike) and not frames:
        result = replay_trace(checked_trace(Path(trace), load_settings(values=settings, trace=Path(trace))))
    elif trace is None and frames.keys() & DATA_STREAMS:
        with as_trace(frames) as folder:
            result = replay_trace(checked_trace(folder, load_settings(values=settings)))
            result.notes = [in_frames_terms(note, folder) for note in result.notes]
            result.rejected = result.rejected.with_columns(file=pl.lit(None, pl.String))
    else:
        raise InputError(
            f"give either a trace folder, or frames by name with one of {', '.join(DATA_STREAMS)}"
        )
    for note in result.notes:
        logging.getLogger("ranwatch").warning("%s", note)
    return result


def checked_trace(path: Path, settings: Settings) -> Trace:
    """Raises InputError for a trace or settings that cannot be replayed. It reads no record yet."""
    trace = Trace(path, settings)
    trace.require_records()
    enabled(settings)
    return trace


def replay_trace(
    trace: Trace,
    on_alerts: Callable[[list[Alert]], None] = lambda _: None,
    on_progress: Callable[[int, int | None], None] = lambda *_: None,
    keep_history: bool = True,
) -> ReplayResult:
    """`on_progress` gets the number of records just fed, and of all records if that is known."""
    events: list[Alert] = []
    rejected, pass_on, history = _REJECTED_SCHEMA.to_frame(), trace.on_rejected, None
    if keep_history:
        from ranwatch.console.web.history import HistoryStore

        history = HistoryStore()

    def take_alerts(alerts: list[Alert]) -> None:
        events.extend(alerts)
        on_alerts(alerts)

    def take_rejected(rows: pl.DataFrame) -> None:
        rejected.vstack(rows.head(REJECTED_KEPT - rejected.height).cast(_REJECTED_SCHEMA), in_place=True)
        pass_on(rows)

    def take(step: Step) -> None:
        take_alerts(step.alerts)
        for stream, rows in step.rejected:
            trace.refuse(stream, rows)
        if history:
            history.add(history_frame(step.readings))

    trace.on_rejected = take_rejected
    engines = Replay(trace.settings, trace.inventory, trace.recorded, on_early_alerts=take_alerts)
    for inventory, frames in trace.steps():
        engines.inventory = inventory
        take(engines.feed_together(frames))
        on_progress(sum(map(len, frames.values())), None if trace.recorded else trace.valid.total())
    take(engines.finish())
    if not any(trace.valid[stream] for stream in trace.streams) and trace.first_refusals:
        raise InputError(f"no usable records: {[*trace.first_refusals.values()][-1]}")
    for stream in trace.streams:
        reason = trace.first_reasons.get(stream, "")
        engines.count_unread(stream, trace.rejected[stream], trace.blanked[stream], reason)
    snapshot, incidents = engines.snapshot(), incidents_of(events, trace.inventory)
    summary = summary_of(snapshot, trace.streams)
    notes = [*_notes(trace, snapshot), *_unjudged_note(trace, snapshot, incidents)]
    result = ReplayResult(
        events, incidents, rejected, summary, notes, engines, history, trace.settings.timezone
    )
    if history:
        weakref.finalize(result, history.close)
    return result


def _notes(trace: Trace, snapshot: Snapshot) -> Iterator[str]:
    for stream, refusal in trace.first_refusals.items():
        yield f"First refused {stream} record: {refusal}"
    yield from unmatched_maintenance(trace.inventory)
    for feed in snapshot.feeds:
        if feed.note:
            yield f"{feed.stream} in region {feed.region}: {feed.note}"
    for monitor in snapshot.monitors:
        status = monitor.status
        learning = f"still learning ({status.learnt:.0%}). " if status.learnt < 1 else ""
        if learning or status.note:
            yield f"{monitor.monitor} in region {monitor.region}: {learning}{status.note}".rstrip()
    if not snapshot.monitors:
        yield "No monitor had any record to judge."


def _unjudged_note(trace: Trace, snapshot: Snapshot, incidents: Sequence[Incident]) -> Iterator[str]:
    """Names the cells that the page would show in grey, which could otherwise pass for healthy."""
    views = [monitor_view(report, {}) for report in snapshot.monitors]
    if all(view.judged is None for view in views):
        return
    state = PageState()
    for view in views:
        state.set_monitor(view)
    for feed in snapshot.feeds:
        state.set_feed(feed)
    listed = trace.inventory.cells_at(state.reached_ms()).table["cell_id"]
    known = set(listed).union(*(feed.sources.cell_id for feed in snapshot.feeds))
    in_trouble = {cell for incident in incidents if incident.is_active for cell in incident.cells}
    if grey := sorted(known - state.judged() - in_trouble):
        names = ", ".join(grey[:_CELLS_NAMED]) + (" and more" if len(grey) > _CELLS_NAMED else "")
        yield (
            f"At the end, {len(grey):,} of {len(known):,} cells could not be judged: {names}. "
            "The report gives the reasons."
        )
