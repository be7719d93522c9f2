"""The user's own passes, which run before quantization."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.export import ExportedProgram
from torch.fx import GraphModule

from ...errors import ConfigError

Transform = Callable[..., Any]


@dataclass(frozen=True)
class _Intended:
    transform: Transform

    def __call__(self, graph: GraphModule) -> GraphModule:
        return apply_pass(self.transform, graph)


def changes_function(transform: Transform) -> Transform:
    """Marks a `before_quantize` pass as meant to change the outputs, and so the reference."""
    return _Intended(transform)


@dataclass(frozen=True)
class AppliedPass:
    """One pass, and the graph that it left."""

    transform: Transform
    graph: GraphModule
    is_adapt: bool = False  # The harness's own, and not the user's.

    @property
    def is_intended(self) -> bool:
        return isinstance(self.transform, _Intended)


def pass_name(transform: Transform) -> str:
    if isinstance(transform, _Intended | partial):
        return pass_name(transform.func if isinstance(transform, partial) else transform.transform)
    return str(getattr(transform, "__name__", type(transform).__name__))


def apply_pass(transform: Transform, graph: GraphModule) -> GraphModule:
    if not callable(transform):
        raise ConfigError(f"before_quantize takes passes or callables, not {transform!r:.60}")
    result = (transform() if isinstance(transform, type) else transform)(graph)
    if isinstance(result, ExportedProgram):
        return result.module(check_guards=False)
    changed = graph if result is None else getattr(result, "graph_module", result)
    if not isinstance(changed, GraphModule):
        raise ConfigError(
            f"{pass_name(transform)} in before_quantize returned a {type(result).__name__}; "
            "it must return a graph module, a pass result or None"
        )
    changed.recompile()
    return changed
