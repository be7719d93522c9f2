"""An instruction in words: its operator, its arguments and where it came from."""

from dataclasses import replace

from ..fault import Fault, Origin, Site
from .method import Method, TensorSpec, ValueList
from .program import Program

# The Cortex-M flow keeps these whole for its int8 kernels. They have no float kernel.
KEPT_FOR_INT8 = ("aten::linear", "aten::hardsigmoid", "aten::hardswish", "aten::silu")

_SHOWN_ORIGINS = 3


def origin_of(program: Program, method: Method, index: int) -> Origin | None:
    """The user's module and source line, for a program that was compiled here."""
    return program.origins.get(index) if method.name == "forward" else None


def site_of(program: Program, method: Method, index: int, sample: int | None = None) -> Site:
    operator = method.instructions[index].name
    return Site(method.name, index, operator, origin_of(program, method, index), sample)


def which_method(program: Program, method: Method) -> str:
    """Words to add to a message, if the program has several."""
    return f" (method '{method.name}')" if len(program.methods) > 1 else ""


def traced_to_model(fault: Fault, program: Program, method: Method) -> Fault:
    """Leads from a fault of the build to the model. The builder knows only operators' names."""
    blamed = {site.operator for site in fault.sites if fault.stage == "build"}
    named, sites = [name for name in method.operators if name in blamed], list[Site]()
    for name in named:
        calls = (index for index, one in enumerate(method.instructions) if one.name == name)
        origins = dict.fromkeys(filter(None, (origin_of(program, method, at) for at in calls)))
        sites += [Site(operator=name, origin=one) for one in list(origins)[:_SHOWN_ORIGINS]]
    lines = [f"  {site.operator} is from {site.origin}" for site in sites]
    is_cortex_m = program.compiled is not None and program.compiled.flow == "cortex-m"
    if is_cortex_m and named and all(name.partition(".")[0] in KEPT_FOR_INT8 for name in named):
        lines.append(
            "The cortex-m flow kept it whole for an int8 kernel, and then could not use one here."
        )
    return replace(fault, sites=(*sites, *fault.sites)).with_hints(*lines)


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
