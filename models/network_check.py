"""A check of a whole network that also proves that the outputs follow the inputs."""

from collections.abc import Callable
from typing import Any

import torch

from pytest_executorch import Harness

from .building import Example
from .flows import suited
from .networks import inputs_like

_CALIBRATION_INPUTS = 15
_MORE_SAMPLES = 7
_LEAST_STEPS = 20
_LEAST_FLOAT_SPREAD = 0.1  # A thousand times the default atol.


def check_network(hil: Harness, build: Callable[[], Example], **options: Any) -> None:
    module, inputs = build()
    if options["flow"] != "portable":
        options["calibration"] = [inputs, *inputs_like(inputs, _CALIBRATION_INPUTS)]
    samples = inputs_like(inputs, _MORE_SAMPLES, seed=2)

    result = hil.check(module, inputs, samples=samples, **suited(hil, options))

    outputs = torch.stack(result.sample_outputs)
    spread = float((outputs.amax(0) - outputs.amin(0)).median())
    (output,) = result.program.compiled.outputs
    least = _LEAST_STEPS * output.step if output.step else _LEAST_FLOAT_SPREAD
    assert spread >= least, f"a typical output moves by {spread:.3g}, and {least:.3g} is needed"
