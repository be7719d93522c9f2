"""One network, in which faults are planted one at a time."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from models import networks
from models.building import seeded
from pytest_executorch import Harness
from pytest_executorch.fault import Site
from pytest_executorch.frontend.graph.walk import walk
from pytest_executorch.frontend.oracle.integer_kernels import exact_convolutions
from pytest_executorch.verify.verdict import Verdict

from .delegates import FaultyDelegate
from .faults import FAULTS, Arguments
from .places import FaultyFlow, argument_names, faulty_target, layers_of, stray_write, substitution
from .ways import ARGMAX, MODEL, Brought, Classifier, is_refuted

KINDS = [(fault.__name__, stage) for fault in FAULTS for stage in ("lower", "device")]
KINDS.append(("stray_write", "device"))

_STRAY_BYTES = 8


@dataclass(frozen=True)
class Outcome:
    network: str
    way: str
    kind: str
    stage: str  # Where it was planted.
    instruction: int
    codes: int  # How far it moves a layer's result, given the clean network's values.
    caught_at: str | None
    names_layer: bool
    output_steps: float | None  # None if the firmware stopped before it gave outputs.
    moves: float  # How far it moves the outputs, in multiples of what quantization does.


class Subject:
    def __init__(
        self, name: str, cache: Path, seed: int = 0, samples: int = 7, way: str = MODEL
    ) -> None:
        with seeded(seed):
            module, inputs = getattr(networks, name).__wrapped__()
        self._name, self._cache, self._way, self._flow = name, cache, way, FaultyFlow()
        calibration = [inputs, *networks.inputs_like(inputs, 15)]
        others = networks.inputs_like(inputs, samples, seed=2)
        self._brought = Brought(module, inputs, calibration, others, name == "speech_conv1d")

    def check(
        self, target: str | Path = "corstone-300", flow: Any = None, **options: Any
    ) -> Verdict:
        # The rules would fail a network that the bundled kernels run rightly.
        settings = {"cache_dir": self._cache, "cross_check": False, "rules": False}
        with Harness(target, launcher="qemu", advice=False, **settings) as harness:
            return self._brought.check(harness, self._way, flow, **options)

    def prepare(self) -> None:
        """Checks the clean network, and records what each of its layers is given."""
        clean = self.check(flow=self._flow)
        assert clean.passed, clean.error
        self._program = clean.case.program
        self._graph = graph = self._flow.clean.exported_program().module(check_guards=False)
        self._layers = layers_of(graph.graph)
        self._calls: dict[Node, list[Any]] = {layer: [] for layer in self._layers}

        def record(node: Node, given: Any) -> Any:
            if node in self._calls:
                arguments = dict(zip(argument_names(node), given, strict=True))
                self._calls[node].append((arguments, node.target(*given)))
            return given

        with exact_convolutions():
            self._clean = self._brought.outputs_of(walk(graph, before=record))
        listed = enumerate(self._program.method().instructions)
        self._indices = [i for i, one in listed if one.name.startswith("cortex_m::quantized_")]

    def plant(self, kind: str, stage: str, random: Random) -> Outcome | None:
        """None if no layer can have this fault."""
        method, numbers = self._program.method(), range(len(self._layers))
        for number in random.sample(numbers, len(numbers)):
            layer, index = self._layers[number], self._indices[number]
            if kind == "stray_write":
                (body, codes), changes = self._stray_write(index, random), {}
                break
            fault = next(fault for fault in FAULTS if fault.__name__ == kind)
            if changes := fault(self._calls[layer][0][0], random):
                positions = {argument_names(layer).index(k): v for k, v in changes.items()}
                body, codes = substitution(method, index, positions), self._effect(layer, changes)
                break
        else:
            return None
        if stage == "lower":
            self._flow.layer, self._flow.changes = number, changes
            verdict = self.check(flow=self._flow)
        else:
            with tempfile.TemporaryDirectory() as folder:
                verdict = self.check(faulty_target(Path(folder), method, index, body))
        caught_at = None if verdict.passed else verdict.fault.stage.replace("firmware", "device")
        named = self._names(verdict, index)
        moves = self._moves(self._clean, self._outputs_with(layer, changes))
        found = caught_at, named, steps_off(verdict), moves
        return Outcome(self._name, self._way, kind, stage, index, codes, *found)

    def plant_in_a_delegate(self, fault: Any, random: Random) -> Outcome:
        flow = FaultyDelegate(fault, random, self._brought.outputs_of)
        verdict = self.check(flow=flow)
        caught_at = verdict.fault.stage if is_refuted(verdict) else None
        found = caught_at, False, steps_off(verdict), self._moves(*flow.outputs)
        return Outcome(self._name, self._way, fault.__name__, "lower", 0, 0, *found)

    def _outputs_with(self, layer: Node, changes: Arguments) -> list[Any]:
        def change(node: Node, given: Any) -> Any:
            if node is not layer:
                return given
            return tuple((dict(zip(argument_names(node), given, strict=True)) | changes).values())

        with exact_convolutions():
            return self._brought.outputs_of(walk(self._graph, before=change))

    def _moves(self, clean: list[Any], faulty: list[Any]) -> float:
        module = self._brought.module
        floats = self._brought.outputs_of(Classifier(module) if self._way == ARGMAX else module)
        moved, by_quantization = distance(clean, faulty), distance(clean, floats)
        return moved / by_quantization if by_quantization else math.inf if moved else 0

    def _effect(self, layer: Node, changes: Arguments) -> int:
        with exact_convolutions():
            return max(
                int((layer.target(*(given | changes).values()).int() - clean).abs().max())
                for given, clean in self._calls[layer]
            )

    def _stray_write(self, index: int, random: Random) -> tuple[str, int]:
        """Into a tensor that is still needed, or else just past the result."""
        method = self._program.method()
        (result,) = (method.values[one] for one in method.results(method.instructions[index]))
        written = {one for step in method.instructions[:index] for one in method.results(step)}
        needed = {one for step in method.instructions[index + 1 :] for one in method.operands(step)}
        if not (live := sorted(written & needed)):
            return stray_write(result.nbytes, _STRAY_BYTES), 0
        victim = method.values[random.choice(live)]
        start = victim.planned_offset + random.randrange(max(victim.nbytes - _STRAY_BYTES, 1))
        return stray_write(start - result.planned_offset, _STRAY_BYTES), 64

    def _names(self, verdict: Verdict, index: int) -> bool:
        site = verdict.fault.site if verdict.fault else Site()
        if site.instruction is not None:
            return site.instruction == index
        operator = self._program.method().instructions[index].operator
        return (site.operator, site.origin) == (operator, self._program.origins.get(index))


def distance(ones: list[Any], others: list[Any]) -> float:
    """The root mean square for floats, and for classes how many differ."""
    one, other = (torch.cat([t.flatten() for t in tree_leaves(side)]) for side in (ones, others))
    return float(
        (one - other).square().mean().sqrt() if one.is_floating_point() else (one != other).sum()
    )


def steps_off(verdict: Verdict) -> float | None:
    return max((one.error for one in verdict.comparisons), default=None)
