"""The two operators that an adapted graph has beside torch's. Neither reaches the .pte."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

REINTERPRET, POINTWISE = "pytest_executorch::reinterpret", "pytest_executorch::pointwise"

# Torch does not tag these, although each result depends on one element alone.
_UNTAGGED = ("hardswish", "log_sigmoid", "prelu", "where", "softshrink", "hardshrink")


def is_pointwise(operator: Any) -> bool:
    if not isinstance(operator, torch._ops.OpOverload) or operator.namespace != "aten":
        return False
    is_tagged = torch.Tag.pointwise in operator.tags
    return (is_tagged or operator._opname in _UNTAGGED) and not operator._schema.is_mutable


def function_text(source: Node, steps: Sequence[Node], scalars: Mapping[Node, object]) -> str:
    """The steps from one tensor to another as text, so that the cache's key holds them."""
    numbers = {node: number for number, node in enumerate([source, *steps])}

    def operand(node: Node) -> object:
        return {"scalar": scalars[node]} if node in scalars else {"step": numbers[node]}

    calls = [(str(node.target), node.args, node.kwargs) for node in steps]
    return json.dumps(calls, default=operand)


@torch.library.custom_op(POINTWISE, mutates_args=())
def _pointwise(x: Tensor, function: str) -> Tensor:
    results = [x]

    def value(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return results[given["step"]] if "step" in given else torch.tensor(given["scalar"])

    for name, args, kwargs in json.loads(function):
        _, packet, overload = name.split(".")
        if not is_pointwise(operator := getattr(getattr(torch.ops.aten, packet), overload)):
            raise ValueError(f"{name} is not a function of one value")
        results.append(operator(*map(value, args), **{k: value(v) for k, v in kwargs.items()}))
    return torch.empty_like(x).copy_(results[-1])


@_pointwise.register_fake
def _like_its_input(x: Tensor, function: str) -> Tensor:
    return torch.empty_like(x)


@torch.library.custom_op(REINTERPRET, mutates_args=())
def _reinterpret(x: Tensor, order: list[int], shape: list[int], to: list[int]) -> Tensor:
    """The bytes that `x` has in one dim order, as a tensor of another shape and dim order."""
    result = torch.empty_permuted(shape, to, dtype=x.dtype)
    result.permute(to).view(-1).copy_(x.permute(order).reshape(-1))
    return result


@_reinterpret.register_fake
def _reinterpreted_like(x: Tensor, order: list[int], shape: list[int], to: list[int]) -> Tensor:
    # Between ExecuTorch's passes, a linear layer's codes are traced with the type of its bias.
    dtype = torch.int8 if x.dtype == torch.int32 else x.dtype
    return torch.empty_permuted(shape, to, dtype=dtype, device=x.device)


reinterpret = torch.ops.pytest_executorch.reinterpret.default
pointwise = torch.ops.pytest_executorch.pointwise.default
