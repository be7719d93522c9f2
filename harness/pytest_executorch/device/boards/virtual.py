"""Virtual boards: QEMU with a pseudo-terminal for a port, a GDB server and a power switch."""

import os
import re
import selectors
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from ... import process
from ...config.target import Target
from ...config.target_files import load_target, shipped_targets
from ...errors import BenchError, ConfigError
from ..gdb.hold import private_folder
from ..qemu import machine_command

_START_SECONDS = 60
_POWER_SWITCH = Path(__file__).with_name("virtual_switch.py")


class VirtualBoard:
    """Starts halted and blank. Its flash does not outlast a power cycle."""

    def __init__(self, name: str, target: Target, folder: Path) -> None:
        if target.qemu is None or not (target.uart or target.firmware):
            able = [n for n in shipped_targets() if (t := load_target(n)).qemu and t.uart]
            raise ConfigError(
                f"a virtual board needs a target with 'qemu' and 'uart' keys, and {target.name} "
                f"is not one. These are: {', '.join(able)}."
            )
        self.name = name
        self.port = folder / "port"
        self.switch = folder / "power"
        self._folder = folder
        self._qemu = target.qemu
        layout = target.layout
        self._vectors = target.memory[layout.vectors or layout.code].origin if layout else None
        self._powered = ExitStack()

    def power_off(self) -> None:
        self.port.unlink(missing_ok=True)  # First, or it could lead to someone else's terminal.
        self._powered.close()

    def power_cycle(self) -> None:
        self.power_off()
        log, server = self._folder / "qemu.log", self._folder / "gdb"
        server.unlink(missing_ok=True)
        command = [
            *machine_command(self._qemu),
            *("-serial", "null") * self._qemu.uart_index,
            *("-serial", "pty", "-S", "-pidfile", "pid"),
            *("-chardev", "socket,id=gdb,path=gdb,server=on,wait=off", "-gdb", "chardev:gdb"),
        ]
        with log.open("wb") as output:
            qemu = self._powered.enter_context(
                process.spawn(command, output=output, cwd=self._folder)
            )
        deadline = time.monotonic() + _START_SECONDS
        while not (terminal := _terminal_in(log)) or not _has_started(server):
            if qemu.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"QEMU did not start for {self.name}:\n{log.read_text()}")
            time.sleep(0.02)
        # Kept open, since QEMU takes up to a second to notice each new opening.
        self._powered.callback(os.close, os.open(terminal, os.O_RDWR | os.O_NOCTTY))
        self.port.symlink_to(terminal)

    def entry(self, target: str) -> dict[str, object]:
        """The board's part of an inventory."""
        start = ["monitor system_reset"]
        if (boot := self._qemu.boot_address) is not None and self._vectors is not None:
            # This machine looks elsewhere for the stack and the entry point.
            start.insert(0, f"set *(long long *){boot:#x} = *(long long *){self._vectors:#x}")
        return {
            "name": self.name,
            "target": target,
            "virtual": True,
            "port": str(self.port),
            "flasher": {
                "kind": "gdb",
                "server": str(self._folder / "gdb"),
                "halt": ["monitor system_reset"],
                "start": start,
            },
            "power_cycle": [sys.executable, "-I", str(_POWER_SWITCH), str(self.switch)],
        }


class Rack:
    def __init__(self, folder: Path, switches: selectors.BaseSelector) -> None:
        self.boards: list[VirtualBoard] = []
        self._folder = folder
        self._switches = switches

    def inventory(self, target: str) -> str:
        entries = [board.entry(target) for board in self.boards]
        content = {"state": str(self._folder / "state"), "boards": entries}
        return yaml.safe_dump(content, sort_keys=False, width=1000, allow_unicode=True)

    def answer_switches(self, within: float | None = None) -> None:
        """Waits for calls to cycle power. A board that dies stays dead until it gets one."""
        for key, _ in self._switches.select(within):
            board, listener = key.data
            with suppress(OSError), listener.accept()[0] as caller:
                try:
                    board.power_cycle()
                except BenchError as error:
                    caller.sendall(str(error).encode())
                else:
                    caller.sendall(b"on")


@contextmanager
def virtual_rack(target: Target, count: int) -> Iterator[Rack]:
    """Running boards. Their sockets lie in a folder that only this user can enter."""
    with ExitStack() as stack:
        root = stack.enter_context(private_folder())
        switches = stack.enter_context(selectors.DefaultSelector())
        rack = Rack(root, switches)
        for number in range(1, count + 1):
            board = VirtualBoard(f"virtual-{number}", target, root / str(number))
            board.switch.parent.mkdir()
            stack.callback(board.power_off)
            board.power_cycle()
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(board.switch))
            listener.listen()
            switches.register(listener, selectors.EVENT_READ, (board, listener))
            rack.boards.append(board)
        yield rack


def _terminal_in(log: Path) -> str | None:
    found = re.search(r"redirected to (\S+) ", log.read_text(errors="replace"))
    return found[1] if found else None


def _has_started(server: Path) -> bool:
    """Whether the GDB server answers, which it does only once the machine is complete."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(str(server))
        connection.sendall(b"$qC#b4")
        return bool(connection.recv(64))
    return False
