"""Runs a held job on QEMU or on the host."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ... import process
from ...errors import BenchError
from ..launcher import Connection, Job, JobResult
from ..semihosting import LOG_FILE, FileLink, ProcessConnection, printed_by
from .hold import private_folder, wait_until

SOCKET = "gdb.socket"
QEMU_SERVER = ("-chardev", f"socket,id=gdb,path={SOCKET},server=on,wait=off", "-gdb", "chardev:gdb")

_ALIVE = "alive"


@dataclass(frozen=True)
class HoldingConnection(Connection):
    """Leaves any job that is not held to the usual connection."""

    usual: Connection
    afresh: ProcessConnection  # How to start a process for one job.
    is_native: bool = False

    def run(self, job: Job) -> JobResult:
        if job.hold is None:
            return self.usual.run(job)
        name, image = self.afresh.name, self.afresh.image
        transcript = job.transcript(image, self.afresh.counter)
        with ExitStack() as stack:
            folder = stack.enter_context(private_folder())
            link = stack.enter_context(FileLink(folder, transcript, as_pipes=True).opened())
            log = stack.enter_context((folder / LOG_FILE).open("wb"))
            command, connect = self._start(folder, job)
            child = stack.enter_context(process.spawn(command, output=log, cwd=folder))

            def require_child() -> None:
                if child.poll() is not None:
                    raise BenchError(f"{name} ended early{printed_by('It', folder)}")

            wait_until(lambda: self.is_native or (folder / SOCKET).exists(), require_child)
            is_holding = job.hold.attach(folder, image.elf, connect, self.is_native)
            link.follow(name, child, self.afresh.timeout, is_holding)
        return JobResult(transcript, image)

    def _start(self, folder: Path, job: Job) -> tuple[process.Command, list[str]]:
        """The process to start, and GDB's commands to reach the runner."""
        if not self.is_native:
            command = [*self.afresh.command(folder, job), "-S", *QEMU_SERVER]
            return command, [f"target remote {folder / SOCKET}"]
        # Many systems let GDB trace only its own children, so GDB starts the runner. Our child
        # stands in for it, and ends when the runner closes this pipe by ending.
        os.mkfifo(folder / _ALIVE)
        return ["cat", _ALIVE], [f"set cwd {folder}", f"set args 9>{_ALIVE}"]
