"""Holds the serialized program against what the test asked for."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..pte.explain import describe_instruction, origin_of
from ..pte.method import Instruction, Method, TensorSpec, is_primitive
from ..pte.program import Program

_CONVERSIONS = ("::quantize_per_", "::dequantize_per_")
_SHOWN_FLOAT_OPS = 12


@dataclass(frozen=True)
class FloatOp:
    """An instruction of a quantized program that works on float tensors."""

    instruction: int
    operator: str
    origin: str | None
    reason: str | None

    def __str__(self) -> str:
        origin = f" from {self.origin}" if self.origin else ""
        return f"{self.operator}{origin}" + (f": {self.reason}" if self.reason else "")


def find_float_ops(program: Program, method: Method) -> list[FloatOp]:
    reasons = program.compiled.float_reasons if program.compiled else {}
    return [
        FloatOp(index, instruction.name, origin_of(program, method, index), reasons.get(index))
        for index, instruction in enumerate(method.instructions)
        if is_compute(instruction) and _float_tensors(method, instruction)
    ]


def audit(
    program: Program,
    method: Method,
    ops: Mapping[str, int],
    allowed_float_ops: Collection[str] | None,
) -> list[str]:
    """The problems, each a paragraph. `allowed_float_ops` is None to allow any."""
    problems = [*_float_into_int8(program, method), *_wrong_counts(method, ops)]
    if program.compiled and program.compiled.flow == "ethos-u" and not method.delegates:
        listing = _listing(find_float_ops(program, method))
        problems.append(f"nothing was delegated to the Ethos-U: it all runs on the CPU{listing}")
    if allowed_float_ops is not None:
        forbidden = [
            found
            for found in find_float_ops(program, method)
            if not any(_is_named(found.operator, name) for name in allowed_float_ops)
        ]
        if forbidden:
            problems.append(f"float_ops forbids this float compute:{_listing(forbidden)}")
    return problems


def _listing(float_ops: list[FloatOp]) -> str:
    lines = [f"\n  {found}" for found in float_ops[:_SHOWN_FLOAT_OPS]]
    hidden = len(float_ops) - _SHOWN_FLOAT_OPS
    return "".join(lines) + (f"\n  and {hidden} more" if hidden > 0 else "")


def _is_named(operator: str, name: str) -> bool:
    return name in (operator, operator.partition(".")[0])


def is_compute(instruction: Instruction) -> bool:
    is_conversion = any(conversion in instruction.name for conversion in _CONVERSIONS)
    return instruction.kind == "kernel" and not is_conversion and not is_primitive(instruction.name)


def _float_tensors(method: Method, instruction: Instruction) -> list[TensorSpec]:
    values = (method.values[index] for index in method.flatten(instruction.args))
    return [value for value in values if isinstance(value, TensorSpec) and value.is_float]


def _float_into_int8(program: Program, method: Method) -> list[str]:
    problems = []
    for index, instruction in enumerate(method.instructions):
        floats = _float_tensors(method, instruction)
        if instruction.name == "cortex_m::quantize_per_tensor.out":
            continue
        if instruction.name == "cortex_m::dequantize_per_tensor.out":
            floats = [value for value in floats if value is method.values[instruction.args[0]]]
        if instruction.name.startswith("cortex_m::") and floats:
            lines = describe_instruction(program, method, index)
            lines += [
                f"  fed by    instruction {at}, {earlier.name}"
                + (f", from {origin}" if (origin := origin_of(program, method, at)) else "")
                for at, earlier in enumerate(method.instructions[:index])
                if any(method.values[result] is floats[0] for result in method.results(earlier))
            ]
            problems.append(
                f"an int8-only kernel gets a {floats[0].dtype} tensor: " + "\n".join(lines)
            )
    return problems[:1]  # The rest follow from the first.


def _wrong_counts(method: Method, ops: Mapping[str, int]) -> list[str]:
    calls, lines = method.calls, []
    for name, expected in ops.items():
        found = sum(count for called, count in calls.items() if _is_named(called, name))
        if found != expected:
            nearest = [] if found else difflib.get_close_matches(name, calls, n=1, cutoff=0.8)
            hint = f" (did you mean {nearest[0]}?)" if nearest else ""
            lines.append(f"  {name}: expected {expected}, found {found}{hint}")
    if not lines:
        return []
    held = ", ".join(f"{name} x{count}" for name, count in calls.items())
    return ["\n".join(["the call counts differ from ops:", *lines, f"The program has: {held}"])]
