"""Word of a step that is taking long. Quick steps stay silent."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("pytest_executorch.progress")

FIRST_REPORT_SECONDS = 5.0
LATER_REPORT_SECONDS = 15.0


@contextmanager
def announce(activity: str) -> Iterator[None]:
    """Logs `activity` now and then for as long as the block runs."""
    started = time.monotonic()
    done = threading.Event()

    def report() -> None:
        pause = FIRST_REPORT_SECONDS
        while not done.wait(pause):
            logger.info("%s (%.0f s)", activity, time.monotonic() - started)
            pause = LATER_REPORT_SECONDS

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join(LATER_REPORT_SECONDS)
