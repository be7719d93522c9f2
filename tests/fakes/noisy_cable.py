"""A cable between the harness and a virtual board that drops, flips and injects bytes."""

import os
import pty
import random
import select
import threading
import tty
from collections import Counter
from contextlib import ExitStack, suppress

from tests.device.boards.rig import PATIENCE, gdb

_BYTES_A_FAULT = 2000


class NoisyCable:
    """`port` vanishes while the board is dead, as a USB port does."""

    def __init__(self, board, port, seed=None):
        """With no seed it damages nothing."""
        self.port = port
        self.damage = Counter()
        self._board = board
        self._random = None if seed is None else random.Random(seed)
        self._earlier_reply = b"\0"
        self._trap = None
        self._away_for = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._stay_plugged_in)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join(PATIENCE)

    def cut_reply(self, after_bytes, action):
        """Once the board has sent that much more, calls `action` in the middle of a reply."""
        self._trap = after_bytes, action

    def disarm(self):
        self._trap = None

    def reset_board(self):
        gdb(self._board, "monitor system_reset")

    def unplug(self, seconds):
        """The port vanishes, and comes back as another terminal."""
        self._away_for = seconds

    def _stay_plugged_in(self):
        while not self._stop.wait(0.02 + self._away_for):
            self._away_for = 0
            with suppress(OSError, EOFError), ExitStack() as stack:
                board = os.open(self._board["port"], os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
                stack.callback(os.close, board)
                host, device = pty.openpty()
                for descriptor in (host, device):
                    stack.callback(os.close, descriptor)
                tty.setraw(device)
                os.set_blocking(host, False)
                self.port.symlink_to(os.ttyname(device))
                stack.callback(self.port.unlink)
                self._relay(host, board)

    def _relay(self, host, board):
        while not (self._stop.is_set() or self._away_for):
            for source in select.select([host, board], [], [], 0.05)[0]:
                data = os.read(source, 4096)
                if not data:
                    raise EOFError
                if source == board:
                    data = self._spring_trap(data)
                    self._earlier_reply = (self._earlier_reply + data)[-3000:]
                with suppress(BlockingIOError):  # A full buffer loses bytes too.
                    os.write(host if source == board else board, self._damaged(data))

    def _spring_trap(self, data):
        if (trap := self._trap) is None:
            return data
        left, action = trap
        if left >= len(data):
            self._trap = left - len(data), action
            return data
        self._trap = None
        action()
        return data[:left]

    def _damaged(self, data):
        draw = self._random
        if not draw or not data or draw.random() > len(data) / _BYTES_A_FAULT:
            return data
        kind, at = (
            draw.choice(["dropped", "flipped", "injected", "replayed"]),
            draw.randrange(len(data)),
        )
        self.damage[kind] += 1
        if kind == "dropped":
            return data[:at] + data[at + draw.randint(1, 40) :]
        if kind == "flipped":
            return data[:at] + bytes([data[at] ^ 1 << draw.randrange(8)]) + data[at + 1 :]
        if kind == "injected":
            return data[:at] + draw.randbytes(draw.randint(1, 40)) + data[at:]
        return self._earlier_reply[-200:] + data
