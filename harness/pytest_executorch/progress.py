"""Word of a step that is taking long. Quick steps stay silent."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("pytest_executorch.progress")

FIRST_REPORT_SECONDS = 5.0
LATER_REPORT_SECONDS = 15.0


def _log(message: str) -> None:
    # Not logger.info(), which is off while a compilation silences ExecuTorch's logging.
    if logger.getEffectiveLevel() <= logging.INFO:
        logger.handle(logger.makeRecord(logger.name, logging.INFO, "", 0, message, (), None))


@contextmanager
def announce(activity: str | Callable[[], str]) -> Iterator[None]:
    """Logs `activity` now and then for as long as the block runs."""
    started = time.monotonic()
    done = threading.Event()

    def report() -> None:
        pause = FIRST_REPORT_SECONDS
        while not done.wait(pause):
            words = activity if isinstance(activity, str) else activity()
            _log(f"{words} ({time.monotonic() - started:.0f} s)")
            pause = LATER_REPORT_SECONDS

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join(LATER_REPORT_SECONDS)
