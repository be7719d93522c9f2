"""What a target is: a CPU, its memory, and how it can be launched."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..errors import suggestion
from ..resources import RUNNERS
from .firmware import Firmware
from .kernel_files import kernel_problem
from .npu import Npu as Npu
from .schema import Folded, Integer, Invalid, Name, Rate, Section, Size
from .uf2_families import Uf2Family
from .words import separated_by, split_files, split_flags

Cpu = Literal[
    "cortex-m0",
    "cortex-m0plus",
    "cortex-m3",
    "cortex-m4",
    "cortex-m7",
    "cortex-m23",
    "cortex-m33",
    "cortex-m35p",
    "cortex-m55",
    "cortex-m85",
]
Fpu = Literal["none", "auto", "fpv4-sp-d16", "fpv5-sp-d16", "fpv5-d16"]
UartDriver = Literal["cmsdk", "nrf", "pl011", "stm32", "stm32-lpuart", "stm32f4", "custom"]
Flags = Annotated[tuple[str, ...], BeforeValidator(split_flags)]

SETUPS = RUNNERS / "ports" / "boards"


def kernel_family(cpu: str) -> str:
    """ExecuTorch lays out kernel arguments and scratch for one of these instruction sets."""
    if cpu in ("cortex-m55", "cortex-m85"):
        return "Helium"
    return "DSP" if cpu in ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m35p") else "scalar"


class Region(Section):
    origin: Size
    size: Annotated[Size, Field(gt=0)]

    @property
    def end(self) -> int:
        return self.origin + self.size


class Layout(Section):
    code: Name
    data: Name
    pools: Annotated[tuple[Name, ...], separated_by(r"[,\s]"), Field(min_length=1, max_length=8)]
    vectors: Name | None = None
    program: Name | None = None  # Where a product keeps the .pte, if not with the code.
    stack: Annotated[Size, Field(ge=1024)] = 8192
    heap: Size = 4096


class Qemu(Section):
    machine: Name
    boot_address: Size | None = None  # Where the machine looks for vectors, if not at ours.
    stand_in: str | None = None
    arguments: Flags = ()
    uart_index: Annotated[Integer, Field(ge=0, lt=16)] = 0  # The serial port that is `uart`.
    uart_irq: Annotated[Integer, Field(ge=0, lt=480)] | None = None  # Lets a virtual board sleep.


class Fvp(Section):
    executables: Annotated[tuple[str, ...], separated_by(r",\s|\s(?=FVP_)"), Field(min_length=1)]
    board: Annotated[Literal["mps3", "mps4"], Folded] = "mps3"  # Decides its parameters' names.
    parameters: dict[str, str] = {}


class Uart(Section):
    driver: Annotated[UartDriver, Folded]
    base: Size | None = None
    clock: Annotated[Rate, Field(gt=0, lt=1 << 32)] | None = None  # In Hz.
    baud: Annotated[Rate, Field(ge=1200, le=20_000_000)] = 115200

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in ("base", "clock") if self.driver != "custom" else ():
            if getattr(self, key) is None:
                raise Invalid(f"the {self.driver} driver needs 'uart.{key}'")
        return self


class Mps3Settings(Section):
    note: Annotated[str, Field(pattern=r"^\w+$")]  # The application note's folder on the drive.
    addresses: dict[str, Size] = {}  # By region, if the controller's differ from the core's.


class Flashers(Section):
    """What each tool calls this chip."""

    pyocd: str | None = None
    openocd: Annotated[tuple[str, ...], BeforeValidator(split_files)] = ()
    jlink: str | None = None
    probe_rs: str | None = None
    uf2: Uf2Family | None = None
    mps3: Mps3Settings | None = None


class Target(Section):
    name: Name
    description: str = ""
    cpu: Annotated[Cpu, Folded]
    fpu: Annotated[Fpu, Folded] = "none"
    clock: Annotated[Rate, Field(gt=0)] | None = None  # The core's in a product, in Hz.
    cycles_per_instruction: Annotated[float, Field(gt=0, lt=1000)] | None = None
    native: bool = False
    board: bool = False  # Hardware: a simulator stands in only when it is asked for.
    memory: dict[str, Region] = {}
    layout: Layout | None = None
    npu: Npu | None = None
    qemu: Qemu | None = None
    fvp: Fvp | None = None
    uart: Uart | None = None
    flashers: Flashers | None = None
    setup: Name | None = None  # A shipped file that sets up clocks and pins.
    sources: tuple[Path, ...] = ()
    kernels: tuple[Path, ...] = ()
    cflags: Flags = ()
    ldflags: Flags = ()
    firmware: Firmware | None = None  # The user's own, in place of our runner.

    @model_validator(mode="before")
    @classmethod
    def _firmware_drives_its_uart(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("firmware") and isinstance(data.get("uart"), dict):
            return data | {"uart": data["uart"] | {"driver": "custom"}}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not re.fullmatch(r"\w[\w.+ -]*", self.name):
            raise Invalid("a name holds only letters, digits, spaces and . + - _", "name")
        for index, source in enumerate(self.sources):
            if not source.is_file():
                raise Invalid(f"there is no file {source}", "sources", index)
        for index, path in enumerate(self.kernels):
            if problem := kernel_problem(path):
                raise Invalid(problem, "kernels", index)
        if self.layout is None and not (self.native or self.firmware):
            raise Invalid("'layout' is missing")
        if self.firmware:
            self._check_firmware()
        else:
            self._check_board()
        self._check_regions()
        self._check_references()
        return self

    def _check_firmware(self) -> None:
        if self.native:
            raise Invalid("firmware is for a Cortex-M, and this target is the host", "firmware")
        for key in ("sources", "cflags", "ldflags"):
            if getattr(self, key):
                raise Invalid(
                    f"'{key}' is for the harness's runner: your firmware's build has its own", key
                )

    def _check_board(self) -> None:
        if self.setup and self.setup not in (known := [path.stem for path in SETUPS.glob("*.c")]):
            raise Invalid(f"unknown setup '{self.setup}'. {suggestion(self.setup, known)}", "setup")
        if self.uart and self.uart.driver == "custom" and not (self.sources or self.ldflags):
            raise Invalid("a custom UART driver needs its C file in 'sources'", "uart", "driver")

    def _check_regions(self) -> None:
        for name, region in self.memory.items():
            if not re.fullmatch(r"[a-z0-9_]+", name):
                raise Invalid("a region's name holds only letters, digits and _", "memory", name)
            if region.end > 1 << 32:
                raise Invalid(f"'{name}' ends past the 32-bit address space", "memory", name)
        in_order = sorted(self.memory.items(), key=lambda item: item[1].origin)
        for (low_name, low), (high_name, high) in pairwise(in_order):
            if low.end > high.origin:
                raise Invalid(
                    f"'{high_name}' starts at {high.origin:#x} and overlaps '{low_name}', "
                    f"which ends at {low.end:#x}",
                    "memory",
                    max(low_name, high_name, key=list(self.memory).index),
                )

    def _check_references(self) -> None:
        for key in ("sram", "dram") if self.npu else ():
            if self.layout is None and (region := getattr(self.npu, key)) not in self.memory:
                raise Invalid(f"the NPU's {key}, '{region}', is missing from 'memory'", "npu", key)
        if self.layout is None:
            return
        pools = self.layout.pools
        named = [(key, getattr(self.layout, key)) for key in ("vectors", "code", "data", "program")]
        for key, region in [*named, *(("pools", pool) for pool in pools)]:
            if region is not None and region not in self.memory:
                hint = suggestion(region, self.memory)
                raise Invalid(f"there is no region '{region}'. {hint}", "layout", key)
        if len(set(pools)) < len(pools):
            raise Invalid("a pool is listed twice", "layout", "pools")
        for key in ("sram", "dram") if self.npu else ():
            if getattr(self.npu, key) not in pools:
                raise Invalid(f"the NPU's {key} must be one of layout.pools", "npu", key)
