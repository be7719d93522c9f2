"""Frames: COBS(version, type, request number, payload, CRC-32) between zero bytes."""

import struct
import zlib
from dataclasses import dataclass

from cobs import cobs

VERSION = 3
MAX_PAYLOAD = 1040

_HEADER = struct.Struct("<BBI")
_CRC = struct.Struct("<I")
_MAX_PLAIN = _HEADER.size + MAX_PAYLOAD + _CRC.size
_MAX_STUFFED = _MAX_PLAIN + _MAX_PLAIN // 254 + 1


@dataclass(frozen=True)
class Frame:
    type: int
    number: int
    payload: bytes = b""

    def encode(self) -> bytes:
        if len(self.payload) > MAX_PAYLOAD:
            raise ValueError(f"a payload of {len(self.payload)} bytes is over {MAX_PAYLOAD}")
        plain = _HEADER.pack(VERSION, self.type, self.number) + self.payload
        stuffed: bytes = cobs.encode(plain + _CRC.pack(zlib.crc32(plain)))
        # The leading zero ends whatever noise came before.
        return b"\0" + stuffed + b"\0"


class Decoder:
    """Feed it bytes in pieces of any size. It drops and counts whatever is not an intact frame."""

    def __init__(self) -> None:
        self.damaged = 0
        self._unfinished = b""

    def feed(self, data: bytes) -> list[Frame]:
        *finished, rest = (self._unfinished + data).split(b"\0")
        self._unfinished = rest[: _MAX_STUFFED + 1]  # Already too long: the rest changes nothing.
        decoded = [_decode(stuffed) for stuffed in finished if stuffed]
        self.damaged += decoded.count(None)
        return [frame for frame in decoded if frame]


def _decode(stuffed: bytes) -> Frame | None:
    if len(stuffed) > _MAX_STUFFED:
        return None
    try:
        plain: bytes = cobs.decode(stuffed)
    except cobs.DecodeError:
        return None
    if not _HEADER.size + _CRC.size <= len(plain) <= _MAX_PLAIN:
        return None
    body, crc = plain[: -_CRC.size], plain[-_CRC.size :]
    version, frame_type, number = _HEADER.unpack_from(body)
    if crc != _CRC.pack(zlib.crc32(body)) or version != VERSION:
        return None
    return Frame(frame_type, number, body[_HEADER.size :])
