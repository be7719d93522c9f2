"""The payloads of the protocol. runners/core/requests.c is the other side."""

import struct
from enum import IntEnum
from typing import Any, NamedTuple

from ..errors import ConfigError, FirmwareError
from ..pte.method import DTYPES, TensorSpec

CHUNK_BYTES = 1024
COST_BYTES = 8
MAX_RANK = 8
NO_INSTRUCTION = PROGRAM_IN_FLASH = 0xFFFFFFFF
CALIBRATION_INSTRUCTIONS = 100_000
# Huge as a float and illegal as a bool, so memory that was never written cannot pass for a zero.
POISON = 0x7B

Described = TensorSpec | int | float | bool | None


class Request(IntEnum):
    HELLO = 1
    RESERVE = 2
    WRITE = 3
    FILL = 4
    LOAD = 5
    REWIND = 6
    SET_INPUT = 7
    RUN = 8
    STEP = 9
    DESCRIBE = 10
    READ = 11
    USAGE = 12


class Reply(IntEnum):
    DONE = 0x80
    ERROR = 0x81
    FAULT = 0x82
    LOG = 0x83
    PROGRESS = 0x84
    NO_SESSION = 0x85  # The request does not follow the last one: the firmware has restarted.


class Space(IntEnum):
    INPUTS = 0
    OUTPUTS = 1
    VALUES = 2
    PROGRAM = 3
    COSTS = 4


class Counter(IntEnum):
    NONE = 0
    SYSTICK = 1
    DWT = 2


class _Kind(IntEnum):
    NONE = 0
    INT = 1
    BOOL = 2
    DOUBLE = 3
    TENSOR = 4


_DESCRIPTION = struct.Struct(f"<BBBx8s{MAX_RANK}i{MAX_RANK}s")


class Buffer(NamedTuple):
    pool: int | None  # None for a program that lies in flash.
    size: int


class Placement(NamedTuple):
    """In the order in which the firmware reserves them."""

    program: Buffer
    planned: Buffer
    scratch: Buffer
    costs: Buffer
    work: Buffer


class Hello(NamedTuple):
    identity: str
    calibration: int  # Counts for CALIBRATION_INSTRUCTIONS; 0 if the counter does not run.

    @classmethod
    def parse(cls, payload: bytes) -> "Hello":
        identity, calibration = _unpack("<16sI", payload)
        return cls(identity.hex(), calibration)


class Usage(NamedTuple):
    stack_bytes: int
    work_bytes: int
    scratch_bytes: int
    npu_cycles: int

    @classmethod
    def parse(cls, payload: bytes) -> "Usage":
        return cls(*_unpack("<4Q", payload))


class Refusal(NamedTuple):
    instruction: int
    message: str

    @classmethod
    def parse(cls, payload: bytes) -> "Refusal":
        return cls(word(payload[:4]), payload[4:].decode(errors="replace"))


class Fault(NamedTuple):
    instruction: int
    exception: int
    pc: int
    lr: int
    sp: int
    xpsr: int
    cfsr: int
    hfsr: int
    mmfar: int
    bfar: int

    @classmethod
    def parse(cls, payload: bytes) -> "Fault":
        return cls(*_unpack("<10I", payload))


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def word(payload: bytes) -> int:
    number: int = _unpack("<I", payload)[0]
    return number


def describe(value: Described) -> bytes:
    kind, scalar, spec = _Kind.NONE, b"", TensorSpec(0, (), ())
    if isinstance(value, TensorSpec):
        kind, spec = _Kind.TENSOR, value
    elif isinstance(value, float):
        kind, scalar = _Kind.DOUBLE, struct.pack("<d", value)
    elif value is not None:
        kind, scalar = (
            _Kind.BOOL if isinstance(value, bool) else _Kind.INT,
            struct.pack("<q", value),
        )
    rank = len(spec.shape)
    if rank > MAX_RANK:
        raise ConfigError(f"a runner takes tensors of up to {MAX_RANK} dimensions, not {rank}")
    sizes = (*spec.shape, *[0] * (MAX_RANK - rank))
    return _DESCRIPTION.pack(kind, spec.scalar_type, rank, scalar, *sizes, bytes(spec.dim_order))


def parse_description(payload: bytes) -> Described:
    kind, scalar_type, rank, scalar, *sizes, dim_order = _unpack(_DESCRIPTION.format, payload)
    if kind == _Kind.TENSOR:
        spec = TensorSpec(scalar_type, tuple(sizes[:rank]), tuple(dim_order[:rank]))
        is_possible = sorted(spec.dim_order) == list(range(rank)) and min(sizes) >= 0
        if not is_possible or scalar_type not in DTYPES:
            raise FirmwareError("the runner described an impossible tensor: its memory is damaged")
        return spec
    code = {_Kind.INT: "<q", _Kind.BOOL: "<?7x", _Kind.DOUBLE: "<d"}.get(kind)
    number: int | float | None = struct.unpack(code, scalar)[0] if code else None
    return number


def _unpack(layout: str, payload: bytes) -> tuple[Any, ...]:
    if len(payload) != struct.calcsize(layout):
        raise FirmwareError(
            f"the runner sent {len(payload)} bytes where {struct.calcsize(layout)} belong"
        )
    return struct.unpack(layout, payload)
