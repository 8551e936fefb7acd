"""The package as pip installs it, away from the checkout."""

import os
import subprocess
import sys
import zipfile

from tests.programs import ROOT


def test_the_wheel_holds_every_file_and_its_demo_finds_an_outage(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        sources = (
            path for path in (ROOT / "ranwatch").rglob("*") if path.is_file() and path.suffix != ".pyc"
        )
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
