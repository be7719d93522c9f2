"""Tells the text of a console from the frames that share its line."""

import re

_KEPT_LINES = 4
_KEPT_BYTES = 2048
# Every frame starts with such a byte: its version, if not the length of its first block.
_BINARY = re.compile(rb"[\x01-\x07\x0e-\x1a\x1c-\x1f\xf8-\xff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x08\x1b]")


class Console:
    def __init__(self) -> None:
        self._finished = b""  # Text that a zero has ended.
        self._open: bytes | None = b""  # What followed the last zero, or None if that is no text.

    @property
    def lines(self) -> list[str]:
        """The last few."""
        text = _COLOUR.sub("", (self._finished + (self._open or b"")).decode(errors="replace"))
        return [line.rstrip() for line in text.splitlines() if line.strip()][-_KEPT_LINES:]

    def feed(self, data: bytes) -> bool:
        """Whether any of it was neither text nor a zero."""
        has_binary = False
        for number, piece in enumerate(data.split(b"\0")):
            if number:
                self._finished = (self._finished + (self._open or b""))[-_KEPT_BYTES:]
                self._open = b""
            if _BINARY.search(piece):
                self._open, has_binary = None, True
            elif self._open is not None:
                self._open = (self._open + piece)[-_KEPT_BYTES:]
            elif piece:
                # A frame's tail, or text after stray bytes. A line's end starts the text anew.
                _, ending, rest = piece.rpartition(b"\n")
                self._open, has_binary = (rest, has_binary) if ending else (None, True)
        return has_binary
