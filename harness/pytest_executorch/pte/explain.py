"""An instruction in words: its operator, its arguments and where it came from."""

import re

from .method import Method, TensorSpec, ValueList
from .program import Program

# The Cortex-M flow keeps these whole for its int8 kernels. The portable flow decomposes them.
KEPT_FOR_INT8 = ("aten::linear", "aten::hardsigmoid", "aten::hardswish", "aten::silu")

_SHOWN_ORIGINS = 3


def origin_of(program: Program, method: Method, index: int) -> str | None:
    """The user's module and source line, for a program that was compiled here."""
    return program.origins.get(index) if method.name == "forward" else None


def which_method(program: Program, method: Method) -> str:
    """Words to add to a message, if the program has several."""
    return f" (method '{method.name}')" if len(program.methods) > 1 else ""


def build_error_context(message: str, program: Program, method: Method) -> list[str]:
    """Lines that lead from a build error to the model. The builder knows only operators' names."""
    if " does not fit " in message.partition("\n")[0]:  # That one names the model's layers itself.
        return []
    words = {word.rstrip(".:") for word in re.findall(r"[\w:.]+", message)}
    named, lines = [name for name in method.operators if name in words], []
    for name in named:
        calls = (index for index, one in enumerate(method.instructions) if one.name == name)
        origins = dict.fromkeys(filter(None, (origin_of(program, method, at) for at in calls)))
        lines += [f"  {name} is from {origin}" for origin in list(origins)[:_SHOWN_ORIGINS]]
    is_cortex_m = program.compiled is not None and program.compiled.flow == "cortex-m"
    if is_cortex_m and named and all(name.partition(".")[0] in KEPT_FOR_INT8 for name in named):
        lines.append(
            "The cortex-m flow kept it whole for an int8 kernel, and then could not use one here. "
            'flow="portable" decomposes it, and runs the model in float.'
        )
    return lines


def describe_value(method: Method, index: int) -> str:
    value = method.values[index] if index >= 0 else None
    if isinstance(value, ValueList):
        return f"[{', '.join(describe_value(method, item) for item in value.indices)}]"
    return str(value) if isinstance(value, TensorSpec) else repr(value)


def describe_instruction(program: Program, method: Method, index: int) -> list[str]:
    instruction = method.instructions[index]
    results = method.results(instruction)
    position = f"instruction {index} of {len(method.instructions)}"
    lines = [f"{position}, {instruction.name}{which_method(program, method)}"]
    if origin := origin_of(program, method, index):
        lines.append(f"  from      {origin}")
    tensors: list[str] = []
    others: list[str] = []
    for argument in instruction.args:
        values = method.flatten((argument,))
        if values and all(value in results for value in values):
            continue
        is_tensor = any(isinstance(method.values[value], TensorSpec) for value in values)
        (tensors if is_tensor else others).append(describe_value(method, argument))
    described = {
        "tensors": tensors,
        "arguments": others,
        "results": [describe_value(method, result) for result in results],
    }
    lines += [f"  {label:<9} {', '.join(items)}" for label, items in described.items() if items]
    return lines
