"""The package as pip installs it, away from the checkout."""

import os
import subprocess
import sys
import zipfile

import pytest

from benchmarks.programs import ROOT, require

pytestmark = pytest.mark.long


def test_the_wheel_holds_every_file_and_its_demo_finds_an_outage(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        files = (path for path in (ROOT / "ranwatch").rglob("*") if path.is_file())
        sources = (path for path in files if path.parent.name != "__pycache__")
        assert {path.relative_to(ROOT).as_posix() for path in sources} <= set(wheel.namelist())
    demo = "import ranwatch.cli.main as cli; assert 'site/ranwatch' in cli.__file__; cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", demo, "demo", "--once"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert '"kind":"outage"' in done.stdout


def test_help_loads_no_heavy_library():
    loaded = "import sys, ranwatch.cli.main; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", loaded], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "polars", "pydantic", "kafka", "faust"} & set(modules.split())


def test_a_python_without_venv_gets_the_remedy_and_does_not_block_the_next_make(tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "ensurepip.py").write_text("raise ImportError")
    # What Debian's Python leaves behind when python3-venv is missing.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    make = [require("make"), "-f", ROOT / "Makefile", f"PYTHON={os.path.realpath(sys.executable)}"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    for name in ("pyproject.toml", "constraints.txt"):
        (tmp_path / name).touch()
    failed = subprocess.run([*make, "install"], env=os.environ | {"PYTHONPATH": "broken"}, **options)
    assert failed.returncode and "apt install python3-venv" in failed.stderr
    stand_ins = "PIP_INSTALL=.venv/bin/python -c 'import pip'", "COMPILE=true"
    retried = subprocess.run([*make, "install", *stand_ins], **options)
    assert retried.returncode == 0, retried.stderr
