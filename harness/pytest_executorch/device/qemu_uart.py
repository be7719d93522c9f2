"""Runs a user's firmware on QEMU, and reaches its agent through the machine's UART."""

import socket
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .. import process
from ..errors import BenchError
from ..firmware.image import Image
from ..protocol.messages import Counter
from .gdb.hold import private_folder
from .gdb.processes import QEMU_SERVER, SOCKET
from .launcher import Connection, Job, JobResult
from .semihosting import LOG_FILE, printed_by, running
from .serial_link import SerialLink

_READ_SECONDS = 0.02
_WRITE_SECONDS = 0.5


@dataclass(frozen=True)
class UartConnection(Connection):
    """Starts QEMU for each job."""

    image: Image
    command: Callable[[Path, Job], process.Command]  # Without its serial ports.
    uart_index: int
    timeout: float

    def run(self, job: Job) -> JobResult:
        transcript = job.transcript(self.image, Counter.SYSTICK)
        with running("QEMU"), ExitStack() as stack:
            folder = stack.enter_context(private_folder())
            ours, theirs = map(stack.enter_context, socket.socketpair())
            command = [
                *self.command(folder, job),
                *("-serial", "null") * self.uart_index,
                *("-chardev", f"socket,id=uart,fd={theirs.fileno()}", "-serial", "chardev:uart"),
                *(QEMU_SERVER if job.hold else ()),
            ]
            with (folder / LOG_FILE).open("wb") as log, theirs:
                started = process.spawn(command, output=log, cwd=folder, pass_fds=[theirs.fileno()])
                stack.enter_context(started)
            link = SerialLink(_Uart(ours, folder))
            greeting = link.greet(self.timeout, self.image.code)
            if greeting.failure:
                return JobResult(greeting, self.image)
            if greeting.hello is None:
                raise BenchError(
                    f"the agent did not answer on QEMU's serial port {self.uart_index}. Does the "
                    "firmware poll it, and is that port the target's qemu.uart_index?"
                    f"{link.console_so_far()}"
                )
            hold = job.hold.through(str(folder / SOCKET), self.image.elf) if job.hold else None
            return JobResult(link.run(transcript, self.timeout, hold), self.image)


@dataclass
class _Uart:
    _socket: socket.socket
    _folder: Path
    name: str = "QEMU's serial port"
    baud: int = 115200  # Only sets how long a reply is waited for.

    def read(self) -> bytes:
        self._socket.settimeout(_READ_SECONDS)
        try:
            if data := self._socket.recv(1 << 16):
                return data
        except TimeoutError:
            return b""
        except ConnectionError:
            pass
        raise self._ended()

    def write(self, data: bytes) -> None:
        self._socket.settimeout(_WRITE_SECONDS)
        try:
            self._socket.sendall(data)
        except TimeoutError:
            pass  # As on a real line, what the firmware does not read is lost. The link repeats it.
        except ConnectionError:
            raise self._ended() from None

    def _ended(self) -> BenchError:
        printed = printed_by("QEMU", self._folder)
        return BenchError(f"the firmware reset the machine, or QEMU ended early{printed}")
