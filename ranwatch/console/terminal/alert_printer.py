"""Alert events on standard output."""

import sys
from zoneinfo import ZoneInfo

from rich import get_console
from rich.table import Column, Table
from rich.text import Text

from ranwatch.console.terminal.notes import print_json_lines, printable
from ranwatch.streams.alerts import Alert

COLOURS = {"critical": "bold red", "major": "red", "minor": "yellow", "info": "cyan", "resolved": "green"}
_WIDTHS = {"state": 8, "severity": 8, "kind": 17}
_WIDE_COLUMNS = 120


class AlertPrinter:
    """A table on a terminal, JSON Lines in a pipe. Only the table is in local time."""

    def __init__(self, timezone: str = "UTC") -> None:
        self._zone = ZoneInfo(timezone)
        self._headed = False
        self._told: dict[str, list[str]] = {}

    def print(self, events: list[Alert]) -> None:
        if not sys.stdout.isatty():
            print_json_lines(events)
        elif events:
            get_console().print(self._table(events))

    def _table(self, events: list[Alert]) -> Table:
        # On a narrow terminal the summary needs the room more, and it tells the kind.
        names = [name for name in _WIDTHS if name != "kind" or get_console().width >= _WIDE_COLUMNS]
        times = [
            event.time.astimezone(self._zone).isoformat(timespec="seconds").replace("+00:00", "Z")
            for event in events
        ]
        table = Table(
            Column("time", width=max(map(len, times)), no_wrap=True),
            *(Column(name, width=_WIDTHS[name], no_wrap=True) for name in names),
            Column("summary", overflow="fold"),
            box=None,
            show_header=not self._headed,
            pad_edge=False,
        )
        self._headed = True
        for event, time in zip(events, times, strict=True):
            colour = COLOURS.get(event.state) or COLOURS.get(event.severity, "")
            table.add_row(
                Text(time, "dim"),
                *(Text(printable(getattr(event, name)), colour) for name in names),
                Text(printable(self._news(event))),
            )
        return table

    def _news(self, event: Alert) -> str:
        """An update often brings only advice, under the summary that is already on the screen."""
        sentences = [event.summary, *_advice(event)]
        told = self._told.pop(event.id, [])
        if event.state != "resolved":
            self._told[event.id] = sentences
        return " ".join([one for one in sentences if one not in told] or sentences[:1])


def _advice(event: Alert) -> list[str]:
    evidence, cells = event.evidence, ", ".join(event.cells)
    try:
        if event.state == "resolved":
            tilts = [f"{one['cell_id']} to {one['tilt']:g}°" for one in evidence["restore_tilts"]]
            return [f"Restore {', '.join(tilts)}."]
        advice = evidence["advice"]
        tilts = [f"{one['cell_id']} {one['tilt_from']:g}° → {one['tilt_to']:g}°" for one in advice["changes"]]
        return [f"Advice for {cells}: " + (f"Tilt {', '.join(tilts)}." if tilts else advice["reason"])]
    except (KeyError, TypeError, ValueError):
        # There is none, or the topic holds another program's evidence under these names.
        return []
