"""One generated network. What is checked is this very text, so a file of it cannot differ."""

import random
from dataclasses import dataclass
from typing import Any

import torch

from .blocks import BLOCKS, classifier
from .draft import Draft

_MOST_BLOCKS = 4
_MOST_ATTEMPTS = 50
_SOURCE = """\
import torch
import torch.nn.functional as F
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
{layers}

    def forward(self, x):
{lines}
        return x


def make():
    torch.manual_seed({seed})
    return Network().eval(), (torch.randn{shape}{layout},)
"""


@dataclass(frozen=True)
class Network:
    name: str
    source: str  # A module whose `make()` gives the model and its inputs.
    explicit_layout: bool

    def make(self) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
        names: dict[str, Any] = {"__name__": self.name}
        exec(compile(self.source, f"<{self.name}>", "exec"), names)
        with torch.random.fork_rng([]):
            model, inputs = names["make"]()
        return model, inputs


def generate(seed: int, number: int) -> Network:
    """It depends on these two alone, and not on the networks before it."""
    chance = random.Random(f"{seed} {number}")
    shape = _input_shape(chance)
    is_channels_last = len(shape) == 4 and chance.random() < 0.6
    explicit_layout = not is_channels_last and chance.random() < (0, 0, 0, 0.6, 0.3)[len(shape)]
    draft, wanted = Draft(chance, shape, is_channels_last), chance.randint(1, _MOST_BLOCKS)
    for _ in range(_MOST_ATTEMPTS):
        if wanted > 0 or not draft.layers:
            blocks = BLOCKS[len(draft.shape)]
            wanted -= draft.extend(*chance.choices([*blocks], [*blocks.values()]))
    if len(draft.shape) > 2 and draft.happens(0.3):
        draft.extend(classifier)
    source = _SOURCE.format(
        layers="\n".join(f"        self.{name} = {made}" for name, made in draft.layers.items()),
        lines="\n".join(f"        {line}" for line in draft.lines),
        seed=chance.getrandbits(31),
        shape=shape,
        layout=".to(memory_format=torch.channels_last)" * is_channels_last,
    )
    return Network(f"network_{seed}_{number}", source, explicit_layout)


def _input_shape(chance: random.Random) -> tuple[int, ...]:
    batch, channels = chance.choice((1, 1, 1, 1, 2)), chance.choice((1, 2, 3, 3, 3, 4, 4, 6, 8))
    height, width, length = chance.randint(4, 13), chance.randint(4, 13), chance.randint(8, 40)
    image, row = (batch, channels, height, width), (batch, channels, 1, length)
    signal, vector = (batch, channels, length), (chance.randint(1, 4), length)
    return chance.choices([image, row, signal, vector], [11, 3, 5, 1])[0]
