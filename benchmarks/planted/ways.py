"""The ways in: each takes one network, in the form that a user might bring it, to a verdict."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from pytest_executorch import CannotRun, CheckFailed, Harness
from pytest_executorch.api import Observer
from pytest_executorch.errors import ModelRefused
from pytest_executorch.verify.verdict import Verdict

MODEL, CONVERTED, INT8_EDGES, ARGMAX = "a model", "a converted model", "int8 edges", "an argmax"
ALONE, GOLDEN = "a program alone", "a program with expected="
FLOAT_REFERENCE, CONVERTED_REFERENCE = "a program with reference=", "the same, converted"
ETHOS_U = "the Ethos-U host stages"
READY = (ALONE, GOLDEN, FLOAT_REFERENCE, CONVERTED_REFERENCE)
WAYS = (MODEL, CONVERTED, INT8_EDGES, ARGMAX, *READY, ETHOS_U)


class Classifier(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x).contiguous().argmax(1)


@dataclass
class Brought:
    module: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    calibration: list[Any]
    samples: list[Any] = field(default_factory=list)
    explicit_layout: bool = False

    @cached_property
    def converted(self) -> torch.nn.Module:
        graph = torch.export.export(self.module, self.inputs).module(check_guards=False)
        prepared = prepare_pt2e(graph, CortexMQuantizer(use_explicit_layout=self.explicit_layout))
        with torch.no_grad():
            for one in self.calibration:
                prepared(*one)
        return convert_pt2e(prepared)

    def outputs_of(self, model: Any) -> list[Any]:
        with torch.no_grad():
            return [model(*one) for one in (self.inputs, *self.samples)]

    def check(self, harness: Harness, way: str, flow: Any = None, **options: Any) -> Verdict:
        verdicts: list[Verdict] = []
        subject, given = self._subject(harness, way, flow)
        with suppress(CheckFailed, ModelRefused, CannotRun):
            observed = harness.observed_by(Observer(verdicts.append))
            observed.check(subject, self.inputs, samples=self.samples, **given, **options)
        return verdicts[0]

    def _subject(self, harness: Harness, way: str, flow: Any) -> tuple[Any, dict[str, Any]]:
        if way == ETHOS_U:
            return self.module, {"flow": flow or "ethos-u", "calibration": self.calibration}
        options = {"flow": flow, "explicit_layout": self.explicit_layout}
        if way == CONVERTED:
            return self.converted, options
        options["calibration"] = self.calibration
        if way not in READY:
            module = Classifier(self.module) if way == ARGMAX else self.module
            return module, options | {"int8_io": way == INT8_EDGES}
        pte = harness.compile(self.module, self.inputs, **options).pte
        if way == GOLDEN:
            golden = self.outputs_of(self.converted)
            return pte, {"expected": golden if self.samples else golden[0]}
        if way == CONVERTED_REFERENCE:
            return pte, {"reference": self.converted}
        return pte, {"reference": self.module} if way == FLOAT_REFERENCE else {}


def is_refuted(verdict: Verdict) -> bool:
    """With no NPU, the Ethos-U's check ends in a skip."""
    return verdict.is_refuted
