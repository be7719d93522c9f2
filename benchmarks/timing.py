"""Times a whole pytest run on one core, where the system can pin a process to one."""

import os
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from pytest_executorch import process

SUITES = Path(__file__).with_name("suites")
_DEADLINE_SECONDS = 3600
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float
    summary: str


def time_pytest(suite: str, *arguments: str, **variables: str) -> Timing:
    """Exits unless every test passes, since a failed run's time means nothing."""
    command = [sys.executable, "-m", "pytest", "-q", SUITES / suite]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would compile every plugin.
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        with process.spawn([*command, *arguments], output=log, env=environment) as child:
            _pin_to_one_core(psutil.Process(child.pid))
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
    return Timing(seconds, usage.ru_maxrss * _MAXRSS_UNIT_BYTES / 2**20, summary)


def _pin_to_one_core(child: psutil.Process) -> None:
    if hasattr(child, "cpu_affinity"):  # macOS has no such call.
        child.cpu_affinity([max(child.cpu_affinity())])
