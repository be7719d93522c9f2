"""Holds ready Ethos-U programs against their float models, and against slightly other ones."""

import copy
import warnings
from collections.abc import Iterator

import torch

from pytest_executorch import CheckFailed, Harness, HarnessError
from pytest_executorch.frontend.generation.network import generate

from .graphs import SEED


def outcomes(harness: Harness, number: int) -> Iterator[str]:
    """Nothing, if the model itself does not pass. Every other one gets data that clips."""
    model, inputs = generate(SEED, number).make()
    torch.manual_seed(number)
    others = [(torch.randn_like(inputs[0]),) for _ in range(10 * (number % 2))]

    def passes(reference: torch.nn.Module) -> bool:
        try:
            return bool(
                harness.check(result.program.pte, inputs, reference=reference, samples=others[:3])
            )
        except CheckFailed:
            return False

    def error_of(reference: torch.nn.Module) -> float:
        pairs = zip([inputs, *others[:3]], result.sample_outputs, strict=True)
        return sum(float((reference(*one) - got).square().sum()) for one, got in pairs) ** 0.5

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            calibration = [inputs, *others[3:]]
            result = harness.check(
                model, inputs, flow="ethos-u", calibration=calibration, samples=others[:3]
            )
        except (CheckFailed, HarnessError):
            return
        yield "right, and passed" if passes(model) else f"right, and failed: {number}"
        for kind, factor in (("bias", 0), ("weight", 1.1)):
            other = copy.deepcopy(model)
            if found := [one for name, one in other.named_parameters() if name.endswith(kind)]:
                found[number % len(found)].mul_(factor)
                # The fault's own effect is then over twice that of quantization.
                if error_of(other) > 5**0.5 * error_of(model):
                    yield (
                        f"serious, and missed: {number}" if passes(other) else "serious, and caught"
                    )
