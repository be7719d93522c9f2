"""A real trained network, with no tolerance given. `make pretrained` runs these."""

import pytest
import torch

from .building import channels_last, seeded
from .networks import inputs_like
from .networks.pretrained import resnet18

pytest.importorskip("safetensors", reason="it needs the network, and the extra 'pretrained'")
pytestmark = pytest.mark.hil_targets("corstone-*")


def test_resnet18(hil):
    module, inputs = resnet18()
    with seeded():
        noise = (channels_last(torch.randn(1, 3, 224, 224)),)
    calibration = [inputs, noise, *inputs_like(inputs, 6)]

    result = hil.check(module, inputs, samples=[noise], calibration=calibration, flow="cortex-m")

    assert result.metrics.error_steps > 1
    assert "Only the drift" not in result.drift


def test_resnet18_for_the_npu(hil):
    module, inputs = resnet18()
    hil.check(module, inputs, calibration=[inputs, *inputs_like(inputs, 7)], flow="ethos-u")
