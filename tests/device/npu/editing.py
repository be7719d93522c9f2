"""Changes the commands of a blob, by their codes in the hardware's interface."""

import struct

IFM_PRECISION, OFM_PRECISION, OFM_REGION = 0x105, 0x114, 0x11F
IFM_BASE, OFM_BASE, WEIGHT_LENGTH, CONV = 0x4000, 0x4010, 0x4021, 0x002
_HEADER_BYTES = 32


def with_command(data, code, change):
    """`change` is given the first such command's word, or its payload if it has one."""
    edited, at = bytearray(data), data.index(b"COP1") + _HEADER_BYTES
    while True:
        (word,) = struct.unpack_from("<I", data, at)
        at += 4 * bool(word & 0x4000)
        if word & 0xFFFF == code:
            struct.pack_into("<I", edited, at, change(*struct.unpack_from("<I", data, at)))
            return bytes(edited)
        at += 4
