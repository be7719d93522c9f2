"""The two places for a fault: the lowered graph, and a kernel in the firmware."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node

from pytest_executorch import CortexMFlow
from pytest_executorch.frontend.graph.dataflow import operator_of
from pytest_executorch.pte.method import Method
from tests.fakes.kernels import sabotaged

from .faults import Arguments


def layers_of(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if operator_of(node).startswith("cortex_m::quantized_")]


def argument_names(layer: Node) -> list[str]:
    return [argument.name for argument in layer.target._schema.arguments]


class FaultyFlow(CortexMFlow):
    """Lowers one network once, and gives copies in which a layer has other arguments."""

    def __init__(self) -> None:
        self.clean: Any = None
        self.layer, self.changes = 0, Arguments()

    def lower(self, exported: Any, target: Any, options: Any) -> Any:
        self.clean = self.clean or super().lower(exported, target, options)
        edge = copy.deepcopy(self.clean)
        program = edge.exported_program()
        node, signature = layers_of(program.graph)[self.layer], program.graph_signature
        stored = {spec.arg.name: spec.target for spec in signature.input_specs}
        for name, value in self.changes.items():
            position = argument_names(node).index(name)
            if torch.is_tensor(value):
                key = stored[node.args[position].name]
                {**program.state_dict, **program.constants}[key].data.copy_(value)
            else:
                node.update_arg(position, value)
        program.graph_module.recompile()
        return edge


def substitution(method: Method, index: int, changes: dict[int, Any]) -> str:
    """C that calls the real kernel with other arguments at these positions."""
    args = method.instructions[index].args
    lines = [f"hil_value *args[{len(args)}];"]
    lines += [f"args[{position}] = call->args[{position}];" for position in range(len(args))]
    for at, value in changes.items():
        lines += [f"hil_value value{at} = *args[{at}];", f"args[{at}] = &value{at};"]
        if torch.is_tensor(value):
            items = value.permute(method.values[args[at]].dim_order).flatten().tolist()
            kind = str(value.dtype).removeprefix("torch.")
            lines += [
                f"static const {kind}_t data{at}[] = {{{', '.join(map(str, items))}}};",
                f"hil_tensor tensor{at} = *value{at}.tensor;",
                f"tensor{at}.data = (void *)data{at}, value{at}.tensor = &tensor{at};",
            ]
        elif isinstance(value, list):
            (item,) = value
            lines += [
                f"hil_value item{at} = {{.kind = HIL_KIND_INT, .integer = {item}}};",
                f"hil_value *items{at} = &item{at};",
                f"value{at}.list.items = &items{at};",
            ]
        else:
            lines.append(f"value{at}.integer = {value};")
    return "\n".join([*lines, "real(&(hil_call){args, call->count});"])


def stray_write(distance: int, length: int) -> str:
    """C that moves bytes at this distance from the result by 64 codes."""
    damage = f"((int8_t *)result->data)[{distance} + i] ^= 64;"
    return f"real(call); for (int i = 0; i < {length}; i++) {damage}"


def faulty_target(folder: Path, method: Method, index: int, body: str) -> Path:
    """One on which `body` runs for that instruction, and the real kernel for the others."""
    name = method.instructions[index].name
    turn = [one.name for one in method.instructions[:index]].count(name)
    chosen = (
        f"if (calls++ % {method.operator_counts[name]} == {turn}) {{ {body} }} else real(call);"
    )
    return sabotaged(folder, name, f"static unsigned calls; {chosen}")
