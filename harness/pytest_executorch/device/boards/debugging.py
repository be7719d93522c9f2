"""Holds a board for GDB, through the GDB server that its inventory entry names."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ... import process
from ...config.inventory import Board
from ...errors import ConfigError
from ..gdb.hold import Hold
from .lease import Lease


def debuggable(boards: Sequence[Board]) -> list[Board]:
    """Semihosting is left out, since the program that serves it has the probe."""
    found = [board for board in boards if _server(board) and board.link != "semihosting"]
    if not found:
        raise ConfigError(
            f"GDB cannot reach {', '.join(board.name for board in boards)}: a board needs a link "
            "other than semihosting, and the gdb flasher or a 'debug' key in the inventory."
        )
    return found


@contextmanager
def held_for_gdb(hold: Hold, lease: Lease, elf: Path) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether GDB is attached."""
    with ExitStack() as stack:
        if (debug := lease.board.debug) and debug.start:
            hold = hold.watching(_start_server(stack, lease, debug.start))
        yield stack.enter_context(hold.through(lease.fill(_server(lease.board) or ""), elf))


def _server(board: Board) -> str | None:
    if board.debug:
        return board.debug.server
    return board.flasher.server if board.flasher.kind == "gdb" else None


def _start_server(stack: ExitStack, lease: Lease, command: Sequence[str]) -> Callable[[], None]:
    """Only after the flash, since both need the probe. Gives a check that it has not failed."""
    filled = lease.command("debug.start", command)
    log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    started = process.spawn(filled, output=log, cwd=lease.folder, pass_fds=lease.locks)
    server = stack.enter_context(started)

    def check() -> None:
        if status := server.poll():
            printed = process.Finished(status, process.logged(log)).last_lines()
            raise ConfigError(f"the GDB server of {lease.board.name} failed:\n{printed}")

    return check
