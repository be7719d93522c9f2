"""Shrinks each fault that is buried in 30 layers, and runs its file without this package."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models.buried import BURIED
from pytest_executorch import Harness

_DEADLINE_SECONDS = 900
# A module that is None cannot be imported.
_WITHOUT_THE_PACKAGE = (
    "import runpy, sys; sys.modules['pytest_executorch'] = None; runpy.run_path(sys.argv[1])"
)
_SIGNS = ("elements differ", "must move an int8 tensor")


def cpu_seconds() -> float:
    """With that of the compilers and simulators that have ended."""
    return sum(os.times()[:4])


def measure(name: str, folder: Path) -> None:
    build, options = BURIED[name]
    model, inputs = build()
    started, used = time.perf_counter(), cpu_seconds()
    with Harness("corstone-300", launcher="qemu", cache_dir=folder / "cache") as harness:
        small = harness.shrink(model, inputs, budget=_DEADLINE_SECONDS, **options)
    seconds, used = time.perf_counter() - started, cpu_seconds() - used
    source, *bundle = small.save(folder / f"{name}.py")
    command = [sys.executable, "-I", "-c", _WITHOUT_THE_PACKAGE, source]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=_DEADLINE_SECONDS)
    if shown.returncode != 1 or not any(sign in shown.stdout + shown.stderr for sign in _SIGNS):
        sys.exit(f"{name}: its file does not show the fault:\n{shown.stdout}{shown.stderr}")
    sizes = " + ".join(f"{path.stat().st_size / 1000:.0f} kB" for path in (source, *bundle))
    print(
        f"{name:<20} {small.stage:<8} {small.trials:2} pieces  {used:5.1f} s of CPU  "
        f"{seconds:5.1f} s  {sizes}  {', '.join(small.operators)}",
        flush=True,
    )


def main() -> None:
    for name in sys.argv[1:] or BURIED:
        with tempfile.TemporaryDirectory() as folder:  # So that each starts with an empty cache.
            measure(name, Path(folder))


if __name__ == "__main__":
    main()
