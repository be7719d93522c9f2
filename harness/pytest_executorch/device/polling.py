"""Looking again and again, until a deadline."""

import time
from collections.abc import Iterator


def polls(seconds: float, pause: float) -> Iterator[None]:
    """Gives one turn at once, and then one after each pause. The last is at or after the end."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(pause)
    yield
