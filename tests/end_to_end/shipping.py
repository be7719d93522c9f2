"""Models in the forms in which users ship them, made without the harness."""

import torch
from torch import nn

from models.building import seeded
from pytest_executorch.frontend.compiler import executorch_calls
from tests.support import randn


def convnet(seed=0):
    with seeded(seed):
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3)).eval()


def image(seed=0, channels=3, size=16):
    return (randn(1, channels, size, size, seed=seed).to(memory_format=torch.channels_last),)


def deep_network():
    """Every layer is right, and rounding takes the output several steps off."""
    layers = []
    with seeded(0):
        for _ in range(12):
            conv = nn.Conv2d(16, 16, 3, padding=1)
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
            layers += [conv, nn.ReLU()]
    return nn.Sequential(*layers[:-1]).eval(), image(channels=16, size=12)


def converted(model, inputs, quantizer=None, qat=False):
    steps = executorch_calls.quantize_pt2e
    graph = torch.export.export(model, inputs).module(check_guards=False)
    prepare = steps.prepare_qat_pt2e if qat else steps.prepare_pt2e
    prepared = prepare(graph, quantizer or executorch_calls.cortex_m_quantizer(False))
    prepared(*inputs)
    return steps.convert_pt2e(prepared)


def float_pte(model, inputs, **export_options):
    exported = torch.export.export(model, inputs, **export_options)
    return executorch_calls.exir.to_edge(exported).to_executorch().buffer
