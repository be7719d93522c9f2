"""An instruction in words: its operator, its arguments and where it came from."""

from .method import Method, TensorSpec, ValueList
from .program import Program


def origin_of(program: Program, method: Method, index: int) -> str | None:
    """The user's module and source line, for a program that was compiled here."""
    return program.origins.get(index) if method.name == "forward" else None


def describe_value(method: Method, index: int) -> str:
    value = method.values[index] if index >= 0 else None
    if isinstance(value, ValueList):
        return f"[{', '.join(describe_value(method, item) for item in value.indices)}]"
    return str(value) if isinstance(value, TensorSpec) else repr(value)


def describe_instruction(program: Program, method: Method, index: int) -> list[str]:
    instruction = method.instructions[index]
    results = method.results(instruction)
    lines = [f"instruction {index} of {len(method.instructions)}, {instruction.name}"]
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
