"""Readies a converted graph, which was adapted or has kept modules, for the Cortex-M passes."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from ..adapting.operators import pointwise, reinterpret
from ..graph.dataflow import operator_name
from ..graph.provenance import is_dequantize, is_quantize, is_within

aten = torch.ops.aten

_CODES = torch.arange(-128, 128, dtype=torch.int8)


def work_on_codes(module: GraphModule) -> None:
    """What stands between a conversion from codes and one back to them needs neither."""
    for node in list(module.graph.nodes):
        source = node.all_input_nodes[0] if node.all_input_nodes else None
        if source and is_quantize(node):
            _spare_conversions(module, node, source)
        elif source and operator_name(node) in ("argmax", "argmin") and is_dequantize(source):
            node.replace_input_with(source, source.all_input_nodes[0])
    module.graph.eliminate_dead_code()
    for node in module.graph.find_nodes(op="call_function", target=aten.linear.default):
        for quantize in filter(is_quantize, list(node.users)):
            _settle_the_type(node, quantize)
    module.recompile()


def _settle_the_type(linear: Node, quantize: Node) -> None:
    """A reinterpretation that changes nothing, but is traced as int8."""
    shape = list(map(int, linear.meta["val"].shape))
    order = list(range(len(shape)))
    with quantize.graph.inserting_after(quantize):
        codes = quantize.graph.call_function(reinterpret, (quantize, order, shape, order))
    quantize.replace_all_uses_with(codes, lambda user: user is not codes)


def _spare_conversions(module: GraphModule, quantize: Any, node: Any) -> None:
    graph = module.graph
    source: Any = next(iter(node.all_input_nodes), None)
    if is_dequantize(node) and node.args[1:3] == quantize.args[1:3]:
        quantize.replace_all_uses_with(source)
    elif is_dequantize(node) and source.op != "get_attr":
        _look_up(module, quantize, quantize, node, lambda x: x)
    elif node.target is pointwise and is_dequantize(source):
        _look_up(module, quantize, node, source, lambda x: pointwise(x, node.args[1]))
    elif node.target is reinterpret and is_dequantize(source):
        with graph.inserting_before(quantize):
            codes = graph.call_function(reinterpret, (source.args[0], *node.args[1:]))
        quantize.replace_all_uses_with(_in_place_of(node, codes))
    elif _is_joined_clamp(node):  # ExecuTorch joins only those that cut nothing off the range.
        _, *grid = quantize.args
        bounds = zip((*node.args[1:], None)[:2], grid[2:4], strict=True)
        low, high = (
            end if bound is None else int(quantize.target(torch.tensor(float(bound)), *grid))
            for bound, end in bounds
        )
        quantize.args = (source, *grid[:2], low, high, grid[4])


def _look_up(
    module: GraphModule, quantize: Any, node: Node, dequantize: Any, function: Callable[..., Tensor]
) -> None:
    values = function(dequantize.target(_CODES, *dequantize.args[1:]))
    name = f"table_of_{quantize.name}"
    module.register_buffer(name, quantize.target(values.nan_to_num(0), *quantize.args[1:]))
    with module.graph.inserting_before(quantize):
        operands = (dequantize.args[0], module.graph.get_attr(name))
        codes = module.graph.call_function(
            torch.ops.cortex_m.quantized_activation.default, operands
        )
    quantize.replace_all_uses_with(_in_place_of(node, codes))


def _is_joined_clamp(node: Node) -> bool:
    """The quantizer gave its layer no scale of its own."""
    if node.target is not aten.clamp.default or is_dequantize(layer := node.all_input_nodes[0]):
        return False
    return len(node.users) == len(layer.users) == 1 and all(
        map(is_dequantize, layer.all_input_nodes)
    )


def _in_place_of(old: Node, new: Node) -> Node:
    """It has the same origin, and is no business of ExecuTorch's passes."""
    new.meta |= {
        k: old.meta[k] for k in ("from_node", "nn_module_stack", "stack_trace") if k in old.meta
    }
    return new


def spell_out_kept(module: GraphModule, kept: Collection[str]) -> None:
    """The Cortex-M flow leaves these operators whole, and they have no float kernel."""
    for node in list(module.graph.nodes):
        if (form := _FLOAT_FORMS.get(operator_name(node).rstrip("_"))) and is_within(node, kept):

            def call(target: Any, *args: Any, node: Node = node) -> Node:
                return _in_place_of(node, module.graph.call_function(target, args))

            with module.graph.inserting_before(node):
                node.replace_all_uses_with(form(call, module, node, *node.args))
            module.graph.erase_node(node)
    module.graph.eliminate_dead_code()
    module.recompile()


def _linear(
    call: Any, module: GraphModule, node: Node, x: Node, weight: Any, bias: Any = None
) -> Any:
    if weight.op == "get_attr":
        name, owner = f"transposed_for_{node.name}", weight.target.rpartition(".")
        stored = getattr(module.get_submodule(owner[0]), owner[2])
        module.register_buffer(name, stored.detach().T.contiguous())
        columns = module.graph.get_attr(name)
    else:
        columns = call(aten.t.default, weight)
    if bias is not None and node.meta["val"].dim() == 2:
        return call(aten.addmm.default, bias, x, columns)
    product = call(aten.matmul.default, x, columns)
    return product if bias is None else call(aten.add.Tensor, product, bias)


def _hardsigmoid(call: Any, module: GraphModule, node: Node, x: Node) -> Any:
    bounded = call(aten.hardtanh.default, call(aten.add.Scalar, x, 3.0), 0.0, 6.0)
    return call(aten.mul.Scalar, bounded, 1 / 6)


_FLOAT_FORMS: dict[str, Callable[..., Node]] = {
    "linear": _linear,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda call, *rest: call(aten.mul.Tensor, rest[-1], _hardsigmoid(call, *rest)),
    "silu": lambda call, _, __, x: call(aten.mul.Tensor, x, call(aten.sigmoid.default, x)),
}
