"""Child processes that have a deadline and never outlive their owner."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from .errors import ConfigError
from .files import naming_a_full_disk, require_room

Command = Sequence[str | Path]

_KEPT_OUTPUT_BYTES = 1 << 24
# It starts at a line on its input, so that the command never runs without its watchdog.
# As in a shell, a script needs no #! line, and a program that cannot start gives a status.
_EXECUTE = ("/bin/sh", "-c", 'read _ && exec "$@" < /dev/null', "sh")
# Its input closes when we die, even by SIGKILL. It then kills the process group that it is given.
_WATCHDOG = ("/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"')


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


@contextmanager
def _group(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    owner = os.getpid()  # A forked process leaves its parent's children alone.
    with subprocess.Popen(command, start_new_session=True, **options) as child:
        try:
            yield child
        finally:
            if os.getpid() == owner:
                _kill_session(child)


def _kill_session(leader: subprocess.Popen[bytes]) -> None:
    is_cut_short = leader.returncode is None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)
    # Some programs, such as timeout(1), move to a process group of their own.
    for pid in psutil.pids() if is_cut_short else ():
        with suppress(ProcessLookupError, PermissionError):
            if pid and os.getsid(pid) == leader.pid:
                os.kill(pid, signal.SIGKILL)


@contextmanager
def spawn(
    command: Command, *, output: IO[bytes] | int, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a process with no input. Leaving the block kills it and all that it started."""
    streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": subprocess.STDOUT}
    with (
        _group([*_EXECUTE, *command], bufsize=0, **streams, **options) as child,
        _group([*_WATCHDOG, str(child.pid)], stdin=subprocess.PIPE),
    ):
        assert child.stdin is not None
        with child.stdin, suppress(BrokenPipeError):
            child.stdin.write(b"\n")
        yield child


def run(
    command: Command,
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Runs a command to its end or to the deadline."""
    with naming_a_full_disk(f"running {command[0]}"), tempfile.TemporaryFile() as log:
        with spawn(command, output=log, cwd=cwd, env=env, pass_fds=pass_fds) as child:
            # Popen.wait(timeout) polls with sleeps of up to 50 ms, which is as long as a link.
            waiter = threading.Thread(target=child.wait, daemon=True)
            waiter.start()
            waiter.join(timeout)
            status = child.returncode
        if status:  # What it printed about a full disk would be lost.
            require_room(f"running {command[0]}")
        return Finished(status, logged(log))


def logged(log: IO[bytes]) -> str:
    """What a process has written to this file, or the end of it."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
    return log.read().decode(errors="replace")
