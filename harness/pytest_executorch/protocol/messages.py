"""The payloads of the protocol. runners/agent/requests.c is the other side."""

import struct
import zlib
from enum import IntEnum
from typing import Any, NamedTuple

from ..errors import ConfigError, FirmwareError
from ..pte.method import DTYPES, TensorSpec, aligned

CHUNK_BYTES = 1024
COST_BYTES = 8
RESULT_BYTES = 8
GUARD_BYTES = 64  # On each side of a buffer.
MAX_RANK = 8
NO_INSTRUCTION = PROGRAM_IN_FLASH = 0xFFFFFFFF
PROGRAM_BUILT_IN = 0xFFFFFFFE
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
    HELD = 13
    PROGRAMS = 14
    BAUD = 15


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
    RESULTS = 5


class Area(IntEnum):
    """A kind of guarded memory."""

    STACK = 1
    PROGRAM = 2
    SCRATCH = 3
    COSTS = 4
    RESULTS = 5
    WORK = 6
    PLANNED = 7
    UNPLANNED = 8
    FAST_SCRATCH = 9
    TEMPORARY = 10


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
    planned: Buffer  # With each arena's guard zones. The firmware adds those of the others.
    scratch: Buffer
    costs: Buffer
    results: Buffer
    work: Buffer


class Hello(NamedTuple):
    identity: str
    calibration: int  # Counts for CALIBRATION_INSTRUCTIONS; 0 if the counter does not run.
    pools: tuple[tuple[str, int], ...] = ()  # A name and a size for each.

    @classmethod
    def parse(cls, payload: bytes) -> "Hello":
        pools = max(len(payload) // 20 - 1, 0)
        given, calibration, crc, is_application, *rest = _unpack("<16s3I" + "16sI" * pools, payload)
        identity = application_identity(given.hex(), crc) if is_application else given.hex()
        names = (name.rstrip(b"\0").decode(errors="replace") for name in rest[::2])
        return cls(identity, calibration, tuple(zip(names, rest[1::2], strict=True)))


def application_identity(agent: str, crc: int) -> str:
    """The agent's own identity says nothing of the code round it, so that code's CRC joins it."""
    return f"{agent}-{crc:08x}"


class BuiltIn(NamedTuple):
    """A program that an application lists for its agent."""

    size: int
    crc: int

    @classmethod
    def of(cls, payload: bytes) -> "BuiltIn":
        return cls(len(payload), zlib.crc32(payload))

    @classmethod
    def parse_all(cls, payload: bytes) -> list["BuiltIn"]:
        numbers = _unpack(f"<{len(payload) // 8 * 2}I", payload)
        return list(map(cls, numbers[::2], numbers[1::2]))


class Usage(NamedTuple):
    stack_bytes: int
    work_bytes: int
    scratch_bytes: int
    npu_cycles: int

    @classmethod
    def parse(cls, payload: bytes) -> "Usage":
        return cls(*_unpack("<4Q", payload))


class Run(NamedTuple):
    steps: int
    # A step, its instruction and a value, for each result that then held nothing but poison.
    untouched: tuple[tuple[int, int, int], ...]

    @classmethod
    def parse(cls, payload: bytes) -> "Run":
        steps, *rest = _unpack(f"<{1 + len(payload) // 12 * 3}I", payload)
        return cls(steps, tuple(zip(rest[::3], rest[1::3], rest[2::3], strict=True)))


class Breach(NamedTuple):
    """Memory that was written to and should not have been."""

    area: Area
    offset: int  # -1 is just before the buffer, 1 just after, and 0 somewhere inside.
    size: int

    @classmethod
    def parse(cls, payload: bytes) -> "Breach | None":
        area, offset, size = _unpack("<IiI", payload)
        return cls(Area(area), offset, size) if area in list(Area) else None

    @property
    def is_inside(self) -> bool:
        return self.offset == 0


class Refusal(NamedTuple):
    instruction: int
    breach: Breach | None
    message: str

    @classmethod
    def parse(cls, payload: bytes) -> "Refusal":
        return cls(*_failure_head(payload), payload[16:].decode(errors="replace"))


class CpuException(NamedTuple):
    instruction: int
    breach: Breach | None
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
    def parse(cls, payload: bytes) -> "CpuException":
        return cls(*_failure_head(payload), *_unpack("<9I", payload[16:]))


def _failure_head(payload: bytes) -> tuple[int, Breach | None]:
    return word(payload[:4]), Breach.parse(payload[4:16])


def guarded(size: int) -> int:
    """The room that a buffer takes with its guard zones."""
    return aligned(size) + 2 * GUARD_BYTES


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
        kind = _Kind.BOOL if isinstance(value, bool) else _Kind.INT
        scalar = struct.pack("<q", value)
    rank = len(spec.shape)
    if rank > MAX_RANK:
        raise ConfigError(f"a runner takes tensors of up to {MAX_RANK} dimensions, not {rank}")
    sizes = (*spec.shape, *[0] * (MAX_RANK - rank))
    return _DESCRIPTION.pack(kind, spec.scalar_type, rank, scalar, *sizes, bytes(spec.dim_order))


def parse_description(payload: bytes) -> Described:
    kind, scalar_type, rank, scalar, *sizes, dim_order = _unpack(_DESCRIPTION.format, payload)
    if kind == _Kind.TENSOR:
        spec = TensorSpec(scalar_type, tuple(sizes[:rank]), tuple(dim_order[:rank]))
        if not spec.is_possible or rank > MAX_RANK or min(sizes) < 0 or scalar_type not in DTYPES:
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
