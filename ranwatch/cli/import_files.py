"""`ranwatch import`, and the options that `publish --watch` shares with it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ranwatch.cli.options import ConfigOption, SetOption, settings_from
from ranwatch.console.terminal.notes import note, printable, progress
from ranwatch.core.errors import InputError
from ranwatch.formats.tables.table import listed
from ranwatch.producers.importers.into_trace import REJECTED_NAME, import_files
from ranwatch.producers.importers.options import ImportOptions, parse_maps, parse_origin
from ranwatch.streams.kafka.tuning import tune_process

StreamOption = Annotated[
    Literal["cells", "mdt", "handovers", "sinr", "kpis", "maintenance"] | None,
    typer.Option("--stream", help="What the files hold. Unset: their content decides."),
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="Where a field comes from: a column, const:TEXT, {A}-{B} to join columns, {A:KEY} for a part of "
        "a packed field, {A}+{B} for a sum. End with @UNIT to convert. May be repeated.",
    ),
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, typer.Option("--date-order", help="How to read 01/02/2026.")
]
IndicesOption = Annotated[
    Literal["lte", "nr"] | None,
    typer.Option("--indices", help="RSRP, RSRQ and SINR are 3GPP report indices."),
]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="PATTERN", help="Keep only such KPIs, as in 'pmRrc*'. May be repeated."),
]


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Files, or folders of them.", show_default=False),
    ],
    out: Annotated[Path, typer.Option(metavar="TRACE", help="The trace to make, or to add to.")],
    stream: StreamOption = None,
    maps: MapOption = None,
    date_order: DateOrderOption = None,
    indices: IndicesOption = None,
    only: OnlyOption = None,
    sheets: Annotated[
        list[str] | None,
        typer.Option("--sheet", metavar="NAME", help="Read only this sheet. May be repeated."),
    ] = None,
    origin: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="The place from which x and y count metres.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of text. Unset: detected.")] = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Turn operators' files into a trace: counter and MDT files in XML, VES, tables, and archives of them."""

    tune_process()

    settings = settings_from(
        config, with_settings(assignments, date_order=date_order, encoding=encoding), out
    )
    options = ImportOptions(
        stream, parse_maps(maps or ()), indices, parse_origin(origin), tuple(sheets or ()), tuple(only or ())
    )
    paths = [path for given in files for path in _files_in(given)]
    if not paths:
        raise InputError(f"{files[0]}: the folder has no files")
    size = sum(path.stat().st_size for path in paths if path.is_file())
    with progress("Importing", size) as advance:
        report = import_files(paths, out, options, settings, advance)
    for line in report.lines():
        print(printable(line))
    where = f"; rejected rows are in {out / REJECTED_NAME}" if report.rejected else ""
    print(printable(f"Added {report.totals()} to {out}{where}"))
    for line in report.coverage:
        print(printable(line))


def with_settings(assignments: list[str] | None, **given: str | None) -> list[str]:
    """Options that stand for `imports` settings."""
    return [*(assignments or ()), *(f"imports.{name}={value}" for name, value in given.items() if value)]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = sorted(inner for inner in path.iterdir() if not inner.name.startswith("."))
    if folders := [inner.name for inner in entries if inner.is_dir()]:
        note(f"Left out: the folders {listed(folders, 3)} in {path}; for their files too, give {path / '*'}")
    return [inner for inner in entries if inner.is_file()]
