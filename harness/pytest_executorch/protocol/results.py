"""Which results the runner may poison just before their instruction writes them."""

from collections import defaultdict
from collections.abc import Iterable

from ..pte.method import Instruction, Method, TensorSpec, is_primitive
from .messages import MAX_RANK

UNDEFINED_RESULTS = ("aten::empty", "dim_order_ops::_empty_dim_order")


def fresh_results(method: Method) -> list[tuple[int, int]]:
    """An instruction and a value for each tensor that it writes whole, and that is read later."""
    shares = _run_time_aliases(method)
    seen = set(method.input_indices)
    found = []
    for number, instruction in enumerate(method.instructions):
        results, operands = _written_and_read(method, instruction)
        reached = _closure(operands, shares)
        for index in dict.fromkeys(results):
            spec = method.values[index]
            if (
                isinstance(spec, TensorSpec)
                and not spec.is_stored
                and len(spec.shape) <= MAX_RANK
                and index in method.used_values
                and index not in seen
                and index not in reached
                and not any(spec.overlaps(method.values[other]) for other in reached)
            ):
                found.append((number, index))
        seen.update(method.flatten(instruction.args))
    return found


def _written_and_read(method: Method, instruction: Instruction) -> tuple[list[int], list[int]]:
    if instruction.kind == "delegate":
        # The file does not say where a delegate's inputs end, so only its last argument is sure.
        return method.flatten(instruction.args[-1:]), method.flatten(instruction.args[:-1])
    keeps_bytes = instruction.in_place or instruction.operator in UNDEFINED_RESULTS
    if instruction.kind != "kernel" or is_primitive(instruction.name) or keeps_bytes:
        return [], []
    return method.results(instruction), method.operands(instruction)


def _run_time_aliases(method: Method) -> dict[int, set[int]]:
    """The values whose bytes a move or a view may hand to each value."""
    shares = defaultdict(set)
    for one in method.instructions:
        if one.is_alias:
            shares[one.args[-1]].add(one.args[0])
    return shares


def _closure(indices: Iterable[int], shares: dict[int, set[int]]) -> set[int]:
    reached, waiting = set(indices), list(indices)
    while waiting:
        new = shares.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached
