"""Estimates a program's sizes and instructions from its .pte alone."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from ..config.target import Target, kernel_family
from ..protocol.load import Load
from ..pte.method import Method, TensorSpec, ValueList, is_primitive
from ..releases import release_in_use
from ..rules.kernels.call import Chip, KernelCall, Malformed
from ..rules.kernels.rule import SCALAR
from .int8_work import int8_work
from .portable_work import any_work, portable_work
from .tables import ANY, BOOKKEEPING, CoreTable, table_for
from .work import Counts, Work


class Memory(NamedTuple):
    """In bytes."""

    code: int  # The runtime, and the kernels that the program calls.
    program: int
    static: int
    stack: int
    planned: int
    allocations: int  # The methods' own, with the tensors that the plan leaves to the caller.
    npu_scratch: int

    @property
    def flash(self) -> int:
        return self.code + self.program

    @property
    def ram(self) -> int:
        return sum(self) - self.flash


class Instructions(NamedTuple):
    by_method: dict[str, list[int]]
    unmodelled: list[str]  # These operators count as an average one would.


def table_of(target: Target) -> CoreTable:
    return table_for(release_in_use(), kernel_family(target.cpu))


def estimate_memory(load: Load, target: Target) -> Memory:
    table, program = table_of(target), load.program
    operators = {_measured_as(name) for name in (*program.operators, *program.backends)}
    stacks = (table.stack.get(name, table.stack[""]) for name in ("", *operators))
    allocations = sum(_weighed(parts_of(one), table.allocations) for one in load.methods)
    return Memory(
        *(table.code_bytes(operators), program.file_bytes, table.static_ram, max(stacks)),
        load.planned_bytes,
        allocations + sum(method.unplanned_bytes for method in load.methods),
        load.scratch_bytes,
    )


def estimate_instructions(load: Load, target: Target, custom: Collection[str] = ()) -> Instructions:
    """Each instruction counts once, and a dynamic tensor at its largest."""
    chip, found = Chip(kernel_family(target.cpu), release_in_use()), Instructions({}, [])
    for method in load.methods:
        counts = found.by_method[method.name] = []
        for index, instruction in enumerate(method.instructions):
            call = KernelCall(method, index, chip)
            table = table_of(target)
            if target.fpu == "none" and any(one.is_float for one in call.tensors):
                table = table_for(chip.release, SCALAR)  # Which was measured with no FPU.
            work = None if instruction.name in custom else work_of(call)
            weights = table.weights(work.path) if work else None
            if work is None or weights is None:
                work, weights = Work(ANY, {"": 1} | any_work(call)), table.instructions[ANY]
                found.unmodelled.append(instruction.name)
            counts.append(max(_weighed(work.counts, weights), 1))
    return found._replace(unmodelled=sorted({*found.unmodelled}))


def work_of(call: KernelCall) -> Work | None:
    """None for a call that does not follow its operator's schema."""
    instruction = call.instruction
    if instruction.kind == "delegate":  # The CPU only hands over the tensors.
        size = sum(one.nbytes for one in call.tensors)
        work = Work("aten::view_copy integer", {"bytes elements": size, "bytes words": size // 4})
    elif instruction.kind != "kernel" or is_primitive(instruction.name):
        work = Work(BOOKKEEPING, {})
    else:
        try:
            work = (int8_work if call.operator.startswith("cortex_m::") else portable_work)(call)
        except (Malformed, ArithmeticError, LookupError, ValueError):
            return None
    return Work(work.path, {"": 1} | work.counts)


def parts_of(method: Method) -> Counts:
    """What ExecuTorch allocates for, as it loads a method."""
    parts = Counter(methods=1, values=len(method.values), instructions=len(method.instructions))
    parts["arguments"] = sum(len(one.args) for one in method.instructions)
    for value in method.values:
        if isinstance(value, TensorSpec):
            parts.update(tensors=1, dimensions=len(value.shape))
        elif isinstance(value, ValueList):
            parts.update(lists=1, items=len(value.indices))
    return dict(parts)


def _measured_as(operator: str) -> str:
    return operator.replace("_nhwc.", ".")


def _weighed(counts: Counts, weights: Counts) -> int:
    return round(sum(counts.get(name, 0) * weight for name, weight in weights.items()))
