"""Speeds a serial line up while a program is sent to our runner, and slows it if that fails.

runners/ports/links/serial.c is the other side. Nothing runs at the higher rate, so a board that
restarts meanwhile is never taken for a program that hangs.
"""

import os
import time
from typing import Protocol

from ..config.target import Uart
from ..protocol.frames import Decoder, Frame
from ..protocol.messages import Reply, Request, Space, words

BITS_A_BYTE = 10

_RATES = (1_000_000, 921_600, 500_000, 460_800, 230_400)
_FEWEST_TICKS_A_BIT = 16
_MOST_ERROR = 0.015
_SMALL_PROGRAM_BYTES = 4096  # Changing the rate twice takes about as long as sending this.
_STRAY_BYTES = 1300  # More than the runner takes before it returns to its own rate.
_REPLY_SECONDS = 1.0
_SETTLING_SECONDS = 0.03  # For a byte to get through USB or a network.


class AdjustablePipe(Protocol):
    baud: int

    def read(self) -> bytes: ...

    def write(self, data: bytes) -> None: ...

    def set_baud(self, baud: int) -> None: ...


def fastest_rate(uart: Uart, below: int | None = None) -> int | None:
    """That the chip's clock divides into closely enough."""
    if uart.driver == "custom" or uart.clock is None:
        return None
    for rate in (one for one in _RATES if uart.baud < one < (below or 1 << 32)):
        ticks = round(uart.clock / rate)
        if ticks >= _FEWEST_TICKS_A_BIT and abs(uart.clock / ticks / rate - 1) <= _MOST_ERROR:
            return rate
    return None


class LineSpeed:
    def __init__(self, pipe: AdjustablePipe, fast: int | None) -> None:
        self._pipe, self._usual, self._fast = pipe, pipe.baud, fast
        self.failed_rate: int | None = None

    @property
    def is_fast(self) -> bool:
        return self._pipe.baud != self._usual

    def suit(self, request: Frame) -> None:
        """Comes before each request."""
        is_program = request.type == Request.WRITE and request.payload.startswith(
            words(Space.PROGRAM)
        )
        is_bulk = (
            is_program and int.from_bytes(request.payload[8:12], "little") >= _SMALL_PROGRAM_BYTES
        )
        rate = self._fast if is_bulk and self._fast else self._usual
        if rate != self._pipe.baud and not self._change_to(rate):
            self.give_up()

    def give_up(self) -> None:
        self.failed_rate, self._fast = self._fast, None
        self.restore()

    def restore(self) -> None:
        """Brings the runner back, whatever rate it is at: a killed run may have left it fast."""
        self._pipe.set_baud(self._usual)
        self._send_and_settle(bytes(_STRAY_BYTES))

    def _change_to(self, rate: int) -> bool:
        number, decoder = int.from_bytes(os.urandom(4), "little"), Decoder()
        self._pipe.write(Frame(Request.BAUD, number, words(rate)).encode())
        deadline = time.monotonic() + _REPLY_SECONDS
        while Frame(Reply.DONE, number, b"") not in decoder.feed(self._pipe.read()):
            if time.monotonic() > deadline:
                return False
        self._send_and_settle(b"\0")
        self._pipe.set_baud(rate)
        return self._pipe.baud == rate

    def _send_and_settle(self, data: bytes) -> None:
        self._pipe.write(data)
        time.sleep(len(data) * BITS_A_BYTE / self._pipe.baud + _SETTLING_SECONDS)
