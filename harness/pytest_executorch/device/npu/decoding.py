"""Turns commands into operations, and refuses each mode that has not been verified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .blob import Configuration
from .memory import SHRAM
from .operations import (
    Dma,
    Elementwise,
    Extent,
    FeatureMap,
    NpuConvolution,
    Operation,
    OutputStage,
    Pooling,
    RoundingMode,
    Scale,
    Shape,
    Weights,
    Window,
)
from .problems import DamagedStream, StreamProblem, Unverified
from .registers import Registers, Start, starts

MOST_ELEMENTS = 1 << 24  # Of one feature map.
MOST_WORK = 1 << 34  # Multiplications, or the like, of the whole stream.
_WORK_OF_AN_ELEMENT = 16
_WORK_OF_AN_OPERATION = 1 << 16


@dataclass(frozen=True)
class Core:
    count: int
    shram_bytes: int  # Of one.
    group: int
    tables: int  # The address of the first.


CORES = {
    "ethos-u55-32": Core(1, 16 << 10, 4, 14 << 10),
    "ethos-u55-64": Core(1, 16 << 10, 8, 14 << 10),
    "ethos-u55-128": Core(1, 24 << 10, 8, 22 << 10),
    "ethos-u55-256": Core(1, 48 << 10, 8, 46 << 10),
    "ethos-u65-256": Core(1, 48 << 10, 8, 46 << 10),
    "ethos-u65-512": Core(2, 48 << 10, 8, 46 << 10),
}

_POOLS: dict[int, Literal["max pool", "average pool", "sum of channels"]] = {
    0: "max pool",
    1: "average pool",
    2: "sum of channels",
}
_UPSCALES: dict[int, Literal["none", "nearest", "zeros"]] = {0: "none", 1: "nearest", 2: "zeros"}
_ELEMENTWISE = {
    **{0: "multiply", 1: "add", 2: "subtract", 3: "minimum", 4: "maximum"},
    **{6: "absolute value", 8: "shift right", 9: "shift left"},
}
_ACCUMULATOR_BITS = {0: 32, 1: 40}
_FIRST_TABLE, _TABLE_SLOTS, _SLOT_BYTES = 16, 8, 256
_INTO_SHRAM = 0x103
_INT8_OPERAND_SHIFT = 19  # Of the operand of a sum that is not scaled.


class StreamStep(NamedTuple):
    offset: int
    operation: Operation


def core_of(configuration: Configuration) -> Core:
    if (core := CORES.get(str(configuration))) is None:
        raise Unverified(f"it is for an {configuration}")
    if configuration.shram_bytes != core.count * core.shram_bytes:
        raise DamagedStream(f"no {configuration} has {configuration.shram_bytes:,} bytes of SHRAM")
    return core


def decode(words: Sequence[int], core: Core) -> list[StreamStep]:
    steps, work = list[StreamStep](), 0
    try:
        for start in starts(words):
            operation = _operation(start, core)
            if (work := work + _work(operation)) > MOST_WORK:
                raise Unverified(f"it is more work than {MOST_WORK:,} multiplications")
            steps.append(StreamStep(start.offset, operation))
    except StreamProblem as problem:
        problem.operation = len(steps)
        raise
    return steps


def _work(operation: Operation) -> int:
    if isinstance(operation, Dma):
        return _WORK_OF_AN_OPERATION + min(operation.source.size, MOST_ELEMENTS)
    each, read = _WORK_OF_AN_ELEMENT, 0
    if not isinstance(operation, Elementwise):
        depth = operation.ifm.shape[2] if operation.name == "convolution" else 1
        each += math.prod(operation.window.taps) * depth
        read = _WORK_OF_AN_ELEMENT * math.prod(operation.ifm.shape)
    return _WORK_OF_AN_OPERATION + read + each * math.prod(operation.output.ofm.shape)


def _operation(start: Start, core: Core) -> Operation:
    registers = start.registers
    if start.name == "DMA_START":
        return _dma(start)
    if registers["PARALLEL_MODE"] != core.count - 1:
        raise Unverified(f"PARALLEL_MODE is {registers['PARALLEL_MODE']}")
    if start.name == "ELEMENTWISE":
        return _elementwise(start, core)
    output, window = _output(registers, core), _window(registers)
    *sizes, depth = output.ofm.shape
    spans = zip(sizes, window.stride, window.size, window.before, window.after, strict=True)
    height, width = ((n - 1) * step + size - one - other for n, step, size, one, other in spans)
    if window.upscale != "none":
        height, width = (height + 1) // 2, (width + 1) // 2
    if start.name == "CONV" or (start.name, start.mode) == ("POOL", 2):
        depth = registers["IFM_DEPTH_M1"] + 1
    ifm = _input(registers, "IFM", (height, width, depth))
    if start.name == "POOL":
        return _pooling(start, ifm, window, output)
    if (
        start.mode
        or output.scale
        or ifm.element_bytes == 4
        or registers["ACC_FORMAT"] not in (0, 1)
    ):
        raise Unverified(f"a {start.name} has another mode, type or accumulator, or a global scale")
    name: Literal["convolution", "depthwise"] = (
        "convolution" if start.name == "CONV" else "depthwise"
    )
    bits = _ACCUMULATOR_BITS[registers["ACC_FORMAT"]]
    return NpuConvolution(name, ifm, window, _weights(registers, core, output), bits, output)


def _pooling(start: Start, ifm: FeatureMap, window: Window, output: OutputStage) -> Pooling:
    if (name := _POOLS.get(start.mode)) is None:
        raise Unverified(f"POOL has the mode {start.mode}")
    is_padded = any((*window.before, *window.after))
    obstacles = {
        "a dilation": window.dilation != (1, 1),
        "zeros inserted": window.upscale == "zeros",
        "no global scale": name != "max pool" and output.scale is None,
        "a scale": (name == "max pool" or is_padded) and not _is_one(output.scale),
        "a window": name == "sum of channels"
        and (window.size != (1, 1) or output.ofm.shape[2] > 1),
        "a window of padding alone": any(
            max(pads) >= size
            for size, *pads in zip(window.size, window.before, window.after, strict=True)
        ),
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        raise Unverified(f"a {name} has {obstacle}")
    return Pooling(name, ifm, window, output)


def _is_one(scale: Scale | None) -> bool:
    return scale is None or scale.multiplier - (1 << scale.shift) in (
        (0, 1) if scale.shift == 31 else (0,)
    )


def _elementwise(start: Start, core: Core) -> Elementwise:
    registers, name = start.registers, _ELEMENTWISE.get(start.mode)
    if name is None:
        raise Unverified(f"ELEMENTWISE has the mode {start.mode}")
    if registers["IFM_UPSCALE"]:
        raise Unverified(f"a {name} has IFM_UPSCALE")
    output = _output(registers, core)
    ifm = _input(registers, "IFM", output.ofm.shape)
    operands: list[FeatureMap | int] = [ifm]
    if name != "absolute value":
        registers.require("IFM2_BROADCAST", 0xC7)
        operands.append(_second_operand(registers, output.ofm.shape))
        operands = operands[:: -1 if registers.bits("IFM2_BROADCAST", 6) else 1]
    is_scaled = name in ("multiply", "add", "subtract", "absolute value")
    if is_scaled and output.scale is None:
        raise Unverified(f"a {name} has no global scale")
    if not is_scaled and not _is_one(output.scale):
        raise Unverified(f"a {name} has a scale")
    if ifm.element_bytes == 4 and output.scale and is_scaled and output.scale.multiplier != 1:
        raise Unverified(f"a {name} of int32 has a multiplier")
    scales = _operand_scales(registers, ifm) if name in ("add", "subtract") else None
    rounding = _rounding(registers, "IFM_PRECISION")
    return Elementwise(name, operands[0], (*operands, None)[1], scales, rounding, output)


def _second_operand(registers: Registers, shape: Shape) -> FeatureMap | int:
    if registers.bits("IFM2_BROADCAST", 7):
        _require_signed(registers, "IFM2")
        return registers.signed("IFM2_SCALAR", 16) - registers.signed("IFM2_ZERO_POINT", 16)
    height, width, depth = (
        1 if registers.bits("IFM2_BROADCAST", at) else shape[at] for at in range(3)
    )
    return _input(registers, "IFM2", (height, width, depth))


def _operand_scales(registers: Registers, ifm: FeatureMap) -> tuple[Scale, Scale]:
    mode, first, second = (
        registers.bits("IFM_PRECISION", 8, 2),
        *(_scale(registers, f"OP{one}_SCALE") for one in "AB"),
    )
    if mode == 0:
        if max(first.multiplier, second.multiplier) > (1 if ifm.element_bytes == 4 else 0xFFFF):
            raise Unverified("a sum has an operand scale that is too wide for its mode")
        return Scale(first.multiplier, 0), Scale(second.multiplier, 0)
    if mode == 3 or ifm.element_bytes > 1:
        raise Unverified(f"a sum of int{8 * ifm.element_bytes} has the operand scaling {mode}")
    shifted = Scale(1 << _INT8_OPERAND_SHIFT, 0)
    return (first, shifted) if mode == 1 else (shifted, first)


def _scale(registers: Registers, name: str) -> Scale:
    registers.require(name, (1 << 38) - 1)
    return Scale(registers.bits(name, 0, 32), registers.bits(name, 32, 6))


def _rounding(registers: Registers, name: str) -> RoundingMode:
    if (mode := registers.bits(name, 14, 2)) not in (RoundingMode.DOUBLE, RoundingMode.NATURAL):
        raise Unverified(f"{name} has the rounding mode {mode}")
    return RoundingMode(mode)


def _output(registers: Registers, core: Core) -> OutputStage:
    registers.require("OFM_PRECISION", 0xC147)
    height, width, depth = (registers[f"OFM_{one}_M1"] + 1 for one in ("HEIGHT", "WIDTH", "DEPTH"))
    ofm = _feature_map(
        registers, "OFM", (height, width, depth), registers.bits("OFM_PRECISION", 1, 2)
    )
    scale = _scale(registers, "OFM_SCALE") if registers.bits("OFM_PRECISION", 8) else None
    limits = registers.signed("ACTIVATION_MIN", 16), registers.signed("ACTIVATION_MAX", 16)
    table, slot = None, registers["ACTIVATION"] - _FIRST_TABLE
    if registers["ACTIVATION"]:
        slots = {1: 1, 2: _TABLE_SLOTS}.get(ofm.element_bytes, math.inf)
        if not 0 <= slot <= _TABLE_SLOTS - slots:
            raise Unverified(
                f"ACTIVATION is {registers['ACTIVATION']:#x}, for int{8 * ofm.element_bytes}"
            )
        table = Extent(SHRAM, core.tables + slot * _SLOT_BYTES, int(slots) * _SLOT_BYTES)
    reach = 1 << 8 * min(ofm.element_bytes, 2) - 1
    if not -reach <= limits[0] <= limits[1] < reach:
        raise Unverified(f"the activation's limits are {limits}, for int{8 * ofm.element_bytes}")
    if ofm.element_bytes == 4 and limits != (-reach, reach - 1):
        raise Unverified("an int32 result has limits")
    return OutputStage(ofm, scale, _rounding(registers, "OFM_PRECISION"), limits, table)


def _input(registers: Registers, name: str, shape: Shape) -> FeatureMap:
    registers.require(f"{name}_PRECISION", 0xC34D if name == "IFM" else 0x4D)
    return _feature_map(registers, name, shape, registers.bits(f"{name}_PRECISION", 2, 2))


def _require_signed(registers: Registers, name: str) -> None:
    if not registers.bits(f"{name}_PRECISION", 0):
        raise Unverified(f"the {name} is unsigned")


def _feature_map(registers: Registers, name: str, shape: Shape, size_code: int) -> FeatureMap:
    _require_signed(registers, name)
    if min(shape) < 1 or math.prod(shape) > MOST_ELEMENTS or size_code > 2:
        raise Unverified(f"the {name} is {list(shape)} of {1 << size_code} bytes each")
    upper = min(registers[f"{name}_HEIGHT0_M1"] + 1, shape[0])
    if registers[f"{name}_WIDTH0_M1"] + 1 < shape[1]:
        raise Unverified(f"the {name} has tiles side by side")
    tiles = [(0, upper, registers[f"{name}_BASE0"])]
    tiles += [(upper, shape[0] - upper, registers[f"{name}_BASE2"])] * (upper < shape[0])
    # A U55 has 32 bits of address, and Vela extends the sign of no stride beyond them.
    down, across, deeper = (registers.signed(f"{name}_STRIDE_{one}", 32) for one in "YXC")
    return FeatureMap(
        *(registers[f"{name}_REGION"], shape, 1 << size_code),
        *(registers.signed(f"{name}_ZERO_POINT", 16), bool(registers.bits(f"{name}_PRECISION", 6))),
        *((down, across, deeper), tuple(tiles)),
    )


def _window(registers: Registers) -> Window:
    registers.require("KERNEL_STRIDE", 0x25F)
    if (upscale := _UPSCALES.get(registers["IFM_UPSCALE"])) is None:
        raise Unverified(f"IFM_UPSCALE is {registers['IFM_UPSCALE']}")

    def bit(at: int) -> int:
        return registers.bits("KERNEL_STRIDE", at)

    return Window(
        size=(registers["KERNEL_HEIGHT_M1"] + 1, registers["KERNEL_WIDTH_M1"] + 1),
        stride=(1 + bit(1) + 2 * bit(9), 1 + bit(0) + 2 * bit(6)),
        dilation=(1 + bit(4), 1 + bit(3)),
        before=(registers["IFM_PAD_TOP"], registers["IFM_PAD_LEFT"]),
        after=(registers["IFM_PAD_BOTTOM"], registers["IFM_PAD_RIGHT"]),
        upscale=upscale,
    )


def _weights(registers: Registers, core: Core, output: OutputStage) -> Weights:
    busy = ("", "1")[: min(core.count, output.ofm.shape[2])]
    streams, records = (
        tuple(
            Extent(
                registers[f"{kind}_REGION"],
                *(registers[f"{kind}{one}_{part}"] for part in ("BASE", "LENGTH")),
            )
            for one in busy
        )
        for kind in ("WEIGHT", "SCALE")
    )
    depth = registers["OFM_BLK_DEPTH_M1"] + 1
    if depth % core.count:
        raise Unverified(f"two cores share a block of depth {depth}")
    is_part_kernel = bool(registers.bits("KERNEL_STRIDE", 2))
    return Weights(streams, records, core.count, core.group, depth // core.count, is_part_kernel)


def _dma(start: Start) -> Dma:
    registers, size = start.registers, start.registers["DMA0_LEN"]
    is_table = registers["DMA0_DST_REGION"] == _INTO_SHRAM
    if start.mode:
        raise Unverified(f"DMA_START has the mode {start.mode}")
    for name in ("DMA0_SRC_REGION", "DMA0_DST_REGION")[: 1 if is_table else 2]:
        registers.require(name, 7)
    return Dma(
        Extent(registers["DMA0_SRC_REGION"], registers["DMA0_SRC"], size),
        Extent(SHRAM if is_table else registers["DMA0_DST_REGION"], registers["DMA0_DST"], size),
    )
