"""Runs the benchmarks that are named, or all, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

runnable = [
    path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "__main__" in path.read_text()
]
failed = []
for name in sys.argv[1:] or runnable:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
