"""A job that waits for GDB before it runs, and has no deadline while GDB is there."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from ... import process
from ...errors import HarnessError
from ...progress import logger
from ...resources import RUNNERS
from ..polling import polls
from .stops import Stop, commands

# They change no code. With frontiers, GDB shows a function's entry as a line of an inlined header.
DEBUG_FLAGS = ("-g", "-gno-statement-frontiers")

_LONGEST_WAIT_SECONDS = 24 * 3600  # For a person.
_SCRIPT, _READY = "attach.gdb", "attached"
_POLL_SECONDS = 0.05
_LONGEST_SOCKET_FOLDER = 60  # A socket's path is limited to about 100 bytes.


class DebuggerGone(HarnessError):
    """GDB ended before the job did. It is no trouble of the bench, so nothing is tried again."""


def find_gdb(is_native: bool) -> Path:
    others = ("gdb",) if is_native else ("arm-none-eabi-gdb", "gdb-multiarch")
    found = next(filter(None, map(shutil.which, ("gdb-multiarch", *others))), None)
    return Path(found) if found else process.find_tool("gdb-multiarch", "gdb-multiarch")


def _print_command(command: Sequence[str]) -> None:
    logger.warning("held for GDB. In another terminal, run:\n  %s", shlex.join(command))


@dataclass(frozen=True)
class Hold:
    gdb: Path
    stop: Stop | None = None
    offer: Callable[[Sequence[str]], None] = _print_command  # Is given GDB's command line.
    watch: Callable[[], None] = lambda: None  # Every wait calls it. It may raise DebuggerGone.

    def watching(self, check: Callable[[], None]) -> "Hold":
        def both() -> None:
            check()
            self.watch()

        return replace(self, watch=both)

    def attach(
        self, folder: Path, elf: Path, connect: Sequence[str], is_native: bool
    ) -> Callable[[], bool]:
        """Offers the command that attaches, and waits until GDB has set its first breakpoint.

        Gives a test of whether GDB is still there. No deadline runs for as long as it is.
        """
        ready = folder / _READY
        tell = shlex.join(["exec", "sh", "-c", 'echo $PPID >"$0"', str(ready)])
        lines = [
            "set confirm off",
            f"file {_quoted(elf)}",
            # Our sources are recorded under this name, so that an image can serve any installation.
            f"set substitute-path runners {_quoted(RUNNERS)}",
            *connect,
            *commands(self.stop, elf, is_native, f"shell {tell}"),
            "set confirm on",
        ]
        (folder / _SCRIPT).write_bytes(os.fsencode("\n".join([*lines, ""])))
        self.offer([str(self.gdb), "-q", "-x", str(folder / _SCRIPT)])
        wait_until(lambda: ready.exists() and ready.read_text().endswith("\n"), self.watch)
        return partial(self._is_holding, int(ready.read_text()))

    @contextmanager
    def through(self, server: str, elf: Path) -> Iterator[Callable[[], bool]]:
        """For firmware that already runs. The block's end waits until GDB has let go of it."""
        with private_folder() as folder:
            is_holding = self.attach(folder, elf, [f"target remote {server}"], False)
            yield is_holding
            if is_holding():
                logger.warning("the run has ended. Leave GDB to go on.")
                wait_until(lambda: not is_holding())

    def _is_holding(self, pid: int) -> bool:
        self.watch()
        try:
            return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


def wait_until(condition: Callable[[], bool], watch: Callable[[], None] = lambda: None) -> None:
    for _ in polls(_LONGEST_WAIT_SECONDS, _POLL_SECONDS):
        if condition():
            return
        watch()
    raise DebuggerGone("the target was held for GDB for a whole day")


@contextmanager
def private_folder() -> Iterator[Path]:
    """Only this user can enter it, and its path is short enough for a socket."""
    is_short = len(os.fsencode(tempfile.gettempdir())) < _LONGEST_SOCKET_FOLDER
    with tempfile.TemporaryDirectory(prefix="hil-", dir=None if is_short else "/tmp") as folder:
        yield Path(folder)


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
