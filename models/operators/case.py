"""An operator case, and the three kinds that the tables hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from ..building import Example, Formula, seeded
from .inputs import Draw


class Layer:
    """A module that is not built yet, so that its weights are drawn under the case's seed."""

    def __init__(self, kind: Callable[..., nn.Module], *args: Any, **kwargs: Any) -> None:
        self.build: Callable[[], nn.Module] = lambda: kind(*args, **kwargs)

    def then(self, following: "Model") -> "Layer":
        return Layer(lambda: nn.Sequential(self.build(), _module(following)))


Model = Layer | Callable[..., Any]


@dataclass(frozen=True)
class Case:
    model: Model
    inputs: tuple[Draw, ...]
    options: dict[str, Any]  # The keywords for hil.check.

    @seeded()
    def build(self) -> Example:
        return _module(self.model).eval(), tuple(draw() for draw in self.inputs)


def int8(kernel: str, model: Model, *inputs: Draw, **options: Any) -> Case:
    """The Cortex-M flow calls the kernel once, and leaves no float compute."""
    return Case(model, inputs, {"ops": _once(kernel, "cortex_m"), "float_ops": "forbid", **options})


def fallback(kernel: str, model: Model, *inputs: Draw, **options: Any) -> Case:
    """The Cortex-M flow has no kernel of its own for this, and calls a portable one once."""
    return Case(model, inputs, {"ops": _once(kernel, "aten"), **options})


def portable(kernel: str, model: Model, *inputs: Draw, **options: Any) -> Case:
    """The portable flow calls the kernel once."""
    return Case(model, inputs, {"flow": "portable", "ops": _once(kernel, "aten"), **options})


def _once(kernel: str, namespace: str) -> dict[str, int]:
    return {kernel if "::" in kernel else f"{namespace}::{kernel}": 1}


def _module(model: Model) -> nn.Module:
    return model.build() if isinstance(model, Layer) else Formula(model)
