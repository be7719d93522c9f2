"""What had to be done to get a job through a board."""

import os
import time
from dataclasses import dataclass, field
from typing import Literal

Recovery = Literal["retry", "slower line", "reset", "power cycle", "set aside"]


def _current_test() -> str | None:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None


@dataclass(frozen=True)
class BoardEvent:
    board: str
    kind: Recovery
    cause: str
    at: float = field(default_factory=time.time)
    test: str | None = field(default_factory=_current_test)
