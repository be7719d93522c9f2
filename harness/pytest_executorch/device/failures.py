"""Turns a job that did not finish into an error that names its cause."""

import signal

from ..errors import FirmwareError
from ..fault import Fault, Kind, Site
from ..firmware.image import Image
from ..firmware.toolchain import Toolchain
from ..protocol.load import Load
from ..protocol.messages import GUARD_BYTES, Area, Breach, CpuException, Refusal, Request
from ..protocol.transcript import Transcript
from ..pte.explain import describe_instruction, site_of, which_method
from ..pte.program import Program

_SHOWN_LOG_LINES = 8
_EXCEPTIONS = {2: "NMI", 3: "HardFault", 4: "MemManage", 5: "BusFault", 6: "UsageFault"}
_CFSR_CAUSES = {
    0: "executed from memory that forbids it",
    1: "accessed memory that forbids it",
    4: "stack overflow",
    8: "bus error on an instruction fetch",
    9: "bus error on a data access",
    10: "bus error on an earlier write",
    12: "stack overflow",
    16: "undefined instruction",
    17: "jump to an address that is not Thumb code",
    18: "invalid exception return",
    19: "floating-point instruction with no FPU",
    20: "stack overflow",
    24: "unaligned access",
    25: "division by zero",
}
_MMFAR_VALID, _BFAR_VALID = 1 << 7, 1 << 15
_AREAS = {
    Area.PROGRAM: "the .pte",
    Area.SCRATCH: "the NPU's scratch",
    Area.COSTS: "the runner's table of costs",
    Area.RESULTS: "the runner's table of results",
    Area.WORK: "the work memory",
    Area.PLANNED: "the planned memory",
    Area.UNPLANNED: "an input or output that is not planned",
    Area.FAST_SCRATCH: "the NPU's fast scratch",
    Area.TEMPORARY: "a kernel's temporary memory",
}
_ACTIVITIES = {
    Request.HELLO: "starting",
    Request.LOAD: "loading the method",
    Request.SET_INPUT: "setting an input",
    Request.RUN: "running the method",
}


def firmware_error(
    transcript: Transcript,
    where: str,
    load: Load,
    image: Image,
    toolchain: Toolchain,
) -> FirmwareError:
    failure, program, method = transcript.failure, load.program, load.methods[transcript.method]
    who = "your firmware" if image.code else "the runner"
    if failure and failure.breach:
        kind = Kind.STACK_OVERFLOW if failure.breach.area == Area.STACK else Kind.STRAY_WRITE
        lines = [_describe_breach(failure.breach, where, program, bool(image.code))]
        if isinstance(failure, CpuException):
            lines += _locate(failure, image, toolchain)
    elif isinstance(failure, Refusal):
        kind, lines = Kind.REFUSED, [f"{who} refused on {where}: {failure.message}"]
    elif isinstance(failure, CpuException):
        summary = f"{who} faulted on {where}: {_cause_of(failure, image)}"
        kind, lines = Kind.CRASHED, [summary, *_locate(failure, image, toolchain)]
    else:
        verb = "hung" if transcript.timed_out else "stopped"
        kind, lines = Kind.SILENT, [f"{who} {verb} on {where}: it {transcript.silence}"]

    index = failure.instruction if failure else transcript.instruction
    said = failure.message if isinstance(failure, Refusal) else transcript.silence or ""
    site, log = Site(method.name), transcript.logs[-_SHOWN_LOG_LINES:]
    facts: dict[str, object] = {"image": str(image.elf), "log": [*log, said]}
    if index < len(method.instructions):
        site = site_of(program, method, index)
        lines += ["In " + "\n".join(describe_instruction(program, method, index))]
    elif transcript.unanswered and not (failure and failure.breach and failure.breach.is_inside):
        request = Request(transcript.unanswered.type)
        activity = _ACTIVITIES.get(request, f"answering a {request.name} request")
        facts["request"] = request.name
        has_begun = request not in (Request.HELLO, Request.RESERVE)
        lines.append(f"It was {activity}{which_method(program, method) if has_begun else ''}.")
    lines += ["Its log:", *(f"  {line}" for line in log)] if log else []
    text = "\n".join([*lines, f"Image: {image.elf}"])
    printed = said.splitlines()[1:2] if kind is Kind.SILENT else []
    cause = site.operator or "".join(printed)
    return FirmwareError(
        Fault.of_text("firmware", kind, text, sites=(site,), cause=cause, facts=facts)
    )


def suspicions(image: Image) -> list[str]:
    return [
        f"The section {name} lies in RAM, and the start-up code does not seem to copy it there. "
        "Give it a place in your linker script: with the code, or inside .data."
        for name in image.uncopied
    ]


def _describe_breach(breach: Breach, where: str, program: Program, is_application: bool) -> str:
    if breach.area == Area.STACK and is_application:
        return (
            f"stack overflow on {where}: the stack that your firmware gives hil_agent_init() has "
            f"{breach.size + GUARD_BYTES:,} bytes, which is too few. Enlarge it in your firmware."
        )
    if breach.area == Area.STACK:
        return (
            f"stack overflow on {where}: the runner needs more than its {breach.size:,} bytes of "
            "stack. Raise the target's layout.stack."
        )
    data = " or its data" if breach.area == Area.PROGRAM and program.data else ""
    area = f"{_AREAS[breach.area]}{data} ({breach.size:,} bytes)"
    if breach.is_inside:
        return f"a stray write on {where} changed {area}"
    side = "past the end" if breach.offset > 0 else "before the start"
    return f"a stray write on {where} reached byte {abs(breach.offset)} {side} of {area}"


def _cause_of(fault: CpuException, image: Image) -> str:
    if not image.boot_vectors:
        return f"{signal.Signals(fault.exception).name}: {signal.strsignal(fault.exception)}"
    causes = sorted({text for bit, text in _CFSR_CAUSES.items() if fault.cfsr >> bit & 1})
    if fault.cfsr & (_MMFAR_VALID | _BFAR_VALID):
        address = fault.mmfar if fault.cfsr & _MMFAR_VALID else fault.bfar
        causes.append(f"address {address:#010x}")
    name = _EXCEPTIONS.get(fault.exception, f"unexpected exception {fault.exception}")
    return f"{name}: {', '.join(causes)}" if causes else name


def _locate(fault: CpuException, image: Image, toolchain: Toolchain) -> list[str]:
    registers = ["pc", "lr", "sp", "xpsr", "cfsr", "hfsr"] if image.boot_vectors else ["pc"]
    lines = []
    # The return address points past the call, and has the Thumb bit set.
    for label, address in (("at", fault.pc), ("called from", max(fault.lr - 2, 0))):
        if source := toolchain.source_line(image.elf, address):
            lines.append(f"  {label} {source}")
    values = " ".join(f"{name}={getattr(fault, name):#010x}" for name in registers)
    return [*lines, f"  {values}"]
