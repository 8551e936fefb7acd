"""`ranwatch maintenance`."""

import re
import sys
from typing import Annotated

import polars as pl
import typer

from ranwatch.cli.options import DEFAULT_BROKER, BrokerOption
from ranwatch.console.terminal.notes import note, print_json_lines, print_table
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, Calendar
from ranwatch.core.errors import InputError
from ranwatch.core.inventory import Inventory
from ranwatch.core.settings import Settings
from ranwatch.formats.times import LATEST_MS, to_epoch_ms
from ranwatch.streams.incidents.maintenance import Maintenance, Scope, maintenance_in
from ranwatch.streams.kafka.connection import Broker
from ranwatch.streams.kafka.operator_input import KafkaInput
from ranwatch.streams.kafka.topics import ensure_topics

_UNITS_MS = {"d": DAY_MS, "h": HOUR_MS, "min": MINUTE_MS, "m": MINUTE_MS, "s": SECOND_MS}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) *(d|h|min|m|s) *"
Names = list[str] | None


def command(
    settings: Settings,
    cell: Annotated[Names, typer.Option(metavar="NAME", help="A cell. These three may be repeated.")] = None,
    site: Annotated[Names, typer.Option(metavar="NAME", help="All cells of a site.")] = None,
    region: Annotated[Names, typer.Option(metavar="NAME", help="All cells of a region.")] = None,
    length: Annotated[
        str | None, typer.Option("--for", metavar="LENGTH", help="Such as 45m, 2h, 1h30m or 3d.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="ISO 8601; without a zone, local time. Unset: now.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown in the list.")] = "",
    listing: Annotated[bool, typer.Option("--list", help="Print the entries, by start.")] = False,
    end: Annotated[
        bool, typer.Option("--end", help="End what is under way now, or else cancel what is planned.")
    ] = False,
    broker: BrokerOption = DEFAULT_BROKER,
) -> None:
    """Plan work during which cells raise no alert and teach the monitors nothing."""

    given: dict[Scope, Names] = {"cell": cell, "site": site, "region": region}
    targets = [(scope, name.strip()) for scope, names in given.items() for name in names or ()]
    is_one_task = [listing, end, length is not None].count(True) == 1
    if not is_one_task or not (targets or listing) or (length is None and (start or reason)):
        raise InputError(
            "give --cell, --site or --region with --for (and perhaps --start and --reason) or with --end, "
            "or give --list"
        )
    length_ms = 0 if length is None else _length_ms(length)
    kafka = KafkaInput(Broker(broker, settings.kafka), settings)
    now_ms = kafka.now_ms()
    if end:
        for scope, name in targets:
            note(f"Maintenance of {scope} {name}: {kafka.end_maintenance(scope, name)} ended or cancelled.")
    elif listing:
        _print(kafka.entries().inventory(), targets, now_ms)
    else:
        ensure_topics(kafka.broker)
        inventory, entries = kafka.entries().inventory(), []
        for scope, name in targets:
            calendar = Maintenance(scope, name, 0, 0).calendar(inventory)
            start_ms = now_ms if start in (None, "now") else _start_ms(str(start), calendar)
            entries.append(Maintenance(scope, name, start_ms, start_ms + length_ms, reason).checked())
        for entry in entries:
            kafka.start_maintenance(entry)
            _confirm(entry, inventory, now_ms)


def _length_ms(text: str) -> int:
    """
    >>> _length_ms("1h30m"), _length_ms("0.5 d")
    (5400000, 43200000)
    """
    if not re.fullmatch(f"(?:{_AMOUNT})+", text.lower()):
        raise InputError(f"--for {text}: expected a length with its unit, such as 45m, 2h, 1h30m or 3d")
    return round(sum(float(count) * _UNITS_MS[unit] for count, unit in re.findall(_AMOUNT, text.lower())))


def _start_ms(text: str, calendar: Calendar) -> int:
    start_ms: int | None = to_epoch_ms(pl.Series([text]), calendar.timezone)[0]
    # A bare number would be read as epoch seconds, and 2200 is more likely meant as ten at night.
    if start_ms is None or not 365 * DAY_MS < start_ms < LATEST_MS:
        raise InputError(f"--start {text}: expected an ISO 8601 time that exists, such as 2027-03-01T22:00")
    return start_ms


def _local(time_ms: int, calendar: Calendar) -> str:
    # Entries without an end are written as the year 9999, which has no local time east of Greenwich.
    return calendar.local(min(time_ms, LATEST_MS)).isoformat(timespec="seconds")


def _confirm(entry: Maintenance, inventory: Inventory, now_ms: int) -> None:
    calendar, count = entry.calendar(inventory), entry.cell_count(inventory.latest)
    span = f"from {_local(entry.start_ms, calendar)} to {_local(entry.end_ms, calendar)}"
    cells = f" ({count:,} cells)" if count > 1 else ""
    note(f"Maintenance of {entry.scope} {entry.name}{cells} {span}.")
    if warning := entry.warning(inventory.latest):
        note(warning)
    if entry.end_ms <= now_ms:
        note("That is in the past. It holds for data that is still to come, and recalls no alert.")


def _print(inventory: Inventory, targets: list[tuple[Scope, str]], now_ms: int) -> None:
    rows = []
    for entry in maintenance_in(inventory):
        if not targets or (entry.scope, entry.name) in targets:
            calendar = entry.calendar(inventory)
            state = "planned" if now_ms < entry.start_ms else "under way" if now_ms < entry.end_ms else "over"
            times = {"start": _local(entry.start_ms, calendar), "end": _local(entry.end_ms, calendar)}
            about = {"state": state, "cells": entry.cell_count(inventory.latest), "reason": entry.reason}
            rows.append((entry, times | about))
    if not rows:
        note("No maintenance entry matches." if targets else "No maintenance entries.")
    elif sys.stdout.isatty():
        table = ([f"{entry.scope} {entry.name}", *map(str, facts.values())] for entry, facts in rows)
        print_table(["of", *rows[0][1]], table)
    else:
        print_json_lines({entry.column: entry.name, **facts} for entry, facts in rows)
