"""A board's serial port, which may leave USB at any reset and come back under another name."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...errors import BenchError
from ..serial_port import Port, await_port
from . import usb_identity
from .lease import Lease

_USUAL_BAUD = 115200  # For firmware with no UART in its target file, such as a USB device.
_REOPENING_PAUSE_SECONDS = 0.05


class BoardPort:
    """A byte pipe that opens its port again if it is lost. The link repeats what was dropped."""

    def __init__(self, lease: Lease, baud: int | None = None) -> None:
        assert lease.board.port is not None
        self.name = lease.board.port
        self.baud = self._usual_baud = baud or (
            lease.target.uart.baud if lease.target.uart else _USUAL_BAUD
        )
        self.patience = lease.board.port_wait
        self._record = lease.record
        self._port: Port | None = None
        self._seen: usb_identity.UsbIdentity | None = None  # While the board has been held.
        self._lost_at: float | None = None

    def locate(self) -> str | None:
        """The name to open now. None if the board is away, and another has taken its name."""
        if self._seen:
            return usb_identity.find_after_restart(self._seen, self.name)
        known = self._record.read().usb
        return usb_identity.find_later(known, self.name) if known else self.name

    def open(self, patience: float) -> None:
        if self._port:
            return
        self._port = await_port(self.name, self.baud, patience, self.locate)
        if "://" not in self.name and (seen := usb_identity.identify(self._port.name)):
            self._seen = seen
            self._record.update(usb=seen)

    def close(self) -> None:
        """Comes before a restart: Linux keeps an open port's name from the returning device."""
        self._drop()
        self._lost_at, self.baud = None, self._usual_baud

    def read(self) -> bytes:
        data = b""
        with self._surviving() as port:
            data = port.read()
        if data:
            self._lost_at = None
        return data

    def write(self, data: bytes) -> None:
        with self._surviving() as port:
            port.write(data)

    def set_baud(self, baud: int) -> None:
        self.baud = baud  # For a port that is lost now, and opened again.
        with self._surviving() as port:
            port.set_baud(baud)
            self.baud = port.baud

    def hang_up(self) -> None:
        if self._port:
            self._port.hang_up()

    def _drop(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()

    @contextmanager
    def _surviving(self) -> Iterator[Port]:
        self.open(self.patience)
        assert self._port is not None
        try:
            yield self._port
        except BenchError:
            self._drop()
            self._lost_at = self._lost_at or time.monotonic()
            # A port that opens and fails at once would otherwise be tried for ever.
            if time.monotonic() > self._lost_at + self.patience:
                raise
            time.sleep(_REOPENING_PAUSE_SECONDS)
