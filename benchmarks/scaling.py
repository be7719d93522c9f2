"""How time and memory grow with the number of tests and with a model's weights."""

import tempfile
from pathlib import Path

from .timing import time_pytest


def run(label: str, tests: int, width: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for state in ("cold", "warm"):
            log = Path(folder, f"{state}.log")
            options = ("--target=corstone-300", "--hil-launcher=qemu", f"--hil-cache={folder}")
            variables = {"TESTS": str(tests), "WIDTH": str(width), "MEMORY_LOG": str(log)}
            timing = time_pytest("sized.py", *options, **variables)
            line = f"{label:<12} {state}  {timing.seconds:6.1f} s"
            line += f"  peak {timing.peak_megabytes:4.0f} MB"
            if tests > 100:
                sizes = [int(size) >> 20 for size in log.read_text().split()]
                line += f"  after each 100 tests: {sizes[99::100]} MB"
            print(line, flush=True)


def main() -> None:
    run("50 tests", tests=50, width=8)
    run("500 tests", tests=500, width=8)
    run("1M weights", tests=1, width=1_000)
    run("10M weights", tests=1, width=10_000)


if __name__ == "__main__":
    main()
