"""The small network that `et-hil doctor --run` gives an NPU."""

import torch

from ...device.station import Station
from ...verify.case import Case
from ..compiler.compilation import compiling
from ..inputs.randomness import seeded
from ..options import parse_options
from .checks import cases_to_check


def npu_case(station: Station) -> Case:
    with seeded(0), compiling(station) as compiler:
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()).eval()
        options = parse_options({"flow": "ethos-u", "float_ops": "forbid"})
        (case,) = cases_to_check(compiler, model, (torch.randn(1, 3, 8, 8),), options)
    return case
