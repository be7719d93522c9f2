"""Times a whole pytest run on one core."""

import os
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_executorch import process

SUITES = Path(__file__).with_name("suites")
_DEADLINE_SECONDS = 3600


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float
    summary: str


def time_pytest(suite: str, *arguments: str, **variables: str) -> Timing:
    """Exits unless every test passes, since a failed run's time means nothing."""
    core = str(max(os.sched_getaffinity(0)))
    command = ["taskset", "-c", core, sys.executable, "-m", "pytest", "-q", SUITES / suite]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        with process.spawn([*command, *arguments], output=log, env=environment) as child:
            deadline = threading.Timer(_DEADLINE_SECONDS, child.kill)
            deadline.start()
            try:
                _, status, usage = os.wait4(child.pid, 0)  # Unlike wait(), it gives peak memory.
            finally:
                deadline.cancel()
            seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read().decode(errors="replace")
    summary = output.strip().splitlines()[-1]
    if status != 0 or "skipped" in summary:
        sys.exit(output)
    return Timing(seconds, usage.ru_maxrss / 1024, summary)
