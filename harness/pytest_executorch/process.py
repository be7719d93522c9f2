"""Child processes that have a deadline and never outlive their owner."""

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from .errors import ConfigError

Command = Sequence[str | Path]

_KEPT_OUTPUT_BYTES = 1 << 24


@dataclass(frozen=True)
class Finished:
    status: int | None  # None when the deadline ended it.
    output: str  # Standard output and error together.

    def last_lines(self, count: int = 12) -> str:
        return "\n".join(f"  {line}" for line in self.output.strip().splitlines()[-count:])


def find_tool(name: str, package: str) -> Path:
    """The path of a program, or an error that names the Debian package which has it."""
    found = shutil.which(name)
    if found is None:
        raise ConfigError(f"{name} is not on PATH. On Debian or Ubuntu: apt install {package}")
    return Path(found)


@cache
def _die_with_parent() -> tuple[str, ...]:
    # Covers a parent that is killed outright. A preexec_fn could too, but would force a slow fork.
    setpriv = shutil.which("setpriv") if sys.platform == "linux" else None
    return (setpriv, "--pdeathsig", "KILL", "--") if setpriv else ()


@contextmanager
def spawn(
    command: Command,
    *,
    output: IO[bytes] | int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a process with no input. Leaving the block kills it and all that it started.

    The process also dies with the thread that started it.
    """
    child = subprocess.Popen(
        [*_die_with_parent(), *map(str, command)],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        cwd=cwd,
        env=env,
        start_new_session=True,
    )
    try:
        yield child
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _wait(child: subprocess.Popen[bytes], timeout: float) -> int | None:
    # Popen.wait(timeout) polls with sleeps of up to 50 ms, which is as long as a whole QEMU run.
    with suppress(AttributeError, OSError):
        handle = os.pidfd_open(child.pid)
        try:
            poller = select.poll()
            poller.register(handle, select.POLLIN)
            return child.wait() if poller.poll(timeout * 1000) else None
        finally:
            os.close(handle)
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        return None


def run(
    command: Command,
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Runs a command to its end or to the deadline."""
    with tempfile.TemporaryFile() as log:
        with spawn(command, output=log, cwd=cwd, env=env) as child:
            status = _wait(child, timeout)
        log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
        return Finished(status, log.read().decode(errors="replace"))
