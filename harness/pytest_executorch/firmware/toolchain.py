"""The compiler for a target, and its flags."""

import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .. import process
from ..config.target import Target
from ..errors import ConfigError

_QUERY_SECONDS = 30
_FIRST_GCC_WITH_M85 = 13


@dataclass(frozen=True)
class Toolchain:
    cc: Path
    cxx: Path
    version: str
    machine_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    addr2line: str

    def source_line(self, elf: Path, address: int) -> str | None:
        """'function at file:line' for an address in an image."""
        tool = shutil.which(self.addr2line)
        if tool is None or not address:
            return None
        found = process.run([tool, "-fpiC", "-e", elf, hex(address)], timeout=_QUERY_SECONDS)
        lines = [line.strip() for line in found.output.splitlines() if "??" not in line]
        return " ".join(lines) if found.status == 0 and lines else None


def find_toolchain(target: Target) -> Toolchain:
    if target.native:
        if sys.platform != "linux":
            raise ConfigError(f"the target {target.name} needs Linux, and this is {sys.platform}")
        cc, cxx = process.find_tool("gcc", "gcc"), process.find_tool("g++", "g++")
        # Fixed addresses let a fault's program counter be looked up in the ELF.
        return Toolchain(cc, cxx, _version(cc), (), ("-no-pie",), "addr2line")

    packages = "gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib"
    cc = process.find_tool("arm-none-eabi-gcc", packages)
    cxx = process.find_tool("arm-none-eabi-g++", packages)
    if not Path(_ask(cc, "-print-file-name=nosys.specs")).is_absolute():
        raise ConfigError(f"{cc} has no C library. On Debian or Ubuntu: apt install {packages}")
    cpu = target.cpu
    if cpu == "cortex-m85" and int(_ask(cc, "-dumpversion").split(".")[0]) < _FIRST_GCC_WITH_M85:
        cpu = "cortex-m55"  # The same instruction set.
    floats = (
        ("-mfloat-abi=soft",)
        if target.fpu == "none"
        else ("-mfloat-abi=hard", f"-mfpu={target.fpu}")
    )
    return Toolchain(
        cc,
        cxx,
        _version(cc),
        (f"-mcpu={cpu}", "-mthumb", *floats),
        ("-nostartfiles", "--specs=nosys.specs"),
        "arm-none-eabi-addr2line",
    )


@cache
def _ask(compiler: Path, question: str) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    answer = process.run([compiler, question], timeout=_QUERY_SECONDS, env=environment)
    if answer.status != 0 or not answer.output.strip():
        raise ConfigError(f"{compiler} {question} failed:\n{answer.last_lines()}")
    return answer.output.splitlines()[0].strip()


def _version(compiler: Path) -> str:
    """As in 'arm-none-eabi-gcc 12.2.1 (15:12.2.rel1-1)'; the vendor's build is in brackets."""
    banner = _ask(compiler, "--version")
    vendor = banner[banner.find("(") : banner.rfind(")") + 1]
    return f"{compiler.name} {_ask(compiler, '-dumpversion')} {vendor}".strip()
