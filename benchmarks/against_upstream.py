"""Whole pytest runs over the same operator cases: upstream's host-only tester, and ours."""

import tempfile

from .timing import time_pytest


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        ours = ("ours.py", "--target=corstone-300", "--hil-launcher=qemu", f"--hil-cache={cache}")
        runs = {
            # In its favour: pytest's log capture would turn on torch's costly tracing.
            "upstream's test_dialect": ("upstream.py", "-p", "no:logging"),
            "ours, empty cache": ours,
            "ours, warm cache": ours,
        }
        baseline = None
        for label, arguments in runs.items():
            timing = time_pytest(*arguments)
            baseline = baseline or timing.seconds
            ratio = timing.seconds / baseline
            print(
                f"{label:<24} {timing.seconds:6.1f} s  {ratio:4.2f}x  ({timing.summary})",
                flush=True,
            )


if __name__ == "__main__":
    main()
