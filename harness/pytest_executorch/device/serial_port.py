"""Opens a serial port or one of pyserial's network URLs, and explains a refusal."""

import errno
import os
import re
import shutil
import stat
import termios
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import serial
from serial import rfc2217

from .. import process
from ..errors import BenchError

_POLL_SECONDS = 0.02
_WRITE_SECONDS = 15
_RETRY_SECONDS = 0.05
# pyserial's own errors are OSErrors, but it lets these others through.
_PORT_ERRORS = (OSError, ValueError, termios.error)


class PortRefused(BenchError):
    """The port is busy or forbidden. No reset cures that, and another user may be on the board."""


class PortMissing(BenchError):
    """The port is absent or dead. The board may be off, or its firmware may make no port."""


class Port:
    """A byte pipe whose calls always return."""

    def __init__(self, name: str, device: serial.SerialBase) -> None:
        self.name = name
        self.baud = device.baudrate
        self._device = device

    def read(self) -> bytes:
        """Whatever has arrived, after a short wait if nothing has."""
        with self._failures():
            return self._device.read(max(1, self._device.in_waiting))  # type: ignore[attr-defined]

    def write(self, data: bytes) -> None:
        with self._failures():
            self._device.write(data)

    def set_baud(self, baud: int) -> None:
        """It keeps its rate if the adapter refuses that one."""
        try:
            self._device.baudrate = self.baud = baud
        except _PORT_ERRORS:
            with self._failures():
                self._device.baudrate = self.baud

    def hang_up(self) -> None:
        with suppress(*_PORT_ERRORS):  # Not every port has modem lines.
            self._device.dtr = False

    def close(self) -> None:
        with suppress(*_PORT_ERRORS):
            if isinstance(self._device, serial.Serial):  # Not a URL.
                self._device.reset_output_buffer()  # Or closing waits for a dead board to take it.
        with suppress(*_PORT_ERRORS):
            self._device.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except _PORT_ERRORS as error:
            raise PortMissing(f"the port {self.name} stopped working: {error}") from None


def open_port(name: str, baud: int, patience: float = 0) -> closing[Port]:
    return closing(await_port(name, baud, patience, lambda: name))


def await_port(name: str, baud: int, patience: float, locate: Callable[[], str | None]) -> Port:
    """Waits out a refusal too: udev and ModemManager each have a new port for a moment."""
    deadline = time.monotonic() + patience
    while True:
        current = locate()
        try:
            if current is None:
                raise FileNotFoundError(errno.ENOENT, name)
            return Port(current, _open(current, baud))
        except _PORT_ERRORS as error:
            if time.monotonic() >= deadline:
                raise _explain(current or name, error) from None
        time.sleep(_RETRY_SECONDS)


def _open(name: str, baud: int) -> serial.SerialBase:
    if name.startswith("rfc2217://"):
        # pyserial 3.5 calls deprecated methods of Thread, and a project may forbid warnings.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return _Rfc2217(name, baud, timeout=_POLL_SECONDS)  # Its socket limits writes.
    return serial.serial_for_url(
        name, baud, timeout=_POLL_SECONDS, write_timeout=_WRITE_SECONDS, exclusive=True
    )


class _Rfc2217(rfc2217.Serial):
    def _telnet_read_loop(self) -> None:
        # The next read reports a lost connection; an exception in this thread would only be noise.
        with suppress(OSError):
            super()._telnet_read_loop()  # type: ignore[misc]


def other_users(name: str) -> list[str]:
    """The other processes that have a device open, as far as lsof shows them to this user."""
    lsof = shutil.which("lsof")  # psutil lists only a process's regular files.
    listing = process.run([lsof, "-w", "-Fpc", "--", name], timeout=10).output if lsof else ""
    users = re.findall(r"^p(\d+)\nc(.*)", listing, re.MULTILINE)
    return [f"{command} (pid {pid})" for pid, command in users if int(pid) != os.getpid()]


def _explain(name: str, error: Exception) -> BenchError:
    code = getattr(error, "errno", None)
    if code in (errno.EBUSY, errno.EAGAIN):
        users = ", ".join(other_users(name))
        holder = users or f"a process that only `sudo lsof {name}` can show"
        return PortRefused(f"the port {name} is busy: it is open in {holder}")
    if code in (errno.EACCES, errno.EPERM):
        return PortRefused(f"no permission to open {name}: {_way_in(Path(name))}")
    if code == errno.ENOENT:
        return PortMissing(
            f"there is no port {name}. Is the board plugged in? `et-hil boards` lists the ports."
        )
    return PortMissing(f"cannot open the port {name}: {error}")


def _way_in(device: Path) -> str:
    with suppress(OSError, KeyError):
        if device.stat().st_mode & stat.S_IWGRP and (group := device.group()):
            return f"join the group '{group}' (sudo usermod -aG {group} $USER), then log in again"
    return "no group may write to it, so it needs a udev rule that grants access"
