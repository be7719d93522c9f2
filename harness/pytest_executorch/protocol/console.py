"""Tells the text of a console from the frames that share its line."""

import re

from .frames import Decoder

_KEPT_LINES = 4
_KEPT_BYTES = 2048
# Every frame has such a byte: its version.
_BINARY = re.compile(rb"[\x01-\x07\x0e-\x1a\x1c-\x1f\xf8-\xff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x08\x1b]")


class Console:
    def __init__(self) -> None:
        self._finished = b""  # Text that a zero has ended.
        self._open = b""  # Whatever followed the last zero.

    @property
    def lines(self) -> list[str]:
        """The last few."""
        raw = self._finished + _BINARY.split(self._open)[-1]
        lines = _COLOUR.sub("", raw.decode(errors="replace")).splitlines()
        return [one.rstrip() for one in lines if one.strip() and "\ufffd" not in one][-_KEPT_LINES:]

    def feed(self, data: bytes) -> bool:
        """Whether any of it may belong to a frame, or is noise."""
        has_binary = False
        for number, piece in enumerate(data.split(b"\0")):
            if number:
                if not Decoder().feed(self._open + b"\0"):
                    self._finished = (self._finished + _BINARY.split(self._open)[-1])[-_KEPT_BYTES:]
                self._open = b""
            self._open = (self._open + piece)[-_KEPT_BYTES:]
            has_binary |= bool(piece and _BINARY.search(self._open))
        return has_binary
