"""The files of an export."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...cache import Cache
from ...errors import ConfigError
from ...pte.edges import input_grids, read_edges
from ...pte.ethos_u import BACKEND
from ...pte.grid import Grid
from ...pte.method import Method, TensorSpec, aligned, is_primitive
from ...pte.program import Program
from ...pte.values import Sample, pack
from ..executorch import sdk
from ..executorch.codegen import Registrations
from ..executorch.firmware import method_bytes
from ..executorch.wheel import installed_wheel, is_foreign
from ..templates import c_name, render

_TEMPLATES = Path(__file__).with_name("templates")
_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}
_BYTES_A_LINE = 20
_LOOKUP_BYTES = 32  # For each argument, while a kernel is looked up.
_TOPK_BYTES = 16  # For each element of the longest row.


@dataclass(frozen=True)
class CheckedCall:
    """A first call as the device made it, for a self-test."""

    inputs: Sample
    outputs: Sample  # All of the method's.
    limits: Sequence[float]  # How far each output's elements may be off.
    where: str


@dataclass(frozen=True)
class Edge:
    """An input or an output that is a tensor."""

    position: int
    spec: TensorSpec
    grid: Grid | None
    place: tuple[int, int] | None  # Its arena and offset, if it is planned.

    @property
    def c_type(self) -> str:
        dtype = self.spec.dtype
        return _C_TYPES.get(dtype) or (f"{dtype}_t" if "int" in dtype else "void")

    @property
    def count(self) -> int:
        return math.prod(self.spec.shape)


def export_sources(
    program: Program, method: Method, name: str, checked: CheckedCall | None, cache: Cache
) -> dict[str, str]:
    """By their names in the folder. There is no self-test of a program that was not checked."""
    if not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise ConfigError(f"an export's name begins its C names, so it cannot be {name!r:.60}")
    _require_exportable(program, method)
    wheel, edges = installed_wheel(), read_edges(program, method)
    kernel_sets = wheel.kernel_sets([one for one in method.operators if not is_foreign(one)])
    bindings = Registrations(wheel, cache).bindings
    first = len(method.outputs) - len(program.outputs(method))
    outputs = _edges(method, method.outputs[first:], edges.outputs)
    # These register themselves and are called by nothing, so the linker would leave them out.
    whole = [sdk.PRIMITIVES] * any(map(is_primitive, method.operators))
    whole += [sdk.ETHOS_U_DELEGATE] * bool(method.delegates)
    searched = {
        sdk.CORE,
        *(one for kind in kernel_sets.values() for one in sdk.KERNEL_LIBRARIES[kind]),
    }
    values = {
        "name": name,
        "NAME": name.upper(),
        "method": method,
        "version": wheel.version,
        "cpu": program.cpu,
        "pte": _c_bytes(program.pte),
        "pte_bytes": len(program.pte),
        "inputs": (inputs := _edges(method, method.inputs, input_grids(program, method))),
        "outputs": outputs,
        "first_output": first,
        "arenas": [max(aligned(size), 1) for size in method.arena_sizes],
        "method_bytes": aligned(method_bytes(method, pointer=4) - method.unplanned_bytes),
        "temporary_bytes": aligned(_temporary_bytes(method)),
        "kernels": [bindings[one] for one in kernel_sets],
        "own_kernels": [c_name(one) for one in method.operators if is_foreign(one)],
        "whole": whole,
        "searched": sorted(searched),
        "checked": checked,
    }
    if checked:
        given = zip(
            (*inputs, *outputs),
            (
                *(checked.inputs[one.position] for one in inputs),
                *(checked.outputs[first + one.position] for one in outputs),
            ),
            strict=True,
        )
        values["stored"] = [
            _c_bytes(pack(np.asarray(value), one.spec.dim_order)) for one, value in given
        ]
    return {
        path.stem.replace("model", name): render(path, **values)
        for path in sorted(_TEMPLATES.iterdir())
        if checked or "self_test" not in path.name
    }


def _require_exportable(program: Program, method: Method) -> None:
    program.require_runnable(method)
    obstacles = {
        "keeps its weights in a .ptd": method.external,
        "has dynamic shapes": any(spec.dynamic for spec in method.tensors),
        "has a delegate that is not the Ethos-U's": {*program.backends} - {BACKEND},
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ConfigError(f"the program {obstacle}, so it cannot be exported. Save its .pte.")


def _edges(method: Method, values: Sequence[object], grids: dict[int, Grid]) -> list[Edge]:
    return [
        Edge(at, spec, grids.get(at), method.place_of(spec) if spec.is_planned else None)
        for at, spec in enumerate(values)
        if isinstance(spec, TensorSpec)
    ]


def _temporary_bytes(method: Method) -> int:
    """ExecuTorch frees them after each instruction."""
    needs = [method.scratch_bytes + 16]
    for instruction in method.instructions:
        needs.append(_LOOKUP_BYTES * len(instruction.args))
        if instruction.operator == "aten::topk" and isinstance(
            spec := method.values[instruction.args[0]], TensorSpec
        ):
            needs.append(_TOPK_BYTES * (1 + max(spec.shape, default=1)))
    return max(needs)


def _c_bytes(data: bytes) -> str:
    rows = (data[at : at + _BYTES_A_LINE] for at in range(0, len(data), _BYTES_A_LINE))
    return "\n".join(f"    0x{row.hex(',').replace(',', ',0x')}," for row in rows) or "    0"
