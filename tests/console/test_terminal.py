"""The commands on a terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version

import msgspec
import pytest
from typer.testing import CliRunner

from benchmarks.programs import RANWATCH, ROOT, ranwatch
from ranwatch.cli.main import app
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.incident_printer import print_incidents
from ranwatch.core.errors import InputError
from ranwatch.streams.incidents.fold import incidents_of
from tests.console.samples import event
from tests.incidents.alerts import advice, alert

ALERT_DURING_PROGRESS = """
from ranwatch.console.terminal.alert_printer import AlertPrinter
from ranwatch.console.terminal.notes import progress
from tests.console.samples import event

with progress("Replaying", 2):
    AlertPrinter().print([event()])
"""


def plain(text):
    return " ".join(re.sub(r"\x1b\[[\d;?]*\w", "", text).split())


def lines_on_a_terminal(script):
    screen, device = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    output = b""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, stdin=device, stdout=device, stderr=device
    ):
        os.close(device)
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                output += chunk
    left_after_erasing = (line.rpartition("\x1b[2K")[2] for line in output.decode().split("\n"))
    return [plain(line) for line in left_after_erasing]


def test_alerts_do_not_run_into_the_progress_bar():
    heading, row, *_ = lines_on_a_terminal(ALERT_DURING_PROGRESS)
    assert heading.split() == ["time", "state", "severity", "summary"]
    assert row.endswith("Cell c1 has stopped serving.")


def test_advice_is_told_once_and_the_tilts_to_restore_at_the_end(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    advised = {"advice": {"changes": [{"cell_id": "[b]c2", "tilt_from": 6.0, "tilt_to": 3.5}]}}
    life = [
        event(),
        event(state="updated", evidence=advised),
        event(state="updated", evidence=advised, summary="Worse."),
        event(state="resolved", evidence={"restore_tilts": [{"cell_id": "[b]c2", "tilt": 6.0}]}),
        event("a2", "updated", evidence={"advice": {"changes": [], "reason": "Tilting would not help."}}),
    ]
    AlertPrinter().print(life)
    shown = plain(capsys.readouterr().out)
    for told in ("Tilt [b]c2 6° → 3.5°.", "Restore [b]c2 to 6°.", "Tilting would not help.", "Worse."):
        assert shown.count(told) == 1


def test_the_table_is_in_local_time_and_a_pipe_stays_in_utc(capsys, monkeypatch):
    happening = msgspec.structs.replace(event(), time=datetime(2026, 12, 22, 9, tzinfo=UTC))
    AlertPrinter("Europe/Helsinki").print([happening])
    assert '"time":"2026-12-22T09:00:00Z"' in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    AlertPrinter("Europe/Helsinki").print([happening])
    assert "2026-12-22T11:00:00+02:00 firing" in plain(capsys.readouterr().out)


def test_help_cuts_no_summary_short_and_the_version_is_there():
    assert not re.search(r"[a-z,]\.\.\.$", ranwatch("-h").stdout, re.MULTILINE)
    assert ranwatch("--version").stdout == f"ranwatch {version('ranwatch')}\n"


def test_a_reader_that_stops_early_causes_no_message(tmp_path):
    (tmp_path / "handovers.csv").write_text("time,source_cell_id,target_cell_id,attempts\n0,a,b,5\n0,b,a,7\n")
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as gone:
        for command in (["lists", tmp_path, "clusters"], ["regions", tmp_path]):
            done = subprocess.run([RANWATCH, *command], stdout=gone, stderr=subprocess.PIPE, text=True)
            assert "pipe" not in done.stderr


def test_a_file_that_is_in_the_way_is_named_plainly(tmp_path):
    path = tmp_path / "kpis.csv"
    path.write_text("time,cell_id,users\n0,a,5\n")
    assert ranwatch("replay", tmp_path, "--out", path, status=2).stderr == f"ranwatch: {path}: File exists\n"


def test_an_incident_shows_its_plan_while_it_lasts_and_then_what_to_restore(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lasting = alert("a", "5A", 10, advice=advice(**{"[b]x": 3.0}), cause="a \x1b[2Jradio")
    print_incidents(incidents_of(lasting + alert("b", "9A", 1, 3, advice=advice(y=2.0))))
    raw = capsys.readouterr().out
    assert "\x1b[2J" not in raw
    assert re.search(r"goes on .*Tilt \[b\]x 6° → 3°\..*for 2 h .*Restore y to 6°\.", plain(raw))


@pytest.mark.parametrize(
    "options", ["--cell a", "--for 2h", "--cell a --for 2", "--cell a --for 2h --end", "--list --reason x"]
)
def test_maintenance_refuses_unclear_options_before_it_asks_a_broker(options):
    done = CliRunner().invoke(app, ["maintenance", "--broker", "unused", *options.split()])
    assert isinstance(done.exception, InputError) and "--for" in str(done.exception)
