"""Keys for the compile cache. A stale hit is a false pass, so doubt means no key at all."""

import enum
import functools
import hashlib
import types
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx.passes.infra.pass_base import PassBase

from ...cache import digest
from ...pte.values import Sample, type_of

# Their code is covered by the fingerprint of the installation.
KNOWN_PACKAGES = ("torch", "torchao", "executorch", "pytest_executorch")
_KNOWN_NAMESPACES = ("aten", "prims", "quantized_decomposed", "higher_order", "pytest_executorch")
_PURE_MODULES = ("_operator", "math", "builtins")
_MAX_DEPTH = 12


class Unknowable(Exception):
    """Something that may change a compilation cannot be captured in a key."""


def graph_fingerprint(exported: ExportedProgram) -> str:
    """The graphs, their weights and how they are called. Not file names or line numbers."""
    graphs = [
        (name, [_node(node) for node in module.graph.nodes])
        for name, module in exported.graph_module.named_modules()
        if isinstance(module, torch.fx.GraphModule)
    ]
    return digest(
        graphs,
        repr(exported.graph_signature),
        str(exported.range_constraints),
        str(exported.call_spec),
        fingerprint({**exported.state_dict, **exported.constants}),
        torch.get_default_dtype(),
    )


def samples_key(samples: Iterable[Sample]) -> str:
    return digest(*(digest(fingerprint(list(sample))) for sample in samples))


def _node(node: torch.fx.Node) -> object:
    target: Any = node.target
    if callable(target):
        namespace = getattr(target, "namespace", None)
        package = _package(target)
        is_known = (
            namespace in _KNOWN_NAMESPACES
            if namespace
            else package in KNOWN_PACKAGES + _PURE_MODULES
        )
        if not is_known:
            raise Unknowable(f"the custom operator {target}")
        target = str(target) if namespace else f"{package}.{target.__name__}"
    value = node.meta.get("val")
    layout = (value.dtype, value.shape, value.stride()) if isinstance(value, torch.Tensor) else None
    # Quantizers may select by module, and may find annotations that the user made.
    marks = [node.meta.get(key) for key in ("nn_module_stack", "custom", "quantization_annotation")]
    return (node.op, node.name, target, node.args, node.kwargs, layout, marks)


def _package(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def fingerprint(value: Any, depth: int = 0) -> object:
    """Something whose repr stands for all of `value`."""
    if depth > _MAX_DEPTH:
        raise Unknowable("a deeply nested or circular option")
    inner = functools.partial(fingerprint, depth=depth + 1)
    if value is None or type(value) in (bool, int, float, str, bytes, torch.dtype):
        return value
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return _tensor(value)
    if type(value) is np.ndarray:
        return (type_of(value), digest(value.tobytes()))
    if type(value) in (list, tuple):
        return [type(value).__name__, *map(inner, value)]
    if type(value) in (set, frozenset):
        return {"set": sorted(repr(inner(item)) for item in value)}
    if type(value) is dict:
        return {"dict": [(inner(key), inner(item)) for key, item in value.items()]}
    if isinstance(value, functools.partial):
        return {"partial": inner((value.func, value.args, value.keywords))}
    if isinstance(value, torch._ops.OpOverload) and value.namespace in _KNOWN_NAMESPACES:
        return {"operator": str(value)}
    return _library_object(value, inner)


def _library_object(value: Any, inner: Any) -> object:
    is_code = isinstance(value, type | types.FunctionType)
    kind = value if is_code else type(value)
    name = f"{kind.__module__}.{kind.__qualname__}"
    # A wrapper can carry a library's name around a user's code, so closures are out too.
    if _package(kind) not in KNOWN_PACKAGES or "<" in name or getattr(kind, "__closure__", None):
        raise Unknowable(name)
    if is_code:
        return {"code": name}
    if isinstance(value, enum.Enum):
        return {name: value.name}
    if not hasattr(value, "__dict__") or isinstance(value, torch.Tensor | dict | list | set):
        raise Unknowable(name)
    state = vars(value)
    if isinstance(value, PassBase):  # ExecuTorch's passes make these two anew for each call.
        state = {key: item for key, item in state.items() if key not in ("interpreter", "tracer")}
    return {name: inner(state)}


def _tensor(tensor: torch.Tensor) -> object:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.device.type != "cpu":
        raise Unknowable("a sparse, quantized or device tensor")
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
    flat.view(tensor.shape).copy_(tensor.detach())
    content = hashlib.sha256(flat.view(torch.uint8).numpy().data).hexdigest()
    return (tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.requires_grad, content)
