"""Reads an Ethos-U delegate's blob: its blocks, and the driver's header before its commands."""

import math
import struct
from dataclasses import dataclass
from typing import NamedTuple

from .problems import DamagedStream, Unverified

MOST_WORDS = 1 << 22
MOST_REGION_BYTES = 1 << 28

_BLOCK = struct.Struct("<16sIB11x")
_NEEDED = ("cmd_data", "weight_data", "scratch_size", "inputs", "outputs", "vela_end_stream")
_PRODUCTS = {0: "ethos-u55", 1: "ethos-u65", 2: "ethos-u85"}
_CONFIGURATION, _COMMANDS, _FILLER = 1, 2, 5  # The driver's actions.
_SCRATCH_REGION = 1
# ExecuTorch gave a tensor six dimensions from 1.0, and four before that.
_RANKS = (6, 4)


class Slot(NamedTuple):
    """Where an input or an output lies in the scratch."""

    offset: int
    elements: int
    element_bytes: int

    @property
    def size(self) -> int:
        return self.elements * self.element_bytes


class Configuration(NamedTuple):
    product: str
    macs: int
    shram_bytes: int  # Of all cores.

    def __str__(self) -> str:
        return f"{self.product}-{self.macs}"


@dataclass(frozen=True)
class Blob:
    configuration: Configuration
    commands: tuple[int, ...]
    constants: bytes
    scratch_bytes: int
    inputs: list[Slot]
    outputs: list[Slot]


def read_blob(data: bytes) -> Blob:
    try:
        blocks = _blocks(data)
        (scratch,) = struct.unpack("<I", blocks["scratch_size"])
        if scratch > MOST_REGION_BYTES:
            raise DamagedStream(
                f"it claims a scratch of {scratch:,} bytes, over {MOST_REGION_BYTES:,}"
            )
        inputs, outputs = (_slots(blocks[name], scratch) for name in ("inputs", "outputs"))
        return Blob(*_commands(blocks["cmd_data"]), blocks["weight_data"], scratch, inputs, outputs)
    except struct.error:
        raise DamagedStream("one of its blocks is cut short") from None


def _blocks(data: bytes) -> dict[str, bytes]:
    if not data.startswith(b"vela_bin_stream\0"):
        raise DamagedStream("it does not begin as Vela's streams do")
    blocks, at = dict[str, bytes](), 0
    while "vela_end_stream" not in blocks:
        raw, size, flag = _BLOCK.unpack_from(data, at)
        name, start = raw.rstrip(b"\0").decode(errors="replace"), at + _BLOCK.size
        if name in blocks or name not in (*_NEEDED, "vela_bin_stream", "scratch_data"):
            raise DamagedStream(f"it has an unknown or repeated block, {name!a}")
        if flag:
            raise Unverified(f"its block {name} is kept outside the blob")
        if start + size > len(data):
            raise DamagedStream(f"its block {name} is cut short")
        blocks[name], at = data[start : start + size], start + size + -size % 16
    if "scratch_data" in blocks:  # Older releases stored the whole scratch, as zeros.
        blocks.setdefault("scratch_size", struct.pack("<I", len(blocks["scratch_data"])))
    if missing := [name for name in _NEEDED if name not in blocks]:
        raise DamagedStream(f"it has no block {missing[0]}")
    return blocks


def _slots(block: bytes, scratch_bytes: int) -> list[Slot]:
    (count,) = struct.unpack_from("<i", block)
    rank = next((one for one in _RANKS if 4 + 4 * count * (one + 3) == len(block)), None)
    if rank is None:
        raise DamagedStream("its list of inputs or outputs has the wrong length")
    slots = []
    for *shape, element_bytes, offset, region in struct.iter_unpack(f"<{rank + 3}i", block[4:]):
        if region != _SCRATCH_REGION:
            raise Unverified(f"an input or an output lies in region {region}")
        slot = Slot(offset, math.prod(shape), element_bytes)
        if (
            min(*shape, offset) < 0
            or element_bytes not in (1, 2, 4)
            or offset + slot.size > scratch_bytes
        ):
            raise DamagedStream("an input or an output lies outside its scratch")
        slots.append(slot)
    return slots


def _commands(block: bytes) -> tuple[Configuration, tuple[int, ...]]:
    if not block.startswith(b"COP1") or len(block) % 4 or len(block) > 4 * MOST_WORDS:
        raise DamagedStream("its commands lack the driver's header, or are too many")
    words, configuration, at = struct.unpack(f"<{len(block) // 4}I", block), None, 1
    while at < len(words):
        action, at = words[at], at + 1
        if action & 0xFF == _CONFIGURATION and at < len(words):
            product = _PRODUCTS.get(words[at] >> 28, "an unknown NPU")
            configuration = Configuration(
                product, 1 << (words[at] & 15), (words[at] >> 8 & 0xFF) << 10
            )
            at += 2
        elif action & 0xFF == _COMMANDS and configuration:
            if (count := action >> 16 | (action & 0xFF00) << 8) > len(words) - at:
                raise DamagedStream("its commands are cut short")
            return configuration, words[at : at + count]
        elif action & 0xFF != _FILLER:
            break
    raise DamagedStream("the driver's header names no NPU, or no commands")
