"""Faults for an Ethos-U, which are planted in the quantized graph on its way to Vela."""

from random import Random
from typing import Any

import torch
from torch.export import ExportedProgram

from pytest_executorch import EthosUFlow
from pytest_executorch.frontend.graph.dataflow import weighted_layers


def dropped_bias(weight: torch.Tensor, bias: torch.Tensor | None, _: Random) -> None:
    if bias is not None:
        bias.zero_()


def wrong_scale(weight: torch.Tensor, _: Any, random: Random) -> None:
    weight.copy_((weight * random.choice([0.5, 0.9, 0.97])).round())


def swapped_channels(weight: torch.Tensor, _: Any, random: Random) -> None:
    pair = random.sample(range(len(weight)), 2)
    weight[pair] = weight[pair[::-1]]


def dead_channel(weight: torch.Tensor, _: Any, random: Random) -> None:
    weight[random.randrange(len(weight))] = 0


def wrong_layout(weight: torch.Tensor, *_: Any) -> None:
    weight.copy_(weight.transpose(-1, -2).reshape(weight.shape).clone())


FAULTS = (dropped_bias, wrong_scale, swapped_channels, dead_channel, wrong_layout)


class FaultyDelegate(EthosUFlow):
    """It keeps the quantized model as it was before and after, to show what the fault does."""

    def __init__(self, fault: Any, random: Random, run: Any) -> None:
        self._fault, self._random, self._run = fault, random, run
        self.outputs: list[Any] = []

    def lower(self, exported: ExportedProgram, target: Any, options: Any) -> Any:
        stored = {spec.arg.name: spec.target for spec in exported.graph_signature.input_specs}
        tensors = {**exported.state_dict, **exported.constants}
        layer, _ = self._random.choice([*weighted_layers(exported.graph)])
        weight, bias, *_ = [
            tensors[stored[one.args[0].name if one.args else one.name]].data
            for one in layer.all_input_nodes[1:]
        ] + [None]
        self.outputs = [self._run(exported.module(check_guards=False))]
        self._fault(weight, bias, self._random)
        self.outputs.append(self._run(exported.module(check_guards=False)))
        return super().lower(exported, target, options)
