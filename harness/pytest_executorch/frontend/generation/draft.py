"""A network while it is being written. Each step is run at once, so the next knows its input."""

import random
import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar

import torch

_MOST_ELEMENTS = 6000  # Two such tensors in float fit the smallest shipped target.
_FEWEST_ELEMENTS = 2

Choice = TypeVar("Choice")
Block = Callable[["Draft"], str]  # Gives statements that read `x` and assign it.


class Draft:
    def __init__(self, chance: random.Random, shape: Sequence[int], is_channels_last: bool) -> None:
        self.chance = chance
        self.layers: dict[str, str] = {}
        self.lines: list[str] = []
        layout = torch.channels_last if is_channels_last else torch.contiguous_format
        self._x = torch.zeros(*shape).to(memory_format=layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._x.shape)

    @property
    def channels(self) -> int:
        return self.shape[1]

    def pick(self, *choices: Choice) -> Choice:
        return self.chance.choice(choices)

    def happens(self, probability: float) -> bool:
        return self.chance.random() < probability

    def layer(self, kind: str, *args: object, **kwargs: object) -> str:
        """Declares a module of torch.nn, and gives the name to call it by."""
        name = f"{kind.lower()}_{len(self.layers) + 1}"
        words = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        self.layers[name] = f"nn.{kind}({', '.join(words)})"
        return f"self.{name}"

    def apply(self, kind: str, *args: object, **kwargs: object) -> str:
        return f"x = {self.layer(kind, *args, **kwargs)}(x)"

    def extend(self, block: Block) -> bool:
        """Whether the block was kept. It is dropped if PyTorch refuses it, or for its size."""
        earlier = dict(self.layers)
        code = block(self)
        result = self._tried(code, [name for name in self.layers if name not in earlier])
        if result is None or not _FEWEST_ELEMENTS <= result.numel() <= _MOST_ELEMENTS:
            self.layers = earlier
            return False
        self._x = result
        self.lines += code.splitlines()
        return True

    def _tried(self, code: str, layers: Sequence[str]) -> torch.Tensor | None:
        names: dict[str, Any] = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional}
        try:
            with (
                torch.no_grad(),
                torch.random.fork_rng([]),
                warnings.catch_warnings(action="ignore"),
            ):
                made = {name: eval(self.layers[name], names).eval() for name in layers}
                names |= {"self": SimpleNamespace(**made), "x": self._x}
                exec(code, names)
        except (RuntimeError, ValueError):
            return None
        result: torch.Tensor = names["x"]
        return result
