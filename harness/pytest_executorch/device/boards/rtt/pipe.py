"""Owns an RTT server for as long as a job talks to its board."""

import select
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from .... import process
from ....errors import BenchError, ConfigError
from ...serial_port import PortMissing
from ..flashers.base import tool_environment, workspace
from ..lease import Lease
from ..loopback import LOOPBACK
from .control_block import search_ranges
from .servers import SERVERS

_POLL_SECONDS = 0.02
_WRITE_SECONDS = 15
_ATTACH_SECONDS = 60
_SHORTEST_SEARCH_SECONDS = 0.5
_RESTART_PAUSE_SECONDS = 0.5
_STOP_SECONDS = 3


class RttPipe:
    baud = 500_000  # For the link's deadlines, until it has measured the probe.

    def __init__(self, lease: Lease, elf: Callable[[], Path]) -> None:
        """`elf` gives the image that the board is believed to run."""
        board = lease.board
        self.name = f"RTT channel {board.rtt.channel} of the probe {board.probe}"
        as_flasher = board.model_copy(update={"flasher": board.rtt_server})
        self._server = SERVERS[board.rtt_server.kind](replace(lease, board=as_flasher))
        self._lease = lease
        self._elf = elf
        self._held = ExitStack()
        self._socket: socket.socket | None = None
        self._log = Path()

    def open(self, patience: float) -> None:
        """Raises PortMissing if the probe works, but the firmware shows no control block."""
        deadline = time.monotonic() + patience
        while self._socket is None:
            try:
                with ExitStack() as attempt:
                    self._socket = self._start(attempt, patience)
                    self._held = attempt.pop_all()
            except BenchError as error:
                # After a power cycle the probe itself may be on its way back to USB.
                if isinstance(error, PortMissing) or time.monotonic() >= deadline:
                    raise
                time.sleep(_RESTART_PAUSE_SECONDS)

    def close(self) -> None:
        """Comes before a flash or a reset, which need the probe."""
        self._socket = None
        self._held.close()

    def read(self) -> bytes:
        with self._connection() as connection:
            if not select.select([connection], [], [], _POLL_SECONDS)[0]:
                if (sign := self._server.stops_polling) and sign in self._output():
                    raise BenchError(self._explain("failed to read the board, and polls no more"))
                return b""
            if data := connection.recv(1 << 16):
                return data
            raise ConnectionResetError

    def write(self, data: bytes) -> None:
        with self._connection() as connection:
            connection.sendall(data)

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        assert self._socket is not None
        try:
            yield self._socket
        except OSError:
            raise BenchError(self._explain("stopped serving RTT")) from None

    def _start(self, stack: ExitStack, patience: float) -> socket.socket:
        elf = self._elf()
        if not (ranges := search_ranges(elf, self._lease.board.rtt)):
            raise ConfigError(f"{elf} has no variables, so it can have no RTT control block")
        folder = stack.enter_context(workspace({}))
        self._log = folder / "log"
        command = [self._server.program(), *self._server.arguments(ranges, folder)]
        options = {"cwd": folder, "env": tool_environment(), "pass_fds": self._lease.locks}
        with self._log.open("wb") as log:
            child = stack.enter_context(process.spawn(command, output=log, **options))
        stack.callback(self._stop, child)
        port = self._await_port(child, max(patience, _SHORTEST_SEARCH_SECONDS), ranges)
        try:
            connection = socket.create_connection((LOOPBACK, port), _WRITE_SECONDS)
        except OSError:
            raise BenchError(self._explain("refused a connection")) from None
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return stack.enter_context(connection)

    def _await_port(
        self, child: subprocess.Popen[bytes], patience: float, ranges: list[range]
    ) -> int:
        deadline, is_attached = time.monotonic() + _ATTACH_SECONDS, False
        server = psutil.Process(child.pid)
        while (port := self._server.port(output := self._output(), server)) is None:
            if not is_attached and self._server.attached in output:
                deadline, is_attached = time.monotonic() + patience, True
            if child.poll() is not None:
                raise BenchError(self._explain("ended before it served RTT"))
            if time.monotonic() > deadline:
                if not is_attached:
                    raise BenchError(self._explain(f"did not attach within {_ATTACH_SECONDS} s"))
                self._server.require_recent()
                places = ", ".join(f"{one.start:#x} to {one.stop:#x}" for one in ranges)
                raise PortMissing(
                    f"{self._server.programs[0]} found no RTT control block at {places}. Does the "
                    "firmware start, and keep the block out of the data cache?"
                )
            time.sleep(_POLL_SECONDS)
        return port

    def _stop(self, child: subprocess.Popen[bytes]) -> None:
        # A probe whose tool is killed in mid-transfer may have to be replugged.
        child.send_signal(self._server.stop_signal)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)

    def _output(self) -> str:
        return self._log.read_text(errors="replace")

    def _explain(self, what: str) -> str:
        printed = process.Finished(None, self._output())
        cause = self._server.diagnose(printed.output) or f"it {what}."
        return f"{self._server.programs[0]}: {cause}\n{printed.last_lines(5)}"
