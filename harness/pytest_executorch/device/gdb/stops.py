"""Where GDB should stop in an image, as GDB's own commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ... import process
from ...errors import ConfigError
from ...firmware.executorch.wheel import installed_wheel, is_foreign
from ...firmware.templates import c_name
from ...pte.method import Method
from ...versions import installed

_LOADING, _SAMPLE, _STEP = "hil_runtime_open", "hil_runtime_rewind", "hil_runtime_step"
_FAILURES = ("hil_fail", "hil_agent_report_fault")
_LISTING_SECONDS = 120
_FEW_BREAKPOINTS = 3  # With one more, all that a Cortex-M0+ has.
_TAKES_A_CONTEXT = re.compile(r"\((?:\w+::)*KernelRuntimeContext&")
_NOT_THE_USERS = ("executorch::", "torch::executor::", "cortex_m::native::", "void ")
# EXECUTORCH_LIBRARY's wrapper has the user's function among its template's arguments.
_WRAPPED = re.compile(r"WrapUnboxedIntoFunctor<.*?, &\(?(?:\w+::)*(\w+)")


@dataclass(frozen=True)
class Stop:
    """The first time that an instruction runs for a sample."""

    method: Method
    instruction: int
    sample: int = 0  # Its position in the run.
    is_custom: bool = False

    @property
    def operator(self) -> str:
        return self.method.instructions[self.instruction].name


def commands(stop: Stop | None, elf: Path, is_native: bool, ready: str) -> Iterator[str]:
    """With no `stop`, up to the loading of the program. `ready` comes before anything runs."""
    functions = _functions(elf, is_native)
    if _STEP not in functions:
        raise ConfigError(f"{elf} has no symbol {_STEP}: build it with -g, and do not strip it.")
    yield from _quietly(_SAMPLE, stop.sample) if stop else [f"tbreak {_LOADING}"]
    yield from (ready, "run" if is_native else "continue")
    if stop:
        if any(one.kind == "jump" for one in stop.method.instructions[: stop.instruction]):
            # Only the runtime knows how many steps lead there.
            condition = f"(unsigned)hil_runtime_next_instruction() == {stop.instruction}"
            yield from _quietly(f"{_STEP} if {condition}", 0)
        else:
            yield from _quietly(_STEP, stop.instruction)
        yield "continue"
        if entries := _kernel_entries(stop, elf, functions, is_native):
            # The last is in case none of them is the kernel.
            yield from (f"tbreak {location}" for location in (*entries, _STEP))
            yield from ("continue", "delete")
        else:
            yield "echo No function is known to be its kernel. This is the step that runs it.\\n"
            yield "frame"
    yield from (f"break {name}" for name in _FAILURES if name in functions)


def _quietly(location: str, passes: int) -> list[str]:
    skip = [f"ignore $bpnum {passes}"] if passes else []
    return [f"tbreak {location}", *skip, "commands", "silent", "end"]


def _functions(path: Path, is_native: bool, *options: str) -> dict[str, int]:
    """Addresses by demangled name."""
    tool = ("nm", "binutils") if is_native else ("arm-none-eabi-nm", "gcc-arm-none-eabi")
    command: process.Command = [process.find_tool(*tool), "-C", *options, path]
    listing = process.run(command, timeout=_LISTING_SECONDS).output
    found = re.findall(r"^([0-9a-f]+) [tTW] (.*)$", listing, re.MULTILINE)
    return {name.replace("(anonymous namespace)::", ""): int(at, 16) for at, name in found}


def _kernel_entries(stop: Stop, elf: Path, functions: dict[str, int], is_native: bool) -> list[str]:
    operator = stop.operator
    if stop.method.instructions[stop.instruction].kind != "kernel":
        return []
    if stop.is_custom or is_foreign(operator):
        return _custom_entries(operator, elf, functions)
    if (bundled := f"hil_op_{c_name(operator)}") in functions:
        return [bundled]
    if not installed("executorch") or not (function := installed_wheel().kernel_of(operator)):
        return []
    names = list(functions)
    for library in installed_wheel().root.glob("lib/*_kernels_*.so") if is_native else ():
        names += _functions(library, is_native, "-D")
    pattern = re.compile(rf"(?:\w+::)+native::(?:opt_)?{function}(?=\()")
    return sorted({found[0] for name in names if (found := pattern.match(name))})


def _custom_entries(operator: str, elf: Path, functions: dict[str, int]) -> list[str]:
    """Any function that could be a kernel of the user's: the first to be called is this one."""
    plain = {name.partition("(")[0].rpartition("::")[2]: at for name, at in functions.items()}
    strings, entries = elf.read_bytes(), {}
    for name, address in functions.items():
        if (wrapped := _WRAPPED.search(name)) and "::call(" in name:
            kernel = wrapped[1]
            # Only the debugging data, if there is any, knows a function that was inlined.
            is_inlined = kernel not in plain and b"\0%b\0" % kernel.encode() in strings
            entries[kernel] = kernel if is_inlined else f"*{plain.get(kernel, address):#x}"
        elif _TAKES_A_CONTEXT.search(name) and not name.startswith(_NOT_THE_USERS):
            entries[name] = f"*{address:#x}"
    base = operator.partition("::")[2].partition(".")[0]
    every = set(entries.values())
    alike = {location for name, location in entries.items() if base in name}
    return sorted(alike if alike and len(every) > _FEW_BREAKPOINTS else every)
