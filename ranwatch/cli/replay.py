"""`ranwatch replay`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from ranwatch.api.result import ReplayResult
from ranwatch.api.run import checked_trace, replay_trace
from ranwatch.cli.options import TraceArgument
from ranwatch.console.exporters.frames import incident_csv_frame
from ranwatch.console.exporters.replay_folder import ReplayFolder
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.incident_printer import print_incidents
from ranwatch.console.terminal.notes import note, progress
from ranwatch.core.settings import Settings
from ranwatch.streams.alerts import Alert

_INCIDENTS_SHOWN = 10


def command(
    settings: Settings,
    trace: TraceArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results to this folder.")] = None,
    report: Annotated[bool, typer.Option(help="Write report.html there too.")] = True,
) -> None:
    """Run every monitor over a trace, with no broker."""

    # First, so that a mistyped setting does not remove the last run's results.
    source = checked_trace(trace, settings)
    folder, printer = ReplayFolder(out) if out else None, AlertPrinter(settings.timezone)

    def show(events: list[Alert]) -> None:
        printer.print(events)
        if folder:
            folder.add_alerts(events)

    with folder or nullcontext(), progress("Replaying") as advance:
        if folder:
            source.on_rejected = folder.add_rejected
        result = replay_trace(source, show, advance, keep_history=bool(folder and report))
        if folder:
            tables = result.tables | {"incidents": incident_csv_frame(result.incident_list)}
            if report:
                result.write_report(folder.new_file("report.html"))
            folder.write_results(result.summary, tables)
    _sum_up(result, out)


def _sum_up(result: ReplayResult, out: Path | None) -> None:
    if sys.stdout.isatty() and result.incident_list:
        print(f"\nIncidents, the worst {min(len(result.incident_list), _INCIDENTS_SHOWN)}:")
        print_incidents(result.incident_list[:_INCIDENTS_SHOWN])
    for stream, outcomes in result.summary["streams"].items():
        counts = outcomes | {"unusable optional values": result.summary["blanked_values"][stream]}
        shown = (f"{count:,} {name}" for name, count in counts.items() if count or name == "read")
        note(f"{stream}: {', '.join(shown)}")
    for sentence in result.notes:
        note(sentence)
    fired = sum(event.state == "firing" for event in result.events)
    where = f" Results are in {out}." if out else ""
    note(f"Alerts: {fired}. Incidents: {len(result.incident_list)}.{where}")
