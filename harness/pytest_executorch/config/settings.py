"""The choices that hold for a whole run, whatever the target."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import ConfigError
from .schema import suggestion

LAUNCHERS = ("fvp", "qemu", "board", "native")
RUNTIMES = ("executorch", "bundled")
FLOWS = ("cortex-m", "portable", "ethos-u")


def one_of(what: str, value: str | None, known: tuple[str, ...]) -> str | None:
    if value is None:
        return None
    if value.lower() not in known:
        raise ConfigError(f"unknown {what} '{value}'. {suggestion(value.lower(), known)}")
    return value.lower()


@dataclass(frozen=True)
class Settings:
    launcher: str | None = None  # None chooses the most real one that is present.
    runtime: str | None = None
    flow: str | None = None
    sdks: tuple[Path, ...] = ()
    boards: Path | None = None
    board_tags: tuple[str, ...] = ()  # A board needs all of them; its name counts as one.
    fvp: Path | None = None  # An FVP executable, or a folder that has it.
    timeout: float | None = None  # Seconds for one job; None takes the launcher's own.
    seed: int = 0
    cross_check: bool = True  # Whether what runs on `bundled` also runs on `host`.

    def __post_init__(self) -> None:
        for what, known in (("launcher", LAUNCHERS), ("runtime", RUNTIMES), ("flow", FLOWS)):
            object.__setattr__(self, what, one_of(what, getattr(self, what), known))
        if self.timeout is not None and not 0 < self.timeout < 1e6:
            raise ConfigError(f"the timeout must be a positive number of seconds: {self.timeout}")
        if not 0 <= self.seed < 1 << 32:
            raise ConfigError(f"the seed must be between 0 and 2**32 - 1: {self.seed}")
