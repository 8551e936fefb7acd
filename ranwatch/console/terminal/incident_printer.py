"""Incidents on standard output."""

import sys
from collections.abc import Sequence

from rich import get_console
from rich.table import Column, Table
from rich.text import Text

from ranwatch.console.terminal.alert_printer import COLOURS
from ranwatch.console.terminal.notes import print_json_lines, printable
from ranwatch.streams.incidents.incident import Incident

_ID_CHARACTERS = 8


def print_incidents(incidents: Sequence[Incident]) -> None:
    """A table on a terminal, JSON Lines in a pipe."""
    if not sys.stdout.isatty():
        print_json_lines(incidents)
    elif incidents:
        get_console().print(incident_table(incidents))


def incident_table(incidents: Sequence[Incident]) -> Table:
    """Narrow facts are stacked, so that 80 columns leave room for the sentences."""
    headings = (Column(name, no_wrap=True) for name in ("incident", "when"))
    table = Table(*headings, Column("what", overflow="fold"), box=None, pad_edge=False, padding=(0, 1, 1, 1))
    for one in incidents:
        who = Text(f"{printable(one.id[:_ID_CHARACTERS])}\n")
        who.append(f"{one.severity}\n{one.state}", COLOURS[one.severity] if one.is_active else "dim")
        lasted = "goes on" if one.duration_s is None else f"for {in_words(one.duration_s)}"
        when = f"{one.start:%Y-%m-%d}\n{one.start:%H:%M:%S %z}\n{lasted}"
        table.add_row(who, when, Text("\n".join(map(printable, _sentences(one)))))
    return table


def in_words(duration_s: float) -> str:
    """
    >>> [in_words(seconds) for seconds in (45, 185, 7200, 200_000)]
    ['45 s', '3 min 5 s', '2 h', '2 d 7 h']
    """
    minutes, seconds = divmod(round(duration_s), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours // 24, "d"), (hours % 24, "h"), (minutes, "min"), (seconds, "s")]
    first = next((place for place, (count, _) in enumerate(parts) if count), len(parts) - 1)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count) or "0 s"


def _sentences(incident: Incident) -> list[str]:
    users = "" if incident.users_affected is None else f" Users affected: {incident.users_affected:,.0f}."
    sentences = [incident.summary + users, f"Cause: {incident.cause}. {incident.confidence}"]
    if incident.is_active and (tilts := incident.tilts_to_change()):
        sentences.append(f"Tilt {', '.join(tilts)}.")
    if not incident.is_active and (tilts := incident.tilts_to_restore()):
        sentences.append(f"Restore {', '.join(tilts)}.")
    return [*sentences, f"Note: {incident.note}"] if incident.note else sentences
