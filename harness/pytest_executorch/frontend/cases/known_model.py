"""The small network that `et-hil doctor --run` gives an NPU."""

import torch

from ...device.device import Device
from ...verify.case import Case
from ..compiler.compilation import Compiler
from ..compiler.shortcuts import shortcuts
from ..inputs.randomness import seeded
from .checks import cases_to_check


def npu_case(device: Device) -> Case:
    with seeded(0), shortcuts(device.settings.shortcuts):
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()).eval()
        compiler = Compiler(device.target, device.settings, device.cache)
        options = {"flow": "ethos-u", "float_ops": "forbid"}
        (case,) = cases_to_check(compiler, model, (torch.randn(1, 3, 8, 8),), options)
    return case
