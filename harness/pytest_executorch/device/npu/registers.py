"""The command codes of the Ethos-U55 and U65, and the registers that commands set."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .problems import DamagedStream, Unverified

_HAS_PAYLOAD = 1 << 14
_CODE_BITS = 0x3FF
_OPERATIONS = {
    0x02: "CONV",
    0x03: "DEPTHWISE",
    0x05: "POOL",
    0x06: "ELEMENTWISE",
    0x10: "DMA_START",
}
_STOP, _WAITS = 0x00, (0x11, 0x12)


def _numbered(first: int, names: str, prefix: str = "") -> dict[int, str]:
    """A dash stands for a code that has no register, or none that Vela was seen to set."""
    return {code: prefix + name for code, name in enumerate(names.split(), first) if name != "-"}


_TILES = "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1"
_PLAIN = {
    **_numbered(
        0x100, "PAD_TOP PAD_LEFT PAD_RIGHT PAD_BOTTOM DEPTH_M1 PRECISION - UPSCALE", "IFM_"
    ),
    **_numbered(0x109, f"ZERO_POINT {_TILES} IB_END - REGION", "IFM_"),
    **_numbered(0x111, "WIDTH_M1 HEIGHT_M1 DEPTH_M1 PRECISION BLK_WIDTH_M1 BLK_HEIGHT_M1", "OFM_"),
    **_numbered(0x117, f"BLK_DEPTH_M1 ZERO_POINT - {_TILES} - - REGION", "OFM_"),
    **_numbered(0x120, "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE PARALLEL_MODE ACC_FORMAT"),
    **_numbered(0x125, "ACTIVATION ACTIVATION_MIN ACTIVATION_MAX WEIGHT_REGION SCALE_REGION"),
    **_numbered(0x12D, "AB_START - BLOCKDEP DMA0_SRC_REGION DMA0_DST_REGION"),
    **_numbered(0x180, f"BROADCAST SCALAR - - - PRECISION - - - ZERO_POINT {_TILES}", "IFM2_"),
    **_numbered(0x18D, "IB_START - REGION", "IFM2_"),
}
_ADDRESSES = "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C"
_WITH_PAYLOAD = {
    **_numbered(0x00, _ADDRESSES, "IFM_"),
    **_numbered(0x10, _ADDRESSES, "OFM_"),
    **_numbered(0x20, "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH"),
    **_numbered(0x24, "OFM_SCALE OPA_SCALE OPB_SCALE"),
    **_numbered(0x30, "DMA0_SRC DMA0_DST DMA0_LEN"),
    **_numbered(0x80, _ADDRESSES, "IFM2_"),
    **_numbered(0x90, "WEIGHT1_BASE WEIGHT1_LENGTH SCALE1_BASE SCALE1_LENGTH"),
}


class Registers(dict[str, int]):
    """A command's parameter stands above its payload, if it has one."""

    def __missing__(self, name: str) -> int:
        return 0

    def bits(self, name: str, lowest: int, count: int = 1) -> int:
        return self[name] >> lowest & (1 << count) - 1

    def signed(self, name: str, bits: int) -> int:
        return self.bits(name, 0, bits) - (self.bits(name, bits - 1) << bits)

    def require(self, name: str, known_bits: int) -> None:
        if self[name] & ~known_bits:
            raise Unverified(f"{name} is {self[name]:#x}")


class Start(NamedTuple):
    """A command that starts an operation."""

    name: str
    mode: int
    offset: int  # In bytes, from the first command.
    registers: Registers  # As they are until the next one is asked for.


def starts(words: Sequence[int]) -> Iterator[Start]:
    registers, at = Registers(), 0
    while at < len(words):
        word, offset = words[at], 4 * at
        code, parameter, at = word & _CODE_BITS, word >> 16, at + 1
        has_payload = word & _HAS_PAYLOAD
        if word & 0xFFFF & ~(_CODE_BITS | _HAS_PAYLOAD):
            raise DamagedStream(f"the word {word:#010x} at byte {offset} is no command")
        if has_payload and code in _WITH_PAYLOAD and at < len(words):
            registers[_WITH_PAYLOAD[code]], at = parameter << 32 | words[at], at + 1
        elif not has_payload and code in _PLAIN:
            registers[_PLAIN[code]] = parameter
        elif not has_payload and code in _OPERATIONS:
            yield Start(_OPERATIONS[code], parameter, offset, registers)
        elif not has_payload and code == _STOP:
            return
        elif has_payload or code not in _WAITS:
            raise Unverified(f"it has the command {word & 0xFFFF:#06x}, at byte {offset}")
    raise DamagedStream("its commands end with no STOP")
